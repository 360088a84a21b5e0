package redact

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// FromTaintedObject returns the set for an object that contains a secret value at an unknown location. RedactText removes each of
// its strings and their words, unless they appear in publicText. includeKeys adds its map keys. object may be nil.
func FromTaintedObject(object map[string]any, includeKeys bool, publicText string) *Set {
	metadata, _ := object["metadata"].(map[string]any)
	prototype := secretValue{derived: true, candidate: true}
	prototype.name, _ = metadata["name"].(string)
	prototype.namespace, _ = metadata["namespace"].(string)
	s := &Set{source: publicText}
	add := func(text string) {
		if text != prototype.name && text != prototype.namespace {
			prototype.text = text
			s.values = append(s.values, prototype)
		}
	}
	var visit func(value any)
	visit = func(value any) {
		switch value := value.(type) {
		case nil, bool:
		case map[string]any:
			for key, item := range value {
				if includeKeys {
					add(key)
				}
				visit(item)
			}
		case []any:
			for _, item := range value {
				visit(item)
			}
		case string:
			add(value)
		default:
			if number := fmt.Sprint(value); len(number) >= minNameMatchLength {
				add(number)
			}
		}
	}
	for field, value := range object {
		if field != "apiVersion" && field != "kind" && field != "metadata" {
			visit(value)
		}
	}
	for _, field := range []string{"labels", "annotations", "finalizers", "generateName"} {
		visit(metadata[field])
	}
	return s
}

func splitWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !isWordRune(r) })
}

// listWords returns the words of a candidate, because the secret value may be only a part of it, as in a URL.
func (v secretValue) listWords() []string {
	if !v.candidate {
		return nil
	}
	return slices.DeleteFunc(splitWords(v.text), func(word string) bool {
		return len(word) < minNameMatchLength || v.isInOwnName(word)
	})
}

func (v secretValue) isInOwnName(text string) bool {
	return strings.Contains(v.name, text) || strings.Contains(v.namespace, text)
}

// normalizeName removes the differences that a template introduces to make a valid name: case and punctuation.
func normalizeName(text string) string {
	return strings.Map(func(r rune) rune {
		if isWordRune(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}

// listTransformedOutputs returns the outputs of a rendering that equal a secret value or a candidate except for case and
// punctuation, or are a truncated one.
func (s *Set) listTransformedOutputs() []string {
	var normalized, publicNames []string
	for _, v := range s.values {
		if v.derived && !v.candidate {
			continue
		}
		publicNames = append(publicNames, v.name, v.namespace)
		for _, text := range append(v.listForms(), v.listWords()...) {
			if !v.isInOwnName(text) {
				normalized = append(normalized, normalizeName(text))
			}
		}
	}
	index, publicIndex := newPrefixIndex(normalized), newPrefixIndex(publicNames)
	var outputs []string
	for _, v := range s.values {
		if !v.derived || v.candidate {
			continue
		}
		text := strings.TrimSpace(v.text)
		name := normalizeName(text)
		i, isEqual := slices.BinarySearch(index, name)
		isTruncated := len(name) >= minSubstringLength && i < len(index) && strings.HasPrefix(index[i], name)
		if len(name) < minNameMatchLength || !isEqual && !isTruncated {
			continue
		}
		if _, isPublic := slices.BinarySearch(publicIndex, text); !isPublic && !strings.Contains(s.source, text) {
			outputs = append(outputs, text)
		}
	}
	return outputs
}

// IsRedactionOf reports whether redacted has a Placeholder, and equals text once each Placeholder is replaced with some value.
func IsRedactionOf(redacted, text string) bool {
	parts := strings.Split(redacted, Placeholder)
	rest, hasPrefix := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 || !hasPrefix {
		return false
	}
	for _, part := range parts[1 : len(parts)-1] {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		if !found {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}
