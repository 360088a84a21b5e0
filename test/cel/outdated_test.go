package cel

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("An outdated admission policy", func() {
	const definitions, bindings = "validatingadmissionpolicies", "validatingadmissionpolicybindings"
	buildSizeLimit := func(size string) string {
		return buildValidatedTemplate(anyWidget, `{expression: "object.spec.size <= `+size+`", message: big}`)
	}
	sizeEightWidget := buildWidget("a", "size: 8")
	installPolicy := func() (*agentFixture, policy) {
		GinkgoHelper()
		s := newAgentFixture().start("--enable-prevention")
		p := s.applyPolicy(enforceAndDeny+buildSizeLimit("5")).waitForStatus("prevention.0.state", "Active")
		Eventually(admin.dryRunApply(sizeEightWidget)).Should(beDeniedWith("big"))
		return s, p
	}
	rejectRequests := func(s *agentFixture, resource string, verbs ...string) (removeFault func()) {
		return s.proxy.InjectFault(testenv.MatchResource(resource, verbs...), testenv.RespondWithStatus(http.StatusForbidden))
	}

	DescribeTable("stops denying when its replacement cannot be written", func(resource, spec string) {
		s, p := installPolicy()
		removeFault := rejectRequests(s, resource, "create", "update")
		p.editSpec(spec).waitForMessage(HavePrefix("prevention is not in force: ")).waitForStatus("prevention.0.state", "Error")
		Expect(cluster.Get(newBindingRef(p.getAdmissionPolicyName(0)))).To(BeNil())
		p.waitForStatus("prevention.0.action", "")
		Eventually(admin.dryRunApply(sizeEightWidget)).Should(Succeed())
		removeFault()
		p.waitForStatus("prevention.0.state", "Active").waitForState("Compliant")
		Expect(p.countInstalledObjects(0)()).To(Equal(2))
	},
		Entry("a less strict policy", definitions, enforceAndDeny+buildSizeLimit("10")),
		Entry("a binding that only warns", bindings, "prevent: Deny, "+buildSizeLimit("5")),
	)

	It("has its binding updated first for Warn, and last for Deny", func() {
		s, p := installPolicy()
		collectUpdates := func(spec, action string) (resources []string) {
			s.proxy.ClearRequests()
			p.editSpec(spec).waitForStatus("prevention.0.action", action)
			for _, r := range s.proxy.ListRequests(func(r testenv.Request) bool {
				return r.IsWrite() && strings.HasPrefix(r.Resource, "validating")
			}) {
				resources = append(resources, r.Resource)
			}
			return resources
		}
		Expect(collectUpdates("prevent: Deny, "+buildSizeLimit("1"), "Warn")).To(Equal([]string{bindings, definitions}))
		Expect(collectUpdates(enforceAndDeny+buildSizeLimit("5"), "Deny")).To(Equal([]string{definitions, bindings}))
	})

	It("is reported with its own action while it cannot be removed", func() {
		s, p := installPolicy()
		allowDefinitions := rejectRequests(s, definitions, "update", "delete")
		allowBindings := rejectRequests(s, bindings, "update", "delete")
		p.editSpec("prevent: Deny, "+buildSizeLimit("10")).waitForMessage(HavePrefix("prevention is out of date: ")).
			waitForStatus("prevention.0.action", "Deny")
		allowDefinitions()
		allowBindings()
		p.waitForStatus("prevention.0.action", "Warn").waitForState("Compliant")
	})

	DescribeTable("is reported while a failed lookup keeps it", func(spec string) {
		source := createObject(buildConfigMap("source", "mode: strict"))
		p := sharedAgent.applyPolicy(enforceAndDeny+spec).waitForStatus("prevention.0.state", "Active")
		Eventually(admin.dryRunApply(buildConfigMap("app", "mode: lax"))).Should(beDeniedWith("data.mode"))
		cluster.Delete(source)
		p.waitForStatus("prevention.0.state", "Error").waitForStatus("prevention.0.name", p.getAdmissionPolicyName(0)).
			waitForStatus("prevention.0.action", "Deny")
		p.waitForStatus("prevention.0.message", ContainSubstring("installed earlier stays")).
			waitForMessage(Not(ContainSubstring("not in force")))
		Expect(admin.dryRunApply(buildConfigMap("app", "mode: lax"))()).To(beDeniedWith("data.mode"))
	},
		Entry("of one template", buildTemplates("musthave", buildConfigMap("app", `mode: '{{ fromConfigMap "$NS" "source" "mode" }}'`))),
		Entry("of the raw text", buildRawTemplates("- {complianceType: musthave, objectDefinition: "+
			buildConfigMap("app", `mode: '{{ fromConfigMap "$NS" "source" "mode" }}'`)+"}")),
	)
})
