package cel

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var _ = Describe("Prevention with windows and exemptions", func() {
	strict, lax := buildConfigMap("app", "mode: strict"), buildConfigMap("app", "mode: lax")

	It("does not prevent writes to exempt objects", func() {
		p := sharedAgent.applyPolicy(enforceAndDeny +
			buildValidatedTemplate(anyWidget, `{expression: "object.spec.size <= 5", message: big}`))
		Eventually(admin.dryRunApply(buildWidget("load-1", "size: 9"))).Should(beDeniedWith("big"))
		exemption := cluster.ExemptPolicy(p.Ref, ns, time.Now().Add(time.Hour),
			"{kind: Widget, namespace: 'spec*', name: 'load-?'}, {kind: ConfigMap}, {namespace: other}")
		Eventually(admin.dryRunApply(buildWidget("load-1", "size: 9"))).Should(Succeed())
		Expect(admin.dryRunApply(buildWidget("load-10", "size: 9"))()).To(beDeniedWith("big"))

		createObject(buildWidget("load-1", "size: 9"))
		p.waitForStatus("relatedObjects.0.reason", "Resource is exempt").waitForStatus("prevention.0.state", "Active")
		cluster.Patch(exemption, "spec: {expiresAt: '2000-01-01T00:00:00Z'}")
		Eventually(admin.dryRunApply(buildWidget("load-2", "size: 9"))).Should(beDeniedWith("big"))
	})

	It("allows drift and deletion of an exempt named object, under the interval never too", func(ctx context.Context) {
		p := sharedAgent.applyPolicy(enforceAndDeny + "evaluationInterval: {compliant: never}, " + buildTemplates("musthave", strict))
		p.waitForState("Compliant")
		Eventually(admin.dryRunApply(lax)).Should(beDeniedWith("data.mode"))
		cluster.ExemptPolicy(p.Ref, ns, time.Now().Add(time.Hour), "{name: app}")
		Eventually(admin.dryRunApply(lax)).Should(Succeed())
		Expect(admin.Delete(ctx, parseObject(strict), client.DryRunAll)).To(Succeed())
	})

	It("only warns during a Deny window with allowManualChanges, even while the template fails", func() {
		source := createObject(buildConfigMap("source", "mode: strict"))
		p := sharedAgent.applyPolicy(enforceAndDeny +
			buildTemplates("musthave", buildConfigMap("app", `mode: '{{ fromConfigMap "$NS" "source" "mode" }}'`)))
		p.waitForState("Compliant")
		cluster.FreezePolicy(p.Ref, ns, false)
		Eventually(admin.dryRunApply(lax)).Should(beDeniedWith("data.mode"))
		window := cluster.FreezePolicy(p.Ref, ns, true)
		p.waitForStatus("prevention.0.action", "Warn")
		Eventually(admin.collectWarnings(lax)).Should(ConsistOf(ContainSubstring("data.mode")))
		cluster.Delete(window)
		p.waitForStatus("prevention.0.action", "Deny")

		cluster.Delete(source)
		p.waitForStatus("prevention.0.state", "Error")
		Eventually(admin.dryRunApply(lax)).Should(beDeniedWith("data.mode"))
		cluster.FreezePolicy(p.Ref, ns, true)
		Eventually(admin.collectWarnings(lax)).Should(ConsistOf(ContainSubstring("data.mode")))
	})
})
