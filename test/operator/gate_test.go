package operator

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/operator/olm"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Windows and exemptions", func() {
	haveDeferral := func() OmegaMatcher { return HaveSuffix("; enforcement is deferred by EnforcementWindow " + ns) }
	newPolicyRef := func(s *agentFixture, name string) testenv.Ref { return testenv.Ref{Namespace: s.namespace, Name: name} }

	It("defer an installation and an approval, across a restart", func() {
		s := newAgentFixture(cluster).start()
		window := cluster.FreezePolicy(newPolicyRef(s, ns), ns, false)
		p := s.applyPolicy(ns, "").waitForCondition("Compliant", "False")
		Expect(p.pollCondition("Compliant")()).To(haveDeferral())
		Expect(s.agent.ScrapeMetrics("config_policy_deferred_writes").Sum()).To(Equal(2.0))
		Expect(s.listWrites()).To(BeEmpty())
		cluster.Delete(window)
		waitForSubscription(pkg)

		cluster.FreezePolicy(p.Ref, ns, false)
		s.agent.Stop()
		plan := driver.Resolve(ns, newBundle("v1"))
		s.start()
		Eventually(p.pollCondition("Compliant")).Should(And(ContainSubstring("is available for approval"), haveDeferral()))
		Expect(cluster.Get(plan.Ref).Field("spec.approved").Bool()).To(BeFalse())
		cluster.Delete(window)
		driver.Install(plan)
		p.waitUntilCompliant()
		Expect(p.pollCondition("Compliant")()).NotTo(ContainSubstring("deferred"))
	})

	It("defer a shared InstallPlan while one of its policies may not write", func() {
		other := pkg + "-b"
		driver.PublishPackage(other, "")
		first := applyPolicy("")
		second := sharedAgent.applyPolicy(ns+"-b", "subscription: {name: $PKG-b, namespace: $NS}")
		waitForSubscription(pkg)
		waitForSubscription(other)
		window := cluster.FreezePolicy(second.Ref, ns, false)
		plan := driver.Resolve(ns, newBundle("v1"), olm.Bundle{Package: other, Version: "v1"})
		Eventually(first.pollCondition("Compliant")).Should(haveDeferral())
		Expect(cluster.Get(plan.Ref).Field("spec.approved").Bool()).To(BeFalse())
		cluster.Delete(window)
		driver.Install(plan)
		first.waitUntilCompliant()
	})

	It("keep an exempt Subscription, and its OperatorGroup, from removal", func() {
		preinstallOperator()
		exemption := cluster.ExemptPolicy(newPolicyRef(sharedAgent, ns), ns, time.Now().Add(time.Hour), "{kind: Subscription}")
		p := applyPolicy("complianceType: mustnothave, operatorGroup: {name: own}, removalBehavior: {clusterServiceVersions: Keep}").
			waitForCondition("SubscriptionCompliant",
				"True SubscriptionExempt: the Subscription is present (exempted by PolicyExemption $NS ").
			waitUntilCompliant()
		Expect(p.pollField(`status.relatedObjects.#(object.kind=="Subscription").reason`)()).To(Equal("Resource is exempt"))
		Expect(p.agent.ScrapeMetrics("config_policy_exempt_violations", "policy", ns).Sum()).To(Equal(1.0))
		Expect(p.listWrites()).To(BeEmpty())
		cluster.Delete(exemption)
		p.waitForCondition("SubscriptionCompliant", "True SubscriptionNotPresent")
		Eventually(listGroups).Should(BeEmpty())
	})

	It("create no Subscription while its missing OperatorGroup is exempt", func() {
		cluster.ExemptPolicy(newPolicyRef(sharedAgent, ns), ns, time.Now().Add(time.Hour), "{kind: OperatorGroup}")
		p := applyPolicy("").waitForCondition("OperatorGroupCompliant", "True OperatorGroupExempt").
			waitForCondition("SubscriptionCompliant", "False SubscriptionMissing")
		Expect(p.listWrites()).To(BeEmpty())
	})
})
