package hub

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

var (
	testRoot  = objects.Key{Namespace: "policies", Name: "root"}
	otherRoot = objects.Key{Namespace: "policies", Name: "other"}
)

func TestDebouncerFlushTime(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		// A change occurs every 100 ms from 0 to lastChange. The one at violationTime, if that is not 0, is a violation.
		lastChange, violationTime, expected time.Duration
	}{
		"one change":                              {expected: 150 * ms},
		"each change restarts the interval":       {lastChange: 500 * ms, expected: 650 * ms},
		"continuous changes":                      {lastChange: time.Minute, expected: 2000 * ms},
		"a violation moves the deadline earlier":  {lastChange: time.Minute, violationTime: 300 * ms, expected: 700 * ms},
		"a violation never extends the deadline":  {lastChange: time.Minute, violationTime: 1900 * ms, expected: 2000 * ms},
		"a violation does not delay an idle root": {lastChange: 100 * ms, violationTime: 100 * ms, expected: 250 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			clk := clocktesting.NewFakeClock(time.Now())
			d := newDebouncer(clk)
			g.Expect(d.recordChange(testRoot, maxStatusDelay)).To(BeTrue())
			var elapsed time.Duration
			for elapsed < time.Minute && d.tryFlush(testRoot) > 0 {
				clk.Step(10 * ms)
				elapsed += 10 * ms
				switch {
				case elapsed == c.violationTime:
					g.Expect(d.recordChange(testRoot, maxViolationDelay)).To(BeFalse())
				case elapsed <= c.lastChange && elapsed%(100*ms) == 0:
					g.Expect(d.recordChange(testRoot, maxStatusDelay)).To(BeFalse())
				}
			}
			g.Expect(elapsed).To(Equal(c.expected))
			g.Expect(d.pending).To(BeEmpty())
		})
	}
}

func TestDebouncerHasOneWindowPerRoot(t *testing.T) {
	g := NewWithT(t)
	clk := clocktesting.NewFakeClock(time.Now())
	d := newDebouncer(clk)
	g.Expect(d.tryFlush(testRoot)).To(BeZero(), "a retry without a pending change is not delayed")

	d.recordChange(testRoot, maxStatusDelay)
	clk.Step(100 * time.Millisecond)
	g.Expect(d.recordChange(otherRoot, maxStatusDelay)).To(BeTrue())
	g.Expect(d.tryFlush(testRoot)).To(Equal(50 * time.Millisecond))
	g.Expect(d.tryFlush(otherRoot)).To(Equal(debounceInterval))
}
