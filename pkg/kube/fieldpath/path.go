// Package fieldpath identifies a field or list item of a Kubernetes object. It formats and
// parses the paths that violations report, and looks them up in managedFields.
package fieldpath

import (
	"fmt"
	"strconv"
	"strings"
)

// The characters, besides ASCII letters and digits, that need no quotes.
const (
	fieldNamePunctuation = "-_"
	keyValuePunctuation  = "-_./:@"
)

// Path is the sequence of steps from the root of an object to a field or list item.
type Path []Step

// Step selects a field of a map or, if Item is not nil, an item of a list.
type Step struct {
	Field string
	Item  *Item
}

// AnyIndex is the Index of a parsed Item that selects by Key, or that selects every item if it has no Key.
const AnyIndex = -1

// Item identifies an item of a list.
type Item struct {
	Index int
	// Key is empty if the list has no key, or the item lacks one of its fields.
	Key []KeyField
	// Value is the item as decoded JSON, by which managedFields identifies it. It must not be modified.
	Value any
}

// KeyField is one field of a list's key, with its scalar value in an item. An empty Name denotes a scalar item itself.
type KeyField struct {
	Name  string
	Value any
}

// String formats p with list items identified by their key where they have
// one: spec.containers[name=app].image, metadata.labels["a.b/c"], rules[2].
func (p Path) String() string { return p.format((*Item).formatKey) }

// StringWithIndexes formats p with list items identified by index, so that it contains no field values.
func (p Path) StringWithIndexes() string { return p.format((*Item).formatIndex) }

func (p Path) format(formatItem func(*Item) string) string {
	var text strings.Builder
	for i, step := range p {
		switch {
		case step.Item != nil:
			text.WriteString("[" + formatItem(step.Item) + "]")
		case needsQuotes(step.Field, fieldNamePunctuation):
			text.WriteString("[" + strconv.Quote(step.Field) + "]")
		case i > 0:
			text.WriteString("." + step.Field)
		default:
			text.WriteString(step.Field)
		}
	}
	return text.String()
}

func (item *Item) formatIndex() string {
	if item.Index == AnyIndex {
		return "*"
	}
	return strconv.Itoa(item.Index)
}

// formatKey returns the non-empty fields of item.Key as name=value pairs, or item.Index if there are none.
// A parsed item keeps its empty fields.
func (item *Item) formatKey() string {
	var keyValues []string
	for _, field := range item.Key {
		value := fmt.Sprint(field.Value)
		if value == "" && item.Index != AnyIndex {
			continue
		}
		name := field.Name
		if name != "" {
			name = quoteKeyText(name)
		}
		keyValues = append(keyValues, name+"="+quoteKeyText(value))
	}
	if len(keyValues) == 0 {
		return item.formatIndex()
	}
	return strings.Join(keyValues, ",")
}

func quoteKeyText(text string) string {
	if needsQuotes(text, keyValuePunctuation) {
		return strconv.Quote(text)
	}
	return text
}

// needsQuotes reports whether text is empty or has a character other than ASCII letters, digits and allowedPunctuation.
func needsQuotes(text, allowedPunctuation string) bool {
	return text == "" || strings.ContainsFunc(text, func(r rune) bool { return !isUnquotedRune(r, allowedPunctuation) })
}

func isUnquotedRune(r rune, allowedPunctuation string) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(allowedPunctuation, r)
}
