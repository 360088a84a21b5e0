package dryrun

import (
	"encoding/base64"
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/dryrun"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("On files", func() {
	var compliantPolicy, noncompliantPolicy, inputs string
	BeforeEach(func() {
		compliantPolicy = buildMustHavePolicy("good", buildConfigMap("a", "k: v"))
		noncompliantPolicy = buildMustHavePolicy("bad", buildConfigMap("a", `k: "<w>"`))
		inputs = writeFile(buildConfigMap("a", "k: v"))
	})

	It("prints no heading or summary for one policy, in color only on request", func() {
		p := writeFile(buildPolicy("p", "enforce", buildTemplate("musthave, recordDiff: InStatus", buildConfigMap("a", "k: w"))))
		Expect(runDryrun("-p", p, inputs)).To(Equal(commandResult{2, `# Diffs:
v1 ConfigMap default/a:
--- default/a : existing
+++ default/a : updated
@@ -1,8 +1,8 @@
 apiVersion: v1
 data:
-  k: v
+  k: w
 kind: ConfigMap
 metadata:
   name: a
   namespace: default
` + " \n" + `# Compliance messages:
NonCompliant; violation - configmaps [a] found but not as specified in namespace default
`, "Error: policy is NonCompliant\n"}))
		GinkgoT().Setenv("CLICOLOR_FORCE", "1")
		Expect(runDryrun("-p", p, inputs).stdout).To(ContainSubstring("\x1b[32m+  k: w\x1b[0m\n"))
		Expect(runDryrun("-p", p, inputs, "--no-colors").stdout).NotTo(ContainSubstring("\x1b"))
		GinkgoT().Setenv("NO_COLOR", "1")
		Expect(runDryrun("-p", p, inputs).stdout).NotTo(ContainSubstring("\x1b"))
	})

	It("evaluates every policy, lists unsupported kinds, and exits with the worst result", func() {
		other := buildObject("policy.open-cluster-management.io/v1/CertificatePolicy", "name: certs", "")
		o := runDryrun("-p", writeFile(compliantPolicy), "-p", writeFile(buildParentPolicy("w", compliantPolicy, noncompliantPolicy, other),
			buildObject("cluster.open-cluster-management.io/v1beta1/Placement", "name: all", "")), inputs)
		Expect(o.code).To(Equal(2))
		Expect(o.stdout).To(ContainSubstring("NonCompliant  ConfigurationPolicy bad of Policy w ("))
		Expect(o.stdout).To(HaveSuffix("Policies: 2 compliant, 1 noncompliant, 1 not evaluated. Errors: 0.\n"))
		Expect(o.stderr).To(ContainSubstring("CertificatePolicy certs of Policy w is not evaluated"))
	})

	It("reports each error, and still evaluates the other policies", func() {
		p := writeFile("a: b: c", compliantPolicy, buildPolicy("typo", "inform", buildTemplate("mustnothav", buildConfigMap("a", ""))),
			buildPolicy("odd", "inform, prune: true"))
		o := runDryrun("-p", p, inputs)
		Expect(o.code).To(Equal(1))
		Expect(o.stdout).To(ContainSubstring("Compliant     ConfigurationPolicy good"))
		for _, expectedError := range []string{"1: invalid YAML", "3: spec.object-templates[0].complianceType should be one of",
			`4: unknown field "spec.prune"`} {
			Expect(o.stderr).To(ContainSubstring("Error: unable to read input policy: " + p + ", document " + expectedError))
		}
		Expect(runDryrun("-p", inputs, inputs).stderr).To(ContainSubstring("found no Policy"))
		Expect(runDryrun(inputs).stderr).To(HavePrefix("Error: required flag(s) \"policy\" not set\nUsage:"))
		Expect(runDryrun("-p", writeFile(strings.Replace(compliantPolicy, "ConfigurationPolicy", "ConfigPolicy", 1)), inputs).stderr).
			To(HavePrefix("Error: unable to read input policy"))
		Expect(runDryrun("--nonsense").code).To(Equal(1))
	})

	DescribeTable("passes no policy that a cluster would reject", func(kind, spec, cause string) {
		minimalPolicy := buildObject("policy.open-cluster-management.io/"+kind, "name: p", "spec: {remediationAction: inform, "+spec+"}")
		Expect(runDryrun("-p", writeFile(minimalPolicy), inputs, "--plan")).
			To(And(HaveField("Code()", 1), HaveField("Output()", ContainSubstring(cause))))
		result := runForReport("-p", writeFile(buildParentPolicy("w", minimalPolicy)), inputs, "--plan").Policies[0]
		Expect(result.State).To(Equal(dryrun.NonCompliant))
		Expect(result.Messages).To(ConsistOf(And(HavePrefix("NonCompliant; template-error; "), ContainSubstring(cause))))
		Expect(result.Plan.Steps).To(BeEmpty())
	},
		Entry("a misspelled field", "v1/ConfigurationPolicy", "object-template: []", `unknown field "spec.object-template"`),
		Entry("no templates", "v1/ConfigurationPolicy", "severity: low", "exactly one of"),
		Entry("an invalid enum value", "v1/ConfigurationPolicy", "object-templates: [], prevent: Nonsense",
			"spec.prevent should be one of"),
		Entry("an empty enum value", "v1/ConfigurationPolicy", `object-templates: [], severity: ""`, "spec.severity should be one of"),
		Entry("an invalid evaluationInterval", "v1/ConfigurationPolicy", "object-templates: [], evaluationInterval: {compliant: often}",
			"compliant should match"),
		Entry("an invalid removalBehavior", "v1beta1/OperatorPolicy",
			`complianceType: mustnothave, upgradeApproval: None, subscription: {name: a},
  removalBehavior: {subscriptions: keep}`, "subscriptions should be one of"),
	)

	It("accepts a spec with omitted or null defaults, and renders the action of its Policy", func() {
		p := strings.Replace(compliantPolicy, "remediationAction: inform", "severity: null", 1)
		Expect(runDryrun("-p", writeFile(p), inputs).code).To(Equal(0))
		Expect(runDryrun("-p", writeFile(buildParentPolicy("w", p)), inputs).code).To(Equal(0))
		enforced := strings.Replace(buildParentPolicy("w", compliantPolicy), "disabled: false",
			"disabled: false, remediationAction: enforce", 1)
		Expect(runDryrun("-p", writeFile(enforced), inputs, "--render").stdout).To(ContainSubstring("remediationAction: enforce"))
	})

	It("rejects a Policy whose templates share a name", func() {
		Expect(runDryrun("-p", writeFile(buildParentPolicy("w", compliantPolicy, compliantPolicy)), inputs)).
			To(And(HaveField("Code()", 1), HaveField("Output()", ContainSubstring("must be unique"))))
	})

	It("selects a Namespace by the name label that a server would add", func() {
		p := buildPolicy("p",
			"inform, namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [default]}]}",
			buildTemplate("musthave", buildObject("ConfigMap", "name: a", "")))
		Expect(runForReport("-p", writeFile(p), writeFile(buildObject("Namespace", "name: shop", ""))).Policies[0].Objects).
			To(ConsistOf(HaveField("Namespace", "shop")))
	})

	It("reads a policy or the objects from stdin", func() {
		for _, c := range []struct {
			stdin string
			args  []string
		}{{compliantPolicy, []string{"-p", "-", inputs}}, {buildConfigMap("a", "k: v"), []string{"-p", writeFile(compliantPolicy)}}} {
			command := exec.CommandContext(GinkgoT().Context(), testenv.GetAgentBinaryPath(GinkgoT()),
				append([]string{"dryrun"}, c.args...)...)
			command.Stdin = strings.NewReader(c.stdin)
			Expect(command.Output()).To(ContainSubstring("\nCompliant; "))
		}
	})

	It("assumes that an unknown kind has no objects, unless a mappings file lacks it", func() {
		p := writeFile(buildPolicy("p", "inform", buildTemplate("mustnothave", buildObject("a.io/v1/Widget", "name: w", "")),
			buildTemplate("mustnothave", buildObject("a.io/v1/Gadget", "namespace: default", ""))))
		o := runDryrun("-p", p, inputs)
		Expect(o.stdout).To(ContainSubstring("\nCompliant; notification - widgets [w] missing as expected; " +
			"notification - gadgets missing as expected in namespace default\n"))
		Expect(o.stderr).To(ContainSubstring("a.io/v1 Gadget, a.io/v1 Widget"))
		o = runDryrun("-p", p, inputs, "--mappings-file",
			writeFile("[{group: a.io, version: v1, kind: Widget, plural: widgets, scope: root}]"))
		Expect(o.code).To(Equal(1))
		Expect(o.stderr).To(ContainSubstring("the kind Gadget"))
	})

	It("derives the exit status from the desired status on request, and saves status and messages", func() {
		dir, p := GinkgoT().TempDir(), writeFile(noncompliantPolicy)
		status, messages := filepath.Join(dir, "status"), filepath.Join(dir, "messages")
		Expect(runDryrun("-p", p, inputs, "--status-path", status, "--messages-path", messages, "--print-diffs=false").stdout).
			To(BeEmpty())
		Expect(os.ReadFile(status)).To(ContainSubstring("\ncompliant: NonCompliant\n"))
		Expect(os.ReadFile(messages)).To(HavePrefix("NonCompliant; violation - configmaps [a]"))
		desired := writeFile("compliant: NonCompliant")
		Expect(runDryrun("-p", p, inputs, "-c", desired).code).To(Equal(2))
		Expect(runDryrun("-p", p, inputs, "-c", desired, "--desired-status-decides").code).To(Equal(0))
		Expect(runDryrun("-p", writeFile(compliantPolicy), inputs, "-c", desired, "--desired-status-decides").code).To(Equal(2))
	})

	It("writes JSON with the differences, and JUnit", func() {
		p := writeFile(noncompliantPolicy, buildMustHavePolicy("other", buildConfigMap("b", "")), buildPolicy("none", "inform"), "a: b: c")
		Expect(runForReport("-p", p, inputs).Policies[0].Objects[0].Differences).
			To(Equal([]v1.Difference{{Path: "data.k", Desired: `"<w>"`, Actual: `"v"`}}))
		var suites struct {
			Tests    int      `xml:"tests,attr"`
			Errors   int      `xml:"errors,attr"`
			Failures []string `xml:"testsuite>testcase>failure"`
		}
		Expect(xml.Unmarshal([]byte(runDryrun("-p", p, inputs, "-o", "junit", "--plan").stdout), &suites)).To(Succeed())
		Expect([]int{suites.Tests, suites.Errors}).To(Equal([]int{4, 1}))
		Expect(suites.Failures).To(HaveExactElements(ContainSubstring("+  k: <w>"), ContainSubstring("create v1 ConfigMap default/b")))
	})

	It("redacts secret values in every output unless --show-secrets is set", func() {
		buildSecret := func(name, value string) string {
			return buildObject("Secret", "namespace: default, name: "+name, "stringData: {k: "+value+"}")
		}
		hub := writeFile(buildObject("Secret", "namespace: policies, name: h", "stringData: {k: from-hub-9}"))
		p := writeFile(buildParentPolicy("w", buildPolicy("p", "inform", buildTemplate("musthave", buildSecret("s", "desired-9")),
			buildTemplate("musthave", buildConfigMap("a", `k: '{{ fromSecret "default" "s" "k" | base64dec | upper }}'`)),
			buildTemplate("musthave", buildConfigMap("b", `k: '{{hub fromSecret "" "h" "k" hub}}'`)))))
		args := []string{"-p", p, writeFile(buildSecret("s", "stored-9"), buildConfigMap("a", "k: v"), buildConfigMap("b", "k: v")),
			"--cluster-name", "c1", "--hub-objects", hub}
		encodeBase64 := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
		for _, flags := range []string{"--plan", "--render", "--plan --render -o json", "--plan -o junit"} {
			o := runDryrun(append(strings.Fields(flags), args...)...)
			Expect(o.code).NotTo(Equal(1), o.stderr)
			for _, value := range []string{"desired-9", "stored-9", "STORED-9", "from-hub-9"} {
				Expect(o.stdout+o.stderr).NotTo(Or(ContainSubstring(value), ContainSubstring(encodeBase64(value))), flags)
			}
			Expect(runDryrun(append(strings.Fields(flags+" --show-secrets"), args...)...).stdout).
				To(And(ContainSubstring("STORED-9"), ContainSubstring(encodeBase64("from-hub-9"))), flags)
		}
	})

	DescribeTable("redacts a secret that another policy puts in the object", func(kind, field string, exists bool) {
		buildTarget := func(content string) string {
			return buildObject(kind, "namespace: default, name: t", field+": {"+content+"}")
		}
		p := writeFile(buildMustHavePolicy("plain", buildTarget("other: x")),
			buildMustHavePolicy("secret", buildTarget(`k: '{{ fromSecret "default" "s" "k" | base64dec }}'`)),
			buildMustHavePolicy("later", buildTarget("more: x")))
		cluster := []string{buildObject("Secret", "namespace: default, name: s", "stringData: {k: stored-9}"),
			buildObject(kind, "namespace: default, name: unrelated", "")}
		if exists {
			cluster = append(cluster, buildTarget("k: stored-9"))
		}
		Expect(runDryrun("-p", p, writeFile(cluster...), "--plan", "-o", "json").Output()).
			To(And(ContainSubstring(field+".more"), Not(ContainSubstring("stored-9"))))
		Expect(runDryrun("-p", p, writeFile(cluster...), "--plan", "-o", "json", "--show-secrets").Output()).
			To(ContainSubstring("stored-9"))
	},
		Entry("a new ConfigMap", "ConfigMap", "data", false), Entry("an existing one", "ConfigMap", "data", true),
		Entry("a new object of another kind", "a.io/v1/Widget", "spec", false),
		Entry("an existing one of that kind", "a.io/v1/Widget", "spec", true),
	)

	It("redacts a secret that an installed policy has put in the object", func() {
		installed := strings.TrimSuffix(buildMustHavePolicy("old", buildConfigMap("a", `k: '{{ fromSecret "default" "s" "k" }}'`)), "}") +
			", status: {relatedObjects: [{object: " + buildObject("ConfigMap", "namespace: default, name: a", "") + "}]}}"
		live := buildConfigMap("a", "k: stored-9")
		Expect(runDryrun("-p", writeFile(compliantPolicy), writeFile(live), "--plan").stdout).To(ContainSubstring("stored-9"))
		Expect(runDryrun("-p", writeFile(compliantPolicy), writeFile(live, installed), "--plan").stdout).
			To(And(ContainSubstring("data.k (value hidden)"), Not(ContainSubstring("stored-9"))))
	})

	It("names the missing input of a failed lookup", func() {
		p := writeFile(buildParentPolicy("w",
			buildMustHavePolicy("p", buildConfigMap("a", `k: '{{hub index (lookup "v1" "ConfigMap" "" "site").data "k" hub}}'`))))
		Expect(runDryrun("-p", p, inputs).stderr).To(ContainSubstring("pass --cluster-name"))
		Expect(runDryrun("-p", p, inputs, "--cluster-name", "c1").stderr).
			To(ContainSubstring("found no ConfigMap policies/site in --hub-objects"))
		p = writeFile(buildParentPolicy("w",
			buildMustHavePolicy("p", buildConfigMap("a", `k: '{{hub fromConfigMap "default" "a" "k" hub}}'`))))
		Expect(runDryrun("-p", p, inputs, "--cluster-name", "c1", "--hub-objects", inputs).stderr).
			To(ContainSubstring("restricted to policies"))
	})

	It("plans no write for the second of two conflicting policies, nor for InformOnly", func() {
		informOnlyPolicy := buildParentPolicy("w", buildPolicy("never", "InformOnly", buildTemplate("musthave", buildConfigMap("c", ""))))
		report := runForReport("-p", writeFile(compliantPolicy, noncompliantPolicy, informOnlyPolicy), inputs, "--plan")
		Expect(listPlanSteps(report)).To(BeEmpty())
		Expect(report.Policies[1].Plan.Remaining).To(ContainSubstring("default/good"))
	})

	It("evaluates and plans an OperatorPolicy", func() {
		p := writeFile(buildObject("policy.open-cluster-management.io/v1beta1/OperatorPolicy", "name: quay",
			`spec: {remediationAction: inform,
  complianceType: musthave, upgradeApproval: None,
  subscription: {name: quay, namespace: '{{ "ops" }}', channel: stable, source: catalog, sourceNamespace: olm}}`))
		report := runForReport("-p", p, inputs, "--plan", "--render")
		Expect(listPlanSteps(report)).
			To(HaveExactElements("create Namespace ops", HavePrefix("create OperatorGroup "), "create Subscription quay"))
		Expect(report.Policies[0].State).To(Equal(dryrun.NonCompliant))
		Expect(report.Policies[0].Messages).To(ContainElement(ContainSubstring("the Subscription required by the policy was not found")))
		Expect(report.Policies[0].Rendered["spec"]).To(HaveKeyWithValue("subscription", HaveKeyWithValue("namespace", "ops")))
	})

	It("plans prunes from the status of an installed policy among the inputs", func() {
		buildRelatedObject := func(name, created string) string {
			return "{object: " + buildObject("ConfigMap", "namespace: default, name: "+name, "") +
				", properties: {uid: u, createdByPolicy: " + created + "}}"
		}
		installed := buildObject("policy.open-cluster-management.io/v1/ConfigurationPolicy", "namespace: c1, name: p",
			"spec: {}, status: {relatedObjects: ["+buildRelatedObject("a", "true")+", "+buildRelatedObject("b", "false")+"]}")
		p := writeFile(buildPolicy("p", "enforce, pruneObjectBehavior: DeleteIfCreated",
			buildTemplate("musthave", buildConfigMap("c", ""))))
		Expect(listPlanSteps(runForReport("-p", p, inputs, writeFile(installed, buildConfigMap("b", "")), "--plan"))).
			To(Equal([]string{"create ConfigMap c", "prune ConfigMap a"}))
	})

	It("plans no prune of an object that another policy requires", func() {
		buildInstalledPolicy := func(name string) string {
			return buildObject("policy.open-cluster-management.io/v1/ConfigurationPolicy", "namespace: c1, name: "+name,
				"spec: {remediationAction: enforce}, status: {relatedObjects: [{object: "+
					buildObject("ConfigMap", "namespace: default, name: a", "")+
					", reason: Resource found as expected, properties: {uid: u, createdByPolicy: true}}]}")
		}
		pruning := buildPolicy("p", "enforce, pruneObjectBehavior: DeleteIfCreated", buildTemplate("musthave", buildConfigMap("c", "")))
		mustHavePolicy := buildPolicy("q", "enforce", buildTemplate("musthave", buildConfigMap("a", "")))
		Expect(listPlanSteps(runForReport("-p", writeFile(pruning, mustHavePolicy), inputs, writeFile(buildInstalledPolicy("p")), "--plan"))).
			To(Equal([]string{"create ConfigMap c"}))
		installed := writeFile(buildInstalledPolicy("p"), buildInstalledPolicy("q"))
		Expect(listPlanSteps(runForReport("-p", writeFile(pruning), inputs, installed, "--plan"))).To(Equal([]string{"create ConfigMap c"}))
	})

	It("plans the prunes of a Policy that is disabled, or that drops a template", func() {
		buildInstalledPolicy := func(name, owner, createdName string) string {
			return buildObject("policy.open-cluster-management.io/v1/ConfigurationPolicy",
				"namespace: c1, name: "+name+", ownerReferences: [{name: "+owner+"}]",
				"spec: {remediationAction: enforce, pruneObjectBehavior: DeleteIfCreated}, status: {relatedObjects: [{object: "+
					buildObject("ConfigMap", "namespace: default, name: "+createdName, "")+
					", properties: {uid: u, createdByPolicy: true}}]}")
		}
		cluster := writeFile(buildInstalledPolicy("good", "policies.w", "a"), buildInstalledPolicy("dropped", "policies.w", "b"),
			buildInstalledPolicy("foreign", "other.w", "c"),
			buildConfigMap("a", "k: v"), buildConfigMap("b", ""), buildConfigMap("c", ""))
		root := buildParentPolicy("w", compliantPolicy)
		Expect(listPlanSteps(runForReport("-p", writeFile(root), cluster, "--plan"))).To(Equal([]string{"prune ConfigMap b"}))
		disabled := writeFile(strings.Replace(root, "disabled: false", "disabled: true", 1))
		Expect(listPlanSteps(runForReport("-p", disabled, cluster, "--plan"))).To(ConsistOf("prune ConfigMap a", "prune ConfigMap b"))
		other := writeFile(buildParentPolicy("w",
			buildObject("policy.open-cluster-management.io/v1/CertificatePolicy", "name: certs", "")))
		Expect(runDryrun("-p", other, cluster, "--plan").Output()).
			To(ContainSubstring("prune v1 ConfigMap default/a (ConfigurationPolicy good is removed)"))

		By("distinguishing root policies and clusters")
		Expect(runDryrun("-p", writeFile(strings.Replace(root, "namespace: policies, ", "", 1)), cluster, "--plan").stderr).
			To(ContainSubstring("set its metadata.namespace"))
		otherClusterFile := writeFile(strings.Replace(buildInstalledPolicy("dropped", "policies.w", "b"), "c1", "c2", 1),
			buildInstalledPolicy("good", "policies.w", "a"), buildConfigMap("b", ""))
		Expect(listPlanSteps(runForReport("-p", writeFile(root), otherClusterFile, inputs, "--plan", "--cluster-name", "c1"))).
			To(BeEmpty())
	})

	It("plans a template that reads what the plan creates", func() {
		o := runDryrun("--plan", inputs, "-p",
			writeFile(buildPolicy("p", "enforce", buildTemplate("musthave", buildConfigMap("source", "k: v")),
				buildTemplate("musthave", buildConfigMap("copy", `k: '{{ fromConfigMap "default" "source" "k" }}'`)))))
		Expect(o.code).To(Equal(1), "the lookup fails before the plan is applied")
		Expect(o.stdout).To(HavePrefix("# Plan:\ncreate v1 ConfigMap default/source\ncreate v1 ConfigMap default/copy\nPlan: 2 to create"))
	})

	It("plans the prune of what it has created", func() {
		selfPruningPolicy := buildObject("policy.open-cluster-management.io/v1/ConfigurationPolicy", "name: p",
			`spec: {remediationAction: enforce,
  pruneObjectBehavior: DeleteIfCreated, object-templates-raw: '{{ if not (lookup "v1" "ConfigMap" "default" "b") }}[`+
				buildTemplate("musthave", buildConfigMap("b", "k: v"))+`]{{ end }}'}`)
		Expect(listPlanSteps(runForReport("-p", writeFile(selfPruningPolicy), inputs, "--plan"))[:2]).
			To(Equal([]string{"create ConfigMap b", "prune ConfigMap b"}))
	})

	It("plans no create in a Namespace that it deletes", func() {
		shop := buildObject("Namespace", "name: shop", "")
		report := runForReport("--plan", writeFile(shop), "-p", writeFile(buildPolicy("p", "enforce", buildTemplate("mustnothave", shop),
			buildTemplate("musthave", buildObject("ConfigMap", "namespace: shop, name: a", "")))))
		Expect(listPlanSteps(report)).To(Equal([]string{"delete Namespace shop"}))
		Expect(report.Policies[0].Plan.Rejected).To(HaveLen(1))
	})

	It("plans the examples", func() {
		policies, err := filepath.Glob(testenv.ResolveProjectPath("examples", "*.yaml"))
		Expect(err).NotTo(HaveOccurred())
		var args []string
		for _, path := range policies {
			args = append(args, "-p", path)
		}
		Expect(listPlanSteps(runForReport(append(args, testenv.ResolveProjectPath("test", "demo", "cluster.yaml"), "--plan")...))).
			To(ContainElements(
				"create ClusterRole auditor", "patch Namespace payments", "create ConfigMap proxy", "create ResourceQuota tenant"))
		Expect(runDryrun("-p", testenv.ResolveProjectPath("examples", "proxy-settings.yaml"),
			testenv.ResolveProjectPath("test", "demo", "cluster.yaml"),
			"--render").stdout).
			To(And(ContainSubstring("NO_PROXY: .payments.svc"), ContainSubstring("NO_PROXY: .search.svc")))
	})

	It("prints for the CI example what the manual shows", func() {
		manual, err := os.ReadFile(testenv.ResolveProjectPath("docs", "dryrun.md"))
		Expect(err).NotTo(HaveOccurred())
		GinkgoT().Chdir(testenv.ResolveProjectPath("examples", "ci"))
		const command = "-p policies --hub-objects hub --cluster-name prod-1 --plan --print-diffs=false cluster"
		o := runDryrun(strings.Fields(command)...)
		Expect(string(manual)).To(ContainSubstring("$ policy-agent dryrun " + command + "\n" + o.stdout + o.stderr + "```"))
		Expect(runDryrun("-p", "policies", "--hub-objects", "hub", "--cluster-name", "dev-1", "cluster").code).To(Equal(0))
	})
})
