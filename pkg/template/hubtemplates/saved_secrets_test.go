package hubtemplates

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

func TestSavedSpecRedactsSameValuesAsLiveRendering(t *testing.T) {
	mustParseObject := func(content map[string]any) *objects.Object {
		o, err := objects.FromContent(content)
		if err != nil {
			t.Fatal(err)
		}
		return o
	}
	hub := objects.NewSnapshot([]objects.Resource{objects.Secrets}, []*objects.Object{mustParseObject(map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"namespace": "hub", "name": "login"},
		"data": map[string]any{"used": "c2VjcmV0LXVzZWQ=", "unused": "c2VjcmV0LXVudXNlZA=="}, // secret-used, secret-unused
	})})
	const encoded, decoded = `{{hub fromSecret "hub" "login" "used" hub}}`, `{{hub fromSecret "hub" "login" "used" | base64dec hub}}`
	for name, test := range map[string]struct{ template, name, message string }{
		"a whole string":     {decoded, "secret-used", "no secret-used"},
		"part of a string":   {"db-" + decoded, "db-secret-used", "no db-secret-used"},
		"in a document":      {"- metadata:\n    name: " + decoded + "\n", "secret-used", "no secret-used"},
		"decoded afterwards": {`{{ "` + encoded + `" | base64dec }}`, "secret-used", "no secret-used"},
		"transformed":        {"- value: " + strings.Replace(decoded, "base64dec", "base64dec | upper", 1) + "\n", "", "no SECRET-USED"},
	} {
		t.Run(name, func(t *testing.T) {
			policy := mustParseObject(map[string]any{"apiVersion": "v1", "kind": "Policy", "spec": map[string]any{
				"field": test.template, "open": "{{hub .ManagedClusterName hub}}", "literal": "public-text",
			}})
			live, err := (&Resolver{Hub: hub, Engine: render.NewEngine(nil), ClusterName: "east"}).Open(func() {}).Resolve(t.Context(),
				policy)
			if err != nil {
				t.Fatal(err)
			}
			encodedSecrets := encodeSecrets(live)
			text := string(encodedSecrets)
			if !json.Valid(encodedSecrets) || strings.Contains(text, "unused") || strings.Contains(text, "c2VjcmV0LXVudXNlZA") {
				t.Errorf("saved a value that the spec does not contain: %s", text)
			}
			exact, inferred := restoreSecrets(policy.Field("spec"), live.Spec, encodedSecrets),
				restoreSecrets(policy.Field("spec"), live.Spec, nil)
			for _, name := range []string{test.name, "east", "public-text"} {
				if actual, expected := exact.RedactName(name), live.Secrets.RedactName(name); actual != expected {
					t.Errorf("got name %q, expected %q", actual, expected)
				}
			}
			redacted := []string{exact.RedactName(test.name), exact.RedactText(test.message), inferred.RedactName(test.name),
				inferred.RedactText(test.message)}
			if strings.Contains(strings.ToLower(strings.Join(redacted, " ")), "secret") ||
				inferred.RedactName("public-text") != "public-text" {
				t.Errorf("incorrect redaction: %q", redacted)
			}
		})
	}
}
