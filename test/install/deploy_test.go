package install_test

import (
	"net/http"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var deploymentRef = testenv.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: agentNamespace, Name: agentName}

// installWithFullRBAC applies directory and waits until the permissions that another spec's overlay removed are restored.
func installWithFullRBAC(directory string) {
	GinkgoHelper()
	applyKustomization(directory)
	Eventually(newAccessChecker("delete", "", "namespaces")).Should(BeTrue())
}

// installWithReducedRBAC applies directory over the base, and waits until the base's permissions are revoked.
func installWithReducedRBAC(directory string) {
	GinkgoHelper()
	installWithFullRBAC(".")
	applyKustomization(directory)
	Eventually(newAccessChecker("delete", "", "namespaces")).Should(BeFalse())
}

// expectUnauthorizedScrapeRejected expects a 403, which requires both a TokenReview and a SubjectAccessReview.
func expectUnauthorizedScrapeRejected(p *pod) {
	GinkgoHelper()

	token := cluster.CreateToken(namespace, "unauthorized")

	Eventually(func() int {
		status, _ := p.scrapeMetrics(token)

		return status
	}).Should(Equal(http.StatusForbidden))
}

var _ = Describe("deploy", func() {
	It("installs every CRD", func() {
		var listedNames []string
		for _, path := range readYAML(testenv.ResolveProjectPath("deploy", "kustomization.yaml")).Get("resources").Array() {
			listedNames = append(listedNames, testenv.ResolveProjectPath("deploy", path.Str))
		}

		Expect(listedNames).To(ContainElements(requireValue(filepath.Glob(filepath.Join(testenv.GetAgentCRDDir(), "*")))))
	})

	It("runs the image's entrypoint, enforces, and uninstalls without pruning", func() {
		installWithFullRBAC(".")
		Expect(cluster.Get(testenv.NewCoreRef("Namespace", "", agentNamespace)).GetLabels()).
			To(HaveKeyWithValue("pod-security.kubernetes.io/enforce", "restricted"))
		Expect(cluster.NewFieldGetter(deploymentRef, "spec.template.spec.containers.0.command")()).
			To(MatchJSON(findInDockerfile(`ENTRYPOINT (.*)`)))

		listForbiddenRequests := recordForbiddenRequests()
		agent := startPod()
		unwatched := applyPolicy(namespace, newPolicyManifest("unwatched", enforceSpec, "red"))
		policy := applyPolicy(policyNamespace, newPolicyManifest("green", pruneSpec, "green"))
		waitForState(policy, "Compliant")
		expectDriftRepair(cluster)
		expectUnauthorizedScrapeRejected(agent)
		Expect(cluster.NewFieldGetter(unwatched, "status")()).To(BeEmpty(), "a policy outside WATCH_NAMESPACE must not be evaluated")
		Expect(listForbiddenRequests()).To(BeEmpty())

		By("uninstalling")
		Expect(cluster.Get(policy).GetFinalizers()).NotTo(BeEmpty())
		trigger := testenv.StartProcess(GinkgoT(), nil,
			"trigger-uninstall", "--kubeconfig="+cluster.Kubeconfig, "--policy-namespace="+policyNamespace)
		Expect(trigger.Wait()).To(BeZero(), trigger.Log())
		cluster.RunKubectl("delete", "-f", testenv.ResolveProjectPath("deploy", "base", "deployment.yaml"))
		Consistently(func() []string { return cluster.Get(policy).GetFinalizers() }).Should(BeEmpty(), "the Pod outlives its Deployment")
		agent.stop()
		cluster.RunKubectl("delete", "--timeout="+testenv.Timeout.String(), "-f", testenv.GetAgentCRDDir(), "-f",
			testenv.ResolveProjectPath("deploy", "base", "rbac.yaml"))
		Expect(cluster.Get(policy)).To(BeNil())
		Expect(cluster.Get(newSettingsRef())).NotTo(BeNil())
	})
})

var _ = Describe("deploy/overlays", func() {
	It("ha fails over to the second replica", func() {
		installWithFullRBAC("overlays/ha")
		Expect(cluster.NewFieldGetter(deploymentRef, "spec.replicas")()).To(Equal("2"))

		getLeaseHolder := cluster.NewFieldGetter(testenv.Ref{
			APIVersion: "coordination.k8s.io/v1", Kind: "Lease",
			Namespace: agentNamespace, Name: agentName + ".open-cluster-management.io",
		}, "spec.holderIdentity")
		listForbiddenRequests := recordForbiddenRequests()
		first := startPod()
		waitForState(applyPolicy(policyNamespace, newPolicyManifest("green", enforceSpec, "green")), "Compliant")
		leader := getLeaseHolder()
		Expect(leader).NotTo(BeEmpty())

		startPod()
		expectDriftRepair(cluster)
		Expect(getLeaseHolder()).To(Equal(leader))

		first.stop()
		expectDriftRepair(cluster)
		Expect(getLeaseHolder()).NotTo(BeElementOf("", leader))
		Expect(listForbiddenRequests()).To(BeEmpty())
	})

	It("inform-only watches objects and cannot modify them", func() {
		installWithReducedRBAC("overlays/inform-only")
		Eventually(newAccessChecker("create", policyNamespace, "events")).Should(BeTrue())

		for _, resource := range []string{"nodes/proxy", "pods/exec"} {
			Expect(newAccessChecker("get", "", resource)()).To(BeFalse(), resource)
		}

		listForbiddenRequests := recordForbiddenRequests()
		agent := startPod()
		cluster.ApplyIn(namespace, `{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {color: green}}`)
		policy := applyPolicy(policyNamespace,
			newPolicyManifest("green", informSpec, `{{ fromSecret "`+namespace+`" "source" "color" | base64dec }}`))
		waitForState(policy, "NonCompliant")
		cluster.ApplyIn(namespace, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {color: green}}`)
		waitForState(policy, "Compliant")
		waitForState(applyPolicy(policyNamespace, readFile(testenv.ResolveProjectPath("examples", "no-node-ports.yaml"))), "Compliant")
		Eventually(cluster.ListEvents).WithArguments(policy).ShouldNot(BeEmpty())
		expectUnauthorizedScrapeRejected(agent)
		Expect(listForbiddenRequests()).To(BeEmpty())

		By("reporting a difference without the server's dry run")
		cluster.Patch(newSettingsRef(), "data: {color: red}")
		Eventually(cluster.NewFieldGetter(policy, "status.history.0.message")).Should(ContainSubstring("found but not as specified"))

		By("reporting that enforcement is forbidden")
		enforcer := applyPolicy(policyNamespace, newPolicyManifest("enforcer", enforceSpec, "green"))
		Eventually(cluster.NewFieldGetter(enforcer, "status.compliancyDetails")).Should(ContainSubstring("forbidden"))
		Expect(cluster.NewFieldGetter(newSettingsRef(), "data.color")()).To(Equal("red"))
	})

	It("hosted enforces and prunes on another cluster, with no permissions on the host's objects", func() {
		installWithReducedRBAC("overlays/hosted")
		Eventually(newAccessChecker("create", agentNamespace, "secrets")).Should(BeTrue())
		Expect(newAccessChecker("list", namespace, "configmaps")()).To(BeFalse())

		target := testenv.StartCluster(GinkgoT())
		target.EnsureNamespace(namespace)
		cluster.RunKubectl("create", "secret", "generic", agentName+"-managed-kubeconfig",
			"-n", agentNamespace, "--from-file=kubeconfig="+target.Kubeconfig)

		listForbiddenRequests := recordForbiddenRequests()
		agent := startPod()
		policy := applyPolicy(agentNamespace, newPolicyManifest("green", pruneSpec, "green"))
		waitForState(policy, "Compliant")
		expectDriftRepair(target)
		Expect(cluster.Get(newSettingsRef())).To(BeNil())
		Eventually(cluster.ListEvents).WithArguments(policy).ShouldNot(BeEmpty())
		expectUnauthorizedScrapeRejected(agent)

		cluster.Delete(policy)
		Eventually(cluster.Get).WithArguments(policy).Should(BeNil())
		Expect(target.Get(newSettingsRef())).To(BeNil())
		Expect(listForbiddenRequests()).To(BeEmpty())
	})
})
