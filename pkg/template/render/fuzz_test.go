package render

import (
	"context"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"
)

// FuzzPreprocessing checks that no text crashes any form of template, and that
// text without templates is preserved when another field contains an action.
func FuzzPreprocessing(f *testing.F) {
	for _, seed := range []string{
		`{{ "6" | toInt }}x`, "a: '{{ 1 | toInt }}'\nb: |\n  {{ \"x\\ny\" | autoindent }}\n", "a \n{{- `'` -}} \t",
		"{{hub 1 | toLiteral hub}}'",
		"kind: Secret\ndata:\n  a: {{ (x) \"y\" }}\nstringData: {a: b}", mustEncrypt("a\nb"), "\n\n a", "\ta\nb", "<<", "a\u2028b\n",
		"\n", "&a [*a]",
	} {
		f.Add(seed)
	}
	engine, r := NewEngine([]string{"getHostByName"}), newClusterReader()
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip("policies arrive as JSON")
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		buildDefinition := func(last string) object {
			return object{"kind": "Secret", "data": object{text: text}, "list": []any{text, []any{text}, object{"k": text}}, "z": last}
		}
		_, _ = ParseRaw(text)
		if raw, err := engine.CompileRaw(text, Options{Decryption: newDecryption()}); err == nil {
			_, _ = raw.Render(ctx, r, Target{})
		}
		if hub, err := engine.CompileHub(buildDefinition(""), HubOptions{}); err == nil {
			_, _, _ = hub.Render(ctx, r, HubTarget{})
		}
		var out Output
		compiled, err := engine.CompileObject(buildDefinition(`{{ "'\n" }}`), Options{Decryption: newDecryption()})
		if err == nil {
			out, err = compiled.Render(ctx, r, Target{})
		}
		if !IsTemplate(text) && ctx.Err() == nil && !reflect.DeepEqual(out.Value, buildDefinition("'\n")) {
			t.Errorf("got %q, %v", out.Value, err)
		}
	})
}
