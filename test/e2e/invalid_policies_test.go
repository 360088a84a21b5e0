package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var _ = Describe("An invalid policy", func() {
	settings := mustHave(newConfigMap("settings", "a: '1'"))
	withoutNamespace := mustHave(newManifest("v1", "ConfigMap", "name: settings"))

	DescribeTable("reports the cause, changes nothing, and recovers when it is edited",
		func(invalid policyBuilder, reason, message string) {
			p := invalid.apply().waitForViolation(reason, message)
			Expect(cluster.List(newConfigMapRef(""))).To(BeEmpty())
			p.updateSpec(newEnforcePolicy(settings)).waitUntilCompliant()
		},
		Entry("no kind", newEnforcePolicy(mustHave("{apiVersion: v1, metadata: {name: settings}}")),
			"K8s decode object definition error", "The kind and apiVersion fields are required on the object template at index 0"),
		Entry("no namespace", newEnforcePolicy(withoutNamespace), "K8s missing namespace",
			"namespaced object settings of kind ConfigMap has no namespace specified "+
				"from the policy namespaceSelector nor the object metadata"),
		Entry("a misspelled field", newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", formatName("settings"), "dta: {a: b}"))),
			"K8s creation error", `unknown field "dta"`),
		Entry("an invalid name pattern", newEnforcePolicy(withoutNamespace).withSpec(`namespaceSelector: {include: ["[a"]}`),
			"namespaceSelector error",
			"Error filtering namespaces with provided namespaceSelector: error parsing 'include' pattern '[a': syntax error in pattern"),
		Entry("an invalid objectSelector", newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", "namespace: $NS"),
			"objectSelector: {matchExpressions: [{key: a, operator: Seriously}]}")), "objectSelector error",
			`Error parsing provided objectSelector in the object-template at index [0]: `+
				`"Seriously" is not a valid label selector operator`),
		Entry("an unknown function", newEnforcePolicy(mustHave(newConfigMap("settings", "a: '{{ nonsense }}'"))),
			"Error processing template", `function "nonsense" not defined`),
		Entry("raw text that is not YAML", newRawPolicy("enforce", "- ["), "Error processing template",
			"Error parsing object-templates-raw YAML: "),
	)

	DescribeTable("has its raw templates validated as the CRD would",
		func(text string) {
			newRawPolicy("enforce", text).apply().waitForState(nonCompliant)
			Expect(cluster.List(newConfigMapRef(""))).To(BeEmpty())
		},
		Entry("a misspelled complianceType", "- "+newObjectTemplate("mustnothav", newConfigMap("settings", ""), nil)),
		Entry("a null item", "- null"),
	)

	It("rejects a misspelled field on an object that exists", func() {
		createObject(newConfigMap("settings", ""))
		newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", formatName("settings"), "dta: {a: b}"))).apply().
			waitForViolation("K8s update template error", "Error validating the object settings", `unknown field "dta"`)
	})

	It("runs its other templates, and recovers when the missing kind is installed", func() {
		p := newEnforcePolicy(mustHave(newGadget("g", "a: 1")), settings).apply().waitForViolation("K8s error",
			"couldn't find mapping resource with kind Gadget in API version $NS.example.com/v1, please check if you have CRD deployed")
		expectDriftRepair(cluster, "settings")
		createObject(newGadgetCRD())
		p.waitUntilCompliant()
	})

	It("recovers when the missing namespace is created", func() {
		p := newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", "name: settings, namespace: $NS-late"))).apply().
			waitForViolation("K8s creation error", "configmaps [settings] in namespace $NS-late is missing, and cannot be created")
		createNamespaces("late")
		p.waitUntilCompliant()
	})

	DescribeTable("is rejected by the CRD",
		func(spec string) {
			_, err := cluster.TryApplyIn(ns, policyBuilder{spec: []string{spec}}.buildManifest("rejected"))
			Expect(err).To(MatchError(apierrors.IsInvalid, "invalid"))
		},
		Entry("with neither list of templates", "remediationAction: inform"),
		Entry("with both, even if they are empty", "object-templates: [], object-templates-raw: ''"),
		Entry("with an unknown action", "object-templates: [], remediationAction: fix"),
		Entry("with an invalid interval", "object-templates: [], evaluationInterval: {compliant: often}"),
	)

	It("defaults to inform if remediationAction is unset", func() {
		policyBuilder{spec: []string{"object-templates: [" + settings + "]"}}.apply().
			waitForMessage(formatViolation("settings", "not found"))
	})
})
