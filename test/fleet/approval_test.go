package fleet

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
)

var _ = Describe("An approval of deletions", func() {
	It("takes effect under sync, which keeps the annotation when the template changes", func() {
		formatTemplate := func(spec string) string {
			return formatEntry(strings.NewReplacer(
				"musthave", "mustnothave",
				"metadata: {name: forbidden}, spec",
				"metadata: {name: forbidden, annotations: {"+policyv1.MaxDeletionsAnnotation+": '0'}}, spec",
			).Replace(formatConfigPolicy("forbidden", "x", spec)))
		}
		setConfigMap(managed, "forbidden", "x")
		p := propagatePolicy("limited", "remediationAction: enforce,", formatTemplate(""))
		Eventually(p.pollLatestMessage(0)).Should(ContainSubstring("deletion of 1 objects requires approval"))

		output, err := managed.RunCommand("", "approve", "forbidden", "-n", localNamespace, "--yes")
		Expect(err).NotTo(HaveOccurred(), output)
		Eventually(pollUID(newConfigMapRef("forbidden"))).Should(BeEmpty())
		propagatePolicy("limited", "remediationAction: enforce,", formatTemplate("severity: high,"))
		updated := managed.WaitForField(newConfigPolicyRef("forbidden"), "spec.severity", "high")
		Expect(updated.GetAnnotations()).To(HaveKey(policyv1.ApprovedDeletionsAnnotation))
	})
})
