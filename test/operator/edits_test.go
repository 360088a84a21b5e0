package operator

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("An evaluation that is blocked", func() {
	// blockRequests blocks the matching requests until release is called. waitForRequest waits for the first.
	blockRequests := func(s *agentFixture, match testenv.RequestMatcher) (waitForRequest, release func()) {
		released := make(chan struct{})
		removeFault := s.proxy.InjectFault(match, testenv.BlockRequest(released))
		waitForRequest = func() {
			Eventually(func() []testenv.Request { return s.proxy.ListRequests(match) }).ShouldNot(BeEmpty())
		}
		return waitForRequest, func() {
			removeFault()
			close(released)
		}
	}
	// waitForWatchSync waits until the agent has received all earlier edits, which one watch delivers in order.
	waitForWatchSync := func(s *agentFixture) {
		s.applyPolicy("marker", "remediationAction: inform, subscription: {name: Invalid}").waitForCondition("ValidPolicySpec", "False")
	}

	DescribeTable("deletes nothing more once its policy",
		func(disablePolicy func(policy)) {
			preinstallOperator()
			s := newAgentFixture(cluster).start()
			waitForRequest, release := blockRequests(s, testenv.MatchResource("operatorgroups", "delete"))
			p := s.applyPolicy(ns, "complianceType: mustnothave, operatorGroup: {name: own}")
			waitForRequest()
			disablePolicy(p)
			waitForWatchSync(s)
			release()
			Eventually(listGroups).Should(BeEmpty())
			p.waitUntilNoWrites()
			Expect(s.listWrites()).To(Equal([]string{"delete operatorgroups"}))
		},
		Entry("is set to inform", func(p policy) { p.editSpec("remediationAction: inform") }),
		Entry("is deleted", func(p policy) { cluster.Delete(p.Ref) }),
	)

	It("does not approve for other policies with an outdated claim", func() {
		other := newBundle("v1")
		other.Package += "-b"
		driver.PublishPackage(other.Package, "")
		s := newAgentFixture(cluster).start()
		first := s.applyPolicy("a", "versions: [none]")
		second := s.applyPolicy("b", "subscription: {name: $PKG-b, namespace: $NS}")
		waitForSubscription(pkg)
		waitForSubscription(other.Package)
		plan := driver.Resolve(ns, newBundle("v1"), other)
		first.waitForCondition("InstallPlanCompliant",
			"True InstallPlanRequiresApproval: an InstallPlan to update to [$PKG-b.v1, $PKG.v1] is available for approval but "+
				"approval for [$PKG.v1]")

		// The second policy's next evaluation blocks on a lookup, so its previous claim remains.
		waitForRequest, release := blockRequests(s, func(r testenv.Request) bool {
			return r.Resource == "configmaps" && r.Namespace == ns
		})
		second.editSpec(`remediationAction: inform, versions: ['{{ (lookup "v1" "ConfigMap" "$NS" "none").kind | default "none" }}']`)
		waitForRequest()
		first.editSpec("versions: []").waitForCondition("InstallPlanCompliant", "True InstallPlan")
		Expect(cluster.Get(plan.Ref).Field("spec.approved").Bool()).To(BeFalse())
		release()
		first.waitForCondition("InstallPlanCompliant",
			"True InstallPlanRequiresApproval: an InstallPlan to update to [$PKG-b.v1, $PKG.v1] is available for approval but "+
				"approval for [$PKG-b.v1]")
	})
})
