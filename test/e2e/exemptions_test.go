package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A PolicyExemption", func() {
	const exemptReason = "Resource is exempt"
	distantExpiry := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	const exemptPhrase = "exempted by PolicyExemption $NS until 2100-01-01T00:00:00Z"

	// exemptObjects creates the exemption $NS for the policy of the same name, which need not exist yet.
	exemptObjects := func(s *fixture, patterns string) testenv.Ref {
		GinkgoHelper()
		return cluster.ExemptPolicy(testenv.NewConfigurationPolicyRef(s.policyNamespace, ns), ns, distantExpiry, expandNamespace(patterns))
	}
	reasonPath := func(name string) string { return `relatedObjects.#(object.metadata.name=="` + name + `").reason` }
	countExempt := func(p policy) func() float64 {
		return func() float64 {
			return p.fixture.agent.ScrapeMetrics("config_policy_exempt_violations", "policy", p.Name).Sum()
		}
	}
	createLabeled := func(names ...string) {
		for _, name := range names {
			createObject(newManifest("v1", "ConfigMap", formatName(name)+", labels: {old: 'yes'}", "data: {a: old}"))
		}
	}
	labeled := newManifest("v1", "ConfigMap", "namespace: $NS, labels: {old: 'yes'}")

	It("stops every kind of write until it is deleted", func() {
		createObject(newConfigMap("x-patch", "a: old"), newConfigMap("x-delete", ""), newConfigMap("x-same", "a: new"))
		original := cluster.Get(createObject(newConfigMap("x-recreate", "a: old")))
		exemption := exemptObjects(sharedFixture, "{kind: ConfigMap, apiGroup: '', namespace: $NS, name: 'x-*'}")
		p := newEnforcePolicy(mustHave(newConfigMap("x-create", "a: new")), mustHave(newConfigMap("x-patch", "a: new")),
			mustHave(newConfigMap("x-recreate", "a: new"), "recreateOption: Always"), mustNotHave(newConfigMap("x-delete", "")),
			mustHave(newConfigMap("x-same", "a: new"))).applyWithName(sharedFixture, ns).waitUntilCompliant()
		p.waitForMessage(HavePrefix(formatNotification("x-create", exemptPhrase) + "; "))
		for _, name := range []string{"x-create", "x-patch", "x-recreate", "x-delete"} {
			p.waitForStatus(reasonPath(name), exemptReason)
		}
		p.waitForStatus(reasonPath("x-same"), "Resource found as expected").waitForStatus("violations", "0")
		Expect(p.getHistory()).To(HaveLen(1))
		Expect(countExempt(p)()).To(Equal(4.0))
		Expect(sharedFixture.countRequests(matchWrites("configmaps"))).To(BeZero())

		cluster.Delete(exemption)
		for _, name := range []string{"x-create", "x-patch", "x-recreate"} {
			cluster.WaitForField(newConfigMapRef(name), "data.a", "new")
		}
		Eventually(newObjectGetter(newConfigMapRef("x-delete"))).Should(BeNil())
		Expect(cluster.Get(original.Ref()).GetUID()).NotTo(Equal(original.GetUID()))
		Eventually(countExempt(p)).Should(BeZero())
	})

	DescribeTable("exempts only the objects that it selects",
		func(template, violation string) {
			createLabeled("a", "b")
			p := newInformPolicy(template).applyWithName(sharedFixture, ns).waitForStatus("violations", "2")
			exemptObjects(sharedFixture, "{name: a}, {kind: Secret}, {namespace: other}")
			p.waitForMessage(HavePrefix("NonCompliant; violation - configmaps [b] "+violation)).
				waitForMessage(HaveSuffix(expandNamespace("; configmaps [a] "+exemptPhrase+" in namespace $NS"))).
				waitForStatus(reasonPath("a"), exemptReason).waitForStatus("violations", "1")
			exemption := exemptObjects(sharedFixture, "{namespace: $NS}")
			p.waitForMessage(formatNotification("a, b", exemptPhrase))
			cluster.Delete(exemption)
			p.waitForStatus("violations", "2").waitForMessage(Not(ContainSubstring("exempted")))
		},
		Entry("with an objectSelector", mustHave(newManifest("v1", "ConfigMap", "namespace: $NS", "data: {a: new}"),
			"objectSelector: {matchLabels: {old: 'yes'}}"), "found but not as specified"),
		Entry("without a name", mustNotHave(labeled), "found"),
		Entry("with rules", mustHave(newManifest("v1", "ConfigMap", "namespace: $NS"),
			`validations: [{expression: "object.data.a == 'new'"}]`), "failed validation"),
	)

	It("exempts an unnamed musthave template only if it covers every name", func() {
		exemptObjects(sharedFixture, "{name: a}")
		p := newInformPolicy(mustHave(labeled)).applyWithName(sharedFixture, ns).waitForState(nonCompliant)
		exemptObjects(sharedFixture, "{namespace: $NS}")
		p.waitForMessage("Compliant; notification - configmaps " + exemptPhrase + " in namespace $NS")
	})

	DescribeTable("is evaluated again when it expires",
		func(interval string) {
			expiresAt := time.Now().Add(3 * time.Second).Truncate(time.Second)
			exemption := cluster.ExemptPolicy(testenv.NewConfigurationPolicyRef(sharedFixture.policyNamespace, ns), ns, expiresAt, "{name: a}")
			newEnforcePolicy(mustHave(newConfigMap("a", "a: new"))).withIntervals(interval, interval).applyWithName(sharedFixture, ns)
			created := cluster.WaitForField(newConfigMapRef("a"), "data.a", "new")
			Expect(created.GetCreationTimestamp().Time).To(BeTemporally(">=", expiresAt))
			cluster.WaitForField(exemption, "status.state", "Expired")
		},
		Entry("in watch mode", "watch"), Entry("between polls", "1h"), Entry("under never", "never"),
	)

	It("reevaluates only what it selects", func() {
		createLabeled("a", "b")
		templates := []string{mustHave(newConfigMap("a", "a: new")), mustHave(newConfigMap("b", "a: new"))}
		other := newInformPolicy(templates...).apply().waitForState(nonCompliant)
		p := newInformPolicy(templates...).applyWithName(sharedFixture, ns).waitForState(nonCompliant)
		countComparisons := func() float64 {
			return sharedFixture.agent.ScrapeMetrics("compare_objects_evaluation_total",
				"config_policy_name", ns, "object", "configmaps.b").Sum()
		}
		sharedFixture.waitUntilNoWrites()
		evaluationCount, comparisonCount := other.countEvaluations(), countComparisons()
		Expect(comparisonCount).To(BeNumerically(">", 0))
		exemptObjects(sharedFixture, "{name: a}")
		p.waitForStatus(reasonPath("a"), exemptReason)
		Expect(other.countEvaluations()).To(Equal(evaluationCount))
		Expect(countComparisons()).To(Equal(comparisonCount))
	})

	It("keeps the policy's claim on the object", func() {
		exemptObjects(sharedFixture, "{name: a}")
		createObject(newConfigMap("a", "a: edited"))
		p := newEnforcePolicy(mustHave(newConfigMap("a", "a: new"))).applyWithName(sharedFixture, ns).waitUntilCompliant()
		newEnforcePolicy(mustNotHave(newConfigMap("a", ""))).apply().waitForViolation("K8s conflicting policies", p.Name)
		p.waitForStatus(reasonPath("a"), exemptReason)
		Expect(cluster.Get(newConfigMapRef("a")).Field("data.a").Str).To(Equal("edited"))
	})

	It("keeps a deleted policy until its exempt objects are deleted or no longer exempt", func() {
		p := newEnforcePolicy(mustHave(newConfigMap("a", "")), mustHave(newConfigMap("b", "")), mustHave(newConfigMap("c", ""))).
			withPruning("DeleteIfCreated").applyWithName(sharedFixture, ns).waitUntilCompliant()
		exemptObjects(sharedFixture, "{name: a}, {name: b}")
		cluster.Delete(newConfigMapRef("b"))
		p.waitForStatus(reasonPath("b"), exemptReason)
		cluster.Delete(p.Ref)
		Eventually(p.newFieldGetter("status.history.0.message")).Should(And(HavePrefix("Terminating"),
			containSubstrings(`"a" in namespace $NS (`+exemptPhrase+")"), Not(ContainSubstring(`"b"`))))
		Expect(cluster.Get(newConfigMapRef("a"))).NotTo(BeNil())
		Expect(cluster.Get(newConfigMapRef("c"))).To(BeNil())
		exemptObjects(sharedFixture, "{name: b}")
		Eventually(p.getObject).Should(BeNil())
		Expect(cluster.Get(newConfigMapRef("a"))).To(BeNil())
	})

	// The CRD on remote lacks the status fields that this agent adds.
	It("persists across restarts of a hosted agent, and keeps an object that it covers in the inventory", func() {
		s := newFixture(remote)
		startAgent := func() { s.startAgent("--target-kubeconfig-path=" + cluster.Kubeconfig) }
		startAgent()
		buildPolicy := func(templates ...string) policyBuilder {
			return newEnforcePolicy(append(templates, mustHave(newConfigMap("drifted", "a: new")))...).
				withPruning("DeleteIfCreated").withIntervals("1h", "1h")
		}
		p := buildPolicy(mustHave(newConfigMap("stale", "")), mustHave(newConfigMap("pruned", ""))).
			applyWithName(s, ns).waitForState(compliant)
		exemption := exemptObjects(s, "{name: stale}, {name: drifted}")
		s.agent.Stop()
		cluster.Patch(newConfigMapRef("drifted"), "data: {a: edited}")
		p.updateSpec(buildPolicy())

		By("starting with an active exemption")
		startAgent()
		p.waitForStatus(reasonPath("drifted"), exemptReason)
		Expect(cluster.Get(newConfigMapRef("pruned"))).To(BeNil())
		Expect(cluster.Get(newConfigMapRef("stale"))).NotTo(BeNil())
		Expect(cluster.Get(newConfigMapRef("drifted")).Field("data.a").Str).To(Equal("edited"))

		By("starting after it has expired")
		s.agent.Kill()
		cluster.Patch(exemption, "spec: {expiresAt: '2000-01-01T00:00:00Z'}")
		startAgent()
		cluster.WaitForField(newConfigMapRef("drifted"), "data.a", "new")
		Eventually(newObjectGetter(newConfigMapRef("stale"))).Should(BeNil())
	})
})
