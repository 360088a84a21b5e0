package process_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("An agent that may read neither the policy CRD nor its Deployment", policiesLabel, func() {
	// The spec deletes the CRD, so it needs a cluster of its own.
	BeforeEach(func() {
		sharedCluster := cluster
		DeferCleanup(func() { cluster = sharedCluster })
		cluster = testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
		namespace = cluster.CreateNamespace("process")
	})

	It("prunes for a deleted policy, but not during an uninstall", func() {
		proxy := cluster.StartProxy(cluster.Config)
		for _, resource := range []string{"customresourcedefinitions", "deployments"} {
			proxy.InjectFault(testenv.MatchResource(resource), testenv.RespondWithStatus(http.StatusForbidden))
		}

		options := newInPodOptions()
		options.Kubeconfig = proxy.Kubeconfig
		startAgent(options)

		deleted, prunedObject := applyEnforcedPolicy(namespace, "deleted")
		annotated, annotatedObject := applyEnforcedPolicy(namespace, "annotated")
		kept, keptObject := applyEnforcedPolicy(namespace, "kept")

		for _, policy := range []testenv.Ref{deleted, annotated, kept} {
			waitUntilCompliant(policy)
		}

		cluster.Patch(annotated, "metadata: {annotations: {"+v1.UninstallingAnnotation+": 'true'}}")
		cluster.Delete(deleted)
		cluster.Delete(annotated)
		Eventually(cluster.Get).WithArguments(deleted).Should(BeNil())
		Eventually(cluster.Get).WithArguments(annotated).Should(BeNil())
		Expect(cluster.Get(prunedObject)).To(BeNil())
		Expect(cluster.Get(annotatedObject)).NotTo(BeNil())

		By("deleting the CRD")
		crd := testenv.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition",
			Name: "configurationpolicies." + v1.Group}
		cluster.Delete(crd)
		Eventually(cluster.Get).WithArguments(crd).Should(BeNil())
		Expect(cluster.Get(keptObject)).NotTo(BeNil())
	})
})
