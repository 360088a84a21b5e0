package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("recreateOption", func() {
	newImmutableConfigMap := func(value string) string {
		return newManifest("v1", "ConfigMap", formatName("settings"), "immutable: true", "data: {a: '"+value+"'}")
	}
	getUID := func() string { return cluster.NewFieldGetter(newConfigMapRef("settings"), "metadata.uid")() }

	It("replaces an object with an immutable field only when allowed to", func() {
		settings := createObject(newImmutableConfigMap("1"))
		original := getUID()
		p := newEnforcePolicy(mustHave(newImmutableConfigMap("2"))).apply().waitForViolation("K8s update template error",
			`configmaps [settings] in namespace $NS cannot be updated, likely due to immutable fields not matching, `+
				`you may set spec["object-templates"][].recreateOption to recreate the object`)
		Expect(getUID()).To(Equal(original))
		p.updateSpec(newEnforcePolicy(mustHave(newImmutableConfigMap("2"), "recreateOption: IfRequired"))).waitUntilCompliant().
			waitForStatus("relatedObjects.0.properties.createdByPolicy", "false")
		Expect(getUID()).NotTo(Equal(original))
		Expect(cluster.Get(settings).Field("data.a").Str).To(Equal("2"))
		Expect(p.getHistory()).To(ContainElement(formatNotification("settings", "was updated successfully")))
	})

	DescribeTable("when a patch is sufficient",
		func(option string, replaced bool) {
			createObject(newConfigMap("settings", "a: '1'"))
			original := getUID()
			newEnforcePolicy(mustHave(newConfigMap("settings", "a: '2'"), "recreateOption: "+option)).apply().waitUntilCompliant()
			Expect(getUID() != original).To(Equal(replaced))
		},
		Entry("IfRequired patches", "IfRequired", false),
		Entry("Always replaces", "Always", true),
	)

	DescribeTable("keeps the original if the replacement would be rejected",
		func(option string) {
			createObject(newImmutableConfigMap("1"))
			original := getUID()
			invalid := newManifest("v1", "ConfigMap", formatName("settings")+", labels: {team: 'not valid!'}", "data: {a: '2'}")
			newEnforcePolicy(mustHave(invalid, "recreateOption: "+option)).apply().waitForViolation("K8s update template error")
			Expect(getUID()).To(Equal(original))
		},
		Entry("under IfRequired", "IfRequired"),
		Entry("under Always", "Always"),
	)

	It("keeps ownership of a recreated object", func() {
		newPruningPolicy := func(value string) policyBuilder {
			return newEnforcePolicy(mustHave(newImmutableConfigMap(value), "recreateOption: IfRequired")).withPruning("DeleteIfCreated")
		}
		p := newPruningPolicy("1").apply().waitUntilCompliant().updateSpec(newPruningPolicy("2")).waitUntilCompliant()
		p.waitForStatus("relatedObjects.0.properties.uid", getUID()).deleteAndWait()
		Expect(getUID()).To(BeEmpty())
	})

	It("finishes once the original's finalizer is removed", func() {
		settings := createObject(newImmutableConfigMap("1"))
		cluster.Patch(settings, "metadata: {finalizers: [example.com/hold]}")
		p := newEnforcePolicy(mustHave(newImmutableConfigMap("2"), "recreateOption: IfRequired")).apply().
			waitForViolation("K8s update template error",
				"timed out waiting for the object to delete during recreate, will retry on the next policy evaluation")
		cluster.Patch(settings, "metadata: {finalizers: null}")
		p.waitUntilCompliant()
		Expect(cluster.Get(settings).Field("data.a").Str).To(Equal("2"))
	})
})
