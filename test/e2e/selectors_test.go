package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Selecting objects", func() {
	withoutNamespace := newManifest("v1", "ConfigMap", "name: settings")
	newUnnamedConfigMap := func(data string) string { return newManifest("v1", "ConfigMap", "namespace: $NS", "data: {"+data+"}") }
	newLabeledConfigMap := func(name, data string) string {
		return newManifest("v1", "ConfigMap", formatName(name)+", labels: {pick: me}", "data: {"+data+"}")
	}
	const objectSelector = "objectSelector: {matchLabels: {pick: me}}"

	Describe("by namespaceSelector", func() {
		It("applies include and exclude patterns", func() {
			createNamespaces("a1", "a2", "a3", "b1")
			newInformPolicy(mustHave(withoutNamespace)).withSpec(`namespaceSelector: {include: ["$NS-a?"], exclude: ["*[2]"]}`).apply().
				waitForMessage("NonCompliant; violation - configmaps [settings] not found in namespaces: $NS-a1, $NS-a3")
		})

		It("tracks namespaces that start or stop matching, regardless of evaluationInterval", func() {
			createNamespaces("a")
			p := newEnforcePolicy(mustHave(withoutNamespace)).withSpec(specNamespaceSelector).withIntervals("1h", "1h").apply().
				waitForState(compliant)
			createNamespaces("b")
			Eventually(newObjectGetter(testenv.NewCoreRef("ConfigMap", ns+"-b", "settings"))).ShouldNot(BeNil())
			cluster.Patch(testenv.NewCoreRef("Namespace", "", ns+"-a"), "metadata: {labels: {spec: null}}")
			p.waitForStatus("relatedObjects.#.object.metadata.namespace", `["$NS-b"]`)
		})

		It("excludes a terminating namespace according to terminatingInclusion", func() {
			createNamespaces("a", "b")
			applySelectorPolicy := func(inclusion string) policy {
				return newInformPolicy(mustHave(withoutNamespace)).
					withSpec("namespaceSelector: {matchLabels: {spec: $NS}, terminatingInclusion: " + inclusion + "}").apply().
					waitForState(nonCompliant)
			}
			neverPolicy, ifMatchPolicy := applySelectorPolicy("Never"), applySelectorPolicy("IfMatch")
			cluster.Delete(testenv.NewCoreRef("Namespace", "", ns+"-a"))
			neverPolicy.waitForStatus("relatedObjects.#", "1")
			Consistently(ifMatchPolicy.newStatusGetter("relatedObjects.#")).Should(Equal("2"))
			cluster.RemoveNamespace(ns + "-a")
			ifMatchPolicy.waitForStatus("relatedObjects.#", "1")
		})

		It("shares its watches among many objects", func() {
			createNamespaces(listIndexes(30)...)
			s := newFixture(cluster).startAgent()
			p := newBulkPolicy("inform", 3).applyTo(s).waitForStatus("violations", "90")
			isOpenWatch := func(r testenv.Request) bool { return r.Open && testenv.MatchResource("configmaps", "watch")(r) }
			Eventually(s.countRequests).WithArguments(isOpenWatch).Should(And(BeNumerically(">", 0), BeNumerically("<", 10)))
			p.deleteAndWait()
			Eventually(s.countRequests).WithArguments(isOpenWatch).Should(BeZero())
		})
	})

	Describe("by objectSelector", func() {
		It("enforces on each labeled object and creates none", func() {
			unselected := createObject(newConfigMap("unselected", ""))
			p := newEnforcePolicy(mustHave(newUnnamedConfigMap("a: '1'"), objectSelector)).apply().
				waitForMessage("Compliant; notification - No objects of kind ConfigMap were matched from the policy objectSelector")
			one := createObject(newLabeledConfigMap("two", ""), newLabeledConfigMap("one", ""))
			p.waitForMessage(formatNotification("one, two", "found as specified"))
			Expect(cluster.Get(one).Field("data.a").Str).To(Equal("1"))
			Expect(cluster.Get(unselected).Field("data.a").Exists()).To(BeFalse())
		})

		It("deletes under mustnothave only those that match the definition too", func() {
			safe, prohibited := createObject(newLabeledConfigMap("good", "mode: safe")), createObject(newLabeledConfigMap("bad",
				"mode: unsafe"))
			newEnforcePolicy(mustNotHave(newUnnamedConfigMap("mode: unsafe"), objectSelector)).apply().
				waitForMessage("Compliant; notification - configmaps missing as expected in namespace $NS")
			Expect(cluster.Get(prohibited)).To(BeNil())
			Expect(cluster.Get(safe)).NotTo(BeNil())
		})

		It("evaluates only the object that changed", func() {
			for _, n := range listIndexes(20) {
				createObject(newLabeledConfigMap("part-"+n, "a: '1'"))
			}
			p := newInformPolicy(mustHave(newUnnamedConfigMap("a: '1'"), objectSelector)).apply().waitUntilCompliant()
			countComparisons := func() float64 {
				return sharedFixture.agent.ScrapeMetrics("compare_objects_evaluation_total", "config_policy_name", p.Name).Sum()
			}
			Eventually(countComparisons).Should(BeNumerically(">=", 20))
			before := countComparisons()
			createObject(newLabeledConfigMap("part-7", "a: '2'"))
			p.waitForMessage(formatViolation("part-7", "found but not as specified"))
			Eventually(countComparisons).Should(BeNumerically("~", before+2, 1))
		})
	})

	Describe("without a name", func() {
		It("accepts any matching object, and never enforces", func() {
			p := newEnforcePolicy(mustHave(newUnnamedConfigMap("a: '1'"))).apply().
				waitForMessage("NonCompliant; violation - configmaps not found in namespace $NS").
				waitForStatus("relatedObjects.0.object.metadata.name", "-")
			createObject(newConfigMap("other", "a: '2'"))
			p.waitForMessage("NonCompliant; violation - configmaps found but not as specified in namespace $NS")
			createObject(newConfigMap("one", "a: '1'"), newConfigMap("two", "a: '1', b: '2'"))
			p.waitForMessage(formatNotification("one, two", "found as specified"))
			Expect(sharedFixture.countRequests(matchWrites("configmaps"))).To(BeZero())
		})

		It("finds a forbidden Secret value among other keys", func() {
			createObject(newSecret("login", "user: admin, password: hunter2"))
			newEnforcePolicy(mustNotHave(newManifest("v1", "Secret", "namespace: $NS", "stringData: {password: hunter2}"))).apply().
				waitForMessage("NonCompliant; violation - secrets [login] found in namespace $NS")
			Expect(sharedFixture.countRequests(matchWrites("secrets"))).To(BeZero())
		})
	})
})
