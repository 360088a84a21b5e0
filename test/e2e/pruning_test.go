package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Pruning", func() {
	requireConfigMap := func(name string) string { return mustHave(newConfigMap(name, "a: '1'")) }
	listConfigMapNames := func() []string {
		var names []string
		for _, object := range cluster.List(newConfigMapRef("")) {
			names = append(names, object.GetName())
		}
		return names
	}
	const createdByPolicy = "relatedObjects.0.properties.createdByPolicy"

	DescribeTable("when the policy is deleted",
		func(behavior string, expectedRemaining ...string) {
			createObject(newConfigMap("found", ""))
			p := newEnforcePolicy(requireConfigMap("created"), requireConfigMap("found")).withPruning(behavior).apply().
				waitUntilCompliant().
				waitForStatus("relatedObjects.#.properties.createdByPolicy", "[true,false]")
			Expect(slices.Contains(p.getObject().GetFinalizers(), policyv1.PruneFinalizer)).To(Equal(behavior != "None"))
			p.deleteAndWait()
			Expect(listConfigMapNames()).To(ConsistOf(expectedRemaining))
		},
		Entry("None deletes no object", "None", "created", "found"),
		Entry("DeleteIfCreated keeps preexisting objects", "DeleteIfCreated", "found"),
		Entry("DeleteAll deletes every object", "DeleteAll"),
	)

	It("removes an object that the spec no longer names", func() {
		p := newEnforcePolicy(requireConfigMap("old")).withPruning("DeleteIfCreated").apply().waitUntilCompliant()
		p.updateSpec(newEnforcePolicy(requireConfigMap("new")).withPruning("DeleteIfCreated")).waitUntilCompliant()
		Eventually(listConfigMapNames).Should(ConsistOf("new"))
	})

	It("deletes nothing once the policy only informs, and drops the finalizer at None", func() {
		informPolicy := newEnforcePolicy(requireConfigMap("one")).withPruning("DeleteAll").apply().waitUntilCompliant()
		informPolicy.updateSpec(newInformPolicy(requireConfigMap("one")).withPruning("DeleteAll")).waitUntilCompliant().deleteAndWait()
		p := newEnforcePolicy(requireConfigMap("two")).withPruning("DeleteAll").apply().waitUntilCompliant().
			updateSpec(newEnforcePolicy(requireConfigMap("two")))
		Eventually(p.newFieldGetter("metadata.finalizers.0")).Should(BeEmpty())
		Expect(listConfigMapNames()).To(ConsistOf("one", "two"))
	})

	It("keeps an object that another client has replaced", func() {
		p := newEnforcePolicy(requireConfigMap("settings")).withPruning("DeleteIfCreated").withIntervals("never", "never").apply().
			waitForState(compliant)
		cluster.Delete(newConfigMapRef("settings"))
		createObject(newConfigMap("settings", "a: '1'"))
		p.deleteAndWait()
		Expect(listConfigMapNames()).To(ConsistOf("settings"))
	})

	It("keeps an object that is replaced while the delete request is in flight", func() {
		s := newFixture(cluster).startAgent()
		p := newEnforcePolicy(requireConfigMap("settings")).withPruning("DeleteIfCreated").applyTo(s).waitUntilCompliant()
		release, isDelete := make(chan struct{}), matchWrites("configmaps", "delete")
		s.proxy.InjectFault(isDelete, testenv.BlockRequest(release))
		cluster.Delete(p.Ref)
		Eventually(s.countRequests).WithArguments(isDelete).ShouldNot(BeZero())
		cluster.Delete(newConfigMapRef("settings"))
		createObject(newConfigMap("settings", "a: '1'"))
		close(release)
		Eventually(p.getObject).Should(BeNil())
		Expect(listConfigMapNames()).To(ConsistOf("settings"))
	})

	It("never deletes an object that the policy only read", func() {
		deselected := createObject(newManifest("v1", "ConfigMap", formatName("deselected")+", labels: {pick: me}"))
		createObject(newConfigMap("matched", "a: '1'"))
		newUnnamedConfigMap := func(data string) string { return newManifest("v1", "ConfigMap", "namespace: $NS", "data: {"+data+"}") }
		p := newEnforcePolicy(mustHave(newUnnamedConfigMap("a: '1'")),
			mustNotHave(newUnnamedConfigMap("mode: unsafe"), "objectSelector: {}"),
			mustHave(newUnnamedConfigMap("b: '1'"), "objectSelector: {matchLabels: {pick: me}}")).withPruning("DeleteAll").apply().
			waitUntilCompliant()
		cluster.Patch(deselected, "metadata: {labels: null}")
		p.waitForMessage(ContainSubstring("No objects of kind ConfigMap were matched")).deleteAndWait()
		Expect(listConfigMapNames()).To(ConsistOf("deselected", "matched"))
	})

	DescribeTable("deletes nothing and keeps the inventory while the policy is invalid",
		func(invalid policyBuilder) {
			valid := newEnforcePolicy(requireConfigMap("settings")).withPruning("DeleteIfCreated")
			p := valid.apply().waitUntilCompliant()
			p.updateSpec(invalid.withPruning("DeleteIfCreated")).waitForState(nonCompliant)
			p.updateSpec(valid).waitUntilCompliant().waitForStatus(createdByPolicy, "true")
			Expect(sharedFixture.countRequests(matchWrites("configmaps", "delete"))).To(BeZero())
			p.deleteAndWait()
			Expect(listConfigMapNames()).To(BeEmpty())
		},
		Entry("with a missing apiVersion", newEnforcePolicy(mustHave("{kind: ConfigMap, metadata: {"+formatName("settings")+"}}"))),
		Entry("with a missing namespace", newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", "name: settings")))),
		Entry("with an unknown kind", newEnforcePolicy(mustHave(newGadget("g", "")))),
		Entry("with a rendering error", newEnforcePolicy(mustHave(newConfigMap("settings", `a: '{{ fail "no" }}'`)))),
		Entry("with malformed object-templates-raw", newRawPolicy("enforce", "- [")),
	)

	It("deletes nothing and keeps the inventory while a lookup fails, across a restart too", func() {
		s := newFixture(cluster).startAgent()
		createObject(newWidget("db", ""))
		p := newRawPolicy("enforce", `{{ range (lookup "example.com/v1" "Widget" "$NS" "").items }}`+"\n- "+
			requireConfigMap("'{{ .metadata.name }}'")+"\n{{ end }}").
			withPruning("DeleteIfCreated").applyTo(s).waitUntilCompliant()
		s.agent.Kill()
		removeFault := s.rejectRequests(testenv.MatchResource("widgets"), http.StatusInternalServerError)
		s.startAgent()
		p.waitForViolation(templateError, "error calling lookup")
		removeFault()
		p.waitUntilCompliant().waitForStatus(createdByPolicy, "true")
		Expect(s.countRequests(matchWrites("configmaps", "delete"))).To(BeZero())
	})

	It("owns more objects than the status can list, across a crash during creation", func() {
		s := newFixture(cluster).startAgent()
		createNamespaces(listIndexes(200)...)
		preexisting := createObject(newManifest("v1", "ConfigMap", "name: part-49, namespace: $NS-0"))
		first, createCount := s.agent, 0
		s.proxy.InjectFault(func(r testenv.Request) bool {
			if testenv.MatchResource("configmaps", "create")(r) {
				createCount++
				return createCount == 1000
			}
			return false
		}, testenv.DropResponse(func() { first.Signal(syscall.SIGKILL) }))
		p := newBulkPolicy("enforce", 50).withPruning("DeleteIfCreated").applyTo(s)
		first.Wait()
		s.startAgent()
		Eventually(p.newFieldGetter("status.compliant"), 4*testenv.Timeout, time.Second).Should(Equal(compliant))
		Expect(p.getObject().Field("status.relatedObjectsOmitted").Int()).To(BeNumerically(">", 0))
		Expect(len(s.agent.ScrapeMetrics(""))).To(BeNumerically("<", 5000), "metric series")
		cluster.Delete(p.Ref)
		Eventually(p.newFieldGetter("metadata.name"), 4*testenv.Timeout, time.Second).Should(BeEmpty())
		remaining := slices.DeleteFunc(cluster.List(testenv.NewCoreRef("ConfigMap", "", "")), func(o *testenv.Object) bool {
			return !strings.HasPrefix(o.GetNamespace(), ns+"-")
		})
		Expect(len(remaining)).To(Equal(1))
		Expect(remaining[0].Ref()).To(Equal(preexisting))
	})

	// The inventory grows with the policy, so one write per template would have quadratic cost.
	It("does not rewrite the inventory for each template", func() {
		s := newFixture(cluster).startAgent()
		createNamespaces("a")
		newBulkPolicy("enforce", 200).withPruning("DeleteIfCreated").applyTo(s).waitForState(compliant)
		Expect(s.countRequests(testenv.MatchResource("secrets", "create", "update", "patch"))).
			To(BeNumerically("<", 50), "writes of the inventory Secret")
	})

	It("recognizes an object under another version of its API", func() {
		newAutoscalerPolicy := func(version string) policyBuilder {
			return newEnforcePolicy(mustHave(newManifest("autoscaling/"+version, "HorizontalPodAutoscaler", formatName("web"),
				"spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}"))).
				withPruning("DeleteIfCreated")
		}
		newAutoscalerPolicy("v1").apply().waitUntilCompliant().updateSpec(newAutoscalerPolicy("v2")).waitUntilCompliant().
			waitForStatus(createdByPolicy, "true")
		Consistently(sharedFixture.countRequests).WithArguments(matchWrites("horizontalpodautoscalers", "delete")).Should(BeZero())
	})

	It("stays Terminating until the object no longer exists", func() {
		p := newEnforcePolicy(requireConfigMap("held")).withPruning("DeleteAll").apply().waitUntilCompliant()
		cluster.Patch(newConfigMapRef("held"), "metadata: {finalizers: [example.com/hold]}")
		cluster.Delete(p.Ref)
		Eventually(p.newFieldGetter("status.compliant")).Should(Equal("Terminating"))
		Eventually(p.newFieldGetter("status.compliancyDetails.0.conditions.0.message")).
			Should(Equal(expandNamespace(`Failed to delete objects: /v1, Kind=ConfigMap "held" in namespace $NS`)))
		cluster.Patch(newConfigMapRef("held"), "metadata: {finalizers: null}")
		Eventually(p.getObject).Should(BeNil())
	})

	DescribeTable("owns an object whose create response was lost",
		func(crash bool) {
			s := newFixture(cluster).startAgent()
			createObject(newConfigMap("found", "a: '1'"))
			first, responseDropped := s.agent, make(chan struct{}, 1)
			var injected atomic.Bool
			isCreate := matchWrites("configmaps", "create")
			s.proxy.InjectFault(func(r testenv.Request) bool { return isCreate(r) && !injected.Swap(true) }, testenv.DropResponse(func() {
				if crash {
					first.Signal(syscall.SIGKILL)
				}
				responseDropped <- struct{}{}
			}))
			p := newEnforcePolicy(requireConfigMap("created"), requireConfigMap("found")).withPruning("DeleteIfCreated").applyTo(s)
			Eventually(responseDropped).Should(Receive())
			if crash {
				first.Wait()
				s.startAgent()
			}
			p.waitUntilCompliant().waitForStatus("relatedObjects.#.properties.createdByPolicy", "[true,false]")
			Expect(cluster.Get(p.getInventoryRef())).NotTo(BeNil())
			p.deleteAndWait()
			Expect(listConfigMapNames()).To(ConsistOf("found"))
		},
		Entry("because the connection was aborted", false),
		Entry("because the agent was killed", true),
	)

	It("creates nothing that it could not record in the inventory", func() {
		s := newFixture(cluster).startAgent()
		removeFault := s.rejectRequests(testenv.MatchResource("secrets", "create", "update", "patch"), http.StatusInternalServerError)
		p := newEnforcePolicy(requireConfigMap("settings")).withPruning("DeleteIfCreated").applyTo(s).waitForState(nonCompliant)
		Expect(listConfigMapNames()).To(BeEmpty())
		removeFault()
		p.waitUntilCompliant().deleteAndWait()
		Expect(listConfigMapNames()).To(BeEmpty())
	})
})
