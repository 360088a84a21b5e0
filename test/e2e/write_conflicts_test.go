package e2e

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Write conflicts", func() {
	const policyConflictReason, writeConflictReason = "K8s conflicting policies", "K8s conflicting writer"
	requireValue := func(value string) string { return mustHave(newConfigMap("settings", "a: '"+value+"'")) }
	newConflictGaugeGetter := func(p policy) func() float64 {
		return func() float64 {
			return sharedFixture.agent.ScrapeMetrics("config_policy_fights", "policy", p.Name).Sum()
		}
	}

	It("between two policies are reported on both, stop the writes, and end when one is deleted", func() {
		first := newEnforcePolicy(requireValue("1")).apply().waitUntilCompliant()
		second := newEnforcePolicy(requireValue("2")).apply()
		first.waitForViolation(policyConflictReason, second.Name, "data.a")
		second.waitForViolation(policyConflictReason, first.Name, "data.a")
		sharedFixture.waitUntilNoWrites()
		second.deleteAndWait()
		first.waitUntilCompliant()
		expectDriftRepair(cluster, "settings")
	})

	It("between two templates of one policy are reported and stop the writes", func() {
		p := newEnforcePolicy(requireValue("1"), requireValue("2")).apply().waitForViolation(policyConflictReason, "data.a").
			waitForStatus("compliancyDetails.1.conditions.0.reason", policyConflictReason)
		sharedFixture.waitUntilNoWrites()
		p.updateSpec(newEnforcePolicy(requireValue("1"))).waitUntilCompliant()
		expectDriftRepair(cluster, "settings")
	})

	It("between musthave and mustnothave stop the writes", func() {
		first := newEnforcePolicy(requireValue("1")).apply().waitUntilCompliant()
		newEnforcePolicy(mustNotHave(newConfigMap("settings", ""))).apply().waitForViolation(policyConflictReason, first.Name)
		sharedFixture.waitUntilNoWrites()
	})

	It("are not reported for compatible or inform policies on the same object", func() {
		first := newEnforcePolicy(requireValue("1")).apply().waitUntilCompliant()
		second := newEnforcePolicy(mustHave(newConfigMap("settings", "a: '1', b: '2'"))).apply().waitUntilCompliant()
		newInformPolicy(requireValue("3")).apply().waitForMessage(formatViolation("settings", "found but not as specified"))
		expectDriftRepair(cluster, "settings")
		Expect(slices.Concat(first.waitUntilCompliant().getHistory(), second.waitUntilCompliant().getHistory())).
			NotTo(ContainElement(ContainSubstring("conflict")))
	})

	It("are not reported for a user who edits an object a few times", func() {
		p := newEnforcePolicy(requireValue("1")).apply().waitUntilCompliant()
		for range 5 {
			expectDriftRepair(cluster, "settings")
		}
		p.waitUntilCompliant()
		Expect(p.listEventMessages()).NotTo(ContainElement(ContainSubstring("data.a")))
		Expect(newConflictGaugeGetter(p)()).To(BeZero())
	})

	It("with another controller are reported and rate-limited, and end when it stops", func() {
		p := newEnforcePolicy(requireValue("1"), mustHave(newConfigMap("unrelated", "a: '1'"))).apply().waitUntilCompliant()
		settings := newConfigMapRef("settings")
		revertRepair := func() {
			if cluster.NewFieldGetter(settings, "data.a")() == "1" {
				cluster.PatchAs("other-operator", settings, "data: {a: theirs}")
			}
		}
		Eventually(func() string {
			revertRepair()
			return p.newStatusGetter("compliancyDetails.0.conditions.0.reason")()
		}).Should(Equal(writeConflictReason))
		p.waitForViolation(writeConflictReason, "other-operator", "data.a")
		Eventually(newConflictGaugeGetter(p)).Should(Equal(1.0))

		By("backing off for that object only")
		before := sharedFixture.countRequests(matchWrites("configmaps"))
		Consistently(func() int {
			revertRepair()
			return sharedFixture.countRequests(matchWrites("configmaps")) - before
		}, "1500ms").Should(BeNumerically("<=", 3))
		expectDriftRepair(cluster, "unrelated")

		p.waitUntilCompliant()
		Eventually(newConflictGaugeGetter(p)).Should(BeZero())
		expectDriftRepair(cluster, "settings")
	})
})
