package process_test

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/process/uninstall"
	"github.com/policyagent/policy-agent/test/testenv"
)

func triggerUninstall(kubeconfig string, args ...string) *testenv.Process {
	return testenv.StartProcess(GinkgoT(), nil, append([]string{
		"trigger-uninstall", "--kubeconfig=" + kubeconfig, "--v=0",
		"--deployment-namespace=" + namespace, "--policy-namespace=" + namespace,
	}, args...)...)
}

func getUninstallAnnotation(ref testenv.Ref) string {
	return cluster.Get(ref).GetAnnotations()[v1.UninstallingAnnotation]
}

func applyPolicyWithFinalizer(policyNamespace, name, finalizer string) testenv.Ref {
	policy, _ := applyEnforcedPolicy(policyNamespace, name)
	cluster.Patch(policy, "metadata: {finalizers: ["+finalizer+"]}")

	return policy
}

var _ = Describe("trigger-uninstall", func() {
	It("retries conflicts, and waits for the agent's finalizer only", func() {
		deployment := applyDeployment("false")
		foreign := applyPolicyWithFinalizer(namespace, "foreign", "example.com/other")
		finalized := applyPolicyWithFinalizer(cluster.CreateNamespace("additional"), "held", v1.PruneFinalizer)

		proxy, seen := cluster.StartProxy(cluster.Config), map[string]bool{}
		proxy.InjectFault(func(r testenv.Request) bool {
			first := r.IsWrite() && !seen[r.Resource]
			seen[r.Resource] = seen[r.Resource] || first

			return first
		}, testenv.RespondWithStatus(http.StatusConflict))

		run := triggerUninstall(proxy.Kubeconfig, "--additional-namespace="+finalized.Namespace)
		Eventually(getUninstallAnnotation).WithArguments(finalized).ShouldNot(BeEmpty())
		Expect(time.Parse(time.RFC3339, getUninstallAnnotation(deployment))).NotTo(BeZero())
		Expect(run.IsRunning()).To(BeTrue())

		cluster.Patch(finalized, "metadata: {finalizers: null}")
		Expect(run.Wait()).To(BeZero(), run.Log())
		Expect(getUninstallAnnotation(foreign)).To(BeEmpty())
	})

	It("exits 255 without a Deployment", func() {
		run := triggerUninstall(cluster.Kubeconfig)
		Expect(run.Wait()).To(Equal(255))
		Expect(run.LogTail(1)).To(ContainSubstring("not found"))
	})

	// The command's minimum timeout is 30 seconds, so this spec calls uninstall.Trigger directly.
	It("names a policy that still has the finalizer at the timeout", func() {
		applyDeployment("false")
		applyPolicyWithFinalizer(namespace, "held", v1.PruneFinalizer)

		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()

		cancelOnWait := funcr.New(func(_, record string) {
			if strings.Contains(record, "Waiting") {
				cancel()
			}
		}, funcr.Options{})

		err := uninstall.Trigger(ctx, cancelOnWait, cluster.Config,
			types.NamespacedName{Namespace: namespace, Name: agentName}, []string{namespace})
		Expect(err).To(MatchError(ContainSubstring("finalizer from " + namespace + "/held")))
	})
})

var _ = Describe("An agent that is being uninstalled", policiesLabel, func() {
	It("removes its finalizers, and neither prunes nor repairs", func() {
		applyDeployment("false")
		agent := startAgent(newInPodOptions())
		policy, configMap := applyEnforcedPolicy(namespace, "kept")
		waitUntilCompliant(policy)
		Expect(cluster.Get(policy).GetFinalizers()).To(ConsistOf(v1.PruneFinalizer))

		run := triggerUninstall(cluster.Kubeconfig)
		Expect(run.Wait()).To(BeZero(), run.Log())
		Expect(cluster.Get(policy).GetFinalizers()).To(BeEmpty())

		cluster.Patch(configMap, "data: {color: red}")
		Consistently(cluster.NewFieldGetter(configMap, "data.color")).Should(Equal("red"))

		cluster.Delete(policy)
		Expect(cluster.Get(policy)).To(BeNil())
		Consistently(cluster.NewFieldGetter(configMap, "data.color")).Should(Equal("red"))
		Expect(agent.IsRunning()).To(BeTrue())
	})

	It("releases a deleted policy that waits for an EnforcementWindow", func() {
		applyDeployment("false")
		startAgent(newInPodOptions())
		policy, configMap := applyEnforcedPolicy(namespace, "frozen")
		waitUntilCompliant(policy)
		window := cluster.Apply(`{apiVersion: policy.open-cluster-management.io/v1alpha1, kind: EnforcementWindow,
			metadata: {name: ` + namespace + `}, spec: {type: Deny, policySelector: {namespaces: [` + namespace + `]}}}`)
		DeferCleanup(func() { cluster.Delete(window) })
		cluster.WaitForField(window, "status.active", "true")
		cluster.Delete(policy)
		cluster.WaitForField(policy, "status.compliant", "Terminating")

		run := triggerUninstall(cluster.Kubeconfig)
		Expect(run.Wait()).To(BeZero(), run.Log())
		Expect(cluster.Get(policy)).To(BeNil())
		Expect(cluster.Get(configMap)).NotTo(BeNil())
	})

	DescribeTable("is waited for until its admission policies are deleted", func(args ...string) {
		applyDeployment("false")
		target := cluster.StartProxy(cluster.Config)
		hosted := "--target-kubeconfig-path=" + target.Kubeconfig
		agent := startAgent(newInPodOptions(hosted, "--enable-prevention"))
		policy, _ := applyEnforcedPolicy(namespace, "guarded")
		cluster.Patch(policy, "spec: {prevent: Deny, pruneObjectBehavior: None, object-templates: [{complianceType: mustnothave, "+
			"objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: "+namespace+", namespace: default}}}]}")
		name := cluster.WaitForField(policy, "status.prevention.0.action", "Deny").Field("status.prevention.0.name").Str
		Expect(cluster.Get(policy).GetFinalizers()).To(BeEmpty())
		agent.Stop()

		run := triggerUninstall(cluster.Kubeconfig)
		Eventually(run.Log).Should(ContainSubstring("Waiting"))

		removeFault := target.InjectFault(testenv.MatchResource("validatingadmissionpolicies", "delete"), testenv.RespondWithStatus(http.StatusForbidden))
		agent = startAgent(newInPodOptions(append(args, hosted)...))
		Eventually(agent.Log).Should(ContainSubstring("removing the admission policies of"))
		Expect(cluster.Get(policy).Field("status.prevention").Exists()).To(BeTrue())

		removeFault()
		Expect(run.Wait()).To(BeZero(), run.Log())
		Expect(cluster.RunKubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings")).NotTo(ContainSubstring(name))
	},
		Entry("with prevention on", "--enable-prevention"),
		Entry("with prevention subsequently disabled"),
	)

	It("is not waited for indefinitely if its admission policies are unreachable", func() {
		applyDeployment("false")
		policy := applyPolicyWithFinalizer(namespace, "stranded", "example.com/other")
		cluster.PatchStatus(policy, "status: {prevention: [{template: 0, state: Active, action: Deny}]}")
		run := triggerUninstall(cluster.Kubeconfig)
		Eventually(run.Log, time.Minute).Should(ContainSubstring("delete them manually"))
		Expect(run.Wait()).To(BeZero(), run.Log())
	})

	It("resumes evaluation when the annotation is reset", func() {
		applyDeployment("true")
		policy := applyPolicyWithFinalizer(namespace, "resumed", v1.PruneFinalizer)
		startAgent(newInPodOptions())

		Eventually(cluster.NewFieldGetter(policy, "metadata.finalizers")).Should(BeEmpty())
		Expect(cluster.NewFieldGetter(policy, "status")()).To(BeEmpty())

		applyDeployment("false")
		waitUntilCompliant(policy)
	})

	DescribeTable("starts without its target cluster",
		func(kubeconfig func() string) {
			applyDeployment("true")
			policy := applyPolicyWithFinalizer(namespace, "hosted", v1.PruneFinalizer)
			agent := startAgent(newInPodOptions("--target-kubeconfig-path=" + kubeconfig()))

			Eventually(cluster.NewFieldGetter(policy, "metadata.finalizers")).Should(BeEmpty())
			Expect(agent.GetProbeStatus("/healthz")).To(Equal(http.StatusOK))
		},
		Entry("when that is unreachable", func() string {
			unreachable := *cluster.Config
			unreachable.Host = "https://" + testenv.ReserveAddress(GinkgoT())

			return cluster.WriteKubeconfig(&unreachable)
		}),
		Entry("when its kubeconfig does not exist", func() string { return filepath.Join(testenv.TempDir(GinkgoT()), "absent") }),
	)
})
