package operator

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/operator/olm"
)

var _ = Describe("Approving", func() {
	const pending = "True InstallPlanRequiresApproval: an InstallPlan to update to "

	It("does not approve an upgrade until the policy allows it", func() {
		p := applyPolicy(`versions: [other], subscription: {name: $PKG, namespace: $NS, startingCSV: '{{ "$PKG" }}.v1'}`)
		waitForSubscription(pkg)
		driver.Install(driver.Resolve(ns, newBundle("v1")))
		upgrade := driver.Resolve(ns, newBundle("v2"))
		Eventually(p.pollCondition("InstallPlanCompliant")).Should(Equal(expandVariables(pending + "[$PKG.v2] is available for approval")))
		p.waitUntilCompliant()
		p.editSpec("upgradeApproval: Automatic").
			waitForCondition("InstallPlanCompliant", pending+"[$PKG.v2] is available for approval but approval for [$PKG.v2] is required")
		Expect(cluster.Get(upgrade.Ref).Field("spec.approved").Bool()).To(BeFalse())

		p.editSpec("versions: ['other, $PKG.v2']").
			waitForCondition("InstallPlanCompliant", "True InstallPlanApproved: the InstallPlan for $PKG.v2 was approved")
		driver.Install(upgrade)
		p.waitForCondition("ClusterServiceVersionCompliant", "True InstallSucceeded: ClusterServiceVersion ($PKG.v2)").waitUntilCompliant()
	})

	It("approves a shared plan, with circular dependencies, once every policy allows it", func() {
		other := pkg + "-b"
		driver.PublishPackage(other, "")
		first := applyPolicy("")
		second := sharedAgent.applyPolicy(ns+".with.dots", "subscription: {name: $PKG-b, namespace: $NS}, versions: [none]")
		waitForSubscription(pkg)
		waitForSubscription(other)
		plan := driver.Resolve(ns, newBundle("v1"), olm.Bundle{Package: other, Version: "v1", Requires: []string{"left"}},
			olm.Bundle{Package: "left", Version: "v7", Requires: []string{"right"}}, olm.Bundle{
				Package: "right", Version: "v8", Requires: []string{"left", other},
			})
		pendingMessage := pending +
			"[left.v7, $PKG-b.v1, $PKG.v1, right.v8] is available for approval but approval for [left.v7, $PKG-b.v1, right.v8] is required"
		first.waitForCondition("InstallPlanCompliant", pendingMessage)

		By("not counting a mustnothave policy as an approver")
		second.editSpec("versions: [], complianceType: mustnothave, removalBehavior: {subscriptions: Keep}").waitUntilCompliant()
		first.waitUntilNoWrites()
		Expect(cluster.Get(plan.Ref).Field("spec.approved").Bool()).To(BeFalse())

		second.editSpec(`complianceType: musthave, versions: ['none,{{ "$PKG-b" }}.v1']`)
		driver.Install(plan)
		first.waitUntilCompliant()
		second.waitUntilCompliant()
	})
})

var _ = Describe("A resolution failure", func() {
	const unsatisfiable = "ConstraintsNotSatisfiable"

	It("fails only the policy of the Subscription that it names", func() {
		preinstallOperator()
		driver.Subscribe(ns, pkg+"-b", pkg+"-b")
		driver.FailResolution(ns, unsatisfiable,
			expandVariables("constraints not satisfiable: no operators found in package $PKG-b, subscription $PKG-b exists"))
		applyPolicy("remediationAction: inform").waitUntilCompliant()
		sharedAgent.applyPolicy(ns+"-b", "remediationAction: inform, subscription: {name: $PKG-b, namespace: $NS}").
			waitForCondition("SubscriptionCompliant",
				"False ConstraintsNotSatisfiable: constraints not satisfiable: refer to the Subscription for more details")
	})

	It("caused by an orphaned CSV is repaired after a delay, only under enforce", func() {
		preinstallOperator()
		driver.SetSubscriptionStatus(newSubscriptionRef(), "currentCSV: null, installedCSV: null")
		driver.FailResolution(ns, unsatisfiable,
			expandVariables(
				"constraints not satisfiable: subscription $PKG exists, clusterserviceversion $PKG.v1 exists and is not "+
					"referenced by a subscription"))
		p := applyPolicy("remediationAction: inform").waitForCondition("SubscriptionCompliant", "False "+unsatisfiable)
		expireInterventionDelay := func() {
			p.waitUntilNoWrites()
			cluster.PatchStatus(p.Ref, "status: {subscriptionInterventionTime: '"+time.Now().UTC().Format(time.RFC3339)+"'}")
		}
		expireInterventionDelay()
		Eventually(p.pollField("status.subscriptionInterventionTime")).Should(BeEmpty())
		Expect(p.listWrites()).To(BeEmpty())

		p.editSpec("remediationAction: enforce")
		Eventually(p.pollField("status.subscriptionInterventionTime")).ShouldNot(BeEmpty())
		Expect(cluster.NewFieldGetter(newSubscriptionRef(), "status.currentCSV")()).To(BeEmpty())
		expireInterventionDelay()
		cluster.WaitForField(newSubscriptionRef(), "status.currentCSV", pkg+".v1")
	})
})
