package render

import (
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// No single escaping scheme preserves every string in every style of YAML scalar.
// So a value that the YAML parser might alter is replaced with a placeholder
// before parsing, and expandPlaceholders substitutes the value afterward.

// placeholderPrefix is random so that no data contains it.
var placeholderPrefix = sync.OnceValue(func() string { return "slot" + rand.Text()[:12] })

var formattingCall = compileLazily(`indent|[rR]eplace|Pretty`)

func formatPlaceholder(index int) string { return placeholderPrefix() + strconv.Itoa(index) + "_" }

// printSite describes the scalar of the YAML text in which an action writes its output.
type printSite struct {
	style  style
	indent int
	// preformatted means that the template may already have indented the value for the YAML text.
	preformatted bool
}

func (s printSite) needsPlaceholder(text string) bool {
	switch s.style {
	case userYAML:
		return false
	case coerced:
		return !s.preformatted && strings.Contains(text, "\n")
	case block:
		if s.preformatted && isIndentedBy(text, s.indent) {
			return false
		}
	}
	return !isPlainScalar(text)
}

// isIndentedBy reports whether text has several lines and all after the first stay inside a block scalar indented by indent.
func isIndentedBy(text string, indent int) bool {
	_, rest, isMultiline := strings.Cut(text, "\n")
	for line := range strings.Lines(rest) {
		if line != "\n" && countLeadingSpaces(line) < indent {
			return false
		}
	}
	return isMultiline && !strings.HasSuffix(text, "\n")
}

// isPlainScalar reports whether text needs no escaping in any style of YAML scalar.
func isPlainScalar(text string) bool {
	for i := range len(text) {
		switch c := text[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
		case c == '.', c == '-', c == '_', c == '/', c == '+', c == '=':
		default:
			return false
		}
	}
	return true
}

// expandPlaceholders replaces the placeholders in text with placeholderValues. It fails if the result would exceed maxBytes.
func expandPlaceholders(text string, placeholderValues []string, maxBytes int) (string, error) {
	if len(placeholderValues) == 0 || !strings.Contains(text, placeholderPrefix()) {
		return text, nil
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, placeholderPrefix())
		out.WriteString(before)
		if !found {
			break
		}
		digits, rest, _ := strings.Cut(after, "_")
		index, err := strconv.Atoi(digits)
		if err != nil || index < 0 || index >= len(placeholderValues) {
			return "", errors.New("the output holds a reserved word")
		}
		if out.Len()+len(placeholderValues[index]) > maxBytes {
			return "", newOutputSizeError()
		}
		out.WriteString(placeholderValues[index])
		text = rest
	}
	if !utf8.ValidString(out.String()) {
		return "", errors.New("a value is not valid UTF-8; binary data must be in base64")
	}
	return out.String(), nil
}
