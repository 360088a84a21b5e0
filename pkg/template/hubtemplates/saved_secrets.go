package hubtemplates

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// savedSecrets lists the secret values in a saved spec, so that it is redacted like the original rendering.
type savedSecrets struct {
	// Names are also redacted from object names.
	Names  []string `json:"names,omitempty"`
	Others []string `json:"others,omitempty"`
}

// encodeSecrets encodes only the secret values that result.Spec contains, so the rest of a Secret stays on the hub.
func encodeSecrets(result Result) []byte {
	outputs := collectStrings(gjson.ParseBytes(result.Spec))
	names, otherValues := result.Secrets.FindValuesIn(string(result.Spec) + "\n" + strings.Join(outputs, "\n"))
	// restoreSecrets reads complete strings from the spec, so they are not stored twice.
	otherValues = slices.DeleteFunc(otherValues, func(text string) bool { return slices.Contains(outputs, text) })
	encodedSecrets, _ := json.Marshal(savedSecrets{names, otherValues})
	return encodedSecrets
}

// restoreSecrets rebuilds the set of a saved spec. Without encodedSecrets, every word that hub templates substituted is secret.
func restoreSecrets(sourceSpec gjson.Result, resolvedSpec, encodedSecrets []byte) *redact.Set {
	source, outputs := strings.Join(collectStrings(sourceSpec), "\n"), collectStrings(gjson.ParseBytes(resolvedSpec))
	var saved savedSecrets
	if json.Unmarshal(encodedSecrets, &saved) != nil {
		saved.Names = findSubstitutedWords(source, outputs)
	}
	return redact.FromRendering(source, []*redact.Set{redact.FromValues(saved.Names...)}, append(outputs, saved.Others...))
}

// findSubstitutedWords returns the words of outputs that are not in source. It splits strings into
// words because one string may be a complete document, or a template that decodes the word.
func findSubstitutedWords(source string, outputs []string) (words []string) {
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\"'`,{}[]()|", r) }
	for _, word := range strings.FieldsFunc(strings.Join(outputs, "\n"), isSeparator) {
		if strings.Contains(source, word) {
			continue
		}
		words = append(words, word)
		if decoded, err := base64.StdEncoding.DecodeString(word); err == nil {
			words = append(words, string(decoded))
		}
	}
	return words
}

// collectStrings returns the strings in value, including map keys.
func collectStrings(value gjson.Result) (values []string) {
	if value.Type == gjson.String {
		return []string{value.Str}
	}
	if value.Type == gjson.JSON {
		for key, item := range value.ForEach {
			values = append(append(values, collectStrings(key)...), collectStrings(item)...)
		}
	}
	return values
}
