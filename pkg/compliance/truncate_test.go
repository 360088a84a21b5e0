package compliance

import (
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
)

func TestTruncate(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Truncate(strings.Repeat("a", MaxMessageBytes), MaxMessageBytes)).NotTo(HaveSuffix(truncationSuffix))
	g.Expect(Truncate(strings.Repeat("a", MaxMessageBytes+1), MaxMessageBytes)).
		To(And(HaveLen(MaxMessageBytes), HaveSuffix(truncationSuffix)))
	for limit := 20; limit < 30; limit++ {
		truncated := Truncate(strings.Repeat("€", 20), limit)
		g.Expect(utf8.ValidString(truncated) && len(truncated) <= limit).To(BeTrue(), truncated)
	}
}
