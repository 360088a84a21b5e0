package hub

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

// formatReplica returns the manifest of a replica as another propagator would write it.
func formatReplica(root, clusterName, spec string) string {
	return fmt.Sprintf(`{apiVersion: %[1]s/v1, kind: Policy, metadata: {name: %[2]s, namespace: %[3]s,
		labels: {%[1]s/root-policy: %[2]s, %[1]s/cluster-name: %[3]s, %[1]s/cluster-namespace: %[3]s},
		annotations: {argocd.argoproj.io/compare-options: IgnoreExtraneous}},
		spec: {disabled: false, remediationAction: inform, %[4]s}}`, group, ns+"."+root, clusterName, spec)
}

var _ = Describe("Replicas", func() {
	It("are restored when edited or deleted, and keep their status and finalizers", func() {
		root := applyPolicy("p", "", "right")
		cluster.Patch(root, "metadata: {labels: {team: x}}")
		bindToNewPlacement("all", "Policy/p", noOptions, "a")
		setReplicaState("p", "a", "Compliant")
		replicaRef := newReplicaRef("p", "a")
		const ownedFields = "[metadata.labels,metadata.annotations,spec]"
		cluster.WaitForField(replicaRef, "metadata.labels.team", "x")
		expected := cluster.Get(replicaRef).Field(ownedFields).Raw
		for _, edit := range []string{
			"spec: {remediationAction: enforce}", "metadata: {labels: null}", "metadata: {annotations: {extra: x}, finalizers: [example.com/f]}",
		} {
			cluster.Patch(replicaRef, edit)
			Eventually(cluster.NewFieldGetter(replicaRef, ownedFields)).Should(MatchJSON(expected), edit)
		}
		Expect(cluster.Get(replicaRef).Field("[status.compliant,metadata.finalizers]").Raw).To(MatchJSON(`["Compliant", ["example.com/f"]]`))
		uid := string(cluster.Patch(replicaRef, "metadata: {finalizers: null}").GetUID())
		cluster.Delete(replicaRef)
		Eventually(cluster.NewFieldGetter(replicaRef, "metadata.uid")).ShouldNot(BeElementOf("", uid))
	})

	It("are the only Policies allowed in a cluster namespace, and are ignored in other namespaces", func() {
		foreign := cluster.Apply(formatReplica("gone", cluster.CreateNamespace("elsewhere"), "policy-templates: []"))
		unlabeled := cluster.ApplyIn("a",
			`{apiVersion: `+group+`/v1, kind: Policy, metadata: {name: unlabeled}, spec: {disabled: false, policy-templates: []}}`)
		Eventually(cluster.NewFieldGetter(unlabeled, "kind")).Should(BeEmpty())
		Consistently(cluster.NewFieldGetter(foreign, "[kind,status]")).Should(Equal(`["Policy"]`))

		DeferCleanup(cluster.Delete, cluster.AddManagedCluster(foreign.Namespace))
		Eventually(cluster.NewFieldGetter(foreign, "kind")).Should(BeEmpty())
		for _, request := range proxy.ListRequests(testenv.MatchResource("policies", "delete")) {
			Expect(string(request.Body)).To(ContainSubstring(`"preconditions":{"uid":"`))
		}
	})

	It("are updated with the PolicySets that they depend on, in any namespace", func() {
		other := cluster.CreateNamespace("other")
		applyPolicy("p",
			`dependencies: [{apiVersion: `+group+`/v1beta1, kind: PolicySet, name: base, namespace: `+other+`, compliance: Compliant}]`)
		bindToNewPlacement("all", "Policy/p", noOptions, "a")
		cluster.WaitForField(newReplicaRef("p", "a"), "spec.dependencies.0.kind", "PolicySet")
		set := cluster.ApplyIn(other, `{apiVersion: `+group+`/v1beta1, kind: PolicySet, metadata: {name: base}, spec: {policies: [one]}}`)
		cluster.WaitForField(newReplicaRef("p", "a"), "spec.dependencies.#.name", `["`+other+`.one"]`)
		cluster.Patch(set, "spec: {policies: [one, two]}")
		cluster.WaitForField(newReplicaRef("p", "a"), "spec.dependencies.#.name", `["`+other+`.one","`+other+`.two"]`)
	})

	It("are adopted without a write, and reflect the changes made while the hub command was stopped", func() {
		var adopted testenv.Ref
		restartHub(func() {
			applyPolicy("p", "dependencies: []", "v")
			bindToNewPlacement("all", "Policy/p", noOptions, "a")
			adopted = cluster.Apply(formatReplica("p", "a", "policy-templates: ["+formatTemplate("t0", "v")+"]"))
			cluster.Apply(formatReplica("p", "b", "policy-templates: []"))
			cluster.Apply(formatReplica("gone", "a", "policy-templates: []"))
			setReplicaState("p", "a", "Compliant")
		})
		cluster.WaitForField(testenv.NewPolicyRef(ns, "p"), "status.compliant", "Compliant")
		Eventually(pollActions("gone")).Should(BeEmpty())
		Eventually(pollActions("p")).Should(Equal("a=inform"))
		waitUntilNoWrites()
		Expect(listWrites()).
			To(ConsistOf("delete b/policies/"+adopted.Name, "delete a/policies/"+ns+".gone", "patch "+ns+"/policies/p/status"))
	})

	It("cause no write at a restart, even under CRDs that lack the agent's additional status fields", func() {
		const crd = "policies." + group
		root := applyPolicy("p", "", `{{hub "text" | protect hub}}`)
		applyPolicySet("s", "policies: [p]")
		bindToNewPlacement("all", "PolicySet/s", noOptions, "a", "b")
		expectNoWritesOnRestart := func(state string) {
			GinkgoHelper()
			setReplicaState("p", "a", state)
			cluster.WaitForField(root, "status.compliant", state)
			waitUntilNoWrites()
			restartHub(func() {})
			Eventually(func() testenv.Series { return agent.ScrapeMetrics("policy_governance_info", "policy_namespace", ns) }).Should(HaveLen(3))
			Consistently(func() []testenv.Request { return proxy.ListRequests(testenv.Request.IsWrite) }).Should(BeEmpty())
		}
		expectNoWritesOnRestart("NonCompliant")

		DeferCleanup(func() {
			cluster.RunKubectl("replace", "-f", testenv.ResolveProjectPath("deploy", "fleet", "crds", group+"_policies.yaml"))
		})
		cluster.RunKubectl("patch", "crd", crd, "--type=json", "-p",
			`[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/summary"}]`)
		cluster.WaitForField(root, "status.summary", "")
		expectNoWritesOnRestart("Pending")
	})
})
