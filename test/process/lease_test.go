package process_test

import (
	"net/http"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

const templatesName = "governance-standalone-hub-templating"

func newLeaderLeaseRef() testenv.Ref {
	return newLeaseRef(namespace, agentName+".open-cluster-management.io")
}

func getLeader() string { return cluster.NewFieldGetter(newLeaderLeaseRef(), "spec.holderIdentity")() }

var _ = Describe("Leader election", func() {
	It("releases the Lease on stopping, and another replica acquires it", func() {
		first := startAgent(newInPodOptions("--leader-elect"))
		Eventually(getLeader).ShouldNot(BeEmpty())
		Expect(cluster.Get(newLeaderLeaseRef()).Field("spec.leaseDurationSeconds").Int()).To(BeEquivalentTo(15))
		holder := getLeader()

		second := startAgent(newInPodOptions("--leader-elect", "--enable-lease"))

		By("serving probes, metrics and the heartbeat on the standby replica")
		Expect(second.GetProbeStatus("/healthz")).To(Equal(http.StatusOK))
		Expect(second.ScrapeMetrics("config_policy_watches")).To(HaveLen(1))
		Eventually(cluster.NewFieldGetter(newLeaseRef(namespace, agentName), "spec.renewTime")).ShouldNot(BeEmpty())
		Expect(getLeader()).To(Equal(holder))

		Expect(first.Stop()).To(BeZero())
		Expect(getLeader()).NotTo(Equal(holder))
		Eventually(getLeader).ShouldNot(BeEmpty())
	})

	It("evaluates only in the leader, before and after a failover", policiesLabel, func() {
		applyDeployment("false")
		first := startAgent(newInPodOptions("--leader-elect"))
		Eventually(getLeader).ShouldNot(BeEmpty())
		second := startAgent(newInPodOptions("--leader-elect"))

		policy, configMap := applyEnforcedPolicy(namespace, "kept")
		waitUntilCompliant(policy)
		Expect(second.ScrapeMetrics("config_policy_evaluation_total")).To(BeEmpty())

		Expect(first.Stop()).To(BeZero())
		cluster.Patch(configMap, "data: {color: red}")
		Eventually(cluster.NewFieldGetter(configMap, "data.color")).Should(Equal("green"))
	})

	It("exits 1 on losing the Lease", func() {
		agent := startAgent(newInPodOptions("--leader-elect"))
		Eventually(getLeader).ShouldNot(BeEmpty())

		cluster.Patch(newLeaderLeaseRef(), "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")
		Expect(agent.Wait()).To(Equal(1))
		Expect(agent.Log()).To(ContainSubstring("leader election lost"))
		Expect(getLeader()).To(Equal("another"))
	})

	It("stops with 0 although the API server hangs", func() {
		proxy := cluster.StartProxy(cluster.Config)
		options := newInPodOptions("--leader-elect")
		options.Kubeconfig = proxy.Kubeconfig
		agent := startAgent(options)
		Eventually(getLeader).ShouldNot(BeEmpty())

		neverClosed := make(chan struct{})
		defer close(neverClosed)

		proxy.InjectFault(testenv.MatchAny, testenv.BlockRequest(neverClosed))
		Expect(agent.Stop()).To(BeZero())
	})
})

var _ = Describe("The heartbeat", func() {
	var hub *testenv.Proxy

	hubFlags := func() []string {
		return []string{
			"--enable-lease", "--cluster-name=" + namespace,
			"--hub-kubeconfig-path=" + hub.Kubeconfig, "--standalone-hub-templates-kubeconfig-path=" + hub.Kubeconfig,
		}
	}

	BeforeEach(func() { hub = cluster.StartProxy(cluster.Config) })

	It("creates or renews its Leases in the agent's namespace", func() {
		const pastTime = "2020-01-01T00:00:00.000000Z"

		existing := cluster.ApplyIn(namespace, `{apiVersion: coordination.k8s.io/v1, kind: Lease,
  metadata: {name: `+templatesName+`}, spec: {renewTime: "`+pastTime+`"}}`)
		startAgent(newInPodOptions(hubFlags()...))

		created := cluster.WaitForField(newLeaseRef(namespace, agentName), "spec.leaseDurationSeconds", "60")
		Expect(created.Field("spec").Map()).To(And(HaveKey("renewTime"), Not(HaveKey("holderIdentity"))))
		Eventually(cluster.NewFieldGetter(existing, "spec.renewTime")).ShouldNot(Equal(pastTime))
		Expect(hub.ListRequests(testenv.MatchResource("leases"))).To(BeEmpty())
	})

	It("falls back to the hub when the Leases cannot exist here", func() {
		options := newOutOfClusterOptions(hubFlags()...)
		options.Env = buildPodEnvironment("no-such-namespace")
		startAgent(options)

		cluster.WaitForField(newLeaseRef(namespace, agentName), "spec.leaseDurationSeconds", "60")
		cluster.WaitForField(newLeaseRef(namespace, templatesName), "spec.leaseDurationSeconds", "60")
		Expect(hub.ListRequests(testenv.MatchResource("leases", "create"))).To(HaveLen(2))
	})

	It("only logs other failures", func() {
		own := cluster.StartProxy(cluster.Config)
		own.InjectFault(testenv.MatchResource("leases"), testenv.RespondWithStatus(http.StatusForbidden))

		options := newInPodOptions(hubFlags()...)
		options.Kubeconfig = own.Kubeconfig
		agent := startAgent(options)

		Eventually(agent.Log).Should(ContainSubstring("Failed to renew the heartbeat"))
		Expect(hub.ListRequests(testenv.MatchResource("leases"))).To(BeEmpty())
		Expect(agent.GetProbeStatus("/healthz")).To(Equal(http.StatusOK))
	})

	It("does not run outside a cluster", func() {
		agent := startAgent(newOutOfClusterOptions(hubFlags()...))
		Expect(agent.Log()).To(ContainSubstring("heartbeat is disabled outside a cluster"))
		Expect(hub.ListRequests(testenv.MatchResource("leases"))).To(BeEmpty())
	})
})

var _ = DescribeTable("The liveness probe, once a kubeconfig is rotated,",
	func(flag string, heartbeat bool, expected int) {
		content, err := os.ReadFile(cluster.Kubeconfig)
		Expect(err).NotTo(HaveOccurred())

		path := writeTempFile("kubeconfig", string(content))
		options := newInPodOptions("--hub-kubeconfig-path="+filepath.Join(filepath.Dir(path), "absent"), flag+"="+path)

		if heartbeat {
			options.Args = append(options.Args, "--enable-lease")
		}

		agent := startAgent(options)
		Expect(agent.GetProbeStatus("/healthz")).To(Equal(http.StatusOK))

		writeFile(path, append(content, "# rotated\n"...))
		Expect(agent.GetProbeStatus("/healthz")).To(Equal(expected))
		Expect(agent.GetProbeStatus("/readyz")).To(Equal(http.StatusOK))
	},
	Entry("fails for the target's", "--target-kubeconfig-path", false, http.StatusInternalServerError),
	Entry("fails for the hub's", "--hub-kubeconfig-path", true, http.StatusInternalServerError),
	Entry("fails for that of hub templates",
		"--standalone-hub-templates-kubeconfig-path", true, http.StatusInternalServerError),
	Entry("passes for the hub's without a heartbeat", "--hub-kubeconfig-path", false, http.StatusOK),
)
