package report

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTruncateResultsRespectsMaxBytes(t *testing.T) {
	const maxBytes = 8 << 10
	compliant := templateResult{compliant: true, reason: "matches", message: "as specified"}
	violated := templateResult{reason: "wrong", message: "not found"}
	for name, c := range map[string]struct {
		results        []templateResult
		expectedSuffix string
	}{
		"within the limit": {[]templateResult{violated, compliant}, "as specified"},
		"one oversized message": {
			[]templateResult{violated, {message: strings.Repeat("<", 1<<20)}},
			"< (900 objects, 800 noncompliant)...[truncated]",
		},
		"too many templates": {
			append(slices.Repeat([]templateResult{compliant}, 1000), violated),
			"0 of them violated, are left out to keep the status within its size limit",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			truncated, _ := truncateResults(c.results, templateCounts{{}, {Total: 900, NonCompliant: 800}}, maxBytes)
			size := 0
			for _, v := range truncated {
				size += v.estimateSize()
			}
			g.Expect(size).To(BeNumerically("<=", maxBytes))
			g.Expect(truncated).To(ContainElement(violated))
			g.Expect(truncated[len(truncated)-1].message).To(HaveSuffix(c.expectedSuffix))
		})
	}
}
