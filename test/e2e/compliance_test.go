package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Compliance types", func() {
	It("reports an object's creation, update and deletion, and writes nothing to it", func() {
		p := newInformPolicy(mustHave(newConfigMap("settings", "a: '1'"))).apply().waitForMessage(formatViolation("settings", "not found"))
		settings := createObject(newConfigMap("settings", "a: '2'"))
		p.waitForMessage(formatViolation("settings", "found but not as specified"))
		createObject(newConfigMap("settings", "a: '1', b: '2'"))
		p.waitForMessage(formatNotification("settings", "found as specified"))
		cluster.Delete(settings)
		p.waitForMessage(formatViolation("settings", "not found"))
		Expect(sharedFixture.countRequests(matchWrites("configmaps"))).To(BeZero())
	})

	It("creates, repairs and restores an object under musthave, keeping other clients' fields", func() {
		newEnforcePolicy(mustHave(newConfigMap("settings", "a: '1'"))).apply().waitUntilCompliant()
		settings := newConfigMapRef("settings")
		cluster.Patch(settings, "{data: {a: '2', b: theirs}, metadata: {labels: {team: blue}}}")
		Eventually(cluster.NewFieldGetter(settings, "data")).Should(MatchJSON(`{"a": "1", "b": "theirs"}`))
		Expect(cluster.Get(settings).GetLabels()).To(Equal(map[string]string{"team": "blue"}))
		Expect(cluster.Get(settings).GetAnnotations()).To(BeEmpty())
		cluster.Delete(settings)
		Eventually(cluster.NewFieldGetter(settings, "data")).Should(MatchJSON(`{"a": "1"}`))
	})

	It("removes extra fields under mustonlyhave, but not labels that it does not specify", func() {
		settings := createObject(newManifest("v1", "ConfigMap", formatName("settings")+", labels: {team: blue}", "data: {a: '1', b: '2'}"))
		newEnforcePolicy(mustOnlyHave(newConfigMap("settings", "a: '1'"))).apply().waitUntilCompliant()
		Expect(cluster.Get(settings).Field("data").Raw).To(MatchJSON(`{"a": "1"}`))
		Expect(cluster.Get(settings).GetLabels()).To(HaveKey("team"))
	})

	It("compares labels by metadataComplianceType", func() {
		settings := createObject(newManifest("v1", "ConfigMap", formatName("settings")+", labels: {team: blue}", "data: {b: '2'}"))
		newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", formatName("settings")+", labels: {tier: gold}", "data: {a: '1'}"),
			"metadataComplianceType: mustonlyhave")).apply().waitUntilCompliant()
		Expect(cluster.Get(settings).GetLabels()).To(Equal(map[string]string{"tier": "gold"}))
		Expect(cluster.Get(settings).Field("data").Raw).To(MatchJSON(`{"a": "1", "b": "2"}`))
	})

	It("deletes under mustnothave by name alone, each time the object appears", func() {
		prohibited := createObject(newConfigMap("prohibited", "a: '1'"))
		template := mustNotHave(newConfigMap("prohibited", "a: other"))
		p := newInformPolicy(template).apply().waitForMessage(formatViolation("prohibited", "found"))
		p.updateSpec(newEnforcePolicy(template)).waitForMessage(formatNotification("prohibited", "missing as expected"))
		Expect(p.getHistory()).To(ContainElement(formatNotification("prohibited", "was deleted successfully")))
		createObject(newConfigMap("prohibited", ""))
		Eventually(newObjectGetter(prohibited)).Should(BeNil())
		Expect(sharedFixture.proxy.ListRequests(matchWrites("configmaps", "delete"))).
			To(HaveEach(HaveField("Body", ContainSubstring(`"uid"`))))
	})

	It("is not Compliant under mustnothave while a finalizer keeps the object", func() {
		finalized := createObject(newManifest("v1", "ConfigMap", formatName("held")+", finalizers: [example.com/hold]"))
		p := newEnforcePolicy(mustNotHave(newConfigMap("held", ""))).apply()
		Eventually(cluster.NewFieldGetter(finalized, "metadata.deletionTimestamp")).ShouldNot(BeEmpty())
		p.waitForState(nonCompliant)
		Consistently(p.listEventMessages).ShouldNot(ContainElement(HavePrefix(compliant)))
		cluster.Patch(finalized, "metadata: {finalizers: null}")
		p.waitForState(compliant)
	})

	It("uses a namespace that an earlier template created", func() {
		newEnforcePolicy(mustHave(newManifest("v1", "Namespace", "name: $NS-new")),
			mustHave(newManifest("v1", "ConfigMap", "name: settings, namespace: $NS-new"))).apply().
			waitForMessage("Compliant; notification - namespaces [$NS-new] found as specified; " +
				"notification - configmaps [settings] found as specified in namespace $NS-new")
	})

	It("compares a Secret's stringData with its data, without rewriting it", func() {
		createObject(newSecret("login", "user: admin, password: hunter2"))
		newEnforcePolicy(mustHave(newSecret("login", "user: admin"))).apply().waitUntilCompliant()
		Expect(sharedFixture.countRequests(matchWrites("secrets"))).To(BeZero())
	})

	It("distinguishes strings that are equal as numbers", func() {
		settings := createObject(newConfigMap("settings", "version: '1.1'"))
		newEnforcePolicy(mustHave(newConfigMap("settings", "version: '1.10'"))).apply().waitUntilCompliant()
		Expect(cluster.Get(settings).Field("data.version").Str).To(Equal("1.10"))
	})

	Describe("on a Deployment", func() {
		newDeployment := func(pod string) string {
			return newManifest("apps/v1", "Deployment", formatName("web"),
				"spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {"+pod+"}}}")
		}

		It("ignores the server's defaults, omitted zero values and normalized quantities", func() {
			definition := newDeployment(
				"hostNetwork: false, containers: [{name: web, image: 'web:1', resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]")
			createObject(definition)
			newEnforcePolicy(mustOnlyHave(definition)).apply().waitUntilCompliant().
				waitForStatus("relatedObjects.0.properties.matchesAfterDryRun", "true")
			Expect(sharedFixture.countRequests(matchWrites("deployments"))).To(BeZero())
		})

		It("changes a list item in place, and inserts a new one before the item that follows it in the definition", func() {
			web := createObject(newDeployment("containers: [{name: web, image: 'web:1'}], " +
				"initContainers: [{name: first, image: 'a:1'}, {name: second, image: 'b:1'}]"))
			newEnforcePolicy(mustHave(newDeployment("initContainers: [{name: third, image: 'c:1'}, {name: second, image: 'b:2'}]"))).
				apply().waitUntilCompliant()
			Expect(cluster.Get(web).Field("spec.template.spec.initContainers.#.image").Raw).To(MatchJSON(`["a:1", "c:1", "b:2"]`))
		})
	})

	It("adds a RoleBinding subject in addition to one of the same name", func() {
		newRoleBinding := func(namespace string) string {
			return newManifest("rbac.authorization.k8s.io/v1", "RoleBinding", formatName("viewers"),
				"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}",
				"subjects: [{kind: ServiceAccount, name: default, namespace: "+namespace+"}]")
		}
		viewers := createObject(newRoleBinding("blue"))
		newEnforcePolicy(mustHave(newRoleBinding("green"))).apply().waitUntilCompliant()
		Expect(cluster.Get(viewers).Field("subjects.#.namespace").Raw).To(MatchJSON(`["blue", "green"]`))
	})

	It("keeps a list item that another client adds while the repair is in flight", func() {
		s := newFixture(cluster).startAgent()
		list := createObject(newWidget("list", "items: [a]"))
		release := make(chan struct{})
		s.proxy.InjectFault(matchWrites("widgets"), testenv.BlockRequest(release))
		p := newEnforcePolicy(mustHave(newWidget("list", "items: [ours]"))).applyTo(s)
		Eventually(s.countRequests).WithArguments(matchWrites("widgets")).ShouldNot(BeZero())
		cluster.Patch(list, "spec: {items: [a, theirs]}")
		close(release)
		p.waitUntilCompliant()
		Expect(cluster.Get(list).Field("spec.items").Raw).To(MatchJSON(`["a", "theirs", "ours"]`))
	})
})
