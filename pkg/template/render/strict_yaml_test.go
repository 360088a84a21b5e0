package render

import (
	"strings"
	"testing"
)

func TestParseRawRejectsDuplicateKeys(t *testing.T) {
	for text, isDuplicate := range map[string]bool{
		"- {a: 1, a: 2}":                      true,
		"- b: {a: 1, 'a': 2}":                 true,
		"- {&key a: 1, *key : 2}":             true,
		"- {a: 1}\n- {a: 2}":                  false,
		"- &base {a: 1}\n- {<<: *base, a: 2}": false,
	} {
		_, err := ParseRaw(text)
		if (err != nil) != isDuplicate || isDuplicate && !strings.Contains(err.Error(), `mapping key "a" already defined`) {
			t.Errorf("ParseRaw(%q) returned the error %v, expected a duplicate key error: %t", text, err, isDuplicate)
		}
	}
}

func TestSecondDocumentIsNotIgnored(t *testing.T) {
	for text, isValid := range map[string]bool{"": true, "---\n- a\n---\n# comment\n": true, "- a\n---\n- b": false} {
		_, rawErr := ParseRaw(text)
		_, outputErr := decodeOutput([]byte(text), nil)
		if (rawErr == nil) != isValid || (outputErr == nil) != isValid {
			t.Errorf("decoding %q returned the errors %v and %v, expected it to be valid: %t", text, rawErr, outputErr, isValid)
		}
	}
}
