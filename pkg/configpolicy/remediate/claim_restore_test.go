package remediate

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestWaitForRestoredClaims(t *testing.T) {
	claimed, unclaimed := ID{Name: "claimed"}, ID{Name: "unclaimed"}
	holderKey := objects.Key{Name: "holder"}
	newRemediator := func(cluster *Cluster, name string) *Remediator {
		return New(cluster, &v1.ConfigurationPolicy{Name: name})
	}
	for name, test := range map[string]struct {
		// endWait makes the holder stop blocking deferred writes.
		endWait          func(*Cluster, *clocktesting.FakeClock)
		expectedRequired bool
	}{
		"timeout":        {func(_ *Cluster, clock *clocktesting.FakeClock) { clock.Step(time.Second) }, true},
		"invalid holder": {func(c *Cluster, _ *clocktesting.FakeClock) { newRemediator(c, holderKey.Name).SyncClaims(nil) }, true},
		"deleted holder": {func(c *Cluster, _ *clocktesting.FakeClock) { c.DiscardRestoredClaims(holderKey) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, clock, enqueueCount := NewWithT(t), clocktesting.NewFakeClock(testTime), 0
			cluster := &Cluster{Clock: clock}
			cluster.RestoreClaims(holderKey, []StoredClaim{{ID: claimed}}, func() { enqueueCount++ })
			r := newRemediator(cluster, "writer")

			g.Expect(r.mustWaitForClaims(unclaimed, false)).To(BeFalse())
			g.Expect(enqueueCount).To(BeZero())
			g.Expect(r.mustWaitForClaims(claimed, false)).To(BeTrue())
			g.Expect(r.mustWaitForClaims(unclaimed, true)).To(BeTrue())
			g.Expect(enqueueCount).To(Equal(1))
			clock.Step(registrationTimeout - time.Second)
			g.Expect(r.ResumeDeferredWrites()).To(BeFalse())

			test.endWait(cluster, clock)

			g.Expect(r.ResumeDeferredWrites()).To(BeTrue())
			g.Expect(r.mustWaitForClaims(unclaimed, true)).To(BeFalse())
			g.Expect(cluster.claims.isRequired(claimed, "")).To(Equal(test.expectedRequired))
		})
	}
}
