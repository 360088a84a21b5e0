package operator

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/operator/olm"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The agent", func() {
	It("stops overlapping policies until one is left, across a restart", func() {
		s := newAgentFixture(cluster).start()
		first := s.applyPolicy("a", "")
		waitForSubscription(pkg)
		second := s.applyPolicy("b", "subscription: {name: $PKG, namespace: $NS, channel: fast}")
		names := "a." + s.namespace + ", b." + s.namespace
		for _, p := range []policy{first, second} {
			p.waitForViolation("the specified operator is managed by multiple enforced policies (" + names + ")")
			Expect(p.getObject().Field("status.overlappingPolicies").Array()).To(HaveLen(2))
		}
		first.waitUntilNoWrites()

		s.agent.Stop()
		s.proxy.ClearRequests()
		s.start()
		Eventually(func() testenv.Series { return s.agent.ScrapeMetrics("cluster_policy_governance_info") }).Should(HaveLen(2))
		first.waitUntilNoWrites()
		Expect(s.proxy.ListRequests(testenv.Request.IsWrite)).To(BeEmpty())

		first.editSpec("remediationAction: inform")
		cluster.WaitForField(newSubscriptionRef(), "spec.channel", "fast")
		Eventually(second.pollField("status.overlappingPolicies")).Should(BeEmpty())
	})

	It("blocks a mustnothave policy while an overlapping policy is invalid", func() {
		s := newAgentFixture(cluster).start()
		mustHave := s.applyPolicy("a", "")
		waitForSubscription(pkg)
		mustNotHave := s.applyPolicy("b", "complianceType: mustnothave").waitForCondition("ValidPolicySpec", "False")
		mustHave.editSpec("subscription: {config: {foo: 1}}").
			waitForViolation(`the policy spec.subscription is invalid: json: unknown field "foo"`)
		mustNotHave.editSpec("severity: high").
			waitForCondition("ValidPolicySpec", "False InvalidPolicySpec: the specified operator is managed by multiple")
		Expect(s.listWrites()).NotTo(ContainElement(HavePrefix("delete")))

		cluster.Delete(mustHave.Ref)
		mustNotHave.waitForCondition("SubscriptionCompliant", "True SubscriptionNotPresent")
	})

	It("redacts names from a hub's Secret while the hub is unreachable", func() {
		cluster.Apply(expandVariables(
			"{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {source: hush-catalog, " +
				"namespace: hush-place}}"))
		hub := cluster.StartProxy(cluster.Config)
		flag := "--standalone-hub-templates-kubeconfig-path=" + hub.Kubeconfig
		s := newAgentFixture(cluster).start(flag)
		p := s.applyPolicy(ns, `remediationAction: inform, subscription: {name: $PKG, channel: stable, sourceNamespace: olm,
			source: '{{hub fromSecret "$NS" "s" "source" | base64dec hub}}',
			namespace: '{{hub fromSecret "$NS" "s" "namespace" | base64dec hub}}'}`).
			waitForCondition("CatalogSourcesUnhealthy", "False CatalogSourcesNotFound")

		s.agent.Stop()
		hub.InjectFault(testenv.MatchAny, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
		driver.SetCatalog(olm.CatalogNamespace, "hush-catalog", "READY")
		DeferCleanup(cluster.Delete, olm.NewRef("CatalogSource", olm.CatalogNamespace, "hush-catalog"))
		s.start(flag)
		p.waitForCondition("CatalogSourcesUnhealthy", "False CatalogSourcesFound: ")
		Expect(p.findLeakedSecrets()).To(BeEmpty())
	})

	It("overwrites another agent's compliance state once, then stops writing", func() {
		preinstallOperator()
		permitted := newAgentFixture(cluster).start()
		p := permitted.applyPolicy(ns, "remediationAction: inform").waitUntilCompliant()
		// The second agent cannot read InstallPlans, so its result differs, and it keeps evaluating.
		restricted := &agentFixture{cluster: cluster, namespace: permitted.namespace, proxy: cluster.StartProxy(cluster.Config)}
		restricted.proxy.InjectFault(testenv.MatchResource("installplans"), testenv.RespondWithStatus(http.StatusForbidden))
		restricted.start()
		countWrites := func(s *agentFixture) func() int {
			return func() int {
				return len(s.proxy.ListRequests(testenv.MatchResource("operatorpolicies/status", "patch")))
			}
		}
		const statusConflictDelay = 10 * time.Second
		p.waitForCondition("Compliant", "False")
		before := countWrites(permitted)()
		Eventually(countWrites(permitted), 3*statusConflictDelay).Should(Equal(before + 1))
		Eventually(countWrites(restricted), 3*statusConflictDelay).Should(Equal(2))
		Consistently(func() []int {
			return []int{countWrites(permitted)(), countWrites(restricted)()}
		}, statusConflictDelay*3/2).Should(Equal([]int{before + 1, 2}))

		By("still writing a new result")
		restricted.agent.Stop()
		cluster.Delete(olm.NewDeploymentRef(ns, pkg))
		p.waitForCondition("DeploymentCompliant", "False DeploymentsUnavailable").waitForCondition("InstallPlanCompliant", "True")
	})

	It("ignores OperatorPolicies without its flag", func() {
		s := newAgentFixture(cluster)
		s.applyPolicy(ns, "")
		testenv.StartAgent(GinkgoT(), testenv.AgentOptions{Kubeconfig: s.proxy.Kubeconfig, Namespace: s.namespace})
		Eventually(func() []testenv.Request {
			return s.proxy.ListRequests(testenv.MatchResource("configurationpolicies"))
		}).ShouldNot(BeEmpty())
		Consistently(func() []testenv.Request { return s.proxy.ListRequests(testenv.MatchResource("operatorpolicies")) }).Should(BeEmpty())
	})

	// The second cluster has no OLM at first, and a CRD without the status fields that this agent adds.
	Describe("on a second cluster", Ordered, func() {
		var secondCluster *testenv.Cluster
		BeforeAll(func() {
			secondCluster = testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
			const status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/"
			secondCluster.RunKubectl("patch", "crd", policyCRD, "--type=json", "-p",
				`[{"op": "remove", "path": "`+status+`violations"}, {"op": "remove", "path": "`+status+`eventsPendingSince"}]`)
		})

		It("is hosted: policies and Events are there, operators and lookups on the target", func() {
			cluster.Apply(expandVariables(
				"{apiVersion: v1, kind: ConfigMap, metadata: {name: desired, namespace: $NS}, data: {package: $PKG, channel: fast}}"))
			s := newAgentFixture(secondCluster).
				start("--target-kubeconfig-path="+cluster.Kubeconfig, "--standalone-hub-templates-kubeconfig-path="+cluster.Kubeconfig,
					"--operator-policy-default-namespace="+ns, "--operator-policy-status-history-length=2")
			p := s.applyPolicy(ns, `subscription: {name: '{{ fromConfigMap "$NS" "desired" "package" }}',
				channel: '{{hub fromConfigMap "$NS" "desired" "channel" hub}}'}`)
			Expect(waitForSubscription(pkg).Field("spec.channel").Str).To(Equal("fast"))
			driver.Install(driver.Resolve(ns, newBundle("v1")))
			p.waitUntilCompliant().waitUntilNoWrites()
			Expect(len(p.listEventMessages())).To(BeNumerically(">", 2))
			Expect(p.pollField("status.history.#")()).To(Equal("2"))
			cluster.Patch(testenv.NewCoreRef("ConfigMap", ns, "desired"), "data: {channel: slow}")
			cluster.WaitForField(newSubscriptionRef(), "spec.channel", "slow")
		})

		It("reports that OLM is missing, and recovers when it is installed", func() {
			p := newAgentFixture(secondCluster).start().applyPolicy(ns, "").
				waitForViolation(
					"the Operator Lifecycle Manager (OLM) is missing: the cluster does not serve " +
						"operators.coreos.com/v1alpha1 Subscription")
			Expect(secondCluster.Get(testenv.NewCoreRef("Namespace", "", ns))).To(BeNil())
			create := []string{"create", "--validate=false"}
			for _, file := range olm.ListCRDFiles(GinkgoT()) {
				create = append(create, "-f", file)
			}
			secondCluster.RunKubectl(create...)
			secondCluster.WaitUntilCRDsEstablished()
			olm.Start(secondCluster).PublishPackage(pkg, "")
			p.waitForCondition("SubscriptionCompliant", "True SubscriptionMatches")
		})
	})
})
