package operator

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A secret value in a Subscription", func() {
	It("stays redacted after a restart, although no template renders it any longer", func() {
		secret := cluster.Apply(expandVariables(
			"{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {source: hush-first}}"))
		s := newAgentFixture(cluster).start()
		p := s.applyPolicy(ns, `subscription: {name: $PKG, namespace: $NS, channel: stable, sourceNamespace: olm,
			source: '{{ fromSecret "$NS" "s" "source" | base64dec }}'}`)
		waitForSubscription(pkg)
		driver.FailResolution(ns, "ErrorPreventedResolution", "no catalog hush-first")
		p.waitForCondition("SubscriptionCompliant", "False ErrorPreventedResolution: no catalog [redacted]")
		cluster.Patch(secret, "stringData: {source: hush-second}")
		cluster.WaitForField(newSubscriptionRef(), "spec.source", "hush-second")
		p.waitUntilNoWrites()

		s.agent.Stop()
		p.editSpec("remediationAction: inform, subscription: {source: public}")
		s.start()
		p.waitForCondition("CatalogSourcesUnhealthy", "False")
		Eventually(func() bool {
			return p.getObject().Field("status.observedGeneration").Int() == p.getObject().GetGeneration()
		}).Should(BeTrue())
		Expect(p.findLeakedSecrets()).To(BeEmpty())
	})
})
