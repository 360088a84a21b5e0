package fleet

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/fleetenv"
)

var _ = Describe("The round trip", func() {
	It("informs, enforces by an override, and reports drift after the override is deleted", func() {
		p := propagatePolicy("settings", "remediationAction: inform,", formatEntry(formatConfigPolicy("settings", "right", "")))
		p.waitForState("NonCompliant")
		Expect(p.pollLatestMessage(0)()).To(HavePrefix("NonCompliant; violation - configmaps [settings] not found"))

		local, templateObject := managed.Get(p.local), managed.Get(newConfigPolicyRef("settings"))
		Expect(local.GetLabels()).To(HaveKeyWithValue(group+"/cluster-namespace", localNamespace))
		Expect(templateObject.GetLabels()).To(Equal(map[string]string{
			group + "/policy": p.local.Name, group + "/cluster-name": east, "cluster-name": east,
			group + "/cluster-namespace": localNamespace, "cluster-namespace": localNamespace,
		}))
		Expect(templateObject.Field("metadata.ownerReferences").Raw).To(MatchJSON(fmt.Sprintf(
			`[{"apiVersion": "%s/v1", "kind": "Policy", "name": %q, "uid": %q, "controller": true, "blockOwnerDeletion": true}]`,
			group, p.local.Name, local.GetUID())))

		override := fleetenv.BindPolicy(hub, p.root, "wave", "subFilter: restricted\nbindingOverrides: {remediationAction: enforce}", east)
		p.waitForState("Compliant")
		Expect(managed.NewFieldGetter(newConfigMapRef("settings"), "data.value")()).To(Equal("right"))

		hub.Delete(override)
		Eventually(managed.NewFieldGetter(newConfigPolicyRef("settings"), "spec.remediationAction")).Should(Equal("inform"))
		Eventually(managed.NewFieldGetter(newConfigPolicyRef("settings"), "status.lastEvaluatedGeneration")).Should(Equal("3"))
		setConfigMap(managed, "settings", "wrong")
		p.waitForState("NonCompliant")
		Expect(pollUID(newConfigPolicyRef("settings"))()).To(BeEquivalentTo(templateObject.GetUID()))
		Expect(managed.Get(testenv.Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease",
			Namespace: addonNamespace, Name: "governance-policy-framework"})).NotTo(BeNil())
	})

	It("reverts local edits, and restores a status that was cleared on the hub", func() {
		p := propagatePolicy("settings", "remediationAction: inform,", formatEntry(formatConfigPolicy("settings", "right", "")))
		p.waitForState("NonCompliant")

		managed.Patch(p.local, `{metadata: {labels: {extra: x}, annotations: {extra: x}}, spec: {copyPolicyMetadata: false}}`)
		Eventually(managed.NewFieldGetter(p.local, "[metadata.labels.extra,metadata.annotations.extra,spec.copyPolicyMetadata]")).
			Should(Equal("[]"))
		managed.Patch(newConfigPolicyRef("settings"),
			`{metadata: {labels: {extra: stays, cluster-name: null}, ownerReferences: null}, spec: {severity: low}}`)
		const editedFields = "[spec.severity,metadata.labels.extra,metadata.labels.cluster-name,metadata.ownerReferences.#]"
		Eventually(managed.NewFieldGetter(newConfigPolicyRef("settings"), editedFields)).Should(Equal(`["stays","east",1]`))
		for _, ref := range []testenv.Ref{newConfigPolicyRef("settings"), p.local} {
			originalUID := pollUID(ref)()
			managed.Delete(ref)
			Eventually(pollUID(ref)).ShouldNot(BeElementOf("", originalUID))
		}
		Eventually(managed.NewFieldGetter(newConfigPolicyRef("settings"), "metadata.ownerReferences.0.uid")).Should(Equal(pollUID(p.local)()))

		hub.PatchStatus(p.replica, "status: null")
		Eventually(p.pollLatestMessage(0)).Should(HavePrefix("NonCompliant; violation"))
	})

	It("deletes the objects that a Policy no longer lists, and no others", func() {
		managed.ApplyIn(localNamespace, formatConfigPolicy("unowned", "x", ""))
		p := propagatePolicy("settings", "", formatEntry(formatConfigPolicy("a", "x", "")), formatEntry(formatConfigPolicy("b", "x", "")))
		Eventually(pollUID(newConfigPolicyRef("b"))).ShouldNot(BeEmpty())
		managed.Patch(newConfigPolicyRef("unowned"), fmt.Sprintf(
			`metadata: {labels: {%s/policy: %s}, ownerReferences: [{apiVersion: %[1]s/v1, kind: Policy, name: other, uid: other}]}`,
			group, p.local.Name))

		propagatePolicy("settings", "", formatEntry(formatConfigPolicy("a", "x", "")))
		Eventually(pollUID(newConfigPolicyRef("b"))).Should(BeEmpty())
		Expect(pollUID(newConfigPolicyRef("a"))()).NotTo(BeEmpty())
		propagatePolicy("settings", "").waitForState("Compliant")
		Eventually(pollUID(newConfigPolicyRef("a"))).Should(BeEmpty())
		Expect(pollUID(newConfigPolicyRef("unowned"))()).NotTo(BeEmpty())
	})

	It("delivers a hub template's secret encrypted, and synchronizes the key", func() {
		const encoded = "b3Blbi1zZXNhbWU="
		hub.ApplyIn(ns, `{apiVersion: v1, kind: Secret, metadata: {name: source}, data: {password: `+encoded+`}}`)
		p := propagatePolicy("secret", "remediationAction: enforce,",
			formatEntry(fmt.Sprintf(`{apiVersion: %s/v1, kind: ConfigurationPolicy, metadata: {name: secret},
  spec: {object-templates: [{complianceType: musthave,
  objectDefinition: {apiVersion: v1, kind: Secret, metadata: {name: copy, namespace: %s},
    data: {password: '{{hub fromSecret "" "source" "password" hub}}'}}}]}}`, group, ns)))
		p.waitForState("Compliant")
		Expect(managed.NewFieldGetter(testenv.NewCoreRef("Secret", ns, "copy"), "data.password")()).To(Equal(encoded))
		for _, object := range []*testenv.Object{hub.Get(p.replica), managed.Get(p.local), managed.Get(newConfigPolicyRef("secret"))} {
			Expect(object.Field("@this").Raw).To(And(ContainSubstring("$ocm_encrypted:"), Not(ContainSubstring(encoded))))
		}

		original, mirror := testenv.NewCoreRef("Secret", east, "policy-encryption-key"),
			testenv.NewCoreRef("Secret", localNamespace, "policy-encryption-key")
		firstKey := managed.NewFieldGetter(mirror, "data.key")()
		hub.Patch(original, `metadata: {annotations: {`+group+`/last-rotated: "2020-01-01T00:00:00Z"}}`)
		Eventually(managed.NewFieldGetter(mirror, "data.previousKey")).Should(Equal(firstKey))
		Expect(managed.Get(mirror).GetLabels()).To(BeEmpty())

		hub.Delete(p.root)
		Eventually(pollUID(p.local)).Should(BeEmpty())
		hub.Delete(original)
		Eventually(pollUID(mirror)).Should(BeEmpty())
	})

	It("builds the history from any controller's Events, and keeps it when they expire", func() {
		p := propagatePolicy("operator", "", formatEntry(operatorPolicyDefinition))
		Eventually(pollUID(newOperatorPolicyRef("operator"))).ShouldNot(BeEmpty())
		now := time.Now()
		event := createComplianceEvent(p, pollUID(p.local)(), now, "Compliant; installed")
		createComplianceEvent(p, "of-an-earlier-policy", now.Add(time.Second), "NonCompliant; stale")
		p.waitForState("Compliant")

		managed.Delete(event)
		createComplianceEvent(p, pollUID(p.local)(), now.Add(time.Millisecond), "NonCompliant; removed")
		Eventually(hub.NewFieldGetter(p.replica, "status.details.0.history.#.message")).
			Should(MatchJSON(`["NonCompliant; removed", "Compliant; installed"]`))
	})

	It("uses the replicas themselves on the hub's own cluster", func() {
		syncCommand.Stop()
		startSync("--on-multicluster-hub")
		localPolicy := managed.ApplyIn(localNamespace,
			fmt.Sprintf(`{apiVersion: %s/v1, kind: Policy, metadata: {name: own}, spec: {disabled: false, policy-templates: [%s]}}`,
				group, formatEntry(formatConfigPolicy("own", "x", ""))))
		Eventually(managed.NewFieldGetter(localPolicy, "status.compliant")).Should(Equal("NonCompliant"))
		Consistently(pollUID(localPolicy)).ShouldNot(BeEmpty())
		managed.Delete(localPolicy)
	})
})

// operatorPolicyDefinition is a template that no controller evaluates in this suite, so a spec can create its compliance Events.
const operatorPolicyDefinition = `{apiVersion: ` + group + `/v1beta1, kind: OperatorPolicy, metadata: {name: operator},
  spec: {remediationAction: inform, complianceType: musthave, upgradeApproval: None, subscription: {name: example}}}`

func createComplianceEvent(p policyRefs, policyUID string, timestamp time.Time, message string) testenv.Ref {
	GinkgoHelper()
	return managed.ApplyIn(localNamespace, fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: %[1]s.%[2]x},
  involvedObject: {apiVersion: %[3]s/v1, kind: Policy, namespace: %[4]s, name: %[1]s, uid: %[5]s},
  reason: "policy: %[4]s/operator", message: %[6]q, lastTimestamp: %[7]q}`,
		p.local.Name, timestamp.UnixNano(), group, localNamespace, policyUID, message, timestamp.UTC().Format(time.RFC3339)))
}
