package dryrun

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/template/taint"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A secret value in another object", func() {
	const (
		value       = "madeupvalue7391"
		secretValue = `'{{ fromSecret "default" "login" "password" | base64dec }}'`
	)
	secret := buildObject("Secret", "namespace: default, name: login", "stringData: {password: "+value+"}")
	buildAccount := func(name, annotations string) string {
		return buildObject("ServiceAccount", "namespace: default, name: "+name+", annotations: {"+annotations+"}", "")
	}
	formatLookup := func(name string) string {
		return `password: '{{ (lookup "v1" "ServiceAccount" "default" "` + name + `").metadata.annotations.password }}'`
	}
	writerTemplates := []string{
		buildTemplate("musthave", buildAccount("first", "password: "+secretValue+", "+secretValue+": x")),
		buildTemplate("musthave", buildAccount(secretValue, "tier: db")),
	}
	// The readers precede the policies that taint their objects.
	readers := joinDocuments(
		buildMustHavePolicy("second-lookup", buildAccount("third", formatLookup("second"))),
		buildMustHavePolicy("first-lookup", buildAccount("second", formatLookup("first"))),
		buildPolicy("keys", "inform", buildTemplate("mustonlyhave", buildAccount("first", "b: c"))),
		buildPolicy("names", "inform", buildTemplate("mustnothave", buildObject("ServiceAccount", "namespace: default", ""))))
	unmanaged := []string{buildAccount("second", "password: "+value), buildAccount("third", "password: old")}
	expectNoValue := func(args ...string) {
		GinkgoHelper()
		for _, options := range [][]string{{}, {"-o", "json"}, {"--plan"}, {"--render"}} {
			Expect(runDryrun(append(options, args...)...).Output()).To(And(ContainSubstring("redacted"), Not(ContainSubstring(value))))
		}
	}

	It("is redacted if any given policy puts it there", func() {
		expectNoValue("-p", writeFile(readers, buildPolicy("writer", "enforce", writerTemplates...)),
			writeFile(secret, buildAccount("first", "password: "+value+", "+value+": x"), buildAccount(value, "tier: db"),
				joinDocuments(unmanaged...)))
	})

	It("is redacted if the agent put it there for a policy that is deleted", func() {
		cluster := testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
		testenv.StartAgent(GinkgoT(),
			testenv.AgentOptions{Kubeconfig: cluster.WriteKubeconfig(cluster.Config), Namespace: cluster.EnsureNamespace("policies")})
		for _, document := range append(unmanaged, secret) {
			cluster.Apply("# YAML\n" + document)
		}
		writer := cluster.ApplyIn("policies", "# YAML\n"+buildPolicy("writer", "enforce", writerTemplates...))
		cluster.WaitForField(writer, "status.compliant", "Compliant")
		cluster.Delete(writer)
		expectNoValue("-p", writeFile(readers), "--from-cluster", "--kubeconfig", cluster.WriteKubeconfig(cluster.Config))

		By("reading the record from exported files")
		exported := []string{cluster.Get(testenv.NewCoreRef("Secret", "policies", taint.SecretName)).Field("@this").Raw}
		for _, account := range cluster.List(testenv.NewCoreRef("ServiceAccount", "default", "")) {
			exported = append(exported, account.Field("@this").Raw)
		}
		expectNoValue("-p", writeFile(readers), writeFile("# YAML\n"+joinDocuments(exported...)))

		By("redacting every diff for a user who may not read the record")
		user := cluster.AddUser("viewer")
		user.GrantRules("", `[{apiGroups: ["", policy.open-cluster-management.io], resources: [serviceaccounts, configurationpolicies],
			verbs: [get, list, watch]}]`)
		reader := writeFile(buildMustHavePolicy("p", buildAccount("first", "b: c")))
		Eventually(func() string {
			return runDryrun("-p", reader, "--from-cluster", "--kubeconfig", user.Kubeconfig).Output()
		}).
			Should(And(ContainSubstring("redacting all diffs"), ContainSubstring("The difference is redacted"), Not(ContainSubstring(value))))

		By("redacting for that user the names of a kind for which a status has a redacted name")
		writer = cluster.ApplyIn("policies", "# YAML\n"+buildPolicy("writer", "enforce", writerTemplates...))
		cluster.WaitForField(writer, "status.compliant", "Compliant")
		expectNoValue("-p", writeFile(readers), "--from-cluster", "--kubeconfig", user.Kubeconfig)
	})
})
