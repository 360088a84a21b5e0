package redact

import "testing"

func newTaintedObject() map[string]any {
	return map[string]any{
		"apiVersion": "v1", "kind": "Widget",
		"metadata": map[string]any{"name": "shop", "namespace": "prod", "labels": map[string]any{"app": "shop", "secretkey": "x"}},
		"spec":     map[string]any{"url": "sql://user:hunter22@host", "pin": int64(471147), "size": int64(2), "mode": "public"},
	}
}

func TestFromTaintedObjectRedactsText(t *testing.T) {
	for _, test := range []struct {
		includeKeys    bool
		text, expected string
	}{
		{false, `invalid "sql://user:hunter22@host"`, `invalid "[redacted]"`},
		{false, "weak password hunter22", "weak password [redacted]"},
		{false, "pin 471147 has size 2", "pin [redacted] has size 2"},
		{false, "Widget shop in prod is public", "Widget shop in prod is public"},
		{false, "label secretkey", "label secretkey"},
		{true, "label secretkey", "label [redacted]"},
	} {
		set := FromTaintedObject(newTaintedObject(), test.includeKeys, `{"mode":"public"}`)
		if actual := set.RedactText(test.text); actual != test.expected {
			t.Errorf("RedactText(%q) with includeKeys %t = %q, expected %q", test.text, test.includeKeys, actual, test.expected)
		}
	}
}

func TestRedactNameMasksTransformedOutputs(t *testing.T) {
	secret, tainted := FromValues("Open_Sesame_4711"), FromTaintedObject(newTaintedObject(), false, "")
	for _, test := range []struct {
		read             *Set
		output, expected string
	}{
		{secret, "open-sesame-4711", "app-[redacted]"},
		{secret, "opensesa", "app-[redacted]"},
		{secret, "open", "app-open"},
		{secret, "unrelated", "app-unrelated"},
		{tainted, "hunter22", "app-[redacted]"},
		{tainted, "shop", "app-shop"},
	} {
		set := FromRendering("name: app-", []*Set{test.read}, []string{test.output})
		if actual := set.RedactName("app-" + test.output); actual != test.expected {
			t.Errorf("output %q: actual %q, expected %q", test.output, actual, test.expected)
		}
	}
	if actual := FromRendering("", []*Set{tainted}, nil).RedactName("public"); actual != "public" {
		t.Errorf("a string that the rendering did not print became %q", actual)
	}
}

func TestIsRedactionOf(t *testing.T) {
	for _, test := range []struct {
		redacted, text string
		expected       bool
	}{
		{"no catalog [redacted]", "no catalog old", true},
		{"a [redacted] b [redacted] c", "a 1 b 2 c", true},
		{"a [redacted] b [redacted] c", "a 1 c", false},
		{"a [redacted] b", "a 1 c", false},
		{"a [redacted]", "b 1", false},
		{"a", "a", false},
	} {
		if actual := IsRedactionOf(test.redacted, test.text); actual != test.expected {
			t.Errorf("IsRedactionOf(%q, %q) = %t, expected %t", test.redacted, test.text, actual, test.expected)
		}
	}
}
