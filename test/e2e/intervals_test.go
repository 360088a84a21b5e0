package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("evaluationInterval", func() {
	settings := mustHave(newConfigMap("settings", "a: '1'"))

	DescribeTable("detects a fix and then drift",
		func(whileCompliant, whileNonCompliant string) {
			p := newInformPolicy(settings).withIntervals(whileCompliant, whileNonCompliant).apply().waitForState(nonCompliant)
			createObject(newConfigMap("settings", "a: '1'"))
			p.waitForState(compliant)
			createObject(newConfigMap("settings", "a: '2'"))
			p.waitForState(nonCompliant)
		},
		Entry("polling in both states", "200ms", "200ms"),
		Entry("watching while Compliant", "watch", "200ms"),
		Entry("watching while NonCompliant", "200ms", "watch"),
	)

	It("starts watching once a repair has made a polled policy Compliant", func() {
		newEnforcePolicy(settings).withIntervals("watch", "1h").apply().waitForState(compliant)
		expectDriftRepair(cluster, "settings")
	})

	It("updates lastEvaluated when it polls, without a new report", func() {
		p := newInformPolicy(settings).withIntervals("1s", "1s").apply().waitForState(nonCompliant)
		p.waitForStatus("lastEvaluated", Not(Equal(p.newStatusGetter("lastEvaluated")())))
		Expect(p.getHistory()).To(HaveLen(1))
		Eventually(p.listEventMessages).Should(HaveLen(1))
	})

	It("writes nothing when a watched object changes in an unrelated field", func() {
		ref := createObject(newConfigMap("settings", "a: '1'"))
		p := newInformPolicy(settings).apply().waitUntilCompliant()
		version := p.getObject().GetResourceVersion()
		cluster.Patch(ref, "data: {b: unrelated}")
		Consistently(p.newFieldGetter("metadata.resourceVersion"), "1200ms").Should(Equal(version))
	})

	It("stops at never, and reports that", func() {
		p := newInformPolicy(settings).withIntervals("never", "watch").apply().waitForState(nonCompliant)
		ref := createObject(newConfigMap("settings", "a: '1'"))
		p.waitForMessage(formatNotification("settings", "found as specified") +
			`. This policy will not be evaluated again due to spec.evaluationInterval.compliant being set to "never".`)
		cluster.Delete(ref)
		Consistently(p.newStatusGetter("compliant")).Should(Equal(compliant))
	})

	DescribeTable("waits, across a restart too, until the spec changes or status.compliant is cleared",
		func(interval string) {
			s := newFixture(cluster).startAgent()
			d := newInformPolicy(settings).withIntervals(interval, interval)
			p := d.applyTo(s).waitForState(nonCompliant)
			ref := createObject(newConfigMap("settings", "a: '1'"))
			s.agent.Stop()
			newInformPolicy(settings).applyTo(s.startAgent()).waitForState(compliant)
			Consistently(p.newStatusGetter("compliant")).Should(Equal(nonCompliant))

			p.updateSpec(d.withSpec("severity: low")).waitForState(compliant)
			cluster.Delete(ref)
			cluster.PatchStatus(p.Ref, "status: {compliant: null}")
			p.waitForState(nonCompliant)
		},
		Entry("for a long duration", "1h"),
		Entry("for never", "never"),
	)
})
