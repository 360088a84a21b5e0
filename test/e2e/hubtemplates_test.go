package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Hub templates", func() {
	const (
		hubErrorReason = "Hub template resolution failure"
		fromHub        = `{{hub fromConfigMap .ManagedClusterName "source" "a" hub}}`
	)

	It("are a violation on an agent without access to the hub", func() {
		p := newTemplatePolicy(fromHub).apply().waitForViolation(hubErrorReason,
			"the governance-standalone-hub-templating addon must be enabled to resolve hub templates on the managed cluster")
		Eventually(func() []float64 {
			return sharedFixture.agent.ScrapeMetrics("cluster_policy_governance_info", "policy", p.Name).Values()
		}).
			Should(ConsistOf(1.0))
	})

	Describe("on an agent with access", func() {
		var (
			s      *fixture
			hub    *testenv.Proxy
			args   []string
			source testenv.Ref
		)
		BeforeEach(func() {
			remote.EnsureNamespace(ns)
			source = remote.Apply(expandNamespace(newConfigMap("source", "a: first")))
			hub = remote.StartProxy(remote.Config)
			args = []string{"--cluster-name=" + ns, "--standalone-hub-templates-kubeconfig-path=" + hub.Kubeconfig}
			s = newFixture(cluster).startAgent(args...)
		})
		getLastResolvedRef := func(p policy) testenv.Ref {
			return testenv.NewCoreRef("Secret", p.Namespace, string(p.getObject().GetUID())+"-last-resolved")
		}

		It("track hub objects regardless of evaluationInterval, and resolve before managed templates", func() {
			managed := remote.Apply(newManifest("cluster.open-cluster-management.io/v1", "ManagedCluster",
				"name: "+ns+", labels: {region: east}"))
			p := newTemplatePolicy(fromHub+` {{ upper "{{hub .ManagedClusterLabels.region hub}}" }}`).withIntervals("1h", "1h").applyTo(s)
			Eventually(getCopiedValue).Should(Equal("first EAST"))
			remote.Patch(source, "data: {a: second}")
			Eventually(getCopiedValue).Should(Equal("second EAST"))
			remote.Patch(managed, "metadata: {labels: {region: west}}")
			Eventually(getCopiedValue).Should(Equal("second WEST"))
			Expect(p.newFieldGetter("spec")()).To(ContainSubstring("{{hub"))
		})

		It("keep being enforced after a restart while the hub is unreachable", func() {
			p := newTemplatePolicy(fromHub).applyTo(s).waitUntilCompliant()
			Eventually(cluster.NewFieldGetter(getLastResolvedRef(p), `data.policy\.json`)).ShouldNot(BeEmpty())
			s.agent.Stop()
			removeFault := hub.InjectFault(testenv.MatchAny, func(http.ResponseWriter, *http.Request, http.Handler) {
				panic(http.ErrAbortHandler)
			})
			cluster.Delete(newConfigMapRef("copy"))
			remote.Patch(source, "data: {a: second}")
			s.startAgent(args...)
			Eventually(getCopiedValue).Should(Equal("first"))
			removeFault()
			Eventually(getCopiedValue).Should(Equal("second"))
		})

		It("delete the last-resolved Secret when they fail, and do not block pruning", func() {
			p := newTemplatePolicy(fromHub).withPruning("DeleteIfCreated").applyTo(s).waitUntilCompliant()
			Eventually(newObjectGetter(getLastResolvedRef(p))).ShouldNot(BeNil())
			remote.Delete(source)
			p.waitForViolation(hubErrorReason, `configmaps "source" not found`)
			Eventually(newObjectGetter(getLastResolvedRef(p))).Should(BeNil())
			Expect(getCopiedValue()).To(Equal("first"))
			p.deleteAndWait()
			Expect(cluster.Get(newConfigMapRef("copy"))).To(BeNil())
		})

		It("keep a value from a hub's Secret out of the diff", func() {
			remote.Apply(expandNamespace(newSecret("login", "password: from-the-hub")))
			createObject(newWidget("db", "password: old"))
			p := newInformPolicy(mustHave(newWidget("db", `password: '{{hub fromSecret "$NS" "login" "password" | base64dec hub}}'`))).
				applyTo(s).
				waitForStatus("relatedObjects.0.properties.diff", HavePrefix("# The difference is redacted"))
			Expect(p.newFieldGetter("status")()).NotTo(ContainSubstring("from-the-hub"))
		})
	})
})
