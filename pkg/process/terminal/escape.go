// Package terminal makes text from objects and files safe to print to a terminal.
package terminal

import (
	"fmt"
	"strings"
	"unicode"
)

// EscapeControls replaces each control character except newline and tab, and each bidirectional
// control, with its \uXXXX escape. JSON text keeps its meaning.
func EscapeControls(text string) string {
	var escaped strings.Builder
	escaped.Grow(len(text))
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
