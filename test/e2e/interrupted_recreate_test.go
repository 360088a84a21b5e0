package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A recreate", func() {
	const reason = "K8s update template error"
	createOriginal := func(name string) testenv.Ref {
		return createObject(newManifest("v1", "ConfigMap", formatName(name)+", labels: {pick: me}", "immutable: true", "data: {a: old}"))
	}
	selectorTemplate := mustHave(newManifest("v1", "ConfigMap", "namespace: $NS", "data: {a: new}"),
		"objectSelector: {matchLabels: {pick: me}}", "recreateOption: IfRequired")
	getRecordRef := func(p policy) testenv.Ref {
		return testenv.NewCoreRef("Secret", p.Namespace, string(p.getObject().GetUID())+"-recreating")
	}
	rejectCreates := func(s *fixture) (removeFault func()) {
		return s.rejectRequests(matchWrites("configmaps", "create"), http.StatusInternalServerError)
	}

	It("of a selected object is finished after failed creates, a crash and an edit of the policy", func() {
		s, settings := newFixture(cluster).startAgent(), createOriginal("settings")
		removeFault := rejectCreates(s)
		p := newEnforcePolicy(selectorTemplate).withIntervals("1h", "1h").applyTo(s).waitForViolation(reason, "[settings]", "failed to recreate")
		Expect(cluster.Get(settings)).To(BeNil())
		s.agent.Kill()
		p.updateSpec(newEnforcePolicy().withIntervals("1h", "1h"))
		s.startAgent()
		p.waitForViolation(reason, "[settings]", "failed to recreate")
		Expect(p.getHistory()).NotTo(ContainElement(HavePrefix(compliant)))

		removeFault()
		p.waitForState(compliant)
		Expect(cluster.Get(settings).Field("data.a").Str).To(Equal("new"))
		Expect(p.getObject().GetFinalizers()).To(BeEmpty())
		Expect(cluster.Get(getRecordRef(p))).To(BeNil())
	})

	It("is finished before the policy is deleted", func() {
		settings, removeFault := createOriginal("settings"), rejectCreates(sharedFixture)
		p := newEnforcePolicy(selectorTemplate).apply().waitForViolation(reason, "failed to recreate")
		cluster.Delete(p.Ref)
		removeFault()
		Eventually(p.getObject).Should(BeNil())
		Expect(cluster.Get(settings).Field("data.a").Str).To(Equal("new"))
	})

	It("that another agent started does not block the deletion of the policy", func() {
		p := newEnforcePolicy(selectorTemplate).apply().waitUntilCompliant()
		cluster.Patch(p.Ref, "metadata: {finalizers: [recreate.policy.open-cluster-management.io/0123]}")
		p.deleteAndWait()
	})

	It("keeps the original until the replacement is stored", func() {
		settings := createOriginal("settings")
		removeFault := sharedFixture.rejectRequests(testenv.MatchResource("secrets", "create"), http.StatusInternalServerError)
		p := newEnforcePolicy(selectorTemplate).apply().waitForViolation(reason, "storing the replacement")
		Expect(cluster.Get(settings).Field("data.a").Str).To(Equal("old"))
		removeFault()
		p.waitUntilCompliant()
		Expect(cluster.Get(settings).Field("data.a").Str).To(Equal("new"))
	})

	It("of more objects than one batch holds replaces all of them", func() {
		for _, index := range listIndexes(70) {
			createOriginal("item-" + index)
		}
		newEnforcePolicy(selectorTemplate).withAnnotation(policyv1.MaxDeletionsAnnotation, "70").apply().waitUntilCompliant()
		Expect(cluster.List(newConfigMapRef(""))).To(And(HaveLen(70),
			HaveEach(WithTransform(func(o *testenv.Object) string { return o.Field("data.a").Str }, Equal("new")))))
	})

	It("does not make an adopted object the policy's own after a crash", func() {
		s, settings := newFixture(cluster).startAgent(), createOriginal("settings")
		removeFault := rejectCreates(s)
		p := newEnforcePolicy(mustHave(newConfigMap("settings", "a: new"), "recreateOption: IfRequired")).
			withPruning("DeleteIfCreated").applyTo(s).waitForState(nonCompliant)
		s.agent.Kill()
		removeFault()
		isRecordRead := func(r testenv.Request) bool { return strings.HasSuffix(r.Name, "-recreating") }
		removeFault = s.rejectRequests(isRecordRead, http.StatusBadGateway)
		s.startAgent()
		p.waitForViolation(reason, "reading the pending recreates")
		removeFault()
		p.waitUntilCompliant().waitForStatus("relatedObjects.0.properties.createdByPolicy", "false").deleteAndWait()
		Expect(cluster.Get(settings).Field("data.a").Str).To(Equal("new"))
	})

	It("whose stored replacement was modified creates nothing and is a violation", func() {
		s, settings := newFixture(cluster).startAgent(), createOriginal("settings")
		removeFault := rejectCreates(s)
		p := newEnforcePolicy(selectorTemplate).applyTo(s).waitForViolation(reason, "failed to recreate")
		s.agent.Kill()
		removeFault()
		for digest := range cluster.Get(getRecordRef(p)).Field("data").Map() {
			cluster.Patch(getRecordRef(p), "stringData: {'"+digest+"': modified}")
		}
		s.startAgent()
		p.waitForViolation(reason, "it was deleted or modified")
		Expect(cluster.Get(settings)).To(BeNil())
		cluster.Patch(p.Ref, "metadata: {finalizers: null}")
		p.waitUntilCompliant()
	})
})
