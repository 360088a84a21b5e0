package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The agent recovers automatically", func() {
	settings := mustHave(newConfigMap("settings", "a: '1'"))
	isWatch := testenv.MatchResource("configmaps", "watch")

	It("from a restart of the API server", func() {
		s := newFixture(remote).startAgent()
		remote.EnsureNamespace(ns)
		newEnforcePolicy(settings).withPruning("DeleteAll").applyTo(s).waitUntilCompliant()
		remote.RestartAPIServer()
		expectDriftRepair(remote, "settings")
		newEnforcePolicy(mustHave(newConfigMap("later", ""))).applyTo(s).waitUntilCompliant()
		Expect(s.countRequests(matchWrites("configmaps", "delete"))).To(BeZero())
	})

	It("from an expired watch, and detects a deletion that it missed", func() {
		s := newFixture(cluster).startAgent()
		ref := createObject(newConfigMap("settings", "a: '1'"))
		p := newInformPolicy(settings).applyTo(s).waitUntilCompliant()
		Eventually(s.countRequests).WithArguments(isWatch).ShouldNot(BeZero())
		removeFault := s.rejectRequests(isWatch, http.StatusGone)
		s.proxy.AbortRequests(isWatch)
		cluster.Delete(ref)
		removeFault()
		p.waitForMessage(formatViolation("settings", "not found"))
		createObject(newConfigMap("settings", "a: '1'"))
		p.waitUntilCompliant()
	})

	DescribeTable("from failed reads, and does not treat unreadable objects as absent",
		func(code int) {
			s := newFixture(cluster).startAgent()
			isRead := testenv.MatchResource("configmaps", "get", "list", "watch")
			removeFault := s.rejectRequests(isRead, code)
			absent, present := newInformPolicy(mustNotHave(newConfigMap("prohibited", ""))).applyTo(s), newEnforcePolicy(settings).
				applyTo(s)
			Eventually(s.countRequests).WithArguments(isRead).ShouldNot(BeZero())
			Consistently(absent.listEventMessages).ShouldNot(ContainElement(HavePrefix(compliant)))
			Expect(s.countRequests(matchWrites("configmaps"))).To(BeZero())
			removeFault()
			absent.waitUntilCompliant()
			present.waitUntilCompliant()
		},
		Entry("429", http.StatusTooManyRequests),
		Entry("500", http.StatusInternalServerError),
	)

	DescribeTable("from a failed repair",
		func(code int) {
			s := newFixture(cluster).startAgent()
			p := newEnforcePolicy(settings).applyTo(s).waitUntilCompliant()
			removeFault := s.rejectRequests(matchWrites("configmaps"), code)
			cluster.Patch(newConfigMapRef("settings"), "data: {a: drifted}")
			p.waitForState(nonCompliant)
			removeFault()
			p.waitUntilCompliant()
			Expect(cluster.NewFieldGetter(newConfigMapRef("settings"), "data.a")()).To(Equal("1"))
		},
		Entry("429", http.StatusTooManyRequests),
		Entry("500", http.StatusInternalServerError),
	)

	It("from an unavailable aggregated API, which affects no other kind", func() {
		remote.EnsureNamespace(ns)
		unavailable := remote.Apply(expandNamespace(newManifest("apiregistration.k8s.io/v1", "APIService", "name: v1.$NS.example.com",
			`spec: {group: $NS.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
			service: {namespace: $NS, name: absent}}`)))
		DeferCleanup(remote.Delete, unavailable)
		remote.WaitForField(unavailable, "status.conditions.0.reason", "ServiceNotFound")
		s := newFixture(remote).startAgent()
		p := newInformPolicy(mustNotHave(newGadget("g", ""))).applyTo(s).waitForState(nonCompliant)
		newEnforcePolicy(settings).applyTo(s).waitUntilCompliant()
		remote.Delete(unavailable)
		remote.Apply(expandNamespace(newGadgetCRD()))
		p.waitUntilCompliant()
	})

	It("from a CRD that is removed and installed again", func() {
		definition := createObject(newGadgetCRD())
		p := newEnforcePolicy(mustHave(newGadget("g", "size: 1"))).apply().waitUntilCompliant()
		cluster.Delete(definition)
		Eventually(newObjectGetter(definition)).Should(BeNil())
		p.waitForViolation("K8s error", "couldn't find mapping resource with kind Gadget")
		createObject(newGadgetCRD())
		p.waitUntilCompliant()
		cluster.Patch(newGadgetRef("g"), "spec: {size: 2}")
		Eventually(cluster.NewFieldGetter(newGadgetRef("g"), "spec.size")).Should(Equal("1"))
	})

	It("from a version that stops being served and is served again", func() {
		definition := createObject(newGadgetCRD())
		p := newInformPolicy(mustNotHave(newGadget("g", ""))).apply().waitUntilCompliant()
		cluster.Patch(definition, "{spec: {versions: ["+newCRDVersion("v1", false)+", "+newCRDVersion("v2", true)+"]}}")
		p.waitForViolation("K8s error", "couldn't find mapping resource with kind Gadget")
		cluster.Patch(definition, "{spec: {versions: ["+newCRDVersion("v1", true)+", "+newCRDVersion("v2", false)+"]}}")
		p.waitUntilCompliant()
		createObject(newGadget("g", ""))
		p.waitForMessage("NonCompliant; violation - gadgets [g] found in namespace $NS")
	})

	Describe("with limited permissions", func() {
		var (
			s    *fixture
			user *testenv.User
		)
		BeforeEach(func() {
			user = cluster.AddUser(ns)
			s = newFixtureWithCredentials(cluster, user.Config)
			user.GrantRules(s.policyNamespace, hostedRole)
			user.GrantRules("", hostedClusterRole)
			user.GrantRules("", `[{apiGroups: [policy.open-cluster-management.io], resources: [enforcementwindows, policyexemptions],
				verbs: [get, list, watch]}]`)
			s.startAgent("--enable-ocm-policy-namespace=false")
		})
		grantVerbs := func(verbs string) (revoke func()) {
			return user.GrantRules(ns, `[{apiGroups: [""], resources: [configmaps], verbs: [`+verbs+`]}]`)
		}

		It("when they are granted, revoked and granted again", func() {
			p := newEnforcePolicy(settings).applyTo(s).waitForViolation("api error", "forbidden")
			unnamed := newInformPolicy(mustNotHave(newManifest("v1", "ConfigMap", "namespace: $NS", "data: {mode: unsafe}"))).applyTo(s).
				waitForMessage(And(HavePrefix(nonCompliant), ContainSubstring("forbidden")))
			revoke := grantVerbs(`"*"`)
			p.waitUntilCompliant()
			unnamed.waitUntilCompliant()

			revoke()
			s.proxy.AbortRequests(isWatch) // The API server authorizes a watch only when it opens.
			p.waitForMessage(And(HavePrefix(nonCompliant), ContainSubstring("forbidden")))
			grantVerbs(`"*"`)
			p.waitUntilCompliant()
			expectDriftRepair(cluster, "settings")
		})

		It("and polls a resource for which watch is forbidden", func() {
			grantVerbs("get, list, create, patch")
			newEnforcePolicy(settings).applyTo(s).waitForState(compliant)
			expectDriftRepair(cluster, "settings")
		})

		It("and informs without write permission", func() {
			grantVerbs("get, list, watch")
			createObject(newConfigMap("settings", "a: '2'"))
			newInformPolicy(settings).applyTo(s).waitForMessage(formatViolation("settings", "found but not as specified"))
		})
	})

	DescribeTable("from rejected Events and status writes, and loses and reorders none",
		func(match testenv.RequestMatcher, code int) {
			s := newFixture(cluster).startAgent()
			p := newEnforcePolicy(settings).applyTo(s).waitUntilCompliant()
			Eventually(p.listEventMessages).Should(HaveLen(3))
			expectedMessages := p.listEventMessages()
			removeFault := s.rejectRequests(match, code)
			cluster.Patch(newConfigMapRef("settings"), "data: {a: drifted}")
			Eventually(func() float64 {
				return s.agent.ScrapeMetrics("policy_system_errors_total", "template", p.Name, "type", "status-update-failed").Sum()
			}).ShouldNot(BeZero())
			Eventually(cluster.NewFieldGetter(newConfigMapRef("settings"), "data.a")).Should(Equal("1"))
			removeFault()
			expectedMessages = append(expectedMessages, formatViolation("settings", "found but not as specified"),
				formatNotification("settings", "was updated successfully"), formatNotification("settings", "found as specified"))
			Eventually(p.listEventMessages).Should(Equal(expectedMessages))
			Eventually(p.getHistory).Should(Equal(expectedMessages))
		},
		Entry("events forbidden", testenv.MatchResource("events", "create"), http.StatusForbidden),
		Entry("events failing", testenv.MatchResource("events", "create"), http.StatusInternalServerError),
		Entry("status writes failing", isStatusWrite, http.StatusInternalServerError),
	)

	It("from rejected Events across a crash", func() {
		s := newFixture(cluster).startAgent()
		removeFault := s.rejectRequests(testenv.MatchResource("events", "create"), http.StatusInternalServerError)
		p := newInformPolicy(settings).applyTo(s).waitForState(nonCompliant)
		createObject(newConfigMap("settings", "a: '1'"))
		p.waitUntilCompliant().waitForStatus("eventsPendingSince", Not(BeEmpty()))
		s.agent.Kill()
		removeFault()
		s.startAgent()
		Eventually(p.listEventMessages).
			Should(Equal([]string{formatViolation("settings", "not found"), formatNotification("settings", "found as specified")}))
		p.waitForStatus("eventsPendingSince", BeEmpty())
	})
})
