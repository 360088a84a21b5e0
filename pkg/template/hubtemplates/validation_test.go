package hubtemplates

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

func TestResolveRejectsNullSelectors(t *testing.T) {
	const null = `"{{hub \"null\" | toLiteral hub}}"`
	engine := render.NewEngine(nil)
	for _, test := range []struct{ source, expectedError string }{
		{`{"namespaceSelector": {"include": ["*"], "matchLabels": ` + null + `}}`, "namespaceSelector.matchLabels has no value"},
		{`{"namespaceSelector": {"include": ` + null + `, "matchLabels": {"a": "b"}}}`, "namespaceSelector.include has no value"},
		{`{"namespaceSelector": {"matchLabels": null, "exclude": ` + null + `}}`, ""},
		{`{"object-templates": [{"objectSelector": {"matchExpressions": ` + null + `}}]}`, "objectSelector.matchExpressions has no value"},
		{`{"object-templates": [{"objectSelector": {"matchLabels": {"a": "b"}, "matchExpressions": ` + null + `}}]}`, ""},
	} {
		g := NewWithT(t)
		var spec map[string]any
		g.Expect(json.Unmarshal([]byte(test.source), &spec)).To(Succeed())
		template, err := compileTemplate(engine, spec, nil)
		g.Expect(err).NotTo(HaveOccurred())
		_, _, err = template.Resolve(t.Context(), objects.NewSnapshot(nil, nil), Target{})
		if test.expectedError == "" {
			g.Expect(err).NotTo(HaveOccurred(), test.source)
		} else {
			g.Expect(err).To(MatchError(ContainSubstring(test.expectedError)), test.source)
		}
	}
}

func TestDecodeSpecRejectsOnlyAddedUnknownFields(t *testing.T) {
	g := NewWithT(t)
	decode := func(resolved string) error {
		return DecodeSpec(Result{Spec: []byte(resolved)}, []byte(`{"newer": "{{hub 1 hub}}"}`), new(v1.ConfigurationPolicySpec))
	}
	g.Expect(decode(`{"newer": "1"}`)).To(Succeed())
	g.Expect(decode(`{"newer": "1", "namespaceSelector": {"matchLabel": {}}}`)).
		To(MatchError(ContainSubstring(`unknown field "namespaceSelector.matchLabel"`)))
}
