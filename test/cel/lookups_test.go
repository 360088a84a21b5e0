package cel

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Prevention for a template with lookups", func() {
	const circular = "its Go templates look up an object that it applies to"

	It("allows deleting an object that object-templates-raw requires only while it exists", func(ctx context.Context) {
		createObject(buildConfigMap("app", "mode: strict"))
		p := sharedAgent.applyPolicy(enforceAndDeny +
			buildRawTemplates("- {complianceType: musthave, objectDefinition: "+buildWidget("a", "size: 1")+"}\n"+
				`{{ range (lookup "v1" "ConfigMap" "$NS" "").items }}`+"\n"+
				"- {complianceType: musthave, objectDefinition: "+buildConfigMap("'{{ .metadata.name }}'", "mode: strict")+"}\n{{ end }}"))
		p.waitForStatus("prevention.#.state", `["Active","Unsupported"]`).waitForStatus("prevention.1.message", circular).
			waitForState("Compliant")
		Eventually(admin.dryRunApply(buildWidget("a", "size: 2"))).Should(beDeniedWith("spec.size"))
		Expect(admin.Delete(ctx, parseObject(buildConfigMap("app", "")))).To(Succeed())
		p.waitForStatus("prevention.#.state", `["Active"]`).waitForState("Compliant")
	})

	DescribeTable("is Unsupported only if a write that it matches could change the rendering",
		func(selector, metadata, lookup, state string) {
			createObject(buildConfigMap("app", "mode: strict"))
			p := sharedAgent.applyPolicy("prevent: Warn, namespaceSelector: {" + selector + "}, " + buildTemplates("musthave",
				"{apiVersion: v1, kind: ConfigMap, metadata: {"+metadata+"}, data: {mode: '{{ "+lookup+" }}'}}"))
			p.waitForStatus("prevention.0.state", state)
		},
		Entry("its own value", "", "name: app, namespace: $NS", `fromConfigMap "$NS" "app" "mode"`, "Unsupported"),
		Entry("a selected namespace", "include: [$NS]", "name: app", `fromConfigMap "$NS" "app" "mode"`, "Unsupported"),
		Entry("a list that a label would add it to", "", "name: app, namespace: $NS",
			`len (lookup "v1" "ConfigMap" "" "" "a=b").items`, "Unsupported"),
		Entry("another name", "", "name: copy, namespace: $NS", `fromConfigMap "$NS" "app" "mode"`, "Active"),
		Entry("another namespace", "", "name: app, namespace: $NS-copy", `fromConfigMap "$NS" "app" "mode"`, "Active"),
		Entry("an excluded namespace", "include: ['$NS*'], exclude: [$NS]", "name: app", `fromConfigMap "$NS" "app" "mode"`, "Active"),
		Entry("an exempt namespace", "include: [$NS, kube-system]", "name: app", `len (lookup "v1" "ConfigMap" "kube-system" "app")`,
			"Active"),
		Entry("another kind", "", "name: app, namespace: $NS", `len (lookup "v1" "Service" "$NS" "app")`, "Active"),
	)
})
