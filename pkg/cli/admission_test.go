package cli

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/cel/audit"
)

func TestAdmissionEscapesControlCharacters(t *testing.T) {
	g := NewWithT(t)
	for _, format := range []string{"text", "json"} {
		var output strings.Builder
		options := &admissionOptions{output: format}
		g.Expect(options.printResult(&output, &audit.Report{Notes: []string{"a\x1b\u009b\u202eb"}})).To(Succeed())
		g.Expect(output.String()).To(ContainSubstring(`a\u001b\u009b\u202eb`), format)
	}
}
