package cel

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = It("The examples behave as documented", func() {
	output, code := runAdmissionCommand("", "-f", testenv.ResolveProjectPath("examples", "cel", "admission"))
	Expect(code).To(Equal(1))
	Expect(output).To(And(ContainSubstring("images must come from registry.example.com/ (Forbidden 403)"),
		ContainSubstring("images must be pinned (Invalid 422)")))

	for _, file := range []string{"shop.yaml", "policy.yaml"} {
		cluster.ApplyFile("", testenv.ResolveProjectPath("examples", "cel", "admission", file))
	}
	DeferCleanup(cluster.Delete, newBindingRef("trusted-images"))
	DeferCleanup(cluster.Delete, newPolicyRef("trusted-images"))
	applyExample := func(file string) policy {
		p := policy{cluster.ApplyFile(sharedAgent.namespace, testenv.ResolveProjectPath("examples", "cel", file))}
		DeferCleanup(cluster.Delete, p.Ref)
		return p
	}
	const failed = "deployments [web] failed validation in namespace team-shop: "
	applyExample("rules.yaml").waitForMessage(failed + "8 replicas, but at most 5 are allowed; production needs an owner label")
	applyExample("binding.yaml").waitForMessage(failed +
		"images must come from registry.example.com/ (binding trusted-images); images must be pinned (binding trusted-images)")
	applyExample("prevention.yaml").waitForState("Compliant").waitForStatus("prevention.0.state", "Active")
	buildQuota := func(cpu string) string {
		return "{apiVersion: v1, kind: ResourceQuota, metadata: {name: compute, namespace: team-shop}, spec: {hard: {limits.cpu: " + cpu +
			"}}}"
	}
	Eventually(admin.dryRunApply(buildQuota("'64'"))).Should(beDeniedWith(`spec.hard["limits.cpu"] is not as`))
	Expect(admin.dryRunApply(buildQuota("'8'"))()).To(Succeed())
})
