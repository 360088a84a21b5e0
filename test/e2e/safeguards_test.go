package e2e

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The agent", func() {
	getUID := func(ref testenv.Ref) string { return cluster.NewFieldGetter(ref, "metadata.uid")() }

	It("retries a policy that fails as a whole with exponential backoff", func() {
		p := newInformPolicy(mustHave(newConfigMap("settings", "a: '{{hub .ManagedClusterName hub}}'"))).apply().
			waitForViolation("Hub template resolution failure")
		Eventually(p.countEvaluations).Should(BeNumerically(">=", 3))
		Consistently(p.countEvaluations, "1s").Should(BeNumerically("<", 10))
	})

	It("rate-limits a template that never converges", func() {
		settings := createObject(newConfigMap("settings", "a: '0'"))
		newEnforcePolicy(mustHave(newConfigMap("settings", "a: '{{ add (atoi .Object.data.a) 1 }}'"))).apply()
		getCounter := func() int64 { return cluster.Get(settings).Field("data.a").Int() }
		Eventually(getCounter).Should(BeNumerically(">=", 30))
		Consistently(getCounter, "1s").Should(BeNumerically("<", 60))
	})

	It("does not recreate an object when the updated object would be invalid", func() {
		largeValue := "'" + strings.Repeat("x", 600_000) + "'"
		settings := createObject(newConfigMap("settings", "kept: "+largeValue))
		original := getUID(settings)
		newEnforcePolicy(mustHave(newConfigMap("settings", "added: "+largeValue), "recreateOption: IfRequired")).apply().
			waitForViolation("K8s update template error", "failed to update", "Too long")
		Expect(getUID(settings)).To(Equal(original))
	})

	It("does not recreate a selected object whose deletion would be asynchronous", func() {
		settings := createObject(newManifest("v1", "ConfigMap",
			formatName("settings")+", labels: {pick: me}, finalizers: [example.com/hold]", "data: {a: '1'}"))
		newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", "namespace: $NS", "data: {a: '2'}"),
			"objectSelector: {matchLabels: {pick: me}}", "recreateOption: Always")).
			apply().waitForViolation("K8s update template error", "a finalizer or grace period")
		Expect(cluster.Get(settings).GetDeletionTimestamp()).To(BeNil())
	})

	It("does not prune an object that it now requires under another kind's name", func() {
		newEventPolicy := func(apiVersion, referenceField string) policyBuilder {
			return newEnforcePolicy(mustHave(newManifest(apiVersion, "Event", formatName("note"),
				referenceField+": {namespace: $NS, name: x}"))).withPruning("DeleteIfCreated")
		}
		note := testenv.NewCoreRef("Event", ns, "note")
		p := newEventPolicy("v1", "involvedObject").apply().waitUntilCompliant()
		original := getUID(note)
		p.updateSpec(newEventPolicy("events.k8s.io/v1", "regarding")).waitUntilCompliant().
			waitForStatus("relatedObjects.0.properties.createdByPolicy", "true")
		Expect(getUID(note)).To(Equal(original))
	})

	It("does not adopt another client's empty object after its own create was rejected", func() {
		account := testenv.NewCoreRef("ServiceAccount", ns, "robot")
		p := newEnforcePolicy(mustHave(newManifest("v1", "ServiceAccount", formatName("robot")+", finalizers: ['not valid!']"))).
			withPruning("DeleteIfCreated").
			withIntervals("1h", "1h").apply().waitForViolation("K8s creation error")
		createObject(newManifest("v1", "ServiceAccount", formatName("robot")))
		p.deleteAndWait()
		Expect(getUID(account)).NotTo(BeEmpty())
	})

	It("prunes under DeleteAll an object that was replaced between polls", func() {
		newPollingPolicy := func(name string) policyBuilder {
			return newEnforcePolicy(mustHave(newConfigMap(name, "a: '1'"))).withPruning("DeleteAll").withIntervals("1h", "1h")
		}
		p := newPollingPolicy("old").apply().waitForState("Compliant")
		cluster.Delete(newConfigMapRef("old"))
		createObject(newConfigMap("old", "a: '1'"))
		p.updateSpec(newPollingPolicy("new")).waitForState("Compliant")
		Eventually(newObjectGetter(newConfigMapRef("old"))).Should(BeNil())
	})

	It("prunes through another version when the recorded one is no longer served", func() {
		definition := createObject(newGadgetCRD())
		p := newEnforcePolicy(mustHave(newGadget("main", "size: 1"))).withPruning("DeleteIfCreated").apply().waitUntilCompliant()
		cluster.Patch(definition, "spec: {versions: ["+newCRDVersion("v1", false)+", "+newCRDVersion("v2", true)+"]}")
		p.waitForViolation("K8s error").deleteAndWait()
		Expect(cluster.RunKubectl("get", "--raw", "/apis/"+ns+".example.com/v2/gadgets")).To(ContainSubstring(`"items":[]`))
	})
})

var _ = It("deletes the metric series of an object that no longer matches the selector", func() {
	settings := createObject(newManifest("v1", "ConfigMap", formatName("settings")+", labels: {pick: me}"))
	p := newInformPolicy(mustHave(newManifest("v1", "ConfigMap", "namespace: $NS"), "objectSelector: {matchLabels: {pick: me}}")).
		apply().waitUntilCompliant()
	scrapeSeries := func(object string) testenv.Series {
		return p.fixture.agent.ScrapeMetrics("compare_objects_evaluation_total", "config_policy_name", p.Name, "object", object)
	}
	Expect(scrapeSeries("configmaps.settings")).To(HaveLen(1))
	cluster.Patch(settings, "metadata: {labels: null}")
	Eventually(scrapeSeries).WithArguments("configmaps.settings").Should(BeEmpty())
	Expect(scrapeSeries("_overflow").Sum()).To(BeNumerically(">=", 1))
})
