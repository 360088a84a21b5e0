package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A misspelled field is a violation and deletes nothing", func() {
	anyConfigMap := newManifest("v1", "ConfigMap", "namespace: $NS")
	BeforeEach(func() { createObject(newConfigMap("settings", "a: '1'")) })
	AfterEach(func() { Expect(cluster.Get(newConfigMapRef("settings"))).NotTo(BeNil()) })

	DescribeTable("in object-templates-raw",
		func(options, expectedError string) {
			for _, prefix := range []string{"- ", "{{ if true }}- {{ end }}"} {
				newRawPolicy("enforce", prefix+mustNotHave(anyConfigMap, options)).apply().
					waitForViolation("Error processing template", expectedError)
			}
		},
		Entry("an unknown key", "objectSelector: {matchLabel: {a: b}}", `unknown field "objectSelector.matchLabel"`),
		Entry("a key in the wrong case", "objectselector: {}", `unknown field "objectselector"`),
		Entry("a duplicate key", "objectSelector: {matchLabels: {a: b}, matchLabels: {}}", `"matchLabels" already defined`),
		Entry("a key without a value", "objectSelector: {matchLabels: null}", "objectSelector.matchLabels has no value"),
	)

	DescribeTable("in a definition",
		func(template, expectedError string) {
			newEnforcePolicy(template).apply().waitForViolation("K8s decode object definition error", expectedError)
		},
		Entry("without a name", mustNotHave(newManifest("v1", "ConfigMap", "namespace: $NS", "dta: {a: '1'}")), `unknown field "dta"`),
		Entry("whose selector matches no object", mustNotHave(newManifest("v1", "Service", "namespace: $NS", "spec: {typ: NodePort}"),
			"objectSelector: {}"), `unknown field "spec.typ"`),
		Entry("that is templated", mustNotHave(newManifest("v1", "ConfigMap", "namespace: $NS", "Data: {a: '{{ .ObjectName }}'}"),
			"objectSelector: {}"), `unknown field "Data"`),
		Entry("whose labels would be ignored", mustNotHave(newManifest("v1", "ConfigMap", "namespace: $NS, label: {a: b}"),
			"objectSelector: {}"), `unknown field "metadata.label"`),
		Entry("whose name would be ignored", mustHave(newManifest("v1", "ConfigMap", "namespace: $NS, objectName: other")),
			`unknown field "metadata.objectName"`),
	)

	It("in a custom kind, until its CRD has the field", func() {
		setSpecSchema := func(field string) string {
			return "spec: {versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: " +
				"{type: object, properties: {spec: {type: object, properties: {" + field + ": {type: integer}}}}}}}]}"
		}
		crd := createObject(newGadgetCRD())
		cluster.Patch(crd, setSpecSchema("size"))
		p := newInformPolicy(mustNotHave(newManifest("$NS.example.com/v1", "Gadget", "namespace: $NS", "spec: {weight: 1}"))).apply().
			waitForViolation("K8s decode object definition error", `unknown field "spec.weight"`)
		cluster.Patch(crd, setSpecSchema("weight"))
		p.waitUntilCompliant()
	})
})
