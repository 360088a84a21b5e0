package templatesync

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// duplicateTolerance bounds the timestamp difference between an Event and the status.history entry of the same report.
const duplicateTolerance = 5 * time.Microsecond

// Entry is one message in a template's history.
type Entry = fleetv1.HistoryEntry

// NewEntry truncates timestamp to seconds and trims message, so that the entry equals its stored form.
func NewEntry(eventName string, timestamp time.Time, message string) Entry {
	return Entry{EventName: eventName, LastTimestamp: metav1.NewTime(timestamp.Truncate(time.Second)), Message: strings.TrimSpace(message)}
}

// ParseComplianceEvent returns the template name and history entry of a compliance Event. template is empty for any other Event.
func ParseComplianceEvent(event *objects.Object) (template string, entry Entry) {
	prefix, template, _ := strings.Cut(event.Field("reason").Str, ":")
	if !strings.EqualFold(strings.TrimSpace(prefix), "policy") {
		return "", entry
	}
	if _, name, namespaced := strings.Cut(template, "/"); namespaced {
		template = name
	}
	timestamp := cmp.Or(
		event.Field("lastTimestamp").Time(),
		event.Field("eventTime").Time(),
		event.Field("metadata.creationTimestamp").Time(),
	)
	message := strings.TrimPrefix(strings.TrimSpace(event.Field("message").Str), "(combined from similar events):")
	return strings.TrimSpace(template), NewEntry(event.Name, timestamp, message)
}

// ReadObjectHistory returns the status.history of a template's object, with the names that the corresponding Events would have.
func ReadObjectHistory(policyName string, object *objects.Object) (entries []Entry) {
	for _, entry := range object.Field("status.history").Array() {
		timestamp, message := entry.Get("lastTimestamp").Time(), entry.Get("message").Str
		if !timestamp.IsZero() && message != "" {
			eventName := fmt.Sprintf("%s.%x", policyName, timestamp.Truncate(time.Microsecond).UnixNano())
			entries = append(entries, NewEntry(eventName, timestamp, message))
		}
	}
	return entries
}

// GetPreciseTime returns the nanosecond timestamp in entry.EventName, or entry.LastTimestamp if the name has none.
func GetPreciseTime(entry Entry) time.Time {
	if dot := strings.LastIndex(entry.EventName, "."); dot >= 0 {
		if nanoseconds, err := strconv.ParseInt(entry.EventName[dot+1:], 16, 64); err == nil {
			return time.Unix(0, nanoseconds)
		}
	}
	return entry.LastTimestamp.Time
}

// MergeHistory merges the observed and stored entries of a template, newest first, without duplicates.
func MergeHistory(observed, stored []Entry) (history []Entry) {
	names := make(sets.Set[string], len(observed))
	for _, entry := range observed {
		names.Insert(entry.EventName)
	}
	merged := slices.Clone(observed)
	for _, entry := range stored {
		if !names.Has(entry.EventName) {
			merged = append(merged, entry)
		}
	}
	slices.SortStableFunc(merged, func(a, b Entry) int {
		return cmp.Or(GetPreciseTime(b).Compare(GetPreciseTime(a)), strings.Compare(b.EventName, a.EventName))
	})
	for _, entry := range merged {
		if len(history) == compliance.HistoryLength {
			break
		}
		if len(history) == 0 || !isDuplicate(history[len(history)-1], entry) {
			history = append(history, entry)
		}
	}
	return history
}

// isDuplicate reports whether newer and older are two records of the same report.
func isDuplicate(newer, older Entry) bool {
	return newer.Message == older.Message && GetPreciseTime(newer).Sub(GetPreciseTime(older)) < duplicateTolerance
}

// TruncateHistories drops the oldest entries of all histories equally until details fits the API server's size limit.
func TruncateHistories(details []fleetv1.TemplateDetails) {
	const maxBytes, entryOverheadBytes = 512 << 10, 100
	size := 0
	for depth := range compliance.HistoryLength {
		for _, template := range details {
			if depth < len(template.History) {
				size += len(template.History[depth].Message) + len(template.History[depth].EventName) + entryOverheadBytes
			}
		}
		if size > maxBytes {
			for i, template := range details {
				details[i].History = template.History[:min(len(template.History), max(depth, 1))]
			}
			return
		}
	}
}

// GetLatestEntry returns the newest entry of history, or the zero Entry if history is empty.
func GetLatestEntry(history []Entry) Entry {
	if len(history) == 0 {
		return Entry{}
	}
	return history[0]
}

// ComputeTemplateState returns the state in the newest message of history, or "" if history is empty.
func ComputeTemplateState(history []Entry) fleetv1.ComplianceState {
	switch message := strings.ToLower(GetLatestEntry(history).Message); {
	case len(history) == 0:
		return ""
	case strings.HasPrefix(message, "compliant"):
		return fleetv1.Compliant
	case strings.HasPrefix(message, "pending"):
		return fleetv1.Pending
	}
	return fleetv1.NonCompliant
}

// ComputePolicyState returns the most severe state in templates, or previous if some are unknown and the others are Compliant.
func ComputePolicyState(templates []fleetv1.ComplianceState, previous fleetv1.ComplianceState) fleetv1.ComplianceState {
	switch {
	case slices.Contains(templates, fleetv1.NonCompliant):
		return fleetv1.NonCompliant
	case slices.Contains(templates, fleetv1.Pending):
		return fleetv1.Pending
	case slices.Contains(templates, ""):
		return previous
	}
	return fleetv1.Compliant
}
