package dryrun

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/dryrun"
)

func buildControl(kind, name, policyName, fields string) string {
	return buildObject("policy.open-cluster-management.io/v1alpha1/"+kind, "name: "+name,
		"spec: {policySelector: {names: ["+policyName+"]}, "+fields+"}")
}

var _ = Describe("Windows and exemptions", func() {
	const day, night = "--now=2030-01-01T12:00:00Z", "--now=2030-01-02T02:30:00Z"
	const deferral = "enforcement is deferred by EnforcementWindow nightly until 2030-01-02T02:00:00Z"
	const exemptPhrase = "exempted by PolicyExemption test until 2030-01-02T00:00:00Z"
	window := buildControl("EnforcementWindow", "nightly", "p", "type: Allow, schedule: {cron: '0 2 * * *', duration: 1h}")
	exemption := buildControl("PolicyExemption", "test", "p", "objects: [{name: a}], expiresAt: '2030-01-02T00:00:00Z', reason: test")
	requireA := buildTemplate("musthave", buildConfigMap("a", "k: new"))
	policy := buildPolicy("p", "enforce", requireA, buildTemplate("musthave", buildConfigMap("b", "k: new")))
	existing := buildConfigMap("a", "k: old")

	DescribeTable("are read and applied at --now",
		func(policies, objects []string) {
			args := []string{"--plan", "-p", writeFile(policies...), writeFile(objects...)}
			report := runForReport(append(args, day)...)
			Expect(report.Errors).To(BeEmpty())
			Expect(report.Policies).To(HaveLen(1))
			Expect(report.Policies[0].Objects[0].Reason).To(Equal("Resource is exempt"))
			Expect(report.Policies[0].Plan.Steps).To(HaveExactElements(
				And(HaveField("Action", "patch"), HaveField("Withheld", dryrun.Exempt), HaveField("Reason", exemptPhrase)),
				And(HaveField("Action", "create"), HaveField("Withheld", dryrun.Deferred), HaveField("Reason", deferral))))
			Expect(report.Policies[0].Plan.Remaining).To(HaveSuffix("; " + deferral))
			Expect(*report.Summary.Plan).To(Equal(dryrun.Totals{Deferred: 1, Exempt: 1}))
			Expect(*runForReport(append(args, night)...).Summary.Plan).To(Equal(dryrun.Totals{Create: 1, Patch: 1}))
		},
		Entry("among the policies", []string{policy, window, exemption}, []string{existing}),
		Entry("among the objects", []string{policy}, []string{existing, window, exemption}),
	)

	DescribeTable("appear in the plan", func(format string) {
		Expect(runDryrun("--plan", day, "-o", format, "-p", writeFile(policy), writeFile(existing, window, exemption)).stdout).To(And(
			ContainSubstring("exempt: patch v1 ConfigMap default/a: "+exemptPhrase),
			ContainSubstring("deferred: create v1 ConfigMap default/b: "+deferral),
			ContainSubstring("0 to prune, 1 deferred, 1 exempt")))
	}, Entry("as text", "text"), Entry("as JUnit", "junit"))

	It("decide the exit status", func() {
		args := []string{"-p", writeFile(buildPolicy("p", "inform", requireA)), writeFile(existing, exemption)}
		Expect(runDryrun(append(args, day)...).code).To(Equal(0))
		Expect(runDryrun(append(args, night)...).code).To(Equal(2))
	})

	It("withhold prunes", func() {
		formatRelated := func(name string) string {
			return "{object: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: " + name + "}}, " +
				"properties: {createdByPolicy: true, uid: " + name + "}}"
		}
		emptied := buildObject("policy.open-cluster-management.io/v1/ConfigurationPolicy", "name: p",
			"spec: {remediationAction: enforce, pruneObjectBehavior: DeleteIfCreated, object-templates: []}, "+
				"status: {relatedObjects: ["+formatRelated("a")+", "+formatRelated("b")+", "+formatRelated("absent")+"]}")
		report := runForReport("--plan", day, "-p", writeFile(emptied), writeFile(existing, buildConfigMap("b", ""), window, exemption))
		Expect(listPlanSteps(report)).To(Equal([]string{"prune ConfigMap a", "prune ConfigMap b"}))
		Expect(*report.Summary.Plan).To(Equal(dryrun.Totals{Deferred: 1, Exempt: 1}))
	})

	It("do not shrink a blocked set", func() {
		selected := buildTemplate("mustnothave, objectSelector: {}", buildObject("ConfigMap", "namespace: default", "data: {}"))
		limited := strings.Replace(buildPolicy("p", "enforce", selected), "name: p",
			"name: p, annotations: {policy.open-cluster-management.io/max-deletions: '1'}", 1)
		Expect(runDryrun("--plan", day, "-p", writeFile(limited), writeFile(existing, buildConfigMap("b", "k: old"), exemption)).stdout).
			To(And(ContainSubstring("blocked: delete v1 ConfigMap default/b: the deletion requires approval"),
				ContainSubstring("0 to delete, 0 to prune, 1 exempt, 1 blocked")))
	})

	It("fail closed if a window is invalid", func() {
		invalid := buildControl("EnforcementWindow", "typo", "p", "type: Deny, schedul: {}")
		report := runForReport("--plan", "-p", writeFile(policy, invalid), writeFile(existing))
		Expect(report.Warnings).To(ConsistOf(ContainSubstring("EnforcementWindow typo is invalid")))
		Expect(*report.Summary.Plan).To(Equal(dryrun.Totals{Deferred: 2}))
	})

	It("require an RFC 3339 time for --now", func() {
		Expect(runDryrun("--now=tomorrow", "-p", writeFile(policy))).
			To(And(HaveField("Code()", 1), HaveField("Output()", ContainSubstring("expected an RFC 3339 time"))))
	})
})
