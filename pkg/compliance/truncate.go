package compliance

import (
	"fmt"
	"unicode/utf8"
)

const (
	// MaxMessageBytes is the maximum length of a compliance message.
	MaxMessageBytes  = 4096
	truncationSuffix = "...[truncated]"
)

// Truncate shortens text to at most limit bytes, at a rune boundary. A shortened text ends with truncationSuffix.
func Truncate(text string, limit int) string { return ObjectCounts{}.Truncate(text, limit) }

// ObjectCounts holds the number of objects that a message is about.
type ObjectCounts struct{ Total, NonCompliant int }

// Truncate is the package's Truncate, but a shortened text also states the counts, unless c.Total is 0.
// limit must be at least 100.
func (c ObjectCounts) Truncate(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	suffix := truncationSuffix
	if c.Total == 1 {
		suffix = fmt.Sprintf(" (1 object, %d noncompliant)%s", c.NonCompliant, suffix)
	} else if c.Total > 1 {
		suffix = fmt.Sprintf(" (%d objects, %d noncompliant)%s", c.Total, c.NonCompliant, suffix)
	}
	end := limit - len(suffix)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + suffix
}
