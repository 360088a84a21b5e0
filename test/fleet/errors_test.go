package fleet

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

const templateError = "NonCompliant; template-error; "

var _ = Describe("Template errors", func() {
	It("are each reported once, and block no other template", func() {
		managed.ApplyIn(localNamespace, formatConfigPolicy("standalone", "existing", ""))
		owner := propagatePolicy("owner", "", formatEntry(formatConfigPolicy("taken", "existing", "")))
		Eventually(pollUID(newConfigPolicyRef("taken"))).ShouldNot(BeEmpty())

		const duplicateNamePrefix = "Template name must be unique. Policy template with kind: ConfigurationPolicy name: "
		cases := [][2]string{
			{`{apiVersion: v1, metadata: {name: kindless}}`, "Failed to decode policy template with err: "},
			{`{apiVersion: ` + group + `/v1, kind: ConfigurationPolicy}`, "Failed to parse or get name from policy template at index 1"},
			{`{apiVersion: example.com/v1, kind: Unknown, metadata: {name: unknown}}`,
				"Mapping not found, check if you have the CRD deployed: "},
			{`{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Unknown, metadata: {name: constraint}}`,
				"Mapping not found, check if the required ConstraintTemplate has been deployed"},
			{`{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}`, "policy-template kind is not supported: /v1, Kind=ConfigMap"},
			{formatConfigPolicy("standalone", "desired", ""), duplicateNamePrefix + "standalone already exists outside of a Policy"},
			{formatConfigPolicy("taken", "desired", ""), duplicateNamePrefix + "taken already exists in policy " + owner.local.Name},
			{formatConfigPolicy("misspelled", "x", "severty: low,"), "Failed to create policy template: "},
		}
		var entries []string
		for _, c := range cases {
			entries = append(entries, formatEntry(c[0]))
		}
		p := propagatePolicy("invalid", "remediationAction: enforce,", append(entries, formatEntry(formatConfigPolicy("valid", "x", "")))...)
		Eventually(p.pollLatestMessage(len(cases))).Should(HavePrefix("Compliant; "))
		p.waitForState("NonCompliant")
		Eventually(func() []testenv.Request { return syncManagedProxy.ListRequests(matchCreateRequest("misspelled")) }).
			ShouldNot(HaveLen(1), "the rejected write is retried")

		for i, c := range cases {
			Expect(hub.Get(p.replica).Field(fmt.Sprintf("status.details.%d.history.#.message", i)).Value()).
				To(ConsistOf(HavePrefix(templateError + c[1])))
		}
		Expect(hub.NewFieldGetter(p.replica, "status.details.1.templateMeta.name")()).To(Equal("template-1"))
		Expect(managed.Get(newConfigPolicyRef("taken")).GetGeneration() + managed.Get(newConfigPolicyRef("standalone")).GetGeneration()).
			To(BeEquivalentTo(2))
		Expect(managed.ListEvents(p.local)).To(ContainElement(And(
			HaveField("Reason", "policy: "+localNamespace+"/misspelled"), HaveField("Type", "Warning"),
			HaveField("Action", "ComplianceStateUpdate"), HaveField("Related.Name", "misspelled"))))
		Expect(syncCommand.ScrapeMetrics("policy_user_errors_total", "policy", p.local.Name,
			"template", "unknown", "type", "crd-error").Sum()).To(Equal(1.0))
	})

	It("trigger a new report from the template's controller once they are fixed", func() {
		validEntry := formatEntry(formatConfigPolicy("settings", "x", ""))
		p := propagatePolicy("settings", "remediationAction: enforce,", validEntry)
		p.waitForState("Compliant")
		originalUID := pollUID(newConfigPolicyRef("settings"))()

		for invalidEntry, text := range map[string]string{
			formatEntry(formatConfigPolicy("settings", "x", "severty: low,")): "Failed to update policy template settings: ",
			validEntry + "," + validEntry:                                     "All policy-template names must be unique within a policy",
		} {
			propagatePolicy("settings", "remediationAction: enforce,", invalidEntry).waitForState("NonCompliant")
			Expect(p.pollLatestMessage(0)()).To(HavePrefix(templateError + text))
			propagatePolicy("settings", "remediationAction: enforce,", validEntry).waitForState("Compliant")
		}
		Expect(pollUID(newConfigPolicyRef("settings"))()).To(Equal(originalUID))
	})

	It("do not keep an object enforcing once its Policy informs", func() {
		propagatePolicy("settings", "remediationAction: enforce,", formatEntry(formatConfigPolicy("settings", "x", ""))).
			waitForState("Compliant")
		p := propagatePolicy("settings", "remediationAction: inform,", formatEntry(formatConfigPolicy("settings", "x", "severty: low,")))
		managed.WaitForField(newConfigPolicyRef("settings"), "spec.remediationAction", "inform")
		managed.WaitForField(newConfigPolicyRef("settings"), "status.lastEvaluatedGeneration", "2")
		Eventually(p.pollLatestMessage(0)).Should(HavePrefix(templateError + "Failed to update policy template settings: "))
	})

	It("are cleared without an edit when the server accepts the write", func() {
		removeFault := syncManagedProxy.InjectFault(testenv.MatchResource("configurationpolicies", "create"),
			testenv.RespondWithStatus(http.StatusInternalServerError))
		defer removeFault()
		p := propagatePolicy("settings", "remediationAction: enforce,", formatEntry(formatConfigPolicy("settings", "x", "")))
		Eventually(p.pollLatestMessage(0)).Should(HavePrefix(templateError + "Failed to create policy template: "))
		removeFault()
		p.waitForState("Compliant")
	})

	It("supersede an Event from a clock that is ahead", func() {
		p := propagatePolicy("operator", "", formatEntry(operatorPolicyDefinition))
		Eventually(pollUID(newOperatorPolicyRef("operator"))).ShouldNot(BeEmpty())
		createComplianceEvent(p, pollUID(p.local)(), time.Now().Add(time.Hour), "Compliant; installed")
		p.waitForState("Compliant")
		propagatePolicy("operator", "", formatEntry(operatorPolicyDefinition), formatEntry(operatorPolicyDefinition)).
			waitForState("NonCompliant")
		waitUntilNoWrites()
		Expect(managed.ListEvents(p.local)).To(HaveLen(2))
	})

	It("from the hub remove the template, and prune nothing", func() {
		const deleteAll = "pruneObjectBehavior: DeleteAll,"
		p := propagatePolicy("settings", "remediationAction: enforce,", formatEntry(formatConfigPolicy("settings", "x", deleteAll)))
		p.waitForState("Compliant")
		originalUID := pollUID(newConfigMapRef("settings"))()

		propagatePolicy("settings", "remediationAction: enforce,",
			formatEntry(formatConfigPolicy("settings", "{{hub misspelled hub}}", deleteAll))).waitForState("NonCompliant")
		Eventually(pollUID(newConfigPolicyRef("settings"))).Should(BeEmpty())
		Eventually(p.pollLatestMessage(0)).Should(And(HavePrefix(templateError), ContainSubstring("misspelled")))
		Expect(pollUID(newConfigMapRef("settings"))()).To(Equal(originalUID))
	})
})

func matchCreateRequest(name string) testenv.RequestMatcher {
	return func(r testenv.Request) bool {
		return testenv.MatchResource("configurationpolicies", "create")(r) && strings.Contains(string(r.Body), name)
	}
}
