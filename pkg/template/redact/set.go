// Package redact tracks secret values from the point where the agent reads them,
// and removes them from the text that it outputs.
package redact

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Placeholder replaces a secret value in redacted text.
const Placeholder = "[redacted]"

const (
	lastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"
	// A value shorter than minNameMatchLength occurs in object names by coincidence.
	minNameMatchLength = 4
)

// Set is an immutable set of secret values, safe for concurrent use. A nil Set
// is valid and empty. Construction is cheap, because the indexes are built on first use.
type Set struct {
	subsets []*Set
	values  []secretValue
	// source is the template that read the values. Text that appears in it literally is public.
	source string

	textOnce, nameOnce   sync.Once
	textIndex, nameIndex prefixIndex
}

type secretValue struct {
	text string
	// encoded values are base64, as in a Secret's data.
	encoded bool
	// derived means that the value may have been computed from a secret value.
	derived bool
	// candidate means that the value is one of the strings of an object that contains a secret value.
	candidate bool
	// name and namespace identify the Secret that contains the value.
	name, namespace string
}

// IsSensitive reports whether the set was built from any secret input, including a Secret without values.
func (s *Set) IsSensitive() bool { return s != nil }

// Union joins sets without copying their values.
func Union(sets ...*Set) *Set {
	var parts []*Set
	for _, s := range sets {
		if s != nil && (len(parts) == 0 || parts[len(parts)-1] != s) {
			parts = append(parts, s)
		}
	}
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	return &Set{subsets: parts}
}

// FromValues returns a set of the plaintext values texts, or nil if there are none.
func FromValues(texts ...string) *Set {
	if len(texts) == 0 {
		return nil
	}
	s := &Set{values: make([]secretValue, len(texts))}
	for i, text := range texts {
		s.values[i].text = text
	}
	return s
}

// FromSecret returns the values of a Secret or of a Secret definition, and nil for
// any other kind. The caller may modify object afterward.
func FromSecret(object map[string]any) *Set {
	if version, _ := object["apiVersion"].(string); object["kind"] != "Secret" || strings.Contains(version, "/") {
		return nil
	}
	metadata, _ := object["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	name, _ := metadata["name"].(string)
	namespace, _ := metadata["namespace"].(string)

	s := &Set{}
	s.addLeafValues(object["data"], secretValue{encoded: true, name: name, namespace: namespace})
	s.addLeafValues(object["stringData"], secretValue{name: name, namespace: namespace})
	if applied, ok := annotations[lastAppliedAnnotation].(string); ok {
		s.values = append(s.values, secretValue{text: applied, derived: true})
	}
	return s
}

// addLeafValues adds every scalar in content, because an invalid definition may contain numbers or maps.
func (s *Set) addLeafValues(content any, prototype secretValue) {
	switch content := content.(type) {
	case nil:
	case map[string]any:
		for _, item := range content {
			s.addLeafValues(item, prototype)
		}
	case []any:
		for _, item := range content {
			s.addLeafValues(item, prototype)
		}
	case string:
		prototype.text = content
		s.values = append(s.values, prototype)
	default:
		s.addLeafValues(fmt.Sprint(content), prototype)
	}
}

// FromRendering returns the set for a sensitive rendering of source that read readSets. Each
// of outputs may be a transformed secret value, so RedactText removes it unless it appears
// literally in source.
func FromRendering(source string, readSets []*Set, outputs []string) *Set {
	s := &Set{source: source, values: make([]secretValue, 0, len(readSets)+len(outputs))}
	for _, set := range readSets {
		set.forEachSubset(func(part *Set) { s.values = append(s.values, part.values...) })
	}
	for _, text := range outputs {
		s.values = append(s.values, secretValue{text: text, derived: true})
	}
	return s
}

func (s *Set) forEachSubset(visit func(*Set)) {
	if s == nil {
		return
	}
	if len(s.values) > 0 {
		visit(s)
	}
	for _, part := range s.subsets {
		part.forEachSubset(visit)
	}
}

// listForms returns v.text and, if that is base64, its decoded form.
func (v secretValue) listForms() []string {
	if v.encoded || v.derived {
		if decoded, err := base64.StdEncoding.DecodeString(v.text); err == nil && (v.encoded || isPrintable(decoded)) {
			return []string{v.text, string(decoded)}
		}
	}
	return []string{v.text}
}

// RedactText removes the values from text in these forms: raw, base64, quoted as in
// Go, JSON or YAML, and line by line. A value shorter than minSubstringLength is removed
// only where it is a complete token, so that text stays readable.
func (s *Set) RedactText(text string) string {
	return s.replaceMatches(text, minSubstringLength, func(part *Set) prefixIndex {
		part.textOnce.Do(func() { part.textIndex = part.buildTextIndex() })
		return part.textIndex
	})
}

// RedactName removes Secret data and decrypted values from an object's name or namespace, also if the template changed
// their case or punctuation, or truncated them. It keeps values that are already public: those that appear literally in
// the template, or in the name or namespace of their own Secret.
func (s *Set) RedactName(name string) string {
	return s.replaceMatches(name, 0, func(part *Set) prefixIndex {
		part.nameOnce.Do(func() { part.nameIndex = part.buildNameIndex() })
		return part.nameIndex
	})
}

func (s *Set) buildNameIndex() prefixIndex {
	texts := s.listTransformedOutputs()
	for _, v := range s.values {
		if v.derived {
			continue
		}
		for _, text := range v.listForms() {
			text = strings.TrimSpace(text)
			if s.isRedactedInNames(v, text) {
				texts = append(texts, text)
			}
		}
	}
	return newPrefixIndex(texts)
}

func (s *Set) isRedactedInNames(v secretValue, text string) bool {
	return !v.derived && len(text) >= minNameMatchLength && !strings.Contains(s.source, text) && !v.isInOwnName(text)
}

// FindValuesIn returns the values that output contains, raw or in base64, so that they can be stored with it without
// the rest of their Secrets. RedactName and RedactText both remove names; only RedactText removes otherValues.
func (s *Set) FindValuesIn(output string) (names, otherValues []string) {
	isInOutput := func(text string) bool {
		return slices.ContainsFunc(appendEncodings([]string{strings.TrimSpace(text)}, text), func(form string) bool {
			return form != "" && strings.Contains(output, form)
		})
	}
	s.forEachSubset(func(part *Set) {
		for _, text := range part.listTransformedOutputs() {
			if isInOutput(text) {
				names = append(names, text)
			}
		}
		for _, v := range part.values {
			forms := v.listForms()
			if v.derived && strings.Contains(part.source, v.text) || !slices.ContainsFunc(forms, isInOutput) {
				continue
			}
			for _, text := range forms {
				if part.isRedactedInNames(v, strings.TrimSpace(text)) {
					names = append(names, text)
				} else {
					otherValues = append(otherValues, text)
				}
			}
		}
	})
	return newPrefixIndex(names), newPrefixIndex(otherValues)
}

func (s *Set) buildTextIndex() prefixIndex {
	var texts []string
	seen := sets.New[secretValue]()
	publicWords := sets.New(splitWords(s.source)...)
	for _, v := range s.values {
		texts = append(texts, slices.DeleteFunc(v.listWords(), publicWords.Has)...)
		v.name, v.namespace = "", ""
		if seen.Has(v) {
			continue
		}
		seen.Insert(v)
		for _, text := range v.listForms() {
			if v.derived && strings.Contains(s.source, text) {
				break
			}
			texts = appendEncodings(texts, text)
			texts = appendQuotedForms(texts, text)
			for line := range strings.Lines(text) {
				line = strings.TrimSpace(line)
				if line != text && strings.ContainsFunc(line, isWordRune) && (!v.derived || !strings.Contains(s.source, line)) {
					texts = appendQuotedForms(texts, line)
				}
			}
		}
	}
	return newPrefixIndex(texts)
}
