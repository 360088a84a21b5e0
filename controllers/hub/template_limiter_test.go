package hub

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestTemplateLimiterEnqueuesWaitersInOrder(t *testing.T) {
	g := NewWithT(t)
	var enqueued []string
	limiter := newTemplateLimiter(func(replica objects.Key) { enqueued = append(enqueued, replica.Namespace) })
	for range maxSlotsPerRoot {
		g.Expect(limiter.tryAcquireSlot(testRoot, "running")).To(BeTrue())
	}
	for _, cluster := range []string{"b", "a", "b"} {
		g.Expect(limiter.tryAcquireSlot(testRoot, cluster)).To(BeFalse())
	}
	g.Expect(limiter.tryAcquireSlot(otherRoot, "a")).To(BeTrue(), "each root has its own slots")
	limiter.releaseSlot(otherRoot)
	limiter.enqueueNextWaiter(testRoot)
	g.Expect(enqueued).To(BeEmpty(), "no slot is free")

	limiter.releaseSlot(testRoot)
	g.Expect(enqueued).To(HaveExactElements("b"))
	limiter.enqueueNextWaiter(testRoot) // Replica b was reconciled without acquiring the slot.
	g.Expect(enqueued).To(HaveExactElements("b", "a"))

	for range maxSlotsPerRoot - 1 {
		limiter.releaseSlot(testRoot)
	}
	g.Expect(enqueued).To(HaveLen(2))
	g.Expect(limiter.byRoot).To(BeEmpty())
}
