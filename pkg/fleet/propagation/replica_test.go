package propagation

import (
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// parsePolicy parses YAML in which "P/" abbreviates the policy API group.
func parsePolicy(t *testing.T, text string) *objects.Object {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "P/", fleetv1.Group+"/")))
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := objects.Parse(Policies.GroupVersionKind, data)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func buildReplicaTemplate(t *testing.T, metadata, spec string) Replica {
	t.Helper()
	replica, err := NewReplicaTemplate(parsePolicy(t, "{metadata: {namespace: ns, name: p, "+metadata+"}, spec: {"+spec+"}}"),
		func(set objects.Key) ([]string, bool, error) {
			members, found := map[string][]string{"two": {"one", "a.b"}, "empty": nil}[set.Name]
			return members, found, nil
		})
	if err != nil {
		t.Fatal(err)
	}
	return replica
}

func TestReplicaMetadata(t *testing.T) {
	const (
		root = `labels: {team: x, P/kind: k}, finalizers: [f], annotations: {note: x, P/standards: s, P/trigger-update: t,
			kubectl.kubernetes.io/last-applied-configuration: x}`
		labels      = "P/kind: k, P/root-policy: ns.p, P/cluster-name: a, P/cluster-namespace: a"
		annotations = "P/standards: s, argocd.argoproj.io/compare-options: IgnoreExtraneous"
	)
	for spec, metadata := range map[string]string{
		"laterField: 1":             "labels: {team: x, " + labels + "}, annotations: {note: x, " + annotations + "}",
		"copyPolicyMetadata: false": "labels: {" + labels + "}, annotations: {" + annotations + "}",
	} {
		actual := buildReplicaTemplate(t, root, spec).CloneForCluster("a", "").BuildObject(objects.Key{Namespace: "a", Name: "ns.p"}, nil)
		expected := parsePolicy(t, "{metadata: {namespace: a, name: ns.p, "+metadata+"}, spec: {"+spec+"}}").Content()
		if !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s:\n  actual %v\nexpected %v", spec, actual, expected)
		}
	}
}

func TestDependenciesAreRewrittenToReplicaNames(t *testing.T) {
	const policy = "{apiVersion: P/v1, kind: Policy, compliance: Pending, "
	const set = "{apiVersion: P/v1beta1, kind: PolicySet, compliance: Pending, "
	for input, expected := range map[string]string{
		policy + "name: q}":                                   policy + "name: ns.q}",
		policy + "name: q.r, namespace: other}":               policy + "name: other.q.r}",
		policy + "name: other.q}":                             policy + "name: other.q}",
		set + "name: two, namespace: other}":                  policy + "name: other.one}, " + policy + "name: other.a.b}",
		set + "name: empty}":                                  "",
		set + "name: missing}":                                set + "name: missing, namespace: ns}",
		"{apiVersion: P/v1, kind: Other, name: q}":            "{apiVersion: P/v1, kind: Other, name: q}",
		"{apiVersion: example.com/v1, kind: Policy, name: q}": "{apiVersion: example.com/v1, kind: Policy, name: q}",
	} {
		formatSpec := func(list string) string {
			return "dependencies: [" + list + "], policy-templates: [{extraDependencies: [" + list + "]}]"
		}
		actual := buildReplicaTemplate(t, "", formatSpec(input)).Spec
		if !reflect.DeepEqual(actual, parsePolicy(t, "{spec: {"+formatSpec(expected)+"}}").Content()["spec"]) {
			t.Errorf("%s: actual %v, expected %s", input, actual, expected)
		}
	}
}

func TestSetDefinitionDoesNotModifyReplicaTemplate(t *testing.T) {
	const spec = "policy-templates: [{objectDefinition: {metadata: {annotations: {kept: x}}}}]"
	shared := buildReplicaTemplate(t, "", spec)
	shared.CloneForCluster("a", "enforce").SetDefinition(0, shared.Definitions()[0], map[string]string{"added": "x"})
	if !reflect.DeepEqual(shared, buildReplicaTemplate(t, "", spec)) {
		t.Errorf("the replica template was modified: %v", shared)
	}
}
