package objects

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

// generateText returns lineCount distinct lines of 16 bytes.
func generateText(lineCount int) string {
	var text strings.Builder
	for i := range lineCount {
		fmt.Fprintf(&text, "%015d\n", i)
	}
	return text.String()
}

func TestDeltaRestoresObject(t *testing.T) {
	source := generateText(256) + strings.Repeat("a", 2048)
	substring := rapid.Custom(func(t *rapid.T) string {
		start := rapid.IntRange(0, len(source)).Draw(t, "start")
		return source[start : len(source)-rapid.IntRange(0, len(source)-start).Draw(t, "trimmed")]
	})
	substrings := rapid.SliceOfN(substring, 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		base := &Object{text: strings.Join(substrings.Draw(t, "base"), "-")}
		object := &Object{ResourceVersion: "2", text: strings.Join(substrings.Draw(t, "object"), "+")}
		NewWithT(t).Expect(NewDelta(base, object).Object()).To(Equal(object))
	})
	NewWithT(t).Expect(NewDelta(nil, nil).Object()).To(BeNil())
}

func TestDeltaCopiesOnlyChangedText(t *testing.T) {
	base := generateText(8192)
	middle := len(base) / 2
	for name, text := range map[string]string{
		"prefix":    "label" + base,
		"suffix":    base + "label",
		"insertion": base[:middle] + "label" + base[middle:],
		"removal":   base[:middle] + base[middle+1000:],
		"reordered": base[middle+7:] + base[:middle+7],
	} {
		delta := NewDelta(&Object{text: base}, &Object{text: text})
		copiedBytes := len(delta.object.text)
		for _, literal := range delta.literals {
			copiedBytes += len(literal.Value())
		}
		NewWithT(t).Expect(copiedBytes).To(BeNumerically("<", 4*deltaBlockBytes), name)
	}
}
