package hub

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Status", func() {
	It("aggregates the cluster states on the root, on its set and in the metrics", func() {
		root := applyPolicy("p", "")
		applyPolicy("q", "")
		set := applyPolicySet("s", "policies: [q, p, missing], exclusions: [{policyName: p, clusterNames: [c, b]}]")
		bindToNewPlacement("set", "PolicySet/s", noOptions, "a", "b", "c")
		bindToNewPlacement("direct", "Policy/p", enforce, "b")
		bindToNewPlacement("idle", "Policy/p", enforce+restricted, "f")
		setReplicaState("p", "a", "Compliant")
		setReplicaState("p", "b", "NonCompliant")
		Eventually(cluster.NewFieldGetter(root, "status")).Should(MatchJSON(`{
			"compliant": "NonCompliant", "summary": {"clusters": 2, "compliant": 1, "noncompliant": 1, "enforcing": 1},
			"placement": [
				{"placementBinding": "direct", "placement": "direct"},
				{"placementBinding": "set", "placement": "set", "policySet": "s", "exclusions": [{"clusterName": "b"}, {"clusterName": "c"}]}],
			"status": [
				{"clustername": "a", "clusternamespace": "a", "compliant": "Compliant"},
				{"clustername": "b", "clusternamespace": "b", "compliant": "NonCompliant",
  "remainingBindings": [{"placementBinding": "direct"}]}]}`))
		const excluded = "One or more policies were excluded. For details, see status.exclusions."
		Eventually(cluster.NewFieldGetter(set, "status")).Should(MatchJSON(`{
			"placement": [{"placementBinding": "set", "placement": "set"}], "exclusions": [{"policyName": "p", "clusters": ["b", "c"]}],
			"statusMessage": "No status provided while awaiting policy status: q; Deleted policies: missing; ` + excluded + `"}`))

		setReplicaState("q", "c", "Compliant")
		cluster.WaitForField(set, "status.compliant", "Compliant")
		pollGauge := func(kind, clusterName string) func() []float64 {
			return func() []float64 {
				return agent.ScrapeMetrics("policy_governance_info", "type", kind, "policy", "p",
					"policy_namespace", ns, "cluster_namespace", clusterName).Values()
			}
		}
		Eventually(pollGauge("root", "<null>")).Should(ConsistOf(1.0))
		Eventually(pollGauge("propagated", "a")).Should(ConsistOf(0.0))
		Expect(agent.ScrapeMetrics("ocm_handle_root_policy_duration_seconds_bucket_count").Sum()).To(BeNumerically(">", 0))

		cluster.Delete(root)
		cluster.WaitForField(set, "status.statusMessage", "Deleted policies: p, missing; "+excluded)
		Eventually(pollGauge("root", "<null>")).Should(BeEmpty())
		Eventually(pollGauge("propagated", "a")).Should(BeEmpty())
		cluster.Patch(set, "spec: {policies: [], exclusions: null}")
		Eventually(cluster.NewFieldGetter(set, "status")).Should(MatchJSON("{}"))
	})

	It("reports a violation before the 2 s debounce limit while other replicas keep changing", func() {
		root := applyPolicy("p", "")
		bindToNewPlacement("all", "Policy/p", noOptions, "a", "b")
		setReplicaState("p", "a", "Compliant")
		setReplicaState("p", "b", "Compliant")
		cluster.WaitForField(root, "status.compliant", "Compliant")
		proxy.ClearRequests()

		setReplicaState("p", "a", "NonCompliant")
		driftTime, alternatingStates := time.Now(), []string{"Pending", "Compliant"}
		Eventually(func() string {
			cluster.PatchStatus(newReplicaRef("p", "b"), "status: {compliant: "+alternatingStates[0]+"}")
			alternatingStates[0], alternatingStates[1] = alternatingStates[1], alternatingStates[0]
			return cluster.NewFieldGetter(root, "status.compliant")()
		}).Should(Equal("NonCompliant"))
		Expect(proxy.ListRequests(testenv.MatchResource("policies/status"))[0].ReceivedAt).
			To(BeTemporally("<", driftTime.Add(1900*time.Millisecond)))
	})
})
