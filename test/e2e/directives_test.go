package e2e

import (
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

// formatDirective returns the annotations entry of a metadata map, with one directive.
func formatDirective(name string, lines ...string) string {
	return "annotations: {" + policyv1.Group + "/" + name + ": " + strconv.Quote(strings.Join(lines, "\n")) + "}"
}

func newConfigMapWithDirective(directive, data string, extraFields ...string) string {
	return newManifest("v1", "ConfigMap", formatName("app")+", "+directive, append(extraFields, "data: {"+data+"}")...)
}

var _ = Describe("Field directives", func() {
	var app testenv.Ref
	BeforeEach(func() { app = newConfigMapRef("app") })
	waitForData := func(expected string) {
		GinkgoHelper()
		Eventually(func() string { return cluster.Get(app).Field("data").Raw }).Should(MatchJSON(expected))
	}

	It("creates an ignored field, and then neither repairs it nor writes the annotation", func() {
		p := newEnforcePolicy(mustOnlyHave(newConfigMapWithDirective(formatDirective("ignore-fields", "data.a", "data.extra"), "a: x, b: x"))).
			apply().waitUntilCompliant()
		waitForData(`{"a": "x", "b": "x"}`)
		Expect(cluster.Get(app).GetAnnotations()).To(BeEmpty())

		cluster.Patch(app, "{metadata: {annotations: {owner: me}}, data: {a: z, b: z, extra: z, other: z}}")
		waitForData(`{"a": "z", "b": "x", "extra": "z"}`)
		p.waitUntilCompliant()
		Expect(cluster.Get(app).GetAnnotations()).To(Equal(map[string]string{"owner": "me"}))
	})

	It("recreates with the definition's value of an ignored field", func() {
		createObject(newManifest("v1", "ConfigMap", formatName("app"), "immutable: true, data: {a: z, b: z}"))
		definition := newConfigMapWithDirective(formatDirective("ignore-fields", "data.a"), "a: x, b: x")
		newEnforcePolicy(mustHave(definition, "recreateOption: IfRequired")).apply().waitUntilCompliant()
		waitForData(`{"a": "x", "b": "x"}`)
		Expect(cluster.Get(app).GetAnnotations()).To(BeEmpty())
	})

	It("reports a field to remove by its path, and removes it from the selected objects", func() {
		createObject(newManifest("v1", "ConfigMap", formatName("app")+", labels: {a.b/c: x, keep: x}"))
		const path = `metadata.labels["a.b/c"]`
		template := mustHave(newManifest("v1", "ConfigMap", "namespace: $NS, "+formatDirective("remove-fields", path)),
			"objectSelector: {}")
		p := newInformPolicy(template).apply().waitForState(nonCompliant).waitForStatus("relatedObjects.0.differences.0.path", path)
		p.updateSpec(newEnforcePolicy(template)).waitUntilCompliant()
		Expect(cluster.Get(app).GetLabels()).To(Equal(map[string]string{"keep": "x"}))
	})

	It("applies in a template without a name", func() {
		createObject(newConfigMap("app", "a: x, b: x"))
		definition := newManifest("v1", "ConfigMap", "namespace: $NS, "+formatDirective("remove-fields", "data.b"), "data: {a: x}")
		p := newInformPolicy(mustHave(definition)).apply().waitForState(nonCompliant)
		cluster.Patch(app, "data: {b: null}")
		p.waitUntilCompliant()
	})

	It("replaces a list in its order from object-templates-raw, and accepts the server's defaults", func() {
		newService := func(metadata, spec string) string {
			return newManifest("v1", "Service", formatName("app")+metadata, "spec: {"+spec+"}")
		}
		service := createObject(newService("", "selector: {a: x}, ports: [{name: b, port: 2}, {name: c, port: 3}, {name: a, port: 1}]"))
		definition := newService(", "+formatDirective("replace-fields", "spec.ports"), "ports: [{name: a, port: 1}, {name: b, port: 2}]")
		newRawPolicy("enforce", "- "+mustHave(definition)).apply().waitUntilCompliant()
		Expect(cluster.Get(service).Field("spec.ports.#.name").Raw).To(MatchJSON(`["a", "b"]`))
		Expect(cluster.Get(service).Field("spec.selector.a").Str).To(Equal("x"))
	})

	It("follows a path that a Go template renders", func() {
		createObject(newConfigMap("app", "a: x, b: x, c: x"), newConfigMap("input", "path: data.a"))
		directive := formatDirective("remove-fields", `{{ fromConfigMap "$NS" "input" "path" }}`)
		newEnforcePolicy(mustHave(newConfigMapWithDirective(directive, ""))).apply()
		waitForData(`{"b": "x", "c": "x"}`)
		cluster.Patch(newConfigMapRef("input"), "data: {path: data.b}")
		waitForData(`{"c": "x"}`)
	})

	It("reports a policy conflict only over a field that neither policy ignores", func() {
		first := newEnforcePolicy(mustOnlyHave(newConfigMapWithDirective(formatDirective("ignore-fields", "data.a"), "a: x, b: x"))).
			apply().waitUntilCompliant()
		newEnforcePolicy(mustHave(newConfigMap("app", "a: z"))).apply().waitUntilCompliant()
		first.waitUntilCompliant()
		newEnforcePolicy(mustHave(newConfigMapWithDirective(formatDirective("remove-fields", "data.b"), ""))).apply().
			waitForMessage(containSubstrings(first.Name, "data.b"))
		waitForData(`{"a": "z", "b": "x"}`)
	})

	It("treats the value default as no directive", func() {
		newEnforcePolicy(mustHave(newConfigMapWithDirective(formatDirective("ignore-fields", "default"), "a: '1'"))).
			apply().waitUntilCompliant()
		expectDriftRepair(cluster, "app")
		Expect(cluster.Get(app).GetAnnotations()).To(BeEmpty())
	})

	It("evaluates the validations annotation", func() {
		directive := formatDirective("validations", `- {expression: "!has(object.data.b)", message: "{{ b is forbidden }}"}`)
		p := newEnforcePolicy(mustHave(newConfigMapWithDirective(directive, "a: x"))).apply().waitUntilCompliant()
		Expect(cluster.Get(app).GetAnnotations()).To(BeEmpty())
		cluster.Patch(app, "data: {b: x}")
		p.waitForMessage(ContainSubstring("{{ b is forbidden }}")).waitForState(nonCompliant)
	})

	It("does not quote an invalid path that is derived from a secret", func() {
		createObject(newSecret("input", "path: hunter2"))
		directive := formatDirective("ignore-fields", `{{ fromSecret "$NS" "input" "path" | base64dec | upper }}`)
		p := newEnforcePolicy(mustHave(newConfigMapWithDirective(directive, ""))).apply().waitForViolation("Invalid directive", "ignore-fields")
		Expect(p.newFieldGetter("status")()).NotTo(ContainSubstring("HUNTER2"))
	})

	DescribeTable("writes nothing for",
		func(complianceType, directive, options, expectedError string) {
			version := cluster.Get(createObject(newConfigMap("app", "a: z"))).GetResourceVersion()
			newEnforcePolicy(newObjectTemplate(complianceType, newConfigMapWithDirective(directive, "a: x"), []string{options})).apply().
				waitForViolation("Invalid directive", expectedError)
			Expect(cluster.Get(app).GetResourceVersion()).To(Equal(version))
		},
		Entry("a path that does not parse", "musthave", formatDirective("ignore-fields", "data[a"), "", "`data[a`"),
		Entry("a path outside the schema", "musthave", formatDirective("ignore-fields", "dta.a"), "", "`dta.a`"),
		Entry("a rendered path outside the schema", "musthave", formatDirective("ignore-fields", `{{ "dta" }}.a`), "", "`dta.a`"),
		Entry("the name", "musthave", formatDirective("replace-fields", "metadata.name"), "", "`metadata.name`"),
		Entry("an index to remove", "musthave", formatDirective("remove-fields", "metadata.finalizers[0]"), "", "an index"),
		Entry("removing what the definition sets", "musthave", formatDirective("remove-fields", "data.a"), "", "sets it"),
		Entry("mustnothave", "mustnothave", formatDirective("remove-fields", "data.b"), "", "not allowed with mustnothave"),
		Entry("a misspelled directive", "musthave", formatDirective("ignore-field", "data.a"), "", "ignore-field` is not a known"),
		Entry("a misspelled prefix", "musthave", "annotations: {open-cluster-management.io/ignore-fields: data.a}", "", "is not a known"),
		Entry("a directive in the labels", "musthave", "labels: {"+policyv1.IgnoreFieldsAnnotation+": data.a}", "", "not a label"),
		Entry("a YAML list of paths", "musthave", "annotations: {"+policyv1.IgnoreFieldsAnnotation+": [data.a]}", "", "must be a string"),
		Entry("an unknown field in a validation", "musthave", formatDirective("validations", "- expresion: 'true'"), "", "expresion"),
		Entry("both forms of validations", "musthave", formatDirective("validations", "- expression: 'true'"),
			"validations: [{expression: 'true'}]", "must not both be set"),
	)
})

var _ = Describe("A change to a policy's annotation", func() {
	It("is evaluated and reported under the interval never, unless trigger-uninstall or another tool owns it", func() {
		createObject(newConfigMap("app", "a: x"))
		p := newInformPolicy(mustHave(newConfigMap("app", "a: x"))).withIntervals("never", "never").apply().waitForState(compliant)
		for _, key := range []string{policyv1.UninstallingAnnotation, "example.com/note", policyv1.PreventAnnotation} {
			cluster.Patch(p.Ref, "metadata: {annotations: {"+key+": default}}")
		}
		Eventually(p.listEventMessages).Should(HaveLen(2))
		sharedFixture.waitUntilNoWrites()
		Expect(p.getHistory()).To(HaveLen(2))
		Expect(p.countEvaluations()).To(BeEquivalentTo(2))
	})

	It("is evaluated after a restart, if it was made while no agent ran", func() {
		f := newFixture(cluster).startAgent()
		p := newInformPolicy(mustHave(newConfigMap("app", "a: x"))).withIntervals("never", "never").applyTo(f).waitForState(nonCompliant)
		f.waitUntilNoWrites() // managedFields has a resolution of one second.
		f.agent.Stop()
		createObject(newConfigMap("app", "a: x"))
		cluster.Patch(p.Ref, "metadata: {annotations: {"+policyv1.PreventAnnotation+": default}}")
		f.startAgent()
		p.waitForState(compliant)
	})
})
