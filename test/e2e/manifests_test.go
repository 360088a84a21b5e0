package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

// Manifests are written in YAML's flow style, so that they nest by plain concatenation.

const policyCRD = "configurationpolicies." + policyv1.Group

func expandNamespace(text string) string { return strings.ReplaceAll(text, "$NS", ns) }

func formatFlowMap(list ...string) string {
	return "{" + strings.Join(slices.DeleteFunc(list, func(field string) bool { return field == "" }), ", ") + "}"
}

// newManifest returns a flow-style manifest. meta is the content of its metadata map.
func newManifest(apiVersion, kind, meta string, extraFields ...string) string {
	return formatFlowMap(append([]string{"apiVersion: " + apiVersion, "kind: " + kind, "metadata: {" + meta + "}"}, extraFields...)...)
}

func formatName(name string) string { return "namespace: $NS, name: " + name }

func newConfigMap(name, data string) string {
	return newManifest("v1", "ConfigMap", formatName(name), "data: {"+data+"}")
}

func newSecret(name, stringData string) string {
	return newManifest("v1", "Secret", formatName(name), "stringData: {"+stringData+"}")
}

func newWidget(name, spec string, extraFields ...string) string {
	return newManifest("example.com/v1", "Widget", formatName(name), append(extraFields, "spec: {"+spec+"}")...)
}

func newConfigMapRef(name string) testenv.Ref { return testenv.NewCoreRef("ConfigMap", ns, name) }

func newWidgetRef(name string) testenv.Ref {
	return testenv.Ref{APIVersion: "example.com/v1", Kind: "Widget", Namespace: ns, Name: name}
}

// newCRD returns a CRD with a status subresource and no schema. scope defaults to Namespaced.
func newCRD(kind, group, version string, scope ...string) string {
	plural := strings.ToLower(kind) + "s"
	return newManifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: "+plural+"."+group, fmt.Sprintf(
		"spec: {group: %s, scope: %s, names: {kind: %s, plural: %s}, versions: [%s]}",
		group, append(scope, "Namespaced")[0], kind, plural, newCRDVersion(version, true)))
}

func newCRDVersion(name string, served bool) string {
	return fmt.Sprintf(`{name: %s, served: %t, storage: %[2]t, subresources: {status: {}},
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, name, served)
}

// newGadget returns an object of a kind that is unique to the running spec, and exists once the spec applies newGadgetCRD.
func newGadget(name, spec string) string {
	return newManifest("$NS.example.com/v1", "Gadget", formatName(name), "spec: {"+spec+"}")
}

func newGadgetCRD() string { return newCRD("Gadget", "$NS.example.com", "v1") }

func newGadgetRef(name string) testenv.Ref {
	return testenv.Ref{APIVersion: ns + ".example.com/v1", Kind: "Gadget", Namespace: ns, Name: name}
}

// createObject applies manifests to the managed cluster and returns the last one's Ref.
func createObject(manifests ...string) testenv.Ref {
	GinkgoHelper()
	return cluster.Apply(expandNamespace(strings.Join(manifests, "\n---\n")))
}

// createNamespaces creates $NS-<suffix> for each of suffixes, with the label spec=$NS.
func createNamespaces(suffixes ...string) {
	GinkgoHelper()
	for _, suffix := range suffixes {
		createObject(newManifest("v1", "Namespace", "name: $NS-"+suffix+", labels: {spec: $NS}"))
	}
}

const specNamespaceSelector = "namespaceSelector: {matchLabels: {spec: $NS}}"

func listIndexes(count int) []string {
	list := make([]string, count)
	for i := range list {
		list[i] = strconv.Itoa(i)
	}
	return list
}

func newObjectGetter(ref testenv.Ref) func() *testenv.Object {
	return func() *testenv.Object { return cluster.Get(ref) }
}

func newObjectTemplate(complianceType, definition string, options []string) string {
	return formatFlowMap(append([]string{"complianceType: " + complianceType, "objectDefinition: " + definition}, options...)...)
}

func mustHave(definition string, options ...string) string {
	return newObjectTemplate("musthave", definition, options)
}

func mustOnlyHave(definition string, options ...string) string {
	return newObjectTemplate("mustonlyhave", definition, options)
}

func mustNotHave(definition string, options ...string) string {
	return newObjectTemplate("mustnothave", definition, options)
}

// policyBuilder builds the manifest of a ConfigurationPolicy. Its methods return modified copies.
type policyBuilder struct {
	spec        []string
	annotations []string
}

func newInformPolicy(templates ...string) policyBuilder { return newPolicyBuilder("inform", templates) }
func newEnforcePolicy(templates ...string) policyBuilder {
	return newPolicyBuilder("enforce", templates)
}

func newPolicyBuilder(action string, templates []string) policyBuilder {
	return policyBuilder{spec: []string{"remediationAction: " + action, "object-templates: [" + strings.Join(templates, ", ") + "]"}}
}

func newRawPolicy(action, text string) policyBuilder {
	return policyBuilder{spec: []string{"remediationAction: " + action, "object-templates-raw: " + strconv.Quote(text)}}
}

// newBulkPolicy requires count ConfigMaps in each namespace that createNamespaces created.
func newBulkPolicy(action string, count int) policyBuilder {
	return newRawPolicy(action, fmt.Sprintf("{{ range until %d }}\n- %s\n{{ end }}", count,
		mustHave(newManifest("v1", "ConfigMap", "name: 'part-{{ . }}'")))).withSpec(specNamespaceSelector)
}

func (b policyBuilder) withSpec(specFields ...string) policyBuilder {
	b.spec = slices.Concat(b.spec, specFields)
	return b
}

func (b policyBuilder) withPruning(behavior string) policyBuilder {
	return b.withSpec("pruneObjectBehavior: " + behavior)
}

func (b policyBuilder) withIntervals(compliant, nonCompliant string) policyBuilder {
	return b.withSpec("evaluationInterval: " + formatFlowMap("compliant: "+compliant, "noncompliant: "+nonCompliant))
}

func (b policyBuilder) withAnnotation(key, value string) policyBuilder {
	b.annotations = append(slices.Clone(b.annotations), key+": "+strconv.Quote(value))
	return b
}

// buildManifest returns the manifest, with an ownerReference to a parent Policy of the same name, as a hub's add-on would set.
func (b policyBuilder) buildManifest(name string) string {
	meta := fmt.Sprintf("name: %s, annotations: %s, ownerReferences: [{apiVersion: %s, kind: Policy, name: %[1]s, uid: uid-%[1]s}]",
		name, formatFlowMap(b.annotations...), policyv1.GroupVersion)
	return expandNamespace(newManifest(policyv1.GroupVersion.String(), "ConfigurationPolicy", meta, "spec: "+formatFlowMap(b.spec...)))
}
