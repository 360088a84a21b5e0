package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The saved result of hub templates", func() {
	const hubErrorReason = "Hub template resolution failure"
	var (
		s             *fixture
		hub           *testenv.Proxy
		p             policy
		source, saved testenv.Ref
	)
	newStatusFault := func(code int) testenv.Fault {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) }
	}
	BeforeEach(func() {
		remote.EnsureNamespace(ns)
		source = remote.Apply(expandNamespace(newConfigMap("source", "a: first")))
		hub = remote.StartProxy(remote.Config)
		s = newFixture(cluster).startAgent("--cluster-name="+ns, "--standalone-hub-templates-kubeconfig-path="+hub.Kubeconfig)
		p = newTemplatePolicy(`{{hub fromConfigMap .ManagedClusterName "source" "a" hub}}`).applyTo(s).waitUntilCompliant()
		saved = testenv.NewCoreRef("Secret", p.Namespace, string(p.getObject().GetUID())+"-last-resolved")
		Eventually(newObjectGetter(saved)).ShouldNot(BeNil())
	})

	It("is deleted if the server rejects the newer result as too large", func() {
		s.proxy.InjectFault(testenv.MatchResource("secrets", "update"), newStatusFault(http.StatusRequestEntityTooLarge))
		remote.Patch(source, "data: {a: second}")
		Eventually(getCopiedValue).Should(Equal("second"))
		Expect(cluster.Get(saved)).To(BeNil())
	})

	It("blocks a newer result, with a violation, while it can be neither replaced nor deleted", func() {
		removeFault := s.proxy.InjectFault(testenv.MatchResource("secrets", "update", "delete"), newStatusFault(http.StatusForbidden))
		remote.Patch(source, "data: {a: second}")
		p.waitForViolation(hubErrorReason, "failed to save the resolved hub templates")
		Expect(getCopiedValue()).To(Equal("first"))
		removeFault()
		Eventually(getCopiedValue).Should(Equal("second"))
	})

	It("is not used when the hub rejects the agent's credentials", func() {
		s.agent.Stop()
		hub.InjectFault(testenv.MatchAny, newStatusFault(http.StatusUnauthorized))
		s.startAgent("--cluster-name="+ns, "--standalone-hub-templates-kubeconfig-path="+hub.Kubeconfig)
		p.waitForViolation(hubErrorReason, "credentials")
	})
})
