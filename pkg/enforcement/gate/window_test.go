package gate

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// parseTime parses a UTC time without seconds, such as 2027-03-01T02:00. It returns zero for "".
func parseTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	instant, err := time.Parse("2006-01-02T15:04", text)
	if err != nil {
		panic(err)
	}
	return instant
}

// newObject returns an object whose spec has fields, in YAML's flow style.
func newObject(name, fields string) *objects.Object {
	var content map[string]any
	if err := yaml.Unmarshal([]byte("{apiVersion: v1, kind: Test, metadata: {name: "+name+"}, spec: {"+fields+"}}"), &content); err != nil {
		panic(err)
	}
	object, err := objects.FromContent(content)
	if err != nil {
		panic(err)
	}
	return object
}

func formatSchedule(cron, duration, timeZone string) string {
	return fmt.Sprintf("schedule: {cron: %q, duration: %q, timeZone: %q}", cron, duration, timeZone)
}

func TestWindowState(t *testing.T) {
	const march = `start: "2027-03-01T03:00:00Z", end: "2027-03-03T04:00:00Z"`
	nightly := formatSchedule("0 2 * * 1-5", "3h", "")
	// In 2027, Berlin skips from 02:00 to 03:00 on March 28 (01:00 UTC), and repeats that hour on October 31 (01:00 UTC).
	berlin := formatSchedule("30 2 * * *", "20m", "Europe/Berlin")
	for _, test := range []struct {
		name, fields, now string
		active            bool
		next              string
	}{
		{"no bounds", "", "2027-03-01T00:00", true, ""},
		{"before start", march, "2027-03-01T02:59", false, "2027-03-01T03:00"},
		{"at start", march, "2027-03-01T03:00", true, "2027-03-03T04:00"},
		{"at end", march, "2027-03-03T04:00", false, ""},
		{"at the start of a period", nightly, "2027-03-01T02:00", true, "2027-03-01T05:00"},
		{"at the end of a period", nightly, "2027-03-01T05:00", false, "2027-03-02T02:00"},
		{"on a weekend", nightly, "2027-03-06T03:00", false, "2027-03-08T02:00"},
		{"start within a period", nightly + ", " + march, "2027-03-01T02:30", false, "2027-03-01T03:00"},
		{"start between periods", nightly + `, start: "2027-03-01T06:00:00Z"`, "2027-02-01T02:30", false, "2027-03-02T02:00"},
		{"end within a period", nightly + ", " + march, "2027-03-03T02:30", true, "2027-03-03T04:00"},
		{"end before the next period", nightly + `, end: "2027-03-02T00:00:00Z"`, "2027-03-01T06:00", false, ""},
		{"overlapping periods", formatSchedule("* 9-16 * * *", "1h", ""), "2027-03-01T09:00", true, "2027-03-01T17:59"},
		{"adjacent periods", formatSchedule("0 0 * * 6,0", "24h", ""), "2027-03-06T12:00", true, "2027-03-08T00:00"},
		{"endless periods", formatSchedule("* * * * *", "1m", ""), "2027-03-01T00:00", true, ""},
		{"before a skipped start", berlin, "2027-03-28T00:00", false, "2027-03-28T01:00"},
		{"a skipped start", berlin, "2027-03-28T01:00", true, "2027-03-28T01:20"},
		{"after a skipped start", berlin, "2027-03-28T01:20", false, "2027-03-29T00:30"},
		{"the first of a repeated start", berlin, "2027-10-31T00:30", true, "2027-10-31T00:50"},
		{"between repeated starts", berlin, "2027-10-31T01:10", false, "2027-11-01T01:30"},
		{"the second of a repeated start", berlin, "2027-10-31T01:35", false, "2027-11-01T01:30"},
		{"elapsed time across a change", formatSchedule("0 1 * * *", "3h", "Europe/Berlin"), "2027-10-31T01:30", true, "2027-10-31T02:00"},
	} {
		t.Run(test.name, func(t *testing.T) {
			g := NewWithT(t)
			window := DecodeWindow(newObject("w", "type: Allow, policySelector: {}, "+test.fields))
			g.Expect(window.Err).NotTo(HaveOccurred())
			state := window.StateAt(parseTime(test.now))
			g.Expect(state.Active).To(Equal(test.active))
			g.Expect(state.NextTransition).To(BeTemporally("==", parseTime(test.next)))
		})
	}
}

func TestDailyWindowOpensOnceOnEachDay(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"} {
		for hour := range 4 {
			g := NewWithT(t)
			fields := formatSchedule(fmt.Sprintf("%d %d * * *", random.IntN(60), hour), "10m", zone)
			window := DecodeWindow(newObject("w", "type: Allow, policySelector: {}, "+fields))
			now := time.Date(2028, time.January, 1, 0, 0, 0, -1, window.schedule.location).Add(-time.Hour)
			for day := 1; day <= 366; day++ {
				start := window.StateAt(now).NextTransition
				g.Expect(start.In(window.schedule.location).YearDay()).To(Equal(day), fields)
				g.Expect(window.StateAt(start).Active).To(BeTrue(), fields)
				now = window.StateAt(start).NextTransition
				g.Expect(now.Sub(start)).To(Equal(10*time.Minute), fields)
			}
		}
	}
}

func TestInvalidWindowBlocksItsPolicies(t *testing.T) {
	const valid = "type: Allow, policySelector: {names: [p]}, "
	for _, test := range []struct {
		fields, message string
		blocksOthers    bool
	}{
		{valid + formatSchedule("0 25 * * *", "1h", ""), "spec.schedule.cron", false},
		{valid + formatSchedule("0 0 30 2 *", "1h", ""), "matches no date", false},
		{valid + formatSchedule("@every 1h", "1h", ""), "@every", false},
		{valid + formatSchedule("TZ=UTC", "1h", ""), "must not contain a time zone", false},
		{valid + formatSchedule("0 0 * * *", "1d", ""), "spec.schedule.duration", false},
		{valid + formatSchedule("0 0 * * *", "-1h", ""), "spec.schedule.duration", false},
		{valid + formatSchedule("0 0 * * *", "1h", "Mars/Olympus"), "spec.schedule.timeZone", false},
		{valid + formatSchedule("0 0 * * *", "1h", "Local"), "spec.schedule.timeZone", false},
		{valid + `start: "2027-03-02T00:00:00Z", end: "2027-03-01T00:00:00Z"`, "is not after spec.start", false},
		{valid + "end: tomorrow", "tomorrow", false},
		{valid + "shedule: {}", `unknown field "shedule"`, false},
		{"type: allow, policySelector: {names: [p]}", "spec.type", false},
		{"type: Allow", "spec.policySelector is required", true},
		{`type: Allow, policySelector: {names: ["p["]}`, "spec.policySelector.names", true},
		{"type: Allow, policySelector: {names: [p], matchExpressions: [{key: a, operator: Equals}]}", "Equals", false},
	} {
		t.Run(test.message, func(t *testing.T) {
			g, now := NewWithT(t), parseTime("2027-03-01T00:30")
			window := DecodeWindow(newObject("w", test.fields))
			g.Expect(window.StatusAt(now).Message).To(ContainSubstring(test.message))
			snapshot := NewSnapshot([]*Window{window, newWindow("open", "Allow", "")}, nil, nil)
			g.Expect(snapshot.ForPolicy(Policy{Name: "p"}, now).DeferralAt(now)).To(Equal(Deferral{Window: "w"}))
			g.Expect(snapshot.ForPolicy(Policy{Name: "other"}, now).DeferralAt(now).IsDeferred()).To(Equal(test.blocksOthers))
		})
	}
}
