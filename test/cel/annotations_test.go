package cel

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

func (p policy) setPreventAnnotation(value string) policy {
	GinkgoHelper()
	cluster.Patch(p.Ref, "metadata: {annotations: {"+policyv1.PreventAnnotation+": "+value+"}}")
	return p
}

var _ = Describe("Prevention with annotations", func() {
	strict, lax := buildConfigMap("app", "mode: strict"), buildConfigMap("app", "mode: lax")

	It("needs no flag, follows the annotation, and is disabled by an explicit false", func() {
		s := newAgentFixture().start()
		p := s.applyPolicy("remediationAction: enforce, " + buildTemplates("musthave", strict)).waitForState("Compliant")
		p.setPreventAnnotation("Warn").waitForStatus("prevention.0.action", "Warn")
		p.setPreventAnnotation("Deny")
		Eventually(admin.dryRunApply(lax)).Should(beDeniedWith("data.mode"))

		p.setPreventAnnotation("default").waitForStatus("prevention", "")
		Eventually(p.countInstalledObjects(0)).Should(BeZero())
		p.setPreventAnnotation("deny").
			waitForMessage(ContainSubstring("must be Deny, Warn, Audit or default")).waitForState("NonCompliant")

		p.setPreventAnnotation("Deny").waitForStatus("prevention.0.state", "Active")
		s.agent.Stop()
		s.start("--enable-prevention=false")
		p.waitForStatus("prevention.0.state", "Unsupported")
		Eventually(p.countInstalledObjects(0)).Should(BeZero())
	})

	It("rejects the annotation together with spec.prevent", func() {
		sharedAgent.applyPolicy(enforceAndDeny + buildTemplates("musthave", strict)).setPreventAnnotation("Warn").
			waitForMessage(ContainSubstring("must not both be set")).waitForState("NonCompliant")
	})

	It("allows a change to an ignored field, and denies a removed key and a failed validation", func() {
		annotations := "annotations: {" + policyv1.IgnoreFieldsAnnotation + ": data.size, " +
			policyv1.RemoveFieldsAnnotation + ": data.debug, " +
			policyv1.ValidationsAnnotation + `: "[{expression: '!has(object.data.other)', message: no other}]"}`
		sharedAgent.applyPolicy(enforceAndDeny+buildTemplates("musthave", buildConfigMap("app", "mode: strict, size: s", annotations))).
			waitForStatus("prevention.0.state", "Active")
		Eventually(admin.dryRunApply(lax)).Should(beDeniedWith("data.mode"))
		Expect(admin.dryRunApply(buildConfigMap("app", "mode: strict, size: xl"))()).To(Succeed())
		Expect(admin.dryRunApply(buildConfigMap("app", "mode: strict, debug: x"))()).To(beDeniedWith("data.debug"))
		Expect(admin.dryRunApply(buildConfigMap("app", "mode: strict, other: x"))()).To(beDeniedWith("no other"))
	})

	It("works with a CRD that has neither the spec fields nor status.prevention", func() {
		c := testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
		for _, field := range []string{
			"spec/properties/object-templates/items/x-kubernetes-validations",
			"spec/properties/prevent", "spec/properties/object-templates/items/properties/validations", "status/properties/prevention",
		} {
			c.RunKubectl("patch", "crd", "configurationpolicies."+policyv1.Group, "--type=json", "-p",
				`[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/`+field+`"}]`)
		}
		c.EnsureNamespace(ns)
		user, namespace := c.AddUser("the-agent", "system:masters"), c.CreateNamespace("policies")
		testenv.StartAgent(GinkgoT(), testenv.AgentOptions{Kubeconfig: user.Kubeconfig, Namespace: namespace})

		rule := "annotations: {" + policyv1.ValidationsAnnotation + `: "[{expression: '!has(object.data.other)', message: no other}]"}`
		p := policy{testenv.NewConfigurationPolicyRef(namespace, "annotated")}
		c.Apply(p.buildManifest("remediationAction: enforce, " + buildTemplates("musthave", buildConfigMap("app", "mode: strict", rule))))
		c.Patch(p.Ref, "metadata: {annotations: {"+policyv1.PreventAnnotation+": Deny}}")
		client := newWarningClient(c.Config)
		Eventually(client.dryRunApply(buildConfigMap("app", "mode: strict, other: x"))).Should(beDeniedWith("no other"))
		c.WaitForField(p.Ref, "status.compliant", "Compliant")

		c.Delete(p.Ref)
		Eventually(client.dryRunApply(lax)).Should(Succeed())
	})
})
