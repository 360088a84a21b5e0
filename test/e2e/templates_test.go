package e2e

import (
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
)

const templateError = "Error processing template"

// newTemplatePolicy enforces the ConfigMap "copy" with data.a set to template.
func newTemplatePolicy(template string) policyBuilder {
	return newEnforcePolicy(mustHave(newConfigMap("copy", "a: "+strconv.Quote(template))))
}

func getCopiedValue() string { return cluster.NewFieldGetter(newConfigMapRef("copy"), "data.a")() }

var _ = Describe("Go templates", func() {
	const fromSource = `{{ fromConfigMap "$NS" "source" "a" }}`

	It("render again when an object that they read is created, updated or deleted", func() {
		p := newTemplatePolicy(fromSource).apply().waitForViolation(templateError,
			`error calling fromConfigMap: failed getting the ConfigMap source from $NS: configmaps "source" not found`)
		source := createObject(newConfigMap("source", "a: first"))
		Eventually(getCopiedValue).Should(Equal("first"))
		createObject(newConfigMap("source", "a: second"))
		Eventually(getCopiedValue).Should(Equal("second"))
		cluster.Delete(source)
		p.waitForViolation(templateError, `"source" not found`)
		Expect(getCopiedValue()).To(Equal("second"))
	})

	It("track a list lookup in object-templates-raw", func() {
		p := newRawPolicy("enforce", `{{ range (lookup "example.com/v1" "Widget" "$NS" "" "mirror=yes").items }}
- `+mustHave(newConfigMap("'{{ .metadata.name }}'", "size: '{{ .spec.size }}'"))+"\n{{ end }}").withPruning("DeleteIfCreated").apply().
			waitForMessage(ContainSubstring("contains no object templates to check"))
		db := createObject(newWidget("other", "size: 1"), newWidget("db", "size: 3"))
		cluster.Patch(db, "metadata: {labels: {mirror: 'yes'}}")
		p.waitForMessage(formatNotification("db", "found as specified"))
		Expect(cluster.Get(newConfigMapRef("db")).Field("data.size").Str).To(Equal("3"))
		cluster.Patch(db, "metadata: {labels: null}")
		Eventually(newObjectGetter(newConfigMapRef("db"))).Should(BeNil())
	})

	It("deliver a value intact", func() {
		const value = "it's \"quoted\"\n  key: [not, yaml] # {{ nor a template }}\n"
		createObject(newConfigMap("source", "a: "+strconv.Quote(value)))
		newTemplatePolicy(fromSource).apply().waitUntilCompliant()
		Expect(getCopiedValue()).To(Equal(value))
	})

	It("produce typed values with toInt, toBool, toLiteral and copyConfigMapData", func() {
		createObject(newConfigMap("source", "a: '6'"))
		newEnforcePolicy(mustHave(newWidget("db", `size: '{{ fromConfigMap "$NS" "source" "a" | toInt }}', text: '{{ add 1 2 }}',
			fast: '{{ "true" | toBool }}', list: '{{ "[1, 2]" | toLiteral }}', all: '{{ copyConfigMapData "$NS" "source" }}'`))).
			apply().waitUntilCompliant()
		Expect(cluster.Get(newWidgetRef("db")).Field("spec").Raw).
			To(MatchJSON(`{"size": 6, "text": "3", "fast": true, "list": [1, 2], "all": {"a": "6"}}`))
	})

	It("receive each selected object, and can skip it", func() {
		skipped, kept := createObject(newWidget("skipped", "size: 1")), createObject(newWidget("kept", "size: 2"))
		p := newEnforcePolicy(mustHave(newManifest("example.com/v1", "Widget", "namespace: $NS",
			`spec: {note: '{{ skipObject (eq .ObjectName "skipped") }}{{ .ObjectNamespace }}/{{ .Object.spec.size }}'}`),
			"objectSelector: {}")).apply().waitUntilCompliant()
		Expect(cluster.Get(kept).Field("spec.note").Str).To(Equal(ns + "/2"))
		Expect(cluster.Get(skipped).Field("spec.note").Exists()).To(BeFalse())
		cluster.Delete(kept)
		p.waitForMessage("Compliant; notification - All objects of kind Widget were skipped by the `skipObject` template function")
	})

	It("use a templated name in every selected namespace", func() {
		createNamespaces("a", "b", "c")
		newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", `name: '{{ lower "COPY" }}'`))).withSpec(specNamespaceSelector).apply().
			waitForMessage("Compliant; notification - configmaps [copy] found as specified in namespaces: $NS-a, $NS-b, $NS-c")
	})

	DescribeTable("are not rendered under disable-templates",
		func(d policyBuilder) {
			d.withAnnotation(policyv1.DisableTemplatesAnnotation, "true").apply().waitUntilCompliant()
			Expect(getCopiedValue()).To(Equal("{{ .Values.name }}"))
		},
		Entry("in a definition", newTemplatePolicy("{{ .Values.name }}")),
		Entry("in object-templates-raw", newRawPolicy("enforce", "- "+mustHave(newConfigMap("copy", "a: '{{ .Values.name }}'")))),
	)

	It("cannot call denied functions", func() {
		s := newFixture(cluster).startAgent("--template-function-denylist=upper")
		newTemplatePolicy(`{{ env "HOME" }}`).applyTo(s).waitForViolation(templateError, "function 'env' is considered a security risk")
		newTemplatePolicy(`{{ upper "a" }}`).applyTo(s).
			waitForViolation(templateError, "use of denylisted template function: function 'upper' is not allowed")
	})

	DescribeTable("that exceed a resource limit are a violation and do not affect other policies",
		func(template string) {
			newEnforcePolicy(mustHave(newConfigMap("settings", "a: '1'"))).apply().waitUntilCompliant()
			newTemplatePolicy(template).apply().waitForViolation(templateError)
			expectDriftRepair(cluster, "settings")
		},
		Entry("a very long loop", `{{ range 1000000000000 }}{{ end }}`),
		Entry("branching recursion", `{{ define "r" }}{{ template "r" }}{{ template "r" }}{{ end }}{{ template "r" }}`),
		Entry("an oversized string", `{{ repeat 2000000000 "x" | len }}`),
		Entry("a cycle", `{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`),
	)
})
