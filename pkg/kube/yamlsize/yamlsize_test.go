package yamlsize

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestMeasure(t *testing.T) {
	var exponentialAliases strings.Builder
	exponentialAliases.WriteString("- &a0 x\n")
	for level := range 100 {
		fmt.Fprintf(&exponentialAliases, "- &a%d [*a%d, *a%[2]d]\n", level+1, level)
	}
	for text, expected := range map[string]Size{
		"[abc, abc]":                {NodeCount: 4, ScalarBytes: 6, Depth: 2},
		"[&a abc, *a]":              {NodeCount: 4, ScalarBytes: 6, Depth: 2},
		"[&a [b], [*a]]":            {NodeCount: 7, ScalarBytes: 2, Depth: 4},
		"&a [*a]":                   {NodeCount: Unbounded, ScalarBytes: Unbounded, Depth: Unbounded},
		exponentialAliases.String(): {NodeCount: Unbounded, ScalarBytes: Unbounded, Depth: 102},
	} {
		NewWithT(t).Expect(Measure([]byte(text))).To(Equal(expected), "%.40s", text)
	}
}
