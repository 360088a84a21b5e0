package compare

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	mustHave     = MustHave
	mustOnlyHave = MustOnlyHave
)

// parseObject parses fields as the content of a YAML flow map.
func parseObject(t testing.TB, fields string) map[string]any {
	t.Helper()

	var parsed map[string]any
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &parsed); err != nil {
		t.Fatalf("parsing %s: %v", fields, err)
	}

	return parsed
}

var apiVersions = map[string]string{
	"DaemonSet": "apps/v1", "HorizontalPodAutoscaler": "autoscaling/v2", "Ingress": "networking.k8s.io/v1",
	"PodDisruptionBudget": "policy/v1", "CustomResourceDefinition": "apiextensions.k8s.io/v1",
	"Widget": "example.com/v1", "Gadget": "example.com/v1", "Deployment": "apps/v1", "NetworkPolicy": "networking.k8s.io/v1",
	"Role": "rbac.authorization.k8s.io/v1", "ClusterRole": "rbac.authorization.k8s.io/v1", "RoleBinding": "rbac.authorization.k8s.io/v1",
}

func withKind(kind string, fields map[string]any) map[string]any {
	typed := map[string]any{"apiVersion": "v1", "kind": kind}
	if apiVersion, ok := apiVersions[kind]; ok {
		typed["apiVersion"] = apiVersion
	}
	maps.Copy(typed, fields)

	return typed
}

// A Widget has no schema; a Gadget has this schema.
const gadgetCRD = `spec: {versions: [{name: v0}, {name: v1, schema: {openAPIV3Schema: {properties: {spec: {properties: {
	limits: {additionalProperties: {x-kubernetes-int-or-string: true, pattern: '^[0-9.]+(([KMGTPE]i)|[numkMGTPE])?$'}},
	sizes: {items: {properties: {q: {format: quantity}}}},
	ports: {x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port, protocol],
		items: {properties: {port: {type: integer}, protocol: {type: string, default: TCP}}}}}}}}}}]}`

func getSchema(t testing.TB, kind string) *Schema {
	if kind == "Gadget" {
		return NewSchemaFromCRD(parseObject(t, gadgetCRD), "v1")
	}

	return GetBuiltinSchema(schema.FromAPIVersionAndKind(withKind(kind, nil)["apiVersion"].(string), kind))
}

type outcome string

const (
	equal       outcome = "equal"
	needsDryRun outcome = "needs a dry run"
	different   outcome = "different"
)

// comparisonCase is one comparison. An empty candidate means that the expected candidate is the definition itself.
type comparisonCase struct {
	mode          Mode
	desired, live string
	outcome       outcome
	candidate     string
}

// runCases compares objects of kind, with each case's YAML inserted between prefix and suffix.
func runCases(t *testing.T, kind, prefix, suffix string, cases []comparisonCase) {
	t.Helper()

	for _, c := range cases {
		t.Run(kind+" "+c.desired+" on "+c.live, func(t *testing.T) {
			parse := func(text string) map[string]any { return withKind(kind, parseObject(t, prefix+text+suffix)) }
			desired, live := parse(c.desired), parse(c.live)
			result := mustCompare(t, Compile(desired, c.mode, c.mode), live, getSchema(t, kind))

			actual := equal
			if result.Definite {
				actual = different
			} else if result.NeedsUpdate {
				actual = needsDryRun
			}
			if actual != c.outcome {
				t.Errorf("outcome is %q, expected %q: %+v", actual, c.outcome, result.Differences)
			}

			var candidate map[string]any
			if c.candidate != "" {
				candidate = parse(c.candidate)
			} else if c.outcome != equal {
				candidate = desired
			}
			if diff := cmp.Diff(candidate, result.Candidate); diff != "" {
				t.Errorf("candidate (-expected +actual):\n%s", diff)
			}
		})
	}
}

type testReporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// mustCompare calls Compare and also checks that it does not modify its arguments.
func mustCompare(t testReporter, d *Definition, live map[string]any, s *Schema) Result {
	t.Helper()

	content, liveBefore := runtime.DeepCopyJSON(d.Content()), runtime.DeepCopyJSON(live)
	result, err := d.Compare(live, s)
	if err != nil {
		t.Fatalf("Compare: %v", err)
	}
	if !isIdentical(content, d.Content()) || !isIdentical(liveBefore, live) {
		t.Fatalf("Compare modified an argument")
	}

	return result
}
