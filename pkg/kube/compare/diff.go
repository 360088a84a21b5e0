package compare

import (
	"fmt"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"go.yaml.in/yaml/v2"
)

const diffContext = 5

// Diff returns the unified diff of live and updated encoded as YAML, or "" if the
// encodings are equal. It omits the metadata that HasChanged ignores. If either object
// exceeds maxDiffCost, the diff is abbreviated and starts with a comment that states this.
func Diff(namespace, name string, live, updated map[string]any) string {
	var liveValue, updatedValue any = stripServerMetadata(live), stripServerMetadata(updated)
	comment := ""
	if !isWithinCost(liveValue, maxDiffCost) || !isWithinCost(updatedValue, maxDiffCost) {
		if isIdentical(liveValue, updatedValue) {
			return ""
		}
		comment = abbreviationMessage
		liveValue, updatedValue = abbreviateValues(liveValue, updatedValue)
	}

	before, err := encodeYAMLLines(liveValue)
	if err != nil {
		return encodingFailureMessage
	}
	after, err := encodeYAMLLines(updatedValue)
	if err != nil {
		return encodingFailureMessage
	}

	hunks := formatUnifiedDiff(before, after)
	if hunks == "" {
		return comment
	}
	if namespace != "" {
		name = namespace + "/" + name
	}

	return comment + "--- " + name + " : existing\n+++ " + name + " : updated\n" + hunks
}

const abbreviationMessage = "# The object is too large or too deeply nested for a complete diff, so parts of it are omitted.\n"

// encodingFailureMessage omits the encoder's error, which may quote the object.
const encodingFailureMessage = "# The difference cannot be shown because the object cannot be printed as YAML.\n"

// encodeYAMLLines calls the encoder underlying sigs.k8s.io/yaml directly, because the
// intermediate JSON conversion is slow and fails on control characters.
func encodeYAMLLines(object any) ([]string, error) {
	text, err := yaml.Marshal(object)

	return difflib.SplitLines(string(text)), err
}

// change replaces the lines a[a1:a2] with b[b1:b2].
type change struct{ a1, a2, b1, b2 int }

func formatUnifiedDiff(a, b []string) string {
	var text strings.Builder
	writeLines := func(prefix byte, lines []string) {
		for _, line := range lines {
			text.WriteByte(prefix)
			text.WriteString(line)
		}
	}

	for changes := computeChanges(a, b); len(changes) > 0; {
		n := 1
		for n < len(changes) && changes[n].a1-changes[n-1].a2 <= 2*diffContext {
			n++
		}
		first, last := changes[0], changes[n-1]
		leadingContext, trailingContext := min(diffContext, first.a1), min(diffContext, len(a)-last.a2)
		rangeA := formatLineRange(first.a1-leadingContext, last.a2+trailingContext)
		rangeB := formatLineRange(first.b1-leadingContext, last.b2+trailingContext)
		text.WriteString("@@ -" + rangeA + " +" + rangeB + " @@\n")

		lineIndex := first.a1 - leadingContext
		for _, c := range changes[:n] {
			writeLines(' ', a[lineIndex:c.a1])
			writeLines('-', a[c.a1:c.a2])
			writeLines('+', b[c.b1:c.b2])
			lineIndex = c.a2
		}
		writeLines(' ', a[lineIndex:lineIndex+trailingContext])
		changes = changes[n:]
	}

	return text.String()
}

func formatLineRange(from, to int) string {
	switch to - from {
	case 0:
		return fmt.Sprintf("%d,0", from)
	case 1:
		return fmt.Sprint(from + 1)
	default:
		return fmt.Sprintf("%d,%d", from+1, to-from)
	}
}
