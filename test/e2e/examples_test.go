package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The examples", func() {
	It("behave as documented", func() {
		// The example no-node-ports reads every namespace, including those of earlier specs.
		cluster.RunKubectl("delete", "services", "--all-namespaces", "--field-selector=spec.type=NodePort")
		cluster.ApplyFile("", testenv.ResolveProjectPath("test", "demo", "cluster.yaml"))
		s := newFixture(cluster).startAgent()
		cluster.RunKubectl("apply", "-n", s.policyNamespace, "-f", testenv.ResolveProjectPath("examples"))
		getExamplePolicy := func(name string) policy { return policy{testenv.NewConfigurationPolicyRef(s.policyNamespace, name), s} }

		getExamplePolicy("no-node-ports").waitForMessage("NonCompliant; violation - services [debug] found in namespace search")
		cluster.Delete(testenv.NewCoreRef("Service", "search", "debug"))
		for _, applied := range cluster.List(getExamplePolicy("").Ref) {
			getExamplePolicy(applied.GetName()).waitUntilCompliant()
		}
		Expect(cluster.Get(testenv.NewCoreRef("ResourceQuota", "search", "tenant")).Field("spec.hard.pods").Str).To(Equal("50"))
		Expect(cluster.Get(testenv.NewCoreRef("Namespace", "", "payments")).GetLabels()).
			To(HaveKeyWithValue("pod-security.kubernetes.io/enforce", "restricted"))
		Expect(cluster.Get(testenv.NewCoreRef("ConfigMap", "payments", "proxy")).Field("data").Raw).
			To(MatchJSON(`{"HTTPS_PROXY": "http://proxy.example.com:3128", "NO_PROXY": ".payments.svc,.cluster.local"}`))

		auditor := testenv.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: "auditor"}
		Expect(cluster.Get(auditor)).NotTo(BeNil())
		getExamplePolicy("auditor-role").deleteAndWait()
		Expect(cluster.Get(auditor)).To(BeNil())
	})
})
