package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

// approveDeletions runs `approve --yes`, and returns its output.
func (p policy) approveDeletions() string {
	GinkgoHelper()
	output, err := p.fixture.cluster.RunCommand("", "approve", p.Name, "-n", p.Namespace, "--yes")
	Expect(err).NotTo(HaveOccurred(), output)
	return output
}

func (p policy) waitUntilBlocked(count int) policy {
	GinkgoHelper()
	return p.waitForMessage(HavePrefix("NonCompliant; violation - deletion of %d objects requires approval: ", count))
}

var _ = Describe("Deletion limits", func() {
	const selector = "objectSelector: {matchLabels: {pick: me}}"
	protection := fmt.Sprintf("annotations: {%s: 'true'}", policyv1.DeletionProtectionAnnotation)
	formatSelected := func(name string) string {
		return newManifest("v1", "ConfigMap", formatName(name)+", labels: {pick: me}")
	}
	createSelected := func(c *testenv.Cluster, prefix string, count int) {
		for _, index := range listIndexes(count) {
			c.Apply(expandNamespace(formatSelected(prefix + index)))
		}
	}
	forbidSelected := mustNotHave(newManifest("v1", "ConfigMap", "namespace: $NS"), selector)
	requireConfigMaps := func(prefix string, count int) policyBuilder {
		var templates []string
		for _, index := range listIndexes(count) {
			templates = append(templates, mustHave(newConfigMap(prefix+index, "a: '1'")))
		}
		return newEnforcePolicy(templates...).withPruning("DeleteAll")
	}
	newConfigMapCounter := func(c *testenv.Cluster) func() int {
		return func() int { return len(c.List(testenv.NewCoreRef("ConfigMap", ns, ""))) }
	}
	countDeletes := func(s *fixture) int { return s.countRequests(matchWrites("configmaps", "delete")) }
	countNamespaceDeletes := func() int { return sharedFixture.countRequests(testenv.MatchResource("namespaces", "delete")) }
	// restartAgent returns once the new agent has evaluated p.
	restartAgent := func(p policy) {
		p.fixture.agent.Kill()
		p.fixture.startAgent()
		Eventually(p.countEvaluations).Should(BeNumerically(">", 0))
		p.fixture.waitUntilNoWrites()
	}

	It("keep 40 of 40 Namespaces after a misspelled lookup, and while it is corrected one by one", func() {
		createSelected(cluster, "tenant-", 40)
		newTenantPolicy := func(label string) policyBuilder {
			return newRawPolicy("enforce", `{{ range (lookup "v1" "ConfigMap" "$NS" "" "`+label+`").items }}`+"\n- "+
				mustHave(newManifest("v1", "Namespace", "name: '$NS-{{ .metadata.name }}'"))+"\n{{ end }}").withPruning("DeleteAll")
		}
		p := newTenantPolicy("pick=me").apply().waitUntilCompliant()
		p.updateSpec(newTenantPolicy("pikc=me")).waitUntilBlocked(40).waitForMessage(containSubstrings(
			"Namespace $NS-tenant-0, ", " and 35 more", "`policy-agent approve "+p.Name+"`", policyv1.MaxDeletionsAnnotation))
		getMetric := func() float64 {
			return sharedFixture.agent.ScrapeMetrics("config_policy_blocked_deletions", "policy", p.Name).Sum()
		}
		Expect(getMetric()).To(Equal(40.0))
		cluster.Patch(newConfigMapRef("tenant-0"), "metadata: {labels: {pikc: me}}")
		p.waitUntilBlocked(39)
		p.updateSpec(newTenantPolicy("pick=me")).waitUntilCompliant()
		Expect(getMetric()).To(BeZero())
		Expect(countNamespaceDeletes()).To(BeZero())
	})

	It("prune half of the inventory, count that for a minute, and do not limit a deleted policy", func() {
		p := requireConfigMaps("c", 24).apply().waitUntilCompliant()
		p.updateSpec(requireConfigMaps("c", 12)).waitUntilCompliant()
		Eventually(newConfigMapCounter(cluster)).Should(Equal(12))
		p.updateSpec(requireConfigMaps("c", 11)).waitUntilBlocked(1)
		Expect(newConfigMapCounter(cluster)()).To(Equal(12))
		p.deleteAndWait()
		Expect(newConfigMapCounter(cluster)()).To(BeZero())
	})

	It("count only the objects that exist", func() {
		p := requireConfigMaps("c", 12).withIntervals("1h", "1h").apply().waitForState(compliant)
		cluster.Delete(newConfigMapRef("c0"))
		cluster.Delete(newConfigMapRef("c1"))
		p.updateSpec(requireConfigMaps("c", 0)).waitForState(compliant)
		Eventually(newConfigMapCounter(cluster)).Should(BeZero())
	})

	It("block a rename across a restart, continue with creates and patches, and are shown by dryrun", func() {
		s := newFixture(cluster).startAgent()
		p := requireConfigMaps("old", 11).applyTo(s).waitUntilCompliant()

		file := filepath.Join(testenv.TempDir(GinkgoT()), "policy.yaml")
		manifest := strings.Replace(requireConfigMaps("new", 11).buildManifest(p.Name), "{name: ", "{namespace: "+p.Namespace+", name: ", 1)
		Expect(os.WriteFile(file, []byte("---\n"+manifest), 0o600)).To(Succeed())
		output, _ := cluster.RunCommand("", "dryrun", "-p", file, "--from-cluster", "--plan", "-o", "json")
		plan := gjson.Get(output, "policies.0.plan")
		Expect(plan.Get(`steps.#(withheld=="blocked")#`).Array()).To(HaveLen(11), output)
		Expect(plan.Get("remaining").Str).To(ContainSubstring("deletion of 11 objects requires approval"))

		p.updateSpec(requireConfigMaps("new", 11)).waitUntilBlocked(11)
		restartAgent(p)
		expectDriftRepair(cluster, "new0")
		p.waitUntilBlocked(11)
		Expect(newConfigMapCounter(cluster)()).To(Equal(22))
		Expect(p.approveDeletions()).To(containSubstrings("prune v1 ConfigMap $NS/old0\n", "$NS/old10\n"))
		p.waitUntilCompliant()
		Expect(countDeletes(s)).To(Equal(11))
	})

	It("count the deletes of all templates before the first one, until max-deletions allows them", func() {
		createSelected(cluster, "c", 50)
		createObject(newConfigMap("named", ""))
		builder := newEnforcePolicy(mustNotHave(newManifest("v1", "ConfigMap", formatName("named"))), forbidSelected)
		p := builder.apply().waitUntilBlocked(51)
		p.updateSpec(builder.withAnnotation(policyv1.MaxDeletionsAnnotation, "many")).
			waitForMessage(containSubstrings(`max-deletions is "many"`, "deletion of 51 objects requires approval"))
		p.updateSpec(builder.withAnnotation(policyv1.MaxDeletionsAnnotation, "default")).waitUntilBlocked(51)
		Expect(countDeletes(sharedFixture)).To(BeZero())
		p.updateSpec(builder.withAnnotation(policyv1.MaxDeletionsAnnotation, "51")).waitForState(compliant)
		Expect(newConfigMapCounter(cluster)()).To(BeZero())
	})

	It("count recreates", func() {
		createSelected(cluster, "c", 3)
		newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", "namespace: $NS", "data: {a: '1'}"), selector, "recreateOption: Always")).
			withAnnotation(policyv1.MaxDeletionsAnnotation, "2").apply().waitUntilBlocked(3)
		Expect(countDeletes(sharedFixture)).To(BeZero())
	})

	It("block two Namespaces, and one whose named template has labels", func() {
		createNamespaces("a", "b")
		newEnforcePolicy(mustNotHave(newManifest("v1", "Namespace", ""), "objectSelector: {matchLabels: {spec: $NS}}")).
			apply().waitUntilBlocked(2)
		newEnforcePolicy(mustNotHave(newManifest("v1", "Namespace", "name: $NS-a, labels: {spec: $NS}"))).
			apply().waitUntilBlocked(1).waitForMessage(ContainSubstring(policyv1.Group + "/remove-fields"))
		Expect(countNamespaceDeletes()).To(BeZero())
		newEnforcePolicy(mustNotHave(newManifest("v1", "Namespace", "name: $NS-b"))).apply()
		Eventually(countNamespaceDeletes).Should(Equal(1))
	})

	DescribeTable("keep a set that recent deletions blocked across a restart",
		func(deletesRecord bool) {
			s := newFixture(cluster).startAgent()
			createSelected(cluster, "first", 2)
			p := newEnforcePolicy(forbidSelected).withAnnotation(policyv1.MaxDeletionsAnnotation, "2").applyTo(s).waitUntilCompliant()
			createSelected(cluster, "second", 1)
			p.waitUntilBlocked(1)
			if deletesRecord {
				cluster.Delete(testenv.NewCoreRef("Secret", p.Namespace, string(p.getObject().GetUID())+"-deletions"))
			}
			restartAgent(p)
			p.waitUntilBlocked(1)
			Expect(countDeletes(s)).To(Equal(2))
		},
		Entry("with its Secret", false),
		Entry("without its Secret", true),
	)

	It("count the deletes and prunes before a restart, and delete nothing until they are read", func() {
		s := newFixture(cluster).startAgent()
		createSelected(cluster, "first", 2)
		deleting := newEnforcePolicy(forbidSelected).withAnnotation(policyv1.MaxDeletionsAnnotation, "2").applyTo(s).waitUntilCompliant()
		requireLimited := func(count int) policyBuilder {
			return requireConfigMaps("c", count).withAnnotation(policyv1.MaxDeletionsAnnotation, "2")
		}
		pruning := requireLimited(4).applyTo(s).waitUntilCompliant().updateSpec(requireLimited(2)).waitUntilCompliant()
		Eventually(newConfigMapCounter(cluster)).Should(Equal(2))
		s.agent.Kill()
		createSelected(cluster, "second", 1)
		isRecordRequest := func(r testenv.Request) bool { return strings.HasSuffix(r.Name, "-recent-deletions") }
		removeFault := s.rejectRequests(isRecordRequest, http.StatusInternalServerError)
		s.startAgent()
		deleting.waitForMessage(ContainSubstring("reading the recent deletions"))
		removeFault()
		deleting.waitUntilBlocked(1)
		pruning.updateSpec(requireLimited(1)).waitUntilBlocked(1)
		Expect(countDeletes(s)).To(Equal(4))
	})

	It("delete if the agent may not access Secrets", func() {
		s := newFixture(cluster).startAgent()
		s.rejectRequests(testenv.MatchResource("secrets", "get", "create", "update"), http.StatusForbidden)
		createSelected(cluster, "c", 2)
		newEnforcePolicy(forbidSelected).applyTo(s).waitUntilCompliant()
		Expect(newConfigMapCounter(cluster)()).To(BeZero())
	})

	It("finish an approved set after a restart, and not an object added later, with config-policy-controller's CRD", func() {
		s := newFixture(remote).startAgent()
		remote.EnsureNamespace(ns)
		createSelected(remote, "c", 4)
		p := newEnforcePolicy(forbidSelected).withAnnotation(policyv1.MaxDeletionsAnnotation, "0").applyTo(s).waitUntilBlocked(4)

		output, err := remote.RunCommand("n\n", "approve", p.Name)
		Expect(err).To(HaveOccurred())
		Expect(output).To(containSubstrings("delete v1 ConfigMap $NS/c3\n", "nothing was approved"))
		Expect(p.getObject().GetAnnotations()).NotTo(HaveKey(policyv1.ApprovedDeletionsAnnotation))

		isDelete := matchWrites("configmaps", "delete")
		removeFault := s.rejectRequests(func(r testenv.Request) bool { return isDelete(r) && r.Name == "c0" }, http.StatusForbidden)
		output, err = remote.RunCommand("y\n", "approve", p.Name)
		Expect(err).NotTo(HaveOccurred(), output)
		Eventually(newConfigMapCounter(remote)).Should(Equal(1))
		createSelected(remote, "joined", 1)
		p.waitUntilBlocked(1)
		s.agent.Kill()
		removeFault()
		s.startAgent()
		Eventually(func() *testenv.Object { return remote.Get(newConfigMapRef("c0")) }).Should(BeNil())
		s.waitUntilNoWrites()
		p.waitUntilBlocked(1)
		Expect(remote.Get(newConfigMapRef("joined0"))).NotTo(BeNil())
	})

	It("never show a name that came from a Secret", func() {
		createObject(newSecret("source", "name: confidential-name"), newConfigMap("confidential-name", ""))
		p := newRawPolicy("enforce", "- "+mustNotHave(newManifest("v1", "ConfigMap",
			formatName(`'{{ fromSecret "$NS" "source" "name" | base64dec }}'`)))).
			withAnnotation(policyv1.MaxDeletionsAnnotation, "0").apply().waitUntilBlocked(1)
		Expect(p.newFieldGetter("status")()).NotTo(ContainSubstring("confidential"))
		Expect(p.approveDeletions()).To(And(ContainSubstring("delete v1 ConfigMap"), Not(ContainSubstring("confidential"))))
		Eventually(newConfigMapCounter(cluster)).Should(BeZero())
	})

	It("never show a name that came from a Secret, in a blocked prune", func() {
		createObject(newSecret("source", "name: classified-name"))
		newRawPolicy("enforce", "- "+mustHave(newManifest("v1", "ConfigMap",
			formatName(`'{{ fromSecret "$NS" "source" "name" | base64dec }}'`)))).withPruning("DeleteAll").apply().waitUntilCompliant().
			updateSpec(requireConfigMaps("c", 0).withAnnotation(policyv1.MaxDeletionsAnnotation, "0")).waitUntilBlocked(1).
			waitForMessage(Not(ContainSubstring("classified")))
	})

	It("report a protected object instead of deleting or recreating it", func() {
		createObject(newManifest("v1", "ConfigMap", formatName("forbidden")+", "+protection),
			newManifest("v1", "ConfigMap", formatName("immutable")+", "+protection, "immutable: true"))
		newEnforcePolicy(mustHave(newConfigMap("immutable", "a: '1'"), "recreateOption: IfRequired")).apply().
			waitForViolation("K8s deletion protection", "is not recreated")
		p := newEnforcePolicy(mustNotHave(newManifest("v1", "ConfigMap", formatName("forbidden")))).apply().
			waitForViolation("K8s deletion protection", "is not deleted", policyv1.DeletionProtectionAnnotation)
		Expect(countDeletes(sharedFixture)).To(BeZero())
		cluster.Patch(newConfigMapRef("forbidden"), "metadata: {annotations: null}")
		p.waitForState(compliant)
	})

	It("release a protected object instead of pruning it, even if the policy has not observed the annotation", func() {
		p := requireConfigMaps("c", 3).withIntervals("1h", "1h").apply().waitForState(compliant)
		cluster.Patch(newConfigMapRef("c2"), "metadata: {"+protection+"}")
		p.updateSpec(requireConfigMaps("c", 2).withIntervals("1h", "1h")).waitForState(compliant)
		Expect(decodeInventory(cluster.Get(p.getInventoryRef()).Field("data").Map()[inventoryKey].Str)).NotTo(ContainSubstring(`"c2"`))
		cluster.Patch(newConfigMapRef("c1"), "metadata: {"+protection+"}")
		p.deleteAndWait()
		Expect(cluster.Get(newConfigMapRef("c0"))).To(BeNil())
		Expect(newConfigMapCounter(cluster)()).To(Equal(2))
	})
})
