package terminal

import "testing"

func TestEscapeControls(t *testing.T) {
	for text, expected := range map[string]string{
		"Zürich\n\ttab":    "Zürich\n\ttab",
		"a\x1b[2K\rb\a":    `a\u001b[2K\u000db\u0007`,
		"\x7f\u009b\u202e": `\u007f\u009b\u202e`,
		"invalid \x9b":     "invalid \ufffd",
	} {
		if actual := EscapeControls(text); actual != expected {
			t.Errorf("EscapeControls(%q) = %q, expected %q", text, actual, expected)
		}
	}
}
