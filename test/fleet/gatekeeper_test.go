package fleet

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

// formatGatekeeperCRD returns a CRD with the properties that sync depends on: cluster scope, a status subresource and a default.
func formatGatekeeperCRD(apiGroup, version, kind, plural string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[4]s.%[1]s},
  spec: {group: %[1]s, scope: Cluster, names: {kind: %[3]s, plural: %[4]s},
  versions: [{name: %[2]s, served: true, storage: true, subresources: {status: {}},
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {
      spec: {type: object, x-kubernetes-preserve-unknown-fields: true,
      properties: {legacySchema: {type: boolean, default: false}}}}}}}]}}`,
		apiGroup, version, kind, plural)
}

var _ = Describe("Gatekeeper", func() {
	var (
		constraintTemplate = testenv.Ref{APIVersion: "templates.gatekeeper.sh/v1", Kind: "ConstraintTemplate", Name: "requiredlabels"}
		constraint         = testenv.Ref{APIVersion: "constraints.gatekeeper.sh/v1beta1", Kind: "RequiredLabels", Name: "owners"}
	)
	formatEntryForRef := func(ref testenv.Ref) string {
		return formatEntry(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: ignored}, spec: {}}`,
			ref.APIVersion, ref.Kind, ref.Name))
	}

	It("objects are applied once their CRDs exist, reported from their status, and pruned", func() {
		p := propagatePolicy("labels", "remediationAction: inform,", formatEntryForRef(constraintTemplate), formatEntryForRef(constraint))
		Eventually(p.pollLatestMessage(0)).Should(HavePrefix(templateError + "Mapping not found, check if Gatekeeper is installed"))

		managed.Apply(formatGatekeeperCRD("templates.gatekeeper.sh", "v1", constraintTemplate.Kind, "constrainttemplates"))
		managed.Apply(formatGatekeeperCRD("constraints.gatekeeper.sh", "v1beta1", constraint.Kind, "requiredlabels"))
		Eventually(pollUID(constraintTemplate)).ShouldNot(BeEmpty())
		Eventually(managed.NewFieldGetter(constraint, "spec.enforcementAction")).Should(Equal("warn"))
		Expect(managed.Get(p.local).GetFinalizers()).To(ConsistOf(group + "/cleanup-cluster-scoped-policies"))

		managed.PatchStatus(constraintTemplate, `status: {created: true}`)
		managed.PatchStatus(constraint,
			`status: {totalViolations: 3, violations: [{enforcementAction: warn, message: no owner, kind: Namespace, name: shop}]}`)
		Eventually(p.pollLatestMessage(0)).Should(Equal("Compliant; ConstraintTemplate requiredlabels was created successfully"))
		Eventually(p.pollLatestMessage(1)).Should(Equal("NonCompliant; warn - no owner (on Namespace shop); and 2 more"))
		Expect(managed.ListEvents(p.local)).To(ContainElement(HaveField("Reason", "policy: owners")))
		managed.PatchStatus(constraint, `status: {totalViolations: 0, violations: null}`)
		p.waitForState("Compliant")

		propagatePolicy("labels", "remediationAction: enforce,", formatEntryForRef(constraintTemplate), formatEntryForRef(constraint)).
			waitForState("NonCompliant")
		Expect(p.pollLatestMessage(1)()).To(ContainSubstring("The Gatekeeper validating webhook is disabled"))
		managed.Apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: gatekeeper-validating-webhook-configuration}, webhooks: [{name: validation.gatekeeper.sh,
    sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: gatekeeper-system, name: gatekeeper}}}]}`)
		p.waitForState("Compliant")
		expectNoWritesOnRestart()

		By("pruning a constraint that was removed while sync was stopped")
		syncCommand.Stop()
		propagatePolicy("labels", "remediationAction: enforce,", formatEntryForRef(constraintTemplate))
		Eventually(hub.NewFieldGetter(p.replica, "spec.policy-templates.#")).Should(Equal("1"))
		managed.Patch(p.local, "spec: "+hub.NewFieldGetter(p.replica, "spec")())
		startSync()
		Eventually(pollUID(constraint)).Should(BeEmpty())
		Expect(pollUID(constraintTemplate)()).NotTo(BeEmpty())

		hub.Delete(p.root)
		Eventually(pollUID(p.local)).Should(BeEmpty())
		Expect(pollUID(constraintTemplate)()).To(BeEmpty())
	})

	It("objects are pruned even if sync is forbidden to list a third-party template kind", func() {
		forbiddenExpected = true
		foreign := managed.Apply(formatGatekeeperCRD("example.com", "v1", "Foreign", "foreigns"))
		templateCRD := managed.Apply(formatGatekeeperCRD("templates.gatekeeper.sh", "v1", constraintTemplate.Kind, "constrainttemplates"))
		for _, crd := range []testenv.Ref{foreign, templateCRD} {
			DeferCleanup(func() {
				managed.Delete(crd)
				Eventually(pollUID(crd)).Should(BeEmpty())
			})
		}
		managed.Patch(foreign, "metadata: {labels: {"+group+"/policy-type: template}}")
		p := propagatePolicy("labels", "", formatEntryForRef(constraintTemplate))
		Eventually(pollUID(constraintTemplate)).ShouldNot(BeEmpty())
		Eventually(func() []testenv.Request { return syncManagedProxy.ListRequests(testenv.MatchResource("foreigns")) }).ShouldNot(BeEmpty())

		hub.Delete(p.root)
		Eventually(pollUID(p.local)).Should(BeEmpty())
		Expect(pollUID(constraintTemplate)()).To(BeEmpty())
	})

	It("can be disabled", func() {
		syncCommand.Stop()
		startSync("--disable-gatekeeper-sync")
		Eventually(propagatePolicy("labels", "", formatEntryForRef(constraintTemplate)).pollLatestMessage(0)).Should(Equal(templateError +
			"not syncing kind templates.gatekeeper.sh/v1, Kind=ConstraintTemplate because the Gatekeeper integration is disabled"))
	})
})
