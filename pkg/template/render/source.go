package render

import (
	"fmt"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// source is the text of a template during preprocessing.
type source struct {
	text string
	// scalars is sorted by start. It is empty for YAML text that the user wrote.
	scalars []scalar
}

// scalar is a key or value that encodeSource wrote as YAML, and whose value must be preserved exactly.
type scalar struct {
	start int
	style style
	// indent is the indentation of a block.
	indent int
	value  string
}

type style int

const (
	userYAML style = iota // YAML text that the user wrote
	coerced               // unquoted, so that the YAML parser infers the type
	plain
	singleQuoted
	doubleQuoted
	block
)

// encodeSource encodes object as the YAML text that error positions refer to.
func encodeSource(object map[string]any) (*source, error) {
	text, err := encodeYAML(markDoubleQuoted(object))
	if err != nil {
		return nil, err
	}
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(text), &root); err != nil {
		return nil, err
	}
	s := &source{text: text}
	line, column, offset := 1, 1, 0
	var visit func(*yaml.Node)
	visit = func(node *yaml.Node) {
		for _, child := range node.Content {
			visit(child)
		}
		if node.Kind != yaml.ScalarNode {
			return
		}
		for offset < len(text) && (line < node.Line || column < node.Column) {
			r, size := utf8.DecodeRuneInString(text[offset:])
			offset, column = offset+size, column+1
			if r == '\n' {
				line, column = line+1, 1
			}
		}
		s.scalars = append(s.scalars, describeScalar(node, text, offset))
	}
	visit(&root)
	return s, nil
}

func describeScalar(node *yaml.Node, text string, start int) scalar {
	s := scalar{start: start, style: plain, value: node.Value}
	switch {
	case node.Style&yaml.SingleQuotedStyle != 0:
		s.style = singleQuoted
	case node.Style&yaml.DoubleQuotedStyle != 0:
		s.style = doubleQuoted
	case node.Style&yaml.LiteralStyle != 0:
		_, body, _ := strings.Cut(text[start:], "\n")
		s.style = block
		s.indent = max(0, countLeadingSpaces(strings.TrimLeft(body, "\n"))-countLeadingSpaces(strings.TrimLeft(node.Value, "\n")))
	}
	return s
}

func countLeadingSpaces(text string) int { return len(text) - len(strings.TrimLeft(text, " ")) }

func encodeYAML(value any) (text string, err error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	err = encoder.Close()
	return out.String(), err
}

// doubleQuotedString is a string that must be encoded in double quotes.
type doubleQuotedString string

func (s doubleQuotedString) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(s)}, nil
}

// markDoubleQuoted returns a copy of value with doubleQuotedString for each string that the YAML library does not round-trip.
func markDoubleQuoted(value any) any {
	switch value := value.(type) {
	case string:
		if value == "<<" || strings.HasPrefix(strings.TrimLeft(value, "\n"), "\t") || strings.ContainsAny(value, "\u0085\u2028\u2029") {
			return doubleQuotedString(value)
		}
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = markDoubleQuoted(item)
		}
		return list
	case map[string]any:
		object := make(map[any]any, len(value))
		for key, item := range value {
			object[markDoubleQuoted(key)] = markDoubleQuoted(item)
		}
		return object
	}
	return value
}

// findScalar returns the last scalar that starts at or before offset.
func (s *source) findScalar(offset int) *scalar {
	i := sort.Search(len(s.scalars), func(i int) bool { return s.scalars[i].start > offset })
	if i == 0 {
		return &scalar{start: -1}
	}
	return &s.scalars[i-1]
}

type edit struct {
	start, end int
	text       string
}

// applyEdits applies edits, which must be sorted and must not overlap, and updates the scalars' offsets.
func (s *source) applyEdits(edits []edit) {
	if len(edits) == 0 {
		return
	}
	var out strings.Builder
	consumed, next := 0, 0
	for _, e := range append(edits, edit{start: len(s.text), end: len(s.text)}) {
		for ; next < len(s.scalars) && s.scalars[next].start < e.end; next++ {
			s.scalars[next].start = out.Len() + min(s.scalars[next].start, e.start) - consumed
		}
		out.WriteString(s.text[consumed:e.start])
		out.WriteString(e.text)
		consumed = e.end
	}
	s.text = out.String()
}

// delimiters holds the action delimiters and the regular expressions that depend on them.
type delimiters struct {
	left, right                           string
	action, value, quoted, autoindentCall *regexp.Regexp
}

func newDelimiters(left, right string) *delimiters {
	l, r := regexp.QuoteMeta(left), regexp.QuoteMeta(right)
	action := fmt.Sprintf(`%s(?s:(?:-\s)?/\*.*?\*/|%s|.)*?%s`, l, stringLiteral, r)
	return &delimiters{
		left:           left,
		right:          right,
		action:         regexp.MustCompile(action),
		value:          regexp.MustCompile(`:(?:\s+([|>]-?)\s+|\s+(')[ \t]*|[ \t]+)` + l),
		quoted:         regexp.MustCompile(action + `|''?`),
		autoindentCall: regexp.MustCompile(`\|\s*(autoindent)\s*-?` + r + `$`),
	}
}

const stringLiteral = `"(?:[^"\\\n]|\\.)*"|` + "`[^`]*`"
