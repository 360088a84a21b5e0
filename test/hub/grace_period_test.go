package hub

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

// immediateTimeout is well below the hub's 5 s grace period.
const immediateTimeout = 3 * time.Second

// addSecondDecision creates a second PlacementDecision for placement that selects clusterName.
func addSecondDecision(placement, clusterName string) {
	GinkgoHelper()
	decision := cluster.ApplyIn(ns, fmt.Sprintf(
		`{apiVersion: %[1]s/v1beta1, kind: PlacementDecision, metadata: {name: %[2]s-decision-2, labels: {%[1]s/placement: %[2]s}}}`,
		clusterGroup, placement))
	cluster.PatchStatus(decision, `status: {decisions: [{clusterName: `+clusterName+`, reason: ""}]}`)
}

var _ = Describe("The grace period", func() {
	listReplicaWrites := func() []testenv.Request {
		return proxy.ListRequests(testenv.MatchResource("policies", "create", "update", "delete"))
	}

	for _, restart := range []bool{false, true} {
		DescribeTable(fmt.Sprintf("allows a cluster to move between two decisions (restart: %t)", restart), func(options, expected string) {
			root := applyPolicy("p", "")
			bindToNewPlacement("moving", "Policy/p", options, "a", "b")
			if options == enforce+restricted {
				bindToNewPlacement("all", "Policy/p", noOptions, "a", "b")
			}
			Eventually(pollActions("p")).Should(Equal(expected))
			setReplicaState("p", "a", "Compliant")
			setReplicaState("p", "b", "NonCompliant")
			cluster.WaitForField(root, "status.summary.compliant", "1")
			cluster.WaitForField(root, "status.compliant", "NonCompliant")
			proxy.ClearRequests()

			if removeCluster := func() { cluster.SetPlacementDecision(ns, "moving", "a") }; restart {
				restartHub(removeCluster)
				Eventually(func() testenv.Series { return agent.ScrapeMetrics("policy_governance_info", "policy_namespace", ns) }).
					ShouldNot(BeEmpty())
			} else {
				removeCluster()
			}
			Consistently(cluster.NewFieldGetter(root, "status.compliant")).Should(Equal("NonCompliant"))
			addSecondDecision("moving", "b")
			waitUntilNoWrites()
			Expect(listReplicaWrites()).To(BeEmpty())
		},
			Entry("of a plain binding", noOptions, "a=inform b=inform"),
			Entry("of an override", enforce, "a=enforce b=enforce"),
			Entry("of a restricted override", enforce+restricted, "a=enforce b=enforce"))
	}

	It("allows a policy to move between two sets, and expires for clusters that are not selected again", func() {
		root := applyPolicy("p", "")
		applyPolicySet("old", "policies: [p]")
		applyPolicySet("new", "policies: []")
		bindToNewPlacement("old", "PolicySet/old", noOptions, "a", "b", "c")
		bindToNewPlacement("new", "PolicySet/new", noOptions, "a", "b")
		bindToNewPlacement("wave", "Policy/p", enforce+restricted, "a", "b")
		Eventually(pollActions("p")).Should(Equal("a=enforce b=enforce c=inform"))
		proxy.ClearRequests()

		applyPolicySet("old", "policies: []")
		Consistently(listReplicaWrites).Should(BeEmpty())
		applyPolicySet("new", "policies: [p]")
		cluster.SetPlacementDecision(ns, "wave", "a")
		Eventually(pollActions("p")).Should(Equal("a=enforce b=inform"))
		cluster.WaitForField(root, "status.status.#.clustername", `["a","b"]`)
		Expect(listReplicaWrites()).To(HaveLen(2))
	})

	It("applies to an override that replaced another", func() {
		applyPolicy("p", "")
		bindToNewPlacement("all", "Policy/p", noOptions, "a", "b")
		first := bindToNewPlacement("first", "Policy/p", enforce+restricted, "a")
		Eventually(pollActions("p")).Should(Equal("a=enforce b=inform"))
		waitUntilNoWrites()
		bindToNewPlacement("second", "Policy/p", enforce+restricted, "a", "b")
		Eventually(pollActions("p")).Should(Equal("a=enforce b=enforce"))
		waitUntilNoWrites()
		cluster.Delete(first)
		waitUntilNoWrites()
		cluster.SetPlacementDecision(ns, "second", "b")
		Consistently(pollActions("p")).Should(Equal("a=enforce b=enforce"))
	})

	It("prevents a set from becoming Compliant until the NonCompliant replica is deleted", func() {
		root := applyPolicy("p", "")
		set := applyPolicySet("s", "policies: [p]")
		bindToNewPlacement("all", "PolicySet/s", noOptions, "a", "b")
		setReplicaState("p", "a", "Compliant")
		setReplicaState("p", "b", "NonCompliant")
		cluster.WaitForField(root, "status.compliant", "NonCompliant")
		cluster.WaitForField(set, "status.compliant", "NonCompliant")
		cluster.SetPlacementDecision(ns, "all", "a")
		Consistently(cluster.NewFieldGetter(set, "status.compliant")).Should(Equal("NonCompliant"))
		cluster.WaitForField(set, "status.compliant", "Compliant")
	})

	DescribeTable("is canceled", func(change func(root, override testenv.Ref), expected string) {
		root := applyPolicy("p", "")
		bindToNewPlacement("all", "Policy/p", noOptions, "a", "b")
		bindToNewPlacement("idle", "Policy/p", enforce+restricted, "f")
		override := bindToNewPlacement("wave", "Policy/p", enforce+restricted, "a")
		Eventually(pollActions("p")).Should(Equal("a=enforce b=inform"))
		cluster.SetPlacementDecision(ns, "all", "a")
		cluster.SetPlacementDecision(ns, "wave")
		Consistently(pollActions("p")).Should(Equal("a=enforce b=inform"))
		change(root, override)
		Eventually(pollActions("p"), immediateTimeout).Should(MatchRegexp(expected))
	},
		Entry("by deleting the root", func(root, _ testenv.Ref) { cluster.Delete(root) }, "^$"),
		Entry("by disabling the root", func(root, _ testenv.Ref) { cluster.Patch(root, "spec: {disabled: true}") }, "^$"),
		Entry("for an override, by deleting it", func(_, override testenv.Ref) { cluster.Delete(override) }, "^a=inform"),
		Entry("for an override, by editing the root", func(_, _ testenv.Ref) { applyPolicy("p", "", "new") }, "^a=inform"))
})
