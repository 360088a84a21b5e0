package prevent

import (
	"flag"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/cel/rules"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func TestGlobRegexpIsEquivalentToPathMatch(t *testing.T) {
	tokens := []string{"a", "b", "-", "*", "?", ".", "|", `\*`, `\a`, "[a-b]", "[^a]", "[b-a]", "[^b-a]", `[\-a]`, `[a^]`, "[[:a]", "]"}
	rapid.Check(t, func(t *rapid.T) {
		glob := strings.Join(rapid.SliceOfN(rapid.SampledFrom(tokens), 1, 3).Draw(t, "glob"), "")
		expression := regexp.MustCompile(convertGlobsToRegexp([]string{glob}))
		for _, name := range []string{"a", "b", "c", "aa", "ab", "ba", "a-", "a-b", "abab"} {
			if expected, _ := path.Match(glob, name); expression.MatchString(name) != expected {
				t.Fatalf("%s on %s is not %t", expression, name, expected)
			}
		}
	})
}

func newTestConstraint(content map[string]any) evaluate.Constraint {
	object, _ := objects.FromContent(content)
	kind := object.GroupVersionKind()
	return evaluate.Constraint{
		Resource: objects.Resource{GroupVersionKind: kind, Plural: strings.ToLower(kind.Kind) + "s", Namespaced: true}, Key: object.Key,
		Definition: compare.Compile(content, compare.MustHave, compare.MustHave), Schema: compare.GetBuiltinSchema(kind),
	}
}

func TestStringsAreQuotedInCEL(t *testing.T) {
	text := rapid.OneOf(rapid.StringN(1, 8, -1), rapid.StringOfN(rapid.RuneFrom([]rune("\"'\\\n\r`)(|/ x\x00")), 1, 8, -1),
		rapid.Just("in"))
	configMap := func(key, value string) map[string]any {
		return map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}, "data": map[string]any{key: value},
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		key, value := text.Draw(t, "key"), text.Draw(t, "value")
		translation, err := Translate("p", v1.ObjectTemplate{}, newTestConstraint(configMap(key, value)), Exemptions{})
		if err != nil {
			t.Fatal(err)
		}
		set, err := rules.Compile([]v1.Validation{{Expression: translation.checks[0].expression}}, false)
		if err != nil {
			t.Fatal(err)
		}
		for live, expected := range map[string]int{value: 0, value + "x": 1} {
			failures, _ := set.NewChecker(nil).Check(t.Context(), admission.Subject{Content: configMap(key, live)})
			if len(failures) != expected || expected > 0 && failures[0].Unevaluated {
				t.Fatalf("%q: %+v", live, failures)
			}
		}
	})
}

func TestUncheckedFields(t *testing.T) {
	const service = "objectDefinition: {apiVersion: v1, kind: Service, "
	for template, expected := range map[string]string{
		service +
			"metadata: {name: a, finalizers: [a], labels: {}}, status: {}}": "metadata.finalizers (not compared), " +
			"metadata.labels (empty), status (a write does not set it)",
		service +
			"metadata: {name: a}, spec: {odd: 1, type: null, ports: [{port: 1.5}]}}": "spec.odd (not in the schema), " +
			"spec.ports[0].port (a float), spec.type (empty)",
		service +
			"metadata: {name: a}, spec: {ports: [{port: 1, targetPort: 0}]}}": "spec.ports[0].targetPort (the server may rewrite it)",
		service + "metadata: {name: a}}, complianceType: mustonlyhave":   "extra fields (mustonlyhave is checked as musthave)",
		service + "}, validations: [{binding: b}, {expression: 'true'}]": "validations[0] (a binding)",
		service +
			"}, validations: [{binding: b}]": "nothing in the template can be checked; not checked: validations[0] (a binding)",
		service + "metadata: {name: a, namespace: kube-system}}":                  "its namespace is exempt from prevention",
		service + "metadata: {name: a}, status: {}}, complianceType: mustnothave": "",
		service + "spec: {externalIPs: [a]}}, complianceType: mustnothave":        "",
		service +
			"spec: {externalIPs: [a, b]}}, complianceType: mustnothave": "mustnothave needs every field, and these cannot be " +
			"checked: spec.externalIPs (a list of several items)",
	} {
		var spec v1.ObjectTemplate
		var content map[string]any
		if err := yaml.Unmarshal([]byte("{"+template+"}"), &spec); err != nil {
			t.Fatal(err)
		}
		if err := utiljson.Unmarshal(spec.ObjectDefinition.Raw, &content); err != nil {
			t.Fatal(err)
		}
		var actual string
		if translation, err := Translate("p", spec, newTestConstraint(content), Exemptions{}); err != nil {
			actual = err.Error()
		} else {
			actual = strings.Join(translation.Unchecked, ", ")
		}
		if actual != expected {
			t.Errorf("%s:\n  actual %s\nexpected %s", template, actual, expected)
		}
	}
}

func TestAnInvalidDefinitionQuotesNoSecret(t *testing.T) {
	constraint := newTestConstraint(map[string]any{"apiVersion": "v1", "kind": "Service", "metadata": map[string]any{"name": "a"}})
	constraint.Definition = compare.Compile(map[string]any{"metadata": map[string]any{"labels": "hunter2"}},
		compare.MustHave, compare.MustHave)
	constraint.ReadSecrets = true
	var template v1.ObjectTemplate
	template.ObjectDefinition.Raw = []byte(`{"metadata": {"name": "a"}}`)
	if _, err := Translate("p", template, constraint, Exemptions{}); err == nil || !strings.Contains(err.Error(), "invalid") ||
		strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestMessageExpressionsAreOmittedWhenDiffsAreRedacted(t *testing.T) {
	for _, c := range []struct {
		kind          string
		recordDiff    v1.RecordDiff
		secrets, kept bool
	}{
		{kind: "Service", kept: true},
		{kind: "Service", secrets: true},
		{kind: "Service", recordDiff: v1.RecordDiffNone},
		{kind: "ConfigMap"},
		{kind: "ConfigMap", recordDiff: v1.RecordDiffInStatus, kept: true},
		{kind: "Secret", recordDiff: v1.RecordDiffInStatus},
	} {
		constraint := newTestConstraint(map[string]any{"apiVersion": "v1", "kind": c.kind, "metadata": map[string]any{"name": "a"}})
		constraint.Key.Name, constraint.ReadSecrets = "", c.secrets
		template := v1.ObjectTemplate{
			RecordDiff: c.recordDiff, Validations: []v1.Validation{{Expression: "false", MessageExpression: "string(object.a)"}},
		}
		translation, err := Translate("p", template, constraint, Exemptions{})
		if err != nil || (translation.Spec.Validations[0].MessageExpression != "") != c.kept {
			t.Errorf("%+v: got %+v, %v", c, translation, err)
		}
	}
}
