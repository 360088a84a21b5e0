package hub

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Placement", func() {
	It("rolls out the example in stages, writing only the replicas that change", func() {
		applyExample := func(name string) testenv.Ref {
			return cluster.ApplyFile(ns, testenv.ResolveProjectPath("examples", "fleet", name))
		}
		root := testenv.NewPolicyRef(ns, "log-level")
		applyExample("1-inform.yaml")
		cluster.SetPlacementDecision(ns, "production", "a", "b", "c")
		setReplicaState("log-level", "a", "NonCompliant")
		setReplicaState("log-level", "b", "NonCompliant")
		setReplicaState("log-level", "c", "Compliant")
		uid := cluster.Get(newReplicaRef("log-level", "a")).GetUID()
		waitUntilNoWrites()
		proxy.ClearRequests()

		firstStage := applyExample("2-first-wave.yaml")
		cluster.SetPlacementDecision(ns, "first-wave", "a", "e")
		Eventually(pollActions("log-level")).Should(Equal("a=enforce b=inform c=inform"))
		cluster.WaitForField(root, "status.summary.enforcing", "1")
		Expect(proxy.ListRequests(testenv.MatchResource("policies", "create", "update", "delete"))).To(HaveLen(1))
		Expect(cluster.RunKubectl("get", "policy", "-n", ns)).To(MatchRegexp(
			`COMPLIANT +NONCOMPLIANT +ENFORCING +CLUSTERS +AGE\nlog-level +inform +NonCompliant +1 +2 +1 +3 `))

		finalStage := applyExample("3-everywhere.yaml")
		Eventually(pollActions("log-level")).Should(Equal("a=enforce b=enforce c=enforce"))
		cluster.Delete(finalStage)
		cluster.Delete(firstStage)
		Eventually(pollActions("log-level")).Should(Equal("a=inform b=inform c=inform"))
		Expect(cluster.Get(newReplicaRef("log-level", "a")).GetUID()).To(Equal(uid))
		Eventually(pollEvents(root)).Should(ContainElements(
			"Normal PolicyPropagation Policy "+ns+"/log-level was propagated to cluster b",
			"Normal PolicyPropagation Policy "+ns+"/log-level was updated for cluster a"))
	})

	It("tracks decisions, placements and the disabled field", func() {
		root := applyPolicy("p", "")
		bindToNewPlacement("all", "Policy/p", noOptions, "a", "b")
		bindToNewPlacement("wave", "Policy/p", enforce+restricted, "a")
		Eventually(pollActions("p")).Should(Equal("a=enforce b=inform"))
		cluster.SetPlacementDecision(ns, "all", "a", "c")
		Eventually(pollActions("p")).Should(Equal("a=enforce c=inform"))
		Eventually(func() testenv.Series { return agent.ScrapeMetrics("policy_governance_info", "policy_namespace", ns) }).Should(HaveLen(3))

		cluster.Patch(root, "spec: {disabled: true}")
		Eventually(pollActions("p")).Should(BeEmpty())
		Eventually(cluster.NewFieldGetter(root, "status.[placement,status]")).
			Should(MatchJSON(`[[{"placementBinding": "all", "placement": "all"}]]`))
		Eventually(pollEvents(root)).Should(ContainElement("Normal PolicyPropagation Policy " + ns + "/p was disabled"))
		Eventually(func() testenv.Series { return agent.ScrapeMetrics("policy_governance_info", "policy_namespace", ns) }).Should(BeEmpty())

		cluster.Patch(root, "spec: {disabled: false}")
		Eventually(pollActions("p")).Should(Equal("a=enforce c=inform"))
		cluster.Delete(testenv.Ref{APIVersion: clusterGroup + "/v1beta1", Kind: "Placement", Namespace: ns, Name: "all"})
		Eventually(pollActions("p")).Should(BeEmpty())
		Eventually(cluster.NewFieldGetter(root, "status.placement")).Should(MatchJSON(`[{"placementBinding": "all"}]`))
	})

	It("uses PlacementRules once their CRD is installed, and removes nothing while they cannot be read", func() {
		const apps = "apps.open-cluster-management.io"
		root := applyPolicy("p", "")
		binding := applyBinding("rule", "Policy/p", noOptions, apps, "PlacementRule")
		bindToNewPlacement("other", "Policy/p", noOptions, "b")
		Eventually(pollActions("p")).Should(Equal("b=inform"))
		cluster.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: placementrules.` + apps + `},
			spec: {group: ` + apps + `, scope: Namespaced, names: {kind: PlacementRule, plural: placementrules}, versions: [{name: v1,
			served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
		Eventually(func() error {
			_, err := cluster.TryApplyIn(ns,
				`{apiVersion: `+apps+`/v1, kind: PlacementRule, metadata: {name: rule}, status: {decisions: [{clusterName: a}]}}`)
			return err
		}).Should(Succeed())
		Eventually(pollActions("p")).Should(Equal("a=inform b=inform"))
		cluster.WaitForField(root, "status.placement.1.placementRule", "rule")

		removeFault := proxy.InjectFault(testenv.MatchResource("placementrules"), testenv.RespondWithStatus(http.StatusForbidden))
		restartHub(func() {})
		applyPolicy("unrelated", "")
		bindToNewPlacement("unrelated", "Policy/unrelated", noOptions, "c")
		Eventually(pollActions("unrelated")).Should(Equal("c=inform"))
		Eventually(func() float64 {
			return agent.ScrapeMetrics("policy_propagation_failure_total", "namespace", ns, "name", "p").Sum()
		}).
			Should(BeNumerically(">", 0))
		Consistently(pollActions("p")).Should(Equal("a=inform b=inform"))
		removeFault()

		restartHub(func() {}, "--disable-placementrule")
		cluster.WaitForField(binding, "status.error", "the hub runs with --disable-placementrule")
		Eventually(pollActions("p")).Should(Equal("b=inform"))
		restartHub(func() { cluster.Delete(binding) })
	})

	DescribeTable("removes nothing while a read fails", func(resource string) {
		applyPolicy("p", "")
		applyPolicySet("s", "policies: [p]")
		bindToNewPlacement("all", "PolicySet/s", noOptions, "a", "b")
		Eventually(pollActions("p")).Should(Equal("a=inform b=inform"))
		removeFault := proxy.InjectFault(testenv.MatchResource(resource), testenv.RespondWithStatus(http.StatusNotFound))
		restartHub(func() { cluster.SetPlacementDecision(ns, "all", "a") })
		Eventually(func() int { return len(proxy.ListRequests(testenv.MatchResource(resource))) }).Should(BeNumerically(">", 2))
		Consistently(pollActions("p")).Should(Equal("a=inform b=inform"))
		removeFault()
		Eventually(pollActions("p")).Should(Equal("a=inform"))
	}, Entry(nil, "placementdecisions"), Entry(nil, "placementbindings"), Entry(nil, "policysets"), Entry(nil, "managedclusters"))

	It("reports an invalid binding on that binding, and processes the others", func() {
		applyPolicy("p", "")
		cluster.SetPlacementDecision(ns, "wrong", "b")
		invalid := applyBinding("wrong", "Policy/p", noOptions, "apps.open-cluster-management.io", "Placement")
		bindToNewPlacement("right", "Policy/p", noOptions, "a")
		const expectedError = "placementRef.apiGroup must be " + clusterGroup + " for a Placement, not apps.open-cluster-management.io"
		cluster.WaitForField(invalid, "status.error", expectedError)
		Eventually(pollEvents(invalid)).Should(ContainElement(And(HavePrefix("Warning"), HaveSuffix(expectedError))))
		Eventually(pollActions("p")).Should(Equal("a=inform"))

		applyBinding("wrong", "Policy/p", noOptions, clusterGroup, "Placement")
		Eventually(pollActions("p")).Should(Equal("a=inform b=inform"))
		cluster.WaitForField(invalid, "status.error", "")
	})

	It("reports a root whose name is too long for a replica", func() {
		// The label bypasses the admission rules, which simulates a Policy that predates them.
		name := strings.Repeat("n", 63-len(ns))
		root := cluster.ApplyIn(ns, `{apiVersion: `+group+`/v1, kind: Policy, metadata: {name: `+name+`, labels: {`+group+`/root-policy: x}},
			spec: {disabled: false, policy-templates: []}}`)
		cluster.Patch(root, "metadata: {labels: null}")
		bindToNewPlacement("all", "Policy/"+name, noOptions, "a")
		cluster.WaitForField(root, "status.error", "the namespace and name have 63 characters together, and may have 62")
		Expect(pollActions(name)()).To(BeEmpty())
	})
})

var _ = Describe("Admission", func() {
	formatRoot := func(name, spec string) string {
		return `{apiVersion: ` + group + `/v1, kind: Policy, metadata: {name: ` + name + `}, spec: {disabled: false, ` + spec + `}}`
	}
	formatSet := func(exclusions string) string {
		return `{apiVersion: ` + group + `/v1beta1, kind: PolicySet, metadata: {name: s},
  spec: {policies: [p], exclusions: [` + exclusions + `]}}`
	}
	expectRejection := func(manifest, message string) {
		GinkgoHelper()
		// A new admission policy takes effect asynchronously.
		Eventually(func() error {
			ref, err := cluster.TryApplyIn(ns, manifest)
			if err == nil {
				cluster.Delete(ref)
			}
			return err
		}).Should(MatchError(ContainSubstring(message)))
	}

	It("rejects invalid Policies and PolicySets, and accepts valid ones", func() {
		expectRejection(formatRoot(strings.Repeat("n", 63-len(ns)), "policy-templates: []"), "62 characters")
		cluster.ApplyIn(ns, formatRoot(strings.Repeat("n", 62-len(ns)), "policy-templates: []"))
		expectRejection(formatRoot("p", "policy-templates: ["+formatTemplate("t", "v")+"]"), "remediationAction must be set")
		cluster.ApplyIn(ns, formatRoot("p", `policy-templates: [{objectDefinition: {kind: Other}},
			{objectDefinition: {kind: ConfigurationPolicy, spec: {remediationAction: inform}}}]`))
		expectRejection(formatSet("{policyName: p, clusterNames: [a]}, {policyName: p, clusterNames: [b]}"), "only once")
		expectRejection(formatSet("{policyName: q, clusterNames: [a]}"), "only policies that are in spec.policies")
	})
})
