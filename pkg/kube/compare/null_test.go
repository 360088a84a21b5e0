package compare

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestNullRemovesAMapEntry(t *testing.T) {
	runCases(t, "ConfigMap", "", "", []comparisonCase{
		{mustHave, `metadata: {labels: {a: null}}`, `metadata: {labels: {a: b, c: d}}`, different, `metadata: {labels: {c: d}}`},
		{mustHave, `metadata: {annotations: {a: null}}`, ``, equal, ``},
		{mustHave, `data: {a: null}`, `data: {a: "", b: c}`, different, `data: {b: c}`},
		{mustHave, `data: {a: null}`, `data: {b: c}`, equal, ``},
		{mustHave, `data: {a: null, b: c}`, ``, different, `data: {b: c}`},
	})
	runCases(t, "Secret", "", "", []comparisonCase{{mustHave, `stringData: {a: null}`, `data: {a: Yg==}`, different, `data: {}`}})
	runCases(t, "Deployment", "spec: {template: {spec: {containers: [", "]}}}", []comparisonCase{
		{mustHave, `{name: a, resources: {limits: {cpu: null}}}`, `{name: a, resources: {limits: {cpu: "1"}}}`, needsDryRun,
			`{name: a, resources: {limits: {}}}`},
	})
}

func TestManifestOmitsNullMapEntries(t *testing.T) {
	for kind, expected := range map[string]string{"ConfigMap": `data: {}`, "Widget": `data: {a: null}`} {
		d := Compile(withKind(kind, parseObject(t, `metadata: {labels: {a: null, b: c}}, data: {a: null}`)), mustHave, mustHave)
		if diff := cmp.Diff(withKind(kind, parseObject(t, `metadata: {labels: {b: c}}, `+expected)), d.Manifest()); diff != "" {
			t.Errorf("%s (-expected +actual):\n%s", kind, diff)
		}
		if d.ValidateRequiredMetadata() != nil || d.ValidateMetadata() == nil {
			t.Error("a null label must be valid only in the definition of a required object")
		}
	}
}

func TestNullInAChangedListRequiresAnUpdate(t *testing.T) {
	live := parseObject(t, `spec: {l: [{name: a, v: null}, {name: b, v: 1}], m: null}`)
	for desired, expected := range map[string]bool{`spec: {l: [{name: b, v: 2}]}`: true, `spec: {l: [{name: b}], other: 1}`: false} {
		if actual := mustCompare(t, Compile(parseObject(t, desired), mustHave, mustHave), live, nil).WritesNull; actual != expected {
			t.Errorf("%s: WritesNull is %v", desired, actual)
		}
	}
}

func TestEmptyStatusOfACRDIsIgnored(t *testing.T) {
	const stub, live = `acceptedNames: {kind: ""}, conditions: [], storedVersions: null`, `acceptedNames: {kind: A}, storedVersions: [v1]`
	runCases(t, "CustomResourceDefinition", "status: {", "}", []comparisonCase{
		{mustHave, stub, live, equal, ``},
		{mustOnlyHave, stub, live, equal, ``},
	})
	d := Compile(withKind("CustomResourceDefinition", parseObject(t, `status: {storedVersions: [v2]}`)), mustHave, mustHave)
	if !mustCompare(t, d, parseObject(t, "status: {"+live+"}"), nil).StatusDiffers {
		t.Error("a status with a value was ignored")
	}
}
