package fleet

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Dependencies", func() {
	const dependsOnFirst = "dependencies: [{apiVersion: " + group + "/v1, kind: Policy, name: first, compliance: Compliant}],"

	It("keep a template Pending, and delete its object when they are no longer satisfied", func() {
		first := propagatePolicy("first", "remediationAction: inform,", formatEntry(formatConfigPolicy("first", "ready", "")))
		second := propagatePolicy("second", "remediationAction: enforce, "+dependsOnFirst,
			formatEntry(formatConfigPolicy("second", "x", "pruneObjectBehavior: DeleteAll,")),
			formatEntry(formatConfigPolicy("optional", "x", ""), "ignorePending: true"))
		pendingMessage := "Dependencies were not satisfied: 1 is still pending (Policy " + first.local.Name + ")"
		second.waitForState("Pending")
		Expect(second.pollLatestMessage(0)()).To(Equal("Pending; " + pendingMessage))
		Expect(second.pollLatestMessage(1)()).To(Equal("Compliant; " + pendingMessage + " but ignorePending is true"))
		Expect(pollUID(newConfigPolicyRef("second"))() + pollUID(newConfigPolicyRef("optional"))()).To(BeEmpty())

		setConfigMap(managed, "first", "ready")
		second.waitForState("Compliant")
		Expect(pollUID(newConfigMapRef("second"))()).NotTo(BeEmpty())

		setConfigMap(managed, "first", "broken")
		Eventually(pollUID(newConfigPolicyRef("second"))).Should(BeEmpty())
		Expect(pollUID(newConfigMapRef("second"))()).To(BeEmpty(), "deleting the template object prunes its ConfigMap")
		waitUntilNoWrites()
		second.waitForState("Pending")
	})

	It("delete nothing while they cannot be read", func() {
		forbiddenExpected = true
		p := propagatePolicy("waits", "remediationAction: enforce,", formatEntry(formatConfigPolicy("kept", "x", "")))
		p.waitForState("Compliant")
		originalUID := pollUID(newConfigPolicyRef("kept"))()

		const forbiddenDependency = "dependencies: [{apiVersion: v1, kind: ConfigMap, name: closed, compliance: Compliant}],"
		templates := []string{
			formatEntry(formatConfigPolicy("kept", "edited", "")),
			formatEntry(formatConfigPolicy("new", "x", "")),
			formatEntry(formatConfigPolicy("optional", "x", ""), "ignorePending: true"),
		}
		propagatePolicy("waits", "remediationAction: enforce, "+forbiddenDependency, templates...)
		Eventually(p.pollLatestMessage(1)).Should(HavePrefix("Pending; "))
		const readErrorMessage = templateError + "Failed to read the dependency ConfigMap closed: Forbidden"
		Expect([]string{p.pollLatestMessage(0)(), p.pollLatestMessage(2)()}).To(HaveEach(readErrorMessage))
		Expect(syncManagedProxy.ListRequests(testenv.MatchResource("configmaps"))).
			To(ContainElement(HaveField("Status", http.StatusForbidden)))
		Consistently(pollUID(newConfigPolicyRef("kept"))).Should(Equal(originalUID))
		Expect(pollUID(newConfigPolicyRef("new"))()).To(BeEmpty())

		By("disabling enforcement without applying other edits")
		propagatePolicy("waits", "remediationAction: inform, "+forbiddenDependency, templates...)
		managed.WaitForField(newConfigPolicyRef("kept"), "spec.remediationAction", "inform")
		Expect(managed.NewFieldGetter(newConfigPolicyRef("kept"), "spec.object-templates.0.objectDefinition.data.value")()).To(Equal("x"))
		waitUntilNoWrites()
		Expect(p.pollLatestMessage(0)()).To(Equal(readErrorMessage))

		propagatePolicy("waits", "remediationAction: enforce,", templates...).waitForState("Compliant")
		Expect(pollUID(newConfigPolicyRef("kept"))()).To(Equal(originalUID))
	})

	DescribeTable("are reported as unreadable only if that defers an edit", func(code int) {
		const dependsOnOperator = "remediationAction: enforce, " +
			"dependencies: [{apiVersion: " + group + "/v1beta1, kind: OperatorPolicy, name: operator, compliance: Compliant}],"
		managed.PatchStatus(managed.ApplyIn(localNamespace, operatorPolicyDefinition), "status: {compliant: Compliant}")
		p := propagatePolicy("waits", dependsOnOperator, formatEntry(formatConfigPolicy("same", "x", "")),
			formatEntry(formatConfigPolicy("edited", "x", "")))
		p.waitForState("Compliant")

		syncCommand.Stop()
		removeFault := syncManagedProxy.InjectFault(testenv.MatchResource("operatorpolicies"), testenv.RespondWithStatus(code))
		defer removeFault()
		propagatePolicy("waits", dependsOnOperator, formatEntry(formatConfigPolicy("same", "x", "")),
			formatEntry(formatConfigPolicy("edited", "y", "")))
		startSync()
		Eventually(p.pollLatestMessage(1)).Should(HavePrefix(templateError + "Failed to read the dependency OperatorPolicy operator"))
		Expect(p.pollLatestMessage(0)()).To(HavePrefix("Compliant; "))
		removeFault()
		p.waitForState("Compliant")
	}, Entry("in an outage", http.StatusServiceUnavailable), Entry("when forbidden", http.StatusForbidden))

	It("have their message superseded by a controller whose clock is behind", func() {
		templateEntry := formatEntry(formatConfigPolicy("operator", "x", ""), "ignorePending: true")
		p := propagatePolicy("skewed", "remediationAction: inform, "+dependsOnFirst, templateEntry)
		p.waitForState("Compliant")
		createComplianceEvent(p, pollUID(p.local)(), time.Now().Add(4*time.Second), p.pollLatestMessage(0)())
		propagatePolicy("skewed", "remediationAction: inform,", templateEntry).waitForState("NonCompliant")
		waitUntilNoWrites()
	})
})
