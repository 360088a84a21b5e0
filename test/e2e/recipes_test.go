package e2e

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

// applyRecipe applies a file of examples/recipes in namespace, and deletes its object after the spec.
func applyRecipe(namespace, file string) testenv.Ref {
	GinkgoHelper()
	ref := cluster.ApplyFile(namespace, testenv.ResolveProjectPath("examples", "recipes", file))
	DeferCleanup(func() {
		cluster.Delete(ref)
		Eventually(newObjectGetter(ref)).Should(BeNil())
	})
	return ref
}

func applyRecipePolicy(file string) policy {
	GinkgoHelper()
	return policy{applyRecipe(sharedFixture.policyNamespace, file), sharedFixture}
}

// addTeamLabel makes the recipes' policies select namespace until the spec ends.
func addTeamLabel(namespace string) {
	GinkgoHelper()
	ref := testenv.NewCoreRef("Namespace", "", namespace)
	cluster.Patch(ref, "metadata: {labels: {example.com/team: shop}}")
	DeferCleanup(func() { cluster.Patch(ref, "metadata: {labels: {example.com/team: null}}") })
}

var _ = Describe("The recipe", func() {
	BeforeEach(func() { addTeamLabel(ns) })

	It("leaves replicas to an autoscaler", func() {
		p := applyRecipePolicy("autoscaled-deployment.yaml").waitUntilCompliant()
		web := testenv.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: ns, Name: "web"}
		Expect(cluster.Get(web).Field("spec.replicas").Int()).To(BeEquivalentTo(2))
		cluster.Patch(web, "spec: {replicas: 7, template: {spec: {containers: [{name: web, image: other}]}}}")
		cluster.WaitForField(web, "spec.template.spec.containers.0.image", "registry.example.com/web:1.0")
		p.waitUntilCompliant()
		Expect(cluster.Get(web).Field("spec.replicas").Int()).To(BeEquivalentTo(7))
	})

	It("removes one label", func() {
		namespace := testenv.NewCoreRef("Namespace", "", ns)
		cluster.Patch(namespace, "metadata: {labels: {example.com/legacy: old}}")
		applyRecipePolicy("remove-label.yaml").waitUntilCompliant()
		Expect(cluster.Get(namespace).GetLabels()).To(And(HaveKey("example.com/team"), Not(HaveKey("example.com/legacy"))))
	})

	It("exempts one namespace until a date", func() {
		addTeamLabel(cluster.EnsureNamespace("load-test"))
		p := applyRecipePolicy("team-quota.yaml").waitUntilCompliant()
		exemption := applyRecipe("", "exemption.yaml")
		setExpiry := func(delay time.Duration) {
			cluster.Patch(exemption, fmt.Sprintf("spec: {expiresAt: %q}", time.Now().Add(delay).UTC().Format(time.RFC3339)))
		}
		setExpiry(7 * 24 * time.Hour)
		quota := testenv.NewCoreRef("ResourceQuota", "load-test", "team")
		// The agent may repair the quota until it has read the exemption.
		Eventually(func() string {
			cluster.Patch(quota, "spec: {hard: {pods: '500'}}")
			return p.newStatusGetter("history.0.message")()
		}).Should(ContainSubstring("exempted by PolicyExemption load-test"))
		p.waitForState(compliant)
		Expect(cluster.Get(quota).Field("spec.hard.pods").Str).To(Equal("500"))

		setExpiry(-time.Second)
		cluster.WaitForField(quota, "spec.hard.pods", "50")
	})

	It("writes only during a window", func() {
		p := applyRecipePolicy("team-quota.yaml").waitUntilCompliant()
		window := applyRecipe("", "nightly-window.yaml")
		// Move the period half a day from now, so that the result does not depend on the time of day.
		cluster.Patch(window, fmt.Sprintf("spec: {schedule: {cron: '0 %d * * *'}}", (time.Now().UTC().Hour()+12)%24))
		quota := testenv.NewCoreRef("ResourceQuota", ns, "team")
		Eventually(func() string {
			cluster.Patch(quota, "spec: {hard: {pods: '500'}}")
			return p.newStatusGetter("history.0.message")()
		}).Should(ContainSubstring("deferred by EnforcementWindow team-quota-nightly until"))

		cluster.Patch(window, "spec: {schedule: {cron: '0 * * * *'}}")
		cluster.WaitForField(quota, "spec.hard.pods", "50")
	})

	It("limits deletions until they are approved", func() {
		for _, name := range listIndexes(3) {
			createObject(newManifest("v1", "ConfigMap", formatName("old-"+name)+", labels: {example.com/obsolete: 'true'}"))
		}
		p := applyRecipePolicy("limited-cleanup.yaml").waitForMessage(ContainSubstring("deletion of 3 objects requires approval"))
		Expect(cluster.List(newConfigMapRef(""))).To(HaveLen(3))

		approve := testenv.StartProcess(GinkgoT(), nil,
			"approve", p.Name, "-n", p.Namespace, "--yes", "--kubeconfig", sharedFixture.proxy.Kubeconfig)
		Expect(approve.Wait()).To(BeZero(), approve.Log())
		p.waitUntilCompliant()
		Expect(cluster.List(newConfigMapRef(""))).To(BeEmpty())
	})
})
