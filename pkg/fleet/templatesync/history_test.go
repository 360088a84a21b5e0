package templatesync

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
)

var baseTime = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func newEntryAt(offset time.Duration, message string) Entry {
	return NewEntry(fmt.Sprintf("ns.p.%x", baseTime.Add(offset).UnixNano()), baseTime.Add(offset), message)
}

func TestMergeHistory(t *testing.T) {
	type entries = []Entry
	const µs = time.Microsecond
	var twelveEntries entries
	for i := range 12 {
		twelveEntries = append(twelveEntries, newEntryAt(time.Duration(12-i)*time.Second, "again"))
	}
	withoutSuffix := NewEntry("no-suffix", baseTime.Add(time.Second), "b")
	for name, c := range map[string]struct{ observed, stored, expected entries }{
		"newest first within a second": {
			observed: entries{newEntryAt(1, "a"), newEntryAt(3, "c"), newEntryAt(2, "b")},
			expected: entries{newEntryAt(3, "c"), newEntryAt(2, "b"), newEntryAt(1, "a")},
		},
		"by time without a suffix": {
			observed: entries{newEntryAt(0, "a"), newEntryAt(time.Minute, "c"), withoutSuffix},
			expected: entries{newEntryAt(time.Minute, "c"), withoutSuffix, newEntryAt(0, "a")},
		},
		"stored entries are kept after their Events expire": {
			observed: entries{newEntryAt(2, "b")},
			stored:   entries{newEntryAt(1, "a")},
			expected: entries{newEntryAt(2, "b"), newEntryAt(1, "a")},
		},
		"an Event replaces its own entry": {
			observed: entries{newEntryAt(1, "new")},
			stored:   entries{newEntryAt(1, "old")},
			expected: entries{newEntryAt(1, "new")},
		},
		"one report from two sources": {
			observed: entries{newEntryAt(0, "a"), newEntryAt(5*µs-1, "a")},
			expected: entries{newEntryAt(5*µs-1, "a")},
		},
		"a later repetition is kept": {
			observed: entries{newEntryAt(0, "a"), newEntryAt(5*µs, "a")},
			expected: entries{newEntryAt(5*µs, "a"), newEntryAt(0, "a")},
		},
		"at most ten entries are kept": {
			observed: twelveEntries[6:],
			stored:   twelveEntries[:6],
			expected: twelveEntries[:10],
		},
	} {
		NewWithT(t).Expect(MergeHistory(c.observed, c.stored)).To(Equal(c.expected), name)
	}
}

// Without idempotence, the status of an unchanged Policy would be rewritten, immediately or when its Events expire.
func TestMergeHistoryIsIdempotent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var observed []Entry
		for _, offset := range rapid.SliceOfDistinct(rapid.IntRange(0, 40_000), rapid.ID).Draw(t, "offsets") {
			observed = append(observed, newEntryAt(time.Duration(offset), rapid.SampledFrom([]string{"a", "b"}).Draw(t, "message")))
		}
		g, history := NewWithT(t), MergeHistory(observed, nil)
		g.Expect(MergeHistory(rapid.Permutation(observed).Draw(t, "shuffled"), history)).To(Equal(history))
		g.Expect(MergeHistory(nil, history)).To(Equal(history))
	})
}

func TestTruncateHistories(t *testing.T) {
	for templateCount, expectedLength := range map[int]int{10: 10, 40: 3, 200: 1} {
		history := slices.Repeat([]Entry{newEntryAt(0, strings.Repeat("x", 4096))}, 10)
		details := slices.Repeat([]fleetv1.TemplateDetails{{History: history}}, templateCount)
		TruncateHistories(details)
		NewWithT(t).Expect(details).To(HaveEach(HaveField("History", HaveLen(expectedLength))), "%d templates", templateCount)
	}
}

func TestParseComplianceEvent(t *testing.T) {
	for reason, expected := range map[string]string{
		"policy: ns/a": "a", "policy: a": "a", "Policy:ns/a": "a", "POLICY:  a ": "a", "PolicyUpdate": "", "other: a": "", "policy": "",
	} {
		template, entry := ParseComplianceEvent(parseObject(t, fmt.Sprintf(
			`{metadata: {name: e}, reason: %q, lastTimestamp: null, eventTime: "2026-01-01T12:00:00.500000Z",
  message: "(combined from similar events): Compliant; x "}`, reason)))
		NewWithT(t).Expect(template).To(Equal(expected), reason)
		if expected != "" {
			NewWithT(t).Expect(entry).To(Equal(NewEntry("e", baseTime, "Compliant; x")))
		}
	}
}

func TestReadObjectHistory(t *testing.T) {
	entries := ReadObjectHistory("ns.p",
		parseObject(t, `status: {history: [{lastTimestamp: "2026-01-01T12:00:00.000007Z", message: a}, {message: undated}]}`))
	NewWithT(t).Expect(entries).To(Equal([]Entry{newEntryAt(7*time.Microsecond, "a")}))
}

func TestComputeTemplateState(t *testing.T) {
	NewWithT(t).Expect(ComputeTemplateState(nil)).To(BeEmpty())
	for message, expected := range map[string]fleetv1.ComplianceState{
		"Compliant; x": fleetv1.Compliant, "COMPLIANT": fleetv1.Compliant, "pending; x": fleetv1.Pending,
		"NonCompliant; x": fleetv1.NonCompliant, "anything": fleetv1.NonCompliant, "": fleetv1.NonCompliant,
	} {
		NewWithT(t).Expect(ComputeTemplateState([]Entry{newEntryAt(1, message), newEntryAt(0, "Pending")})).To(Equal(expected), message)
	}
}
