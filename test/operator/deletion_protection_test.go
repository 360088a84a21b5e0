package operator

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
)

var _ = Describe("Deletion protection", func() {
	It("keeps a Subscription that a mustnothave policy forbids, until the annotation is removed", func() {
		preinstallOperator()
		cluster.Patch(newSubscriptionRef(), "metadata: {annotations: {"+policyv1.DeletionProtectionAnnotation+": 'true'}}")
		p := applyPolicy("remediationAction: enforce, complianceType: mustnothave").
			waitForCondition("SubscriptionCompliant", "False SubscriptionProtected")
		Expect(cluster.Get(newSubscriptionRef())).NotTo(BeNil())
		cluster.Patch(newSubscriptionRef(), "metadata: {annotations: null}")
		p.waitForCondition("SubscriptionCompliant", "True SubscriptionNotPresent")
	})
})
