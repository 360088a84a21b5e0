package hub

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestTrackRemovalReturnsRemainingGracePeriod(t *testing.T) {
	const s = time.Second
	type step struct {
		advance  time.Duration
		removal  pendingRemoval
		expected time.Duration
	}
	for name, steps := range map[string][]step{
		"starts at the first observation":   {{time.Hour, replicaRemoval, 5 * s}},
		"is not extended by a reconcile":    {{0, replicaRemoval, 5 * s}, {2 * s, replicaRemoval, 3 * s}, {3 * s, replicaRemoval, 0}},
		"stays expired for a retry":         {{0, replicaRemoval, 5 * s}, {6 * s, replicaRemoval, -s}, {s, replicaRemoval, -2 * s}},
		"restarts for a different removal":  {{0, overrideRemoval, 5 * s}, {4 * s, replicaRemoval, 5 * s}},
		"restarts after a canceled removal": {{0, replicaRemoval, 5 * s}, {4 * s, noRemoval, 0}, {s, replicaRemoval, 5 * s}},
	} {
		t.Run(name, func(t *testing.T) {
			clk := clocktesting.NewFakeClock(time.Now())
			tracker := newGracePeriodTracker(clk)
			for i, step := range steps {
				clk.Step(step.advance)
				NewWithT(t).Expect(tracker.trackRemoval(testRoot, "a", step.removal)).To(Equal(step.expected), "step %d", i)
			}
		})
	}
}

func TestGracePeriodsAreTrackedPerReplica(t *testing.T) {
	g := NewWithT(t)
	clk := clocktesting.NewFakeClock(time.Now())
	tracker := newGracePeriodTracker(clk)
	tracker.trackRemoval(testRoot, "a", replicaRemoval)
	clk.Step(time.Second)
	g.Expect(tracker.trackRemoval(testRoot, "b", replicaRemoval)).To(Equal(gracePeriodDuration))
	g.Expect(tracker.trackRemoval(otherRoot, "a", replicaRemoval)).To(Equal(gracePeriodDuration))
	g.Expect(tracker.listClusters(testRoot)).To(ConsistOf("a", "b"))

	tracker.clearRemoval(testRoot, "a")
	g.Expect(tracker.listClusters(testRoot)).To(ConsistOf("b"))
	tracker.clearRemoval(testRoot, "b")
	tracker.clearRemoval(otherRoot, "a")
	g.Expect(tracker.byRoot).To(BeEmpty())
}
