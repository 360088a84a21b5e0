package dryrun

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/dryrun"
	"github.com/policyagent/policy-agent/test/operator/olm"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Planning OperatorPolicies", Ordered, ContinueOnFailure, func() {
	var (
		cluster      *testenv.Cluster
		driver       olm.Driver
		commandProxy *testenv.Proxy
		namespace    string
	)
	BeforeAll(func() {
		cluster = testenv.StartCluster(GinkgoT(), olm.ListCRDFiles(GinkgoT())...)
		driver, commandProxy = olm.Start(cluster), cluster.StartProxy(cluster.Config)
		driver.PublishPackage("a", "")
		driver.PublishPackage("b", "")
	})
	BeforeEach(func() { namespace = cluster.CreateNamespace("operators") })
	AfterEach(func() { Expect(commandProxy.ListRequests(testenv.Request.IsWrite)).To(BeEmpty()) })

	buildOperatorPolicy := func(name, complianceType, pkg string) string {
		return buildObject("policy.open-cluster-management.io/v1beta1/OperatorPolicy", "name: "+name,
			"spec: {remediationAction: inform, complianceType: "+
				complianceType+", upgradeApproval: None, subscription: {name: "+pkg+", namespace: "+namespace+"}}")
	}
	buildOperatorGroup := func(metadata string) string {
		return buildObject("operators.coreos.com/v1/OperatorGroup", "namespace: "+namespace+", "+metadata, "spec: {}")
	}
	planPolicies := func(policies ...string) dryrun.Report {
		GinkgoHelper()
		return runForReport("-p", writeFile(policies...), "--plan", "--from-cluster", "--kubeconfig", commandProxy.Kubeconfig)
	}

	It("creates one OperatorGroup for two policies", func() {
		Expect(listPlanSteps(planPolicies(buildOperatorPolicy("a", "musthave", "a"), buildOperatorPolicy("b", "musthave", "b")))).
			To(Equal([]string{"create OperatorGroup (generated name)", "create Subscription a", "create Subscription b"}))
	})

	It("lists the writes that a window defers", func() {
		report := planPolicies(buildOperatorPolicy("a", "musthave", "a"), buildControl("EnforcementWindow", "freeze", "a", "type: Deny"))
		Expect(listPlanSteps(report)).To(ConsistOf("create OperatorGroup (generated name)", "create Subscription a"))
		Expect(*report.Summary.Plan).To(Equal(dryrun.Totals{Deferred: 2}))
		Expect(report.Policies[0].Plan.Remaining).To(HaveSuffix("; enforcement is deferred by EnforcementWindow freeze"))
	})

	It("approves an InstallPlan that the policies share", func() {
		cluster.Apply(buildOperatorGroup("name: own"))
		driver.Subscribe(namespace, "a", "a")
		cluster.Patch(driver.Subscribe(namespace, "b", "b"), "spec: {installPlanApproval: Manual}")
		driver.Resolve(namespace, olm.Bundle{Package: "a", Version: "v1"}, olm.Bundle{Package: "b", Version: "v1"})
		Expect(listPlanSteps(planPolicies(buildOperatorPolicy("a", "musthave", "a")))).To(ConsistOf("patch Subscription a"))
		Expect(listPlanSteps(planPolicies(buildOperatorPolicy("a", "musthave", "a"), buildOperatorPolicy("b", "musthave", "b")))).
			To(ConsistOf("patch Subscription a", "patch Subscription b", "patch InstallPlan install-1"))
	})

	It("deletes an OperatorGroup that a later policy leaves unused", func() {
		cluster.Apply(buildOperatorGroup("name: own"))
		driver.Subscribe(namespace, "a", "a")
		driver.Subscribe(namespace, "b", "b")
		Expect(listPlanSteps(planPolicies(buildOperatorPolicy("a", "mustnothave, operatorGroup: {name: own}", "a"),
			buildOperatorPolicy("b", "mustnothave", "b")))).
			To(Equal([]string{"delete Subscription a", "delete OperatorGroup own", "delete Subscription b"}))
	})

	It("explains the empty plan for policies that overlap", func() {
		report := planPolicies(buildOperatorPolicy("requires", "musthave", "a"), buildOperatorPolicy("forbids", "mustnothave", "a"))
		Expect(listPlanSteps(report)).To(BeEmpty())
		Expect(report.Policies).To(HaveEach(HaveField("Plan.Remaining", ContainSubstring("managed by multiple enforced policies"))))
	})

	It("stops at a rejected write, as the agent does", func() {
		DeferCleanup(commandProxy.InjectFault(testenv.MatchResource("operatorgroups", "create"),
			testenv.RespondWithStatus(http.StatusForbidden)))
		report := planPolicies(buildOperatorPolicy("a", "musthave", "a"))
		Expect(listPlanSteps(report)).To(BeEmpty())
		Expect(report.Policies[0].Plan.Rejected).To(HaveExactElements(HaveField("Kind", "OperatorGroup")))
		Expect(report.Policies[0].Plan.Remaining).To(ContainSubstring("the OperatorGroup required by the policy was not found"))
	})

	It("repairs an object that only an earlier step creates", func() {
		Expect(listPlanSteps(planPolicies(buildMustHavePolicy("group", buildOperatorGroup("name: own")),
			buildOperatorPolicy("a", "musthave, operatorGroup: {name: own, targetNamespaces: [x]}", "a")))).
			To(Equal([]string{"create OperatorGroup own", "patch OperatorGroup own", "create Subscription a"}))
	})
})
