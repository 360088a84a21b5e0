package dryrun

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
)

var _ = Describe("Field directives", func() {
	const annotations = policyv1.IgnoreFieldsAnnotation + ": data.a, " + policyv1.RemoveFieldsAnnotation + ": data.b"
	definition := buildObject("ConfigMap", "namespace: default, name: app, annotations: {"+annotations+"}", "data: {a: x}")
	policy := buildPolicy("directives", "enforce", buildTemplate("musthave", definition))

	It("determine the differences and the plan", func() {
		report := runForReport("-p", writeFile(policy), writeFile(buildConfigMap("app", "a: z, b: z")), "--plan")
		Expect(listPlanSteps(report)).To(Equal([]string{"patch ConfigMap app"}))
		Expect(report.Policies[0].Plan.Steps[0].Differences).To(ConsistOf(HaveField("Path", "data.b")))
		Expect(report.Policies[0].Plan.Remaining).To(BeEmpty())
	})

	It("remain in a rendered policy", func() {
		Expect(runDryrun("-p", writeFile(policy), writeFile(buildConfigMap("app", "")), "--render").stdout).
			To(And(ContainSubstring("ignore-fields: data.a"), ContainSubstring("remove-fields: data.b")))
	})
})
