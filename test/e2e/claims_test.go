package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A policy's claim on an object", func() {
	const conflictReason = "K8s conflicting policies"
	requireValue := func(value string) string { return mustHave(newConfigMap("settings", "a: '"+value+"'")) }
	forbid := newEnforcePolicy(mustNotHave(newConfigMap("settings", "")))
	isDelete := func() testenv.RequestMatcher { return matchWrites("configmaps", "delete") }
	restartAgent := func(s *fixture) {
		s.waitUntilNoWrites()
		s.agent.Kill()
		s.startAgent()
	}

	DescribeTable("blocks deletes and patches after a restart",
		func(interval string) {
			s := newFixture(cluster).startAgent()
			holder := newEnforcePolicy(requireValue("1")).withIntervals(interval, interval).applyTo(s).waitForState(compliant)
			blocked := forbid.applyTo(s).waitForViolation(conflictReason, holder.Name)
			s.agent.Kill()
			s.proxy.ClearRequests()
			blocked.updateSpec(forbid.withSpec("severity: high"))
			patchPolicy := newEnforcePolicy(requireValue("2")).applyTo(s)
			s.startAgent()
			blocked.waitForViolation(conflictReason, "is contested")
			patchPolicy.waitForViolation(conflictReason, holder.Name, "data.a").deleteAndWait()
			Expect(s.countRequests(matchWrites("configmaps"))).To(BeZero())

			holder.deleteAndWait()
			Eventually(newObjectGetter(newConfigMapRef("settings"))).Should(BeNil())
		},
		Entry("with a long interval", "1h"),
		Entry("with the interval never", "never"),
	)

	It("persists across edits and a restart, until the policy evaluates without it", func() {
		s := newFixture(cluster).startAgent()
		holder := newEnforcePolicy(requireValue("1")).applyTo(s).waitUntilCompliant()
		blocked := forbid.applyTo(s).waitForViolation(conflictReason, holder.Name)
		for _, edited := range []policyBuilder{
			newEnforcePolicy(requireValue("2")),
			newRawPolicy("enforce", "- ["),
			newEnforcePolicy(mustHave(newConfigMap("settings", `a: '{{ fail "no" }}'`))),
			newEnforcePolicy(mustHave(newGadget("g", ""))),
		} {
			holder.updateSpec(edited).waitForState(nonCompliant)
		}
		restartAgent(s)
		blocked.updateSpec(forbid.withSpec("severity: high")).waitForViolation(conflictReason, holder.Name)
		Expect(s.countRequests(isDelete())).To(BeZero())

		holder.updateSpec(newEnforcePolicy(mustHave(newConfigMap("other", ""))))
		Eventually(newObjectGetter(newConfigMapRef("settings"))).Should(BeNil())
	})

	It("is derived from the name in a template that fails to render", func() {
		s := newFixture(cluster)
		createObject(newConfigMap("settings", ""), newConfigMap("obsolete", ""))
		holder := newEnforcePolicy(mustHave(newConfigMap("settings", `a: '{{ fail "no" }}'`))).applyTo(s)
		blocked := forbid.applyTo(s)
		unrelated := newEnforcePolicy(mustNotHave(newConfigMap("obsolete", ""))).applyTo(s)
		s.startAgent()
		blocked.waitForViolation(conflictReason, holder.Name)
		unrelated.waitUntilCompliant()
		Expect(s.countRequests(isDelete())).To(Equal(1))
	})

	It("ends when the namespaceSelector stops matching its last namespace", func() {
		newTierPolicy := func(tier string) policyBuilder {
			return newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", "name: settings", "data: {tier: "+tier+"}"))).
				withSpec("namespaceSelector: {matchLabels: {$NS: " + tier + "}}")
		}
		setTier := func(tier string) {
			cluster.Patch(testenv.NewCoreRef("Namespace", "", ns), "metadata: {labels: {"+ns+": "+tier+"}}")
		}
		setTier("gold")
		newTierPolicy("gold").apply().waitUntilCompliant()
		silver := newTierPolicy("silver").apply().waitForState(nonCompliant)
		setTier("silver")
		silver.waitUntilCompliant()
		Expect(cluster.Get(newConfigMapRef("settings")).Field("data.tier").Str).To(Equal("silver"))
	})

	It("ends when the policy only informs", func() {
		holder := newEnforcePolicy(requireValue("1")).apply().waitUntilCompliant()
		blocked := forbid.apply().waitForViolation(conflictReason)
		holder.updateSpec(newInformPolicy(requireValue("1")))
		blocked.waitUntilCompliant()
	})

	It("prevents pruning by another policy, also after a restart", func() {
		s := newFixture(cluster).startAgent()
		bothTemplates := []string{requireValue("1"), mustHave(newConfigMap("second", "a: '1'"))}
		pruning := newEnforcePolicy(bothTemplates...).withPruning("DeleteIfCreated").applyTo(s).waitUntilCompliant()
		newEnforcePolicy(bothTemplates...).withIntervals("never", "never").applyTo(s).waitForState(compliant)
		pruning.updateSpec(newEnforcePolicy(bothTemplates[0]).withPruning("DeleteIfCreated")).waitUntilCompliant()
		s.agent.Kill()
		cluster.Delete(pruning.Ref)
		s.startAgent()
		Eventually(pruning.getObject).Should(BeNil())
		Expect(s.countRequests(isDelete())).To(BeZero())
	})

	It("does not prevent pruning if both policies are deleted together", func() {
		builder := newEnforcePolicy(requireValue("1")).withPruning("DeleteIfCreated")
		creator := builder.apply().waitUntilCompliant()
		adoptingPolicy := builder.apply().waitUntilCompliant()
		cluster.Delete(creator.Ref)
		Consistently(creator.getObject, "300ms").ShouldNot(BeNil())
		adoptingPolicy.deleteAndWait()
		Eventually(creator.getObject).Should(BeNil())
		Expect(cluster.Get(newConfigMapRef("settings"))).To(BeNil())
	})

	It("prevents pruning by the same policy after the CRD's scope changes", func() {
		s := newFixture(cluster).startAgent()
		crd := createObject(newGadgetCRD())
		p := newEnforcePolicy(mustHave(newGadget("g", ""))).withPruning("DeleteAll").applyTo(s).waitUntilCompliant()
		s.agent.Kill()
		cluster.Delete(crd)
		Eventually(newObjectGetter(crd)).Should(BeNil())
		createObject(newCRD("Gadget", "$NS.example.com", "v1", "Cluster"))
		s.startAgent()
		p.waitForStatus("relatedObjects.0.object.metadata.namespace", BeEmpty()).waitUntilCompliant()
		s.waitUntilNoWrites()
		Expect(s.countRequests(testenv.MatchResource("gadgets", "create"))).To(Equal(2))
		Expect(s.countRequests(testenv.MatchResource("gadgets", "delete"))).To(BeZero())
	})
})
