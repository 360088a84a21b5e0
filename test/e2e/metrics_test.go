package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Metrics", func() {
	settings := mustHave(newConfigMap("settings", "a: '1'"))
	newMetricGetter := func(name string, labels ...string) func() []float64 {
		return func() []float64 { return sharedFixture.agent.ScrapeMetrics(name, labels...).Values() }
	}

	It("report the compliance state in one series, and are deleted with the policy", func() {
		p := newInformPolicy(settings).withSpec("severity: low").apply()
		getComplianceValues := newMetricGetter("cluster_policy_governance_info", "kind", "ConfigurationPolicy", "policy", p.Name,
			"policy_namespace", p.Namespace)
		Eventually(getComplianceValues).Should(ConsistOf(1.0))
		createObject(newConfigMap("settings", "a: '1'"))
		Eventually(getComplianceValues).Should(ConsistOf(0.0))
		Eventually(p.countEvaluations).Should(BeNumerically(">=", 2))
		Eventually(newMetricGetter("config_policy_evaluation_seconds_total", "name", p.Name)).Should(ConsistOf(BeNumerically(">", 0)))
		Eventually(newMetricGetter("compare_objects_evaluation_total", "config_policy_name", p.Name, "namespace", ns, "object",
			"configmaps.settings")).
			Should(ConsistOf(BeNumerically(">=", 1)))

		p.updateSpec(newInformPolicy(settings).withSpec("severity: high"))
		Eventually(newMetricGetter("cluster_policy_governance_info", "policy", p.Name, "severity", "high")).Should(HaveLen(1))
		Expect(getComplianceValues()).To(HaveLen(1))
		p.deleteAndWait()
		Eventually(sharedFixture.agent.ScrapeMetricsText).ShouldNot(ContainSubstring(p.Name))
	})

	It("count an unknown kind as a user error", func() {
		p := newInformPolicy(mustHave(newGadget("g", ""))).apply()
		Eventually(newMetricGetter("policy_user_errors_total", "policy", p.Name, "template", p.Name, "type", "no-object-CRD")).
			Should(ConsistOf(BeNumerically(">=", 1)))
	})
})
