package operator

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/operator/olm"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Installing", func() {
	It("creates the namespace, OperatorGroup and Subscription, approves the plan, and stops writing", func() {
		ns += "-new"
		p := applyPolicy("")
		created := waitForSubscription(pkg)
		Expect(created.Field("spec").Raw).To(MatchJSON(expandVariables(
			`{"name": "$PKG", "channel": "stable", "source": "community", "sourceNamespace": "olm", "installPlanApproval": "Manual"}`)))
		const managedKey = "operatorpolicy.policy.open-cluster-management.io/managed"
		Expect(created.GetLabels()).To(Equal(map[string]string{managedKey: ""}))
		Expect(created.GetAnnotations()).To(Equal(map[string]string{managedKey: p.Namespace + "." + p.Name}))

		b := newBundle("v1")
		b.CRD = "operands." + ns + ".example.com"
		driver.Install(driver.Resolve(ns, b))
		healthy := expandVariables("Compliant; the policy spec is valid, the OperatorGroup matches what is required by the policy, " +
			"the Subscription matches what is required by the policy, no InstallPlans requiring approval were found, " +
			"ClusterServiceVersion ($PKG.v1) - install strategy completed with no errors, there are CRDs present for the operator, " +
			"all operator Deployments have their minimum availability, CatalogSource was found")
		p.waitForCondition("Compliant", "True Compliant: "+healthy).waitUntilNoWrites()
		Expect(p.pollField("status.history.0.message")()).To(Equal(healthy))
		Expect(p.pollField("status.resolvedSubscriptionLabel")()).To(Equal(pkg + "." + ns))
		Expect(p.pollField("status.relatedObjects.#(properties.createdByPolicy==true)#.object.kind")()).
			To(MatchJSON(`["OperatorGroup", "Subscription"]`))
		Expect(p.listWrites()).To(Equal([]string{"create operatorgroups", "create subscriptions", "patch installplans"}))
		Expect(p.listEventMessages()[:2]).To(Equal([]string{
			expandVariables(
				"NonCompliant; the operator namespace ('$NS') does not exist, the OperatorGroup required by the policy was not found"),
			expandVariables(
				"NonCompliant; the operator namespace ('$NS') does not exist, the OperatorGroup required by the policy was created, " +
					"the Subscription required by the policy was not found"),
		}))
		Expect(p.listEventMessages()).NotTo(ContainElement(ContainSubstring("does not match")))
		Expect(p.agent.ScrapeMetrics("cluster_policy_governance_info", "kind", "OperatorPolicy", "policy", p.Name, "severity", "low").
			Values()).To(ConsistOf(0.0))
		Expect(cluster.RunKubectl("get", "operatorpolicy", "-n", p.Namespace, p.Name)).To(MatchRegexp(`Compliant +enforce +0 `))
		Expect(p.proxy.ListRequests(testenv.MatchResource("packagemanifests", "watch", "list"))).To(BeEmpty())

		By("restoring a compliance state that was cleared")
		reports := len(p.listEventMessages())
		cluster.PatchStatus(p.Ref, "status: {compliant: null}")
		Eventually(p.pollField("status.compliant")).Should(Equal("Compliant"))
		Expect(p.listEventMessages()).To(HaveLen(reports + 1))

		By("reporting a missing Deployment until the CSV is deleted")
		cluster.Delete(olm.NewDeploymentRef(ns, pkg))
		p.waitForCondition("DeploymentCompliant",
			"False DeploymentsUnavailable: the deployments $PKG do not have their minimum availability")
		p.editSpec("complianceConfig: {deploymentsUnavailable: Compliant}").waitUntilCompliant()
		cluster.PatchStatus(newCSVRef("v1"), "status: {phase: Pending, reason: null, message: null}")
		p.waitForCondition("ClusterServiceVersionCompliant", "False Pending: ")
		cluster.Delete(newCSVRef("v1"))
		driver.RemoveFinalizers(newCSVRef("v1"))
		Eventually(p.pollField(`status.relatedObjects.#(object.kind=="Deployment")#.object.metadata.name`)).Should(Equal(`["-"]`))

		By("removing nothing with the policy")
		cluster.Delete(p.Ref)
		Eventually(func() testenv.Series {
			return p.agent.ScrapeMetrics("cluster_policy_governance_info", "policy", p.Name)
		}).Should(BeEmpty())
		Expect(cluster.Get(newSubscriptionRef())).NotTo(BeNil())
	})

	It("only reports under inform, and repairs under enforce", func() {
		preinstallOperator()
		cluster.Patch(newSubscriptionRef(), `spec: {config: {env: [{name: A, value: old}], nodeSelector: {a: b}}}`)
		p := applyPolicy(`remediationAction: inform, operatorGroup: {name: own, targetNamespaces: [$NS]},
			subscription: {name: $PKG, namespace: $NS, config: {resources: {limits: {cpu: 1000m}},
				env: [{name: A, valueFrom: {secretKeyRef: {key: a}}}]}}`)
		p.waitForCondition("OperatorGroupCompliant", "False OperatorGroupMismatch").
			waitForCondition("SubscriptionCompliant", "False SubscriptionMismatch")
		Expect(p.listWrites()).To(BeEmpty())

		p.editSpec("remediationAction: enforce").waitForCondition("SubscriptionCompliant", "True SubscriptionMatches").
			waitUntilCompliant().waitUntilNoWrites()
		Expect(p.listWrites()).To(Equal([]string{"patch operatorgroups", "patch subscriptions"}))
		Expect(cluster.Get(newSubscriptionRef()).Field("spec.config").Raw).To(MatchJSON(
			`{"resources": {"limits": {"cpu": "1"}}, "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"key": "a", "name": ""}}}]}`))
	})

	It("creates one OperatorGroup for concurrent policies", func() {
		release := make(chan struct{})
		removeFault := sharedAgent.proxy.InjectFault(testenv.MatchResource("operatorgroups", "create"), testenv.BlockRequest(release))
		for _, name := range []string{pkg + "-a", pkg + "-b", pkg + "-c"} {
			sharedAgent.applyPolicy(name,
				"subscription: {name: "+name+", namespace: $NS, channel: stable, source: community, sourceNamespace: olm}")
		}
		Eventually(func() []testenv.Request {
			return sharedAgent.proxy.ListRequests(func(r testenv.Request) bool {
				return r.Resource == "packagemanifests" && r.Name == pkg+"-c" && r.Status != 0
			})
		}).ShouldNot(BeEmpty())
		close(release)
		removeFault()
		Eventually(func() []*testenv.Object { return cluster.List(newSubscriptionRef()) }).Should(HaveLen(3))
		Expect(listGroups()).To(HaveLen(1))
	})

	It("reports why a write fails, and retries", func() {
		removeFault := sharedAgent.proxy.InjectFault(testenv.MatchResource("operatorgroups", "create"),
			testenv.RespondWithStatus(http.StatusForbidden))
		p := applyPolicy("").waitForCondition("EnforcementFailed", "True WriteFailed: could not create the OperatorGroup: ")
		Expect(cluster.Get(newSubscriptionRef())).To(BeNil())
		removeFault()
		p.waitForCondition("SubscriptionCompliant", "True SubscriptionMatches").waitForCondition("EnforcementFailed", " : ")

		removeFault = sharedAgent.proxy.InjectFault(testenv.MatchResource("subscriptions", "patch"),
			testenv.RespondWithStatus(http.StatusForbidden))
		p.editSpec("subscription: {channel: fast}").
			waitForCondition("SubscriptionCompliant",
				"False SubscriptionMismatch: the Subscription found on the cluster does not match the policy and can't be enforced")
		removeFault()
		cluster.WaitForField(newSubscriptionRef(), "spec.channel", "fast")
	})

	It("does not install an operator that serves the namespace from another", func() {
		p := applyPolicy("")
		waitForSubscription(pkg)
		driver.CopyCSV(newBundle("v1"), "global", ns)
		p.waitUntilCompliant().waitForCondition("SubscriptionCompliant",
			"True ExistingInstallation: the operator is installed in namespace global").waitUntilNoWrites()
		Expect(cluster.Get(newSubscriptionRef())).To(BeNil())
	})

	It("tracks its templates, and redacts the values that they read from Secrets", func() {
		secret := cluster.Apply(expandVariables(
			"{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {source: hush-catalog, token: hush-token}}"))
		p := applyPolicy(`subscription: {name: $PKG, namespace: $NS, channel: stable, sourceNamespace: olm,
			source: '{{ fromSecret "$NS" "s" "source" | base64dec }}',
			config: '{{ if true }}{"nodeSelector": {"worker": ""} }{{ else }}{{ "{}" | toLiteral }}{{ end }}'}`)
		p.waitForCondition("CatalogSourcesUnhealthy", "False CatalogSourcesNotFound: CatalogSource '[redacted]' was not found")
		Expect(waitForSubscription(pkg).Field("[spec.source,spec.config]").Raw).
			To(MatchJSON(`["hush-catalog", {"nodeSelector": {"worker": ""}}]`))
		cluster.Patch(secret, "stringData: {source: hush-other}")
		cluster.WaitForField(newSubscriptionRef(), "spec.source", "hush-other")
		driver.FailResolution(ns, "ErrorPreventedResolution", "no catalog hush-other")
		p.waitForCondition("SubscriptionCompliant", "False ErrorPreventedResolution: no catalog [redacted]")

		By("redacting a previous value that OLM's failure still quotes")
		cluster.Patch(secret, "stringData: {source: hush-right}")
		cluster.WaitForField(newSubscriptionRef(), "spec.source", "hush-right")
		p.waitUntilNoWrites()
		p.waitForCondition("SubscriptionCompliant", "False ErrorPreventedResolution: no catalog [redacted]")

		p.editSpec(`subscription: {name: '{{ fromSecret "$NS" "s" "token" | base64dec | upper }}'}`).
			waitForCondition("ValidPolicySpec", "False")
		Expect(p.findLeakedSecrets()).To(BeEmpty())
	})

	It("detects a catalog change, without following its default channel", func() {
		preinstallOperator()
		p := applyPolicy("complianceConfig: {deprecationsPresent: NonCompliant}").waitUntilCompliant()
		driver.PublishPackage(pkg, "defaultChannel: next, channels: [{name: next}, {name: stable, deprecation: {message: Use next.}}]")
		p.waitForCondition("NoDeprecations", "False ChannelDeprecated: the requested stable Channel was deprecated. Use next.")
		Expect(p.pollField("status.history.0.message")()).To(And(HavePrefix("NonCompliant; "), HaveSuffix("Use next.")))
		Expect(p.listEventMessages()).To(ContainElement(HaveSuffix("Use next.")))
		Expect(cluster.Get(newSubscriptionRef()).Field("spec.channel").Str).To(Equal("stable"))
	})

	It("recreates a deleted Subscription on the channel of its orphaned CSV", func() {
		preinstallOperator()
		driver.PublishPackage(pkg,
			expandVariables(
				"defaultChannel: next, channels: [{name: next, entries: [{name: $PKG.v2}]}, {name: stable, entries: [{name: $PKG.v1}]}]"))
		applyPolicy("upgradeApproval: Automatic").waitUntilCompliant()
		cluster.Delete(newSubscriptionRef())
		Expect(waitForSubscription(pkg).Field("spec.channel").Str).To(Equal("stable"))
	})

	It("runs the example", func() {
		ns, pkg = "cert-manager", "cert-manager"
		driver.PublishPackage(pkg, "")
		p := policy{cluster.ApplyFile(sharedAgent.namespace, testenv.ResolveProjectPath("examples", "operator", "cert-manager.yaml")),
			sharedAgent}
		waitForSubscription(pkg)
		driver.Install(driver.Resolve(ns, newBundle("v1.16.1")))
		driver.Install(driver.Resolve(ns, newBundle("v1.16.5")))
		p.waitForCondition("ClusterServiceVersionCompliant", "True InstallSucceeded: ClusterServiceVersion ($PKG.v1.16.5)").
			waitUntilCompliant()
		driver.Resolve(ns, newBundle("v1.17.0"))
		p.waitForCondition("InstallPlanCompliant", "False InstallPlanRequiresApproval").waitForCondition("Compliant", "False")
	})
})
