package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("An upgrade of the agent", func() {
	settings := mustHave(newConfigMap("settings", "a: '1'"))
	applyMixedPolicies := func(s *fixture) {
		createObject(newWidget("db", "size: 5"))
		newEnforcePolicy(settings).withPruning("DeleteIfCreated").applyTo(s).waitUntilCompliant()
		newInformPolicy(mustHave(newWidget("db", "size: 1"))).applyTo(s).waitForState(nonCompliant)
		newInformPolicy(mustHave(newGadget("g", ""))).applyTo(s).waitForState(nonCompliant)
	}

	It("writes nothing after a restart", func() {
		s := newFixture(cluster).startAgent()
		applyMixedPolicies(s)
		s.waitUntilNoWrites()
		Expect(s.agent.Stop()).To(BeZero())
		before := s.countWrites()
		s.startAgent()
		Eventually(s.agent.ScrapeMetrics).WithArguments("cluster_policy_governance_info").Should(HaveLen(3))
		Consistently(s.countWrites).Should(Equal(before))
	})

	It("stops writing with two concurrent agents", func() {
		s := newFixture(cluster).startAgent().startAgent()
		applyMixedPolicies(s)
		expectDriftRepair(cluster, "settings")
		s.waitUntilNoWrites()
		Expect(s.countRequests(testenv.MatchResource("customresourcedefinitions", "create", "update", "patch"))).To(BeZero())
	})

	It("does not loop over a CRD that drops the added status fields", func() {
		s := newFixture(remote).startAgent()
		remote.EnsureNamespace(ns)
		remote.Apply(expandNamespace(newConfigMap("settings", "a: '2'")))
		p := newInformPolicy(settings).applyTo(s).waitForMessage(formatViolation("settings", "found but not as specified")).
			waitForStatus("violations", BeEmpty())
		s.waitUntilNoWrites()
		before := s.countWrites()
		remote.Patch(newConfigMapRef("settings"), "data: {b: unrelated}")
		Consistently(s.countWrites).Should(Equal(before))
		s.agent.Stop()
		s.startAgent()
		Eventually(p.countEvaluations).ShouldNot(BeZero())
		Consistently(s.countWrites).Should(Equal(before))
	})

	It("replaces config-policy-controller without a new Event, and prunes the objects that it created", func() {
		s := newFixture(remote)
		remote.EnsureNamespace(ns)
		created := remote.Get(remote.Apply(expandNamespace(newConfigMap("settings", "a: '1'"))))
		p := newEnforcePolicy(settings).withPruning("DeleteIfCreated").applyTo(s)
		remote.Patch(p.Ref, "metadata: {finalizers: ["+policyv1.PruneFinalizer+"]}")
		remote.PatchStatus(p.Ref, expandNamespace(fmt.Sprintf(`{status: {
			compliant: Compliant, lastEvaluated: "2026-01-02T03:04:05Z", lastEvaluatedGeneration: 1,
			compliancyDetails: [{Compliant: Compliant, Validity: {}, conditions: [{
				type: notification, status: "True", lastTransitionTime: "2026-01-02T03:04:05Z", reason: %q,
				message: "configmaps [settings] found as specified in namespace $NS"}]}],
			relatedObjects: [{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $NS}},
				compliant: Compliant, reason: Resource found as expected, properties: {createdByPolicy: true, uid: %q}}],
			history: [{lastTimestamp: "2026-01-02T03:04:05.678901Z", message: %q}]}}`,
			"K8s `must have` object already exists", created.GetUID(), formatNotification("settings", "found as specified"))))

		s.startAgent()
		Eventually(p.countEvaluations).ShouldNot(BeZero())
		Consistently(p.listEventMessages).Should(BeEmpty())
		Expect(p.getHistory()).To(HaveLen(1))
		Expect(s.countRequests(matchWrites("configmaps"))).To(BeZero())
		p.waitForStatus("relatedObjects.0.properties.createdByPolicy", "true").deleteAndWait()
		Expect(remote.Get(created.Ref())).To(BeNil())
	})
})
