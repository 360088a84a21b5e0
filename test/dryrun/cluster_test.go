package dryrun

import (
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/policyagent/policy-agent/pkg/dryrun"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Compared with the agent", Ordered, ContinueOnFailure, func() {
	var cluster *testenv.Cluster
	var agentProxy, commandProxy *testenv.Proxy
	const policyNamespace = "policies"

	BeforeAll(func() {
		cluster = testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
		agentProxy, commandProxy = cluster.StartProxy(cluster.Config), cluster.StartProxy(cluster.Config)
		testenv.StartAgent(GinkgoT(),
			testenv.AgentOptions{Kubeconfig: agentProxy.Kubeconfig, Namespace: cluster.EnsureNamespace(policyNamespace)})
	})
	AfterEach(func() { Expect(commandProxy.ListRequests(testenv.Request.IsWrite)).To(BeEmpty()) })

	runOnCluster := func(args ...string) dryrun.Report {
		GinkgoHelper()
		return runForReport(append(args, "--from-cluster", "--kubeconfig", commandProxy.Kubeconfig)...)
	}
	// applyDocuments prepends a comment, without which flow-style YAML is parsed as JSON.
	applyDocuments := func(namespace string, documents ...string) {
		for _, document := range documents {
			cluster.ApplyIn(namespace, "# YAML\n"+document)
		}
	}
	waitUntilCompliant := func(name string) {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			p := cluster.Get(testenv.NewConfigurationPolicyRef(policyNamespace, name))
			g.Expect(p.Field("status.lastEvaluatedGeneration").Int()).To(Equal(p.GetGeneration()))
			g.Expect(p.Field("status.compliant").Str).To(Equal("Compliant"), p.Field("status.history.0.message").Str)
		}).Should(Succeed())
	}
	// listAgentWrites returns the agent's accepted writes to managed objects as "verb resource name".
	listAgentWrites := func() (agentWrites []string) {
		for _, r := range agentProxy.ListRequests(testenv.Request.IsWrite) {
			if r.Namespace != policyNamespace && r.Status/100 == 2 {
				if r.Name == "" {
					r.Name = gjson.GetBytes(r.Body, "metadata.name").Str
				}
				agentWrites = append(agentWrites, r.Verb+" "+r.Resource+" "+r.Name)
			}
		}
		return agentWrites
	}
	convertStepsToRequests := func(planned []string) (agentWrites []string) {
		verbs := map[string][]string{"create": {"create"}, "patch": {"patch"}, "recreate": {"delete", "create"}, "delete": {"delete"},
			"prune": {"delete"}}
		for _, step := range planned {
			fields := strings.Fields(step)
			for _, verb := range verbs[fields[0]] {
				agentWrites = append(agentWrites, verb+" "+strings.ToLower(fields[1])+"s "+fields[2])
			}
		}
		return agentWrites
	}

	It("reads the cluster's windows and exemptions, which the policy files override", func() {
		applyDocuments("", buildControl("EnforcementWindow", "gated", "gated", "type: Deny"),
			buildControl("PolicyExemption", "gated", "gated",
				"objects: [{name: gated-a}], expiresAt: '2100-01-01T00:00:00Z', reason: test"))
		policy := buildPolicy("gated", "enforce", buildTemplate("musthave", buildConfigMap("gated-a", "")),
			buildTemplate("musthave", buildConfigMap("gated-b", "")))
		Expect(*runOnCluster("--plan", "-p", writeFile(policy)).Summary.Plan).To(Equal(dryrun.Totals{Deferred: 1, Exempt: 1}))
		opened := writeFile(policy, buildControl("EnforcementWindow", "gated", "gated", "type: Allow"))
		Expect(*runOnCluster("--plan", "-p", opened).Summary.Plan).To(Equal(dryrun.Totals{Create: 1, Exempt: 1}))
	})

	It("returns the agent's compliance states and messages, from files and from the cluster", func() {
		inputs := []string{
			buildObject("Namespace", "name: shop, labels: {team: a}", ""), buildConfigMap("same", "k: v"),
			buildConfigMap("other", "k: w, more: x"),
			buildObject("Secret", "namespace: shop, name: s", "stringData: {k: v}"),
			buildObject("ResourceQuota", "namespace: shop, name: q, labels: {tier: x}", "spec: {hard: {memory: 1Gi}}"),
		}
		policies := []string{
			buildMustHavePolicy("matches", buildConfigMap("same", "k: v")),
			buildMustHavePolicy("differs", buildConfigMap("other", "k: v")), buildMustHavePolicy("absent", buildConfigMap("none", "")),
			buildPolicy("only", "inform", buildTemplate("mustonlyhave", buildConfigMap("other", "k: w"))),
			buildPolicy("forbids", "inform",
				buildTemplate("mustnothave", buildObject("ConfigMap", "namespace: default", "data: {more: x}"))),
			buildPolicy("selects", "inform, namespaceSelector: {matchLabels: {team: a}}",
				buildTemplate("musthave, objectSelector: {matchLabels: {tier: x}}",
					buildObject("ResourceQuota", "", "spec: {hard: {memory: 1024Mi}}"))),
			buildMustHavePolicy("looks-up", buildConfigMap("same", `k: '{{ fromSecret "shop" "s" "k" | base64dec }}'`)),
			buildMustHavePolicy("misspelled", buildObject("Configmap", "namespace: default, name: same", "")),
		}
		applyDocuments("", inputs...)
		applyDocuments(policyNamespace, policies...)
		for _, report := range []dryrun.Report{runForReport("-p", writeFile(policies...), writeFile(inputs...)),
			runOnCluster("-p", writeFile(policies...))} {
			Expect(report.Summary).To(Equal(dryrun.Summary{Compliant: 3, NonCompliant: 5}))
			for _, result := range report.Policies {
				ref := testenv.NewConfigurationPolicyRef(policyNamespace, result.Name)
				Eventually(cluster.NewFieldGetter(ref, "status.history.0.message")).Should(Equal(result.Messages[0]))
				Expect(cluster.Get(ref).Field("status.compliant").Str).To(BeEquivalentTo(result.State))
			}
		}
	})

	It("plans exactly the writes that enforcing then makes", func() {
		const pruning = "enforce, pruneObjectBehavior: DeleteIfCreated"
		service := buildObject("Service", "namespace: default, name: web", "spec: {ports: [{port: 80}]}")
		applyDocuments("", buildConfigMap("drifted", "k: old"), buildConfigMap("unwanted", ""), buildConfigMap("adopted", ""), service,
			buildObject("ConfigMap", "namespace: default, name: frozen", "immutable: true, data: {k: old}"))
		applyDocuments(policyNamespace, buildPolicy("all", pruning, buildTemplate("musthave", buildConfigMap("dropped", "")),
			buildTemplate("musthave", buildConfigMap("adopted", ""))))
		waitUntilCompliant("all")

		policies := []string{
			buildPolicy("early", "enforce", buildTemplate("musthave", buildObject("ConfigMap", "namespace: fresh, name: waits", ""))),
			buildPolicy("all", pruning,
				buildTemplate("musthave", buildObject("Namespace", "name: fresh, labels: {new: here}", "")),
				buildTemplate("musthave", buildObject("ConfigMap", "namespace: fresh, name: inside", "data: {k: v}")),
				buildTemplate("musthave", buildObject("ConfigMap", "namespace: fresh, name: inside", "data: {more: v}")),
				buildTemplate("musthave", buildConfigMap("drifted", "k: new")),
				buildTemplate("musthave, recreateOption: IfRequired", buildConfigMap("frozen", "k: new")),
				buildTemplate("mustnothave", buildConfigMap("unwanted", "")),
				buildTemplate("mustonlyhave", service)),
			buildPolicy("follows", "enforce, namespaceSelector: {matchLabels: {new: here}}",
				buildTemplate("musthave", buildObject("ServiceAccount", "name: robot", ""))),
		}
		report := runOnCluster("-p", writeFile(policies...), "--plan")
		planned := listPlanSteps(report)
		Expect(planned).To(ConsistOf("create ConfigMap waits", "create Namespace fresh", "create ConfigMap inside",
			"patch ConfigMap inside", "patch ConfigMap drifted", "recreate ConfigMap frozen", "delete ConfigMap unwanted",
			"prune ConfigMap dropped", "create ServiceAccount robot"))
		for _, result := range report.Policies {
			Expect(result.Plan.Remaining).To(BeEmpty())
			for _, step := range result.Plan.Steps {
				Expect(step.Confirmed).To(Equal(step.Namespace != "fresh"), step.String())
			}
		}

		before := len(listAgentWrites())
		applyDocuments(policyNamespace, policies...)
		for _, name := range []string{"all", "early", "follows"} {
			waitUntilCompliant(name)
		}
		Eventually(func() []string { return listAgentWrites()[before:] }).Should(ConsistOf(convertStepsToRequests(planned)))
		Expect(listPlanSteps(runOnCluster("-p", writeFile(policies...), "--plan"))).To(BeEmpty())
	})

	It("plans objects of a kind that the policy defines, and reports writes that the server rejects", func() {
		applyDocuments("", buildObject("ConfigMap", "namespace: default, name: locked", "immutable: true, data: {k: old}"))
		report := runOnCluster("--plan", "-p", writeFile(buildPolicy("p", "inform",
			buildTemplate("musthave", buildObject("a.example.com/v1/Widget", "name: w", "")),
			buildTemplate("musthave", buildObject("apiextensions.k8s.io/v1/CustomResourceDefinition", "name: widgets.a.example.com",
				`spec: {group: a.example.com, scope: Cluster, names: {kind: Widget, plural: widgets},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`)),
			buildTemplate("musthave", buildConfigMap("locked", "k: new")),
			buildTemplate("musthave", buildObject("ConfigMap", "namespace: nowhere, name: lost", "")))))
		Expect(listPlanSteps(report)).To(Equal([]string{"create CustomResourceDefinition widgets.a.example.com", "create Widget w"}))
		Expect(report.Policies[0].Plan.Rejected).To(HaveExactElements(
			HaveField("Reason", ContainSubstring("immutable")), HaveField("Reason", ContainSubstring(`"nowhere" not found`))))
	})

	It("fails if a read is forbidden", func() {
		o := runDryrun("-p", writeFile(buildPolicy("p", "inform", buildTemplate("mustnothave", buildConfigMap("x", "")))),
			"--from-cluster", "--kubeconfig", cluster.AddUser("nobody").Kubeconfig)
		Expect(o.code).To(Equal(1))
		Expect(o.stderr).To(ContainSubstring("forbidden"))
		Expect(runDryrun("-p", "p", "--from-cluster", "--kubeconfig", commandProxy.Kubeconfig, "--context", "nope").stderr).
			To(ContainSubstring(`"nope"`))
	})

	It("warns if a dry-run update is forbidden", func() {
		service := buildObject("Service", "namespace: default, name: defaulted", "spec: {ports: [{port: 80}]}")
		applyDocuments("", service)
		p, reader := writeFile(buildPolicy("p", "inform", buildTemplate("mustonlyhave", service))), cluster.AddUser("reader")
		reader.GrantRules("", `[{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]`)
		Expect(runOnCluster("-p", p)).To(And(HaveField("Summary.Compliant", 1), HaveField("Warnings", BeEmpty())))
		Eventually(func() string { return runDryrun("-p", p, "--from-cluster", "--kubeconfig", reader.Kubeconfig).stderr }).
			Should(ContainSubstring("forbids a dry-run update of services"))
	})

	It("generates mappings that match the built-in kinds", func() {
		o := runDryrun("generate", "--kubeconfig", commandProxy.Kubeconfig)
		Expect(o.stdout).To(HavePrefix("- group: \"\"\n  kind: Binding\n  plural: bindings\n  scope: namespace\n  singular: binding\n" +
			"  verbs:\n  - create\n  version: v1\n"))
		served, err := dryrun.ReadMappings(writeFile(o.stdout))
		Expect(err).NotTo(HaveOccurred())
		Expect(slices.IndexFunc(served, func(r objects.Resource) bool { return r.Kind == "ConfigurationPolicy" })).
			To(BeNumerically(">", 0))
		known, _ := manifests.NewSource(nil, nil)
		for _, resource := range served {
			Expect(known.Resolve(GinkgoT().Context(), resource.GroupVersionKind)).To(Equal(resource))
		}
	})
})
