package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func newSecretSet(values ...string) *Set {
	data := map[string]any{}
	for i, text := range values {
		data[fmt.Sprint(i)] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return FromSecret(map[string]any{"apiVersion": "v1", "kind": "Secret", "data": data, "metadata": map[string]any{"name": "shop-login"}})
}

func TestRedactText(t *testing.T) {
	definition := FromSecret(map[string]any{"kind": "Secret", "stringData": map[string]any{"pin": int64(4711)},
		"metadata": map[string]any{"annotations": map[string]any{lastAppliedAnnotation: `{"old":"one"}`}}})
	for _, c := range []struct {
		set            *Set
		text, expected string
	}{
		{nil, "text", "text"},
		{newSecretSet(""), "text", "text"},
		{newSecretSet("swordfish"), "xswordfishx c3dvcmRmaXNo", "x[redacted]x [redacted]"},
		{newSecretSet("a"), `invalid value "a": bad`, `invalid value "[redacted]": bad`},
		{newSecretSet("first line\n  second line\n}"), "{near second line}", "{near [redacted]}"},
		{newSecretSet("abcdefgh", "efghijkl"), "abcdefghijkl", "[redacted]"},
		{Union(newSecretSet("redacted"), nil, FromValues("other one")), "[redacted] other one", "[redacted] [redacted]"},
		{definition, `4711 in "{\"old\":\"one\"}"`, `[redacted] in "[redacted]"`},
		{FromRendering("kind: Pod", nil, []string{"Pod", "DERIVED"}), "Pod DERIVED", "Pod [redacted]"},
	} {
		if actual := c.set.RedactText(c.text); actual != c.expected {
			t.Errorf("got %q, expected %q", actual, c.expected)
		}
	}
}

func TestRedactTextRemovesEveryQuotedForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Map(rapid.String(), func(s string) string { return "x" + s + "y" }), 1, 5).Draw(t, "values")
		set := newSecretSet(values...)
		for _, text := range values {
			encoded, _ := json.Marshal(text)
			for _, quoted := range []string{`"` + text + `"`, fmt.Sprintf("%q", text), fmt.Sprintf("%+q", text), string(encoded)} {
				if actual := set.RedactText(quoted); actual != `"[redacted]"` && !strings.Contains(text, Placeholder) {
					t.Fatalf("%s was redacted to %s", quoted, actual)
				}
			}
		}
	})
}

func TestRedactName(t *testing.T) {
	set := FromRendering("name: public", []*Set{newSecretSet("token\n", "abc", "public", "shop")}, []string{"derived"})
	for name, expected := range map[string]string{
		"mytoken-1": "my[redacted]-1", "abc": "abc", "public": "public", "shop": "shop", "derived": "derived",
	} {
		if actual := set.RedactName(name); actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}

func TestOnlySecretsAreSensitive(t *testing.T) {
	if !newSecretSet().IsSensitive() || Union(nil, nil).IsSensitive() || FromSecret(map[string]any{"kind": "ConfigMap"}).IsSensitive() ||
		FromSecret(map[string]any{"apiVersion": "example.com/v1", "kind": "Secret"}).IsSensitive() {
		t.Error("expected IsSensitive only for a core/v1 Secret, including an empty one")
	}
}
