package operator

import (
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/operator/olm"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Removing", func() {
	const mustNotHaveSpec = "complianceType: mustnothave, operatorGroup: {name: own}, "

	DescribeTable("follows removalBehavior, and becomes Compliant once",
		func(behavior string, kept ...string) {
			b := preinstallOperator()
			p := applyPolicy(mustNotHaveSpec+"remediationAction: inform, removalBehavior: {"+behavior+"}").
				waitForCondition("Compliant", "False")
			Expect(p.listWrites()).To(BeEmpty())
			p.editSpec("remediationAction: enforce")
			if !slices.Contains(kept, "ClusterServiceVersion") {
				p.waitForCondition("ClusterServiceVersionCompliant",
					"False ClusterServiceVersionDeleting: the ClusterServiceVersion ($PKG.v1) has a deletion timestamp")
				driver.RemoveFinalizers(newCSVRef("v1"))
			}
			p.waitUntilCompliant()
			for _, ref := range []testenv.Ref{olm.NewRef("OperatorGroup", ns, "own"), newSubscriptionRef(), newCSVRef("v1"),
				olm.NewCRDRef(b.CRD)} {
				Expect(cluster.Get(ref) != nil).To(Equal(slices.Contains(kept, ref.Kind)), ref.Kind)
			}
			reports := p.listEventMessages()
			firstCompliant := slices.IndexFunc(reports, func(message string) bool { return strings.HasPrefix(message, "Compliant") })
			Expect(reports[firstCompliant:]).To(HaveEach(HavePrefix("Compliant")))
			Expect(p.proxy.ListRequests(func(r testenv.Request) bool {
				return r.Verb == "delete"
			})).To(HaveEach(HaveField("Body", ContainSubstring(`"uid"`))))
		},
		Entry("by default", "", "CustomResourceDefinition"),
		Entry("with the CRDs", "customResourceDefinitions: Delete"),
		Entry("keeping the OperatorGroup", "operatorGroups: Keep", "OperatorGroup", "CustomResourceDefinition"),
		Entry("keeping the Subscription, which needs its OperatorGroup", "subscriptions: Keep", "OperatorGroup", "Subscription",
			"CustomResourceDefinition"),
		Entry("keeping the CSV", "clusterServiceVersions: Keep", "ClusterServiceVersion", "CustomResourceDefinition"),
	)

	It("deletes nothing while the policy is invalid", func() {
		preinstallOperator()
		p := applyPolicy("complianceType: mustnothave, operatorGroup: {name: own, foo: bar}").
			waitForViolation(`the policy spec.operatorGroup is invalid: json: unknown field "foo"`)
		Expect(p.listWrites()).To(BeEmpty())
		p = sharedAgent.applyPolicy(ns+"-nowhere", "complianceType: mustnothave, subscription: {name: $PKG}").
			waitForViolation("namespace is required in spec.subscription")
		p.editSpec("complianceType: musthave").waitForViolation("namespace is required in spec.subscription")
		Expect(p.listWrites()).To(BeEmpty())
	})

	It("deletes nothing while a read fails", func() {
		preinstallOperator()
		s := newAgentFixture(cluster)
		removeFault := s.proxy.InjectFault(testenv.MatchResource("installplans"), testenv.RespondWithStatus(http.StatusForbidden))
		p := s.start().applyPolicy(ns, mustNotHaveSpec).waitForCondition("InstallPlanCompliant", "Unknown ReadFailed").
			waitForCondition("Compliant", "False")
		Expect(p.listWrites()).To(BeEmpty())
		removeFault()
		p.waitForCondition("SubscriptionCompliant", "True SubscriptionNotPresent")
	})

	It("does not search the default namespace while no catalog provides the package", func() {
		preinstallOperator()
		cluster.Delete(driver.PublishPackage(pkg, ""))
		p := newAgentFixture(cluster).start("--operator-policy-default-namespace=default").
			applyPolicy(ns, "complianceType: mustnothave, remediationAction: inform, subscription: {name: $PKG}").
			waitForViolation("namespace is required in spec.subscription")

		By("finding the CSV after the Subscription is deleted")
		cluster.Delete(newSubscriptionRef())
		p.editSpec("severity: high").waitForViolation("namespace is required in spec.subscription")

		driver.PublishPackage(pkg,
			expandVariables("channels: [{name: stable, currentCSVDesc: {annotations: {operatorframework.io/suggested-namespace: $NS}}}]"))
		p.waitForCondition("ClusterServiceVersionCompliant", "False ClusterServiceVersionPresent")
	})

	It("is Compliant if the package does not exist", func() {
		applyPolicy("complianceType: mustnothave, subscription: {name: unheard-of}").waitUntilCompliant().
			editSpec("subscription: {namespace: $NS}").waitUntilCompliant()
	})
})
