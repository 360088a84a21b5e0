package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

// The RBAC rules that the add-on grants to a hosted agent on the cluster that holds its policies.
const (
	hostedRole = `[
		{apiGroups: [policy.open-cluster-management.io], resources: [configurationpolicies, operatorpolicies],
			verbs: [get, list, watch, patch, update]},
		{apiGroups: [policy.open-cluster-management.io], resources: [configurationpolicies/status, operatorpolicies/status],
			verbs: [get, patch, update]},
		{apiGroups: [apps], resources: [deployments], resourceNames: [config-policy-controller], verbs: [get, list, watch, patch, update]},
		{apiGroups: ["", events.k8s.io], resources: [events, secrets], verbs: [get, list, watch, patch, update, create]},
		{apiGroups: [""], resources: [pods], verbs: [get, list]}]`
	hostedClusterRole = `[{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions],
		resourceNames: [` + policyCRD + `], verbs: [get, list, watch]}]`
)

var _ = Describe("Hosted mode", func() {
	var s *fixture
	startHostedAgent := func() { s.startAgent("--target-kubeconfig-path=" + cluster.Kubeconfig) }

	BeforeEach(func() {
		user := remote.AddUser(ns)
		s = newFixtureWithCredentials(remote, user.Config)
		user.GrantRules(s.policyNamespace, hostedRole)
		user.GrantRules("", hostedClusterRole)
		startHostedAgent()
	})
	listForbiddenRequests := func() []string {
		var forbidden []string
		for _, r := range s.proxy.ListRequests(func(r testenv.Request) bool { return r.Status == http.StatusForbidden }) {
			forbidden = append(forbidden, r.Verb+" "+r.Resource+" "+r.Name)
		}
		return forbidden
	}

	It("reads and writes objects on the target, and keeps keys and reports on the host", func() {
		createNamespaces("a")
		createObject(newConfigMap("source", "a: target"))
		s.setEncryptionKeys(newAESKey("a"), "")
		p := newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", "name: copy",
			`data: {a: '{{ fromConfigMap "$NS" "source" "a" }}', b: '`+encryptValue(newAESKey("a"), "host")+"'}"))).
			withSpec(specNamespaceSelector).withEncryptionIV().applyTo(s).waitUntilCompliant()
		created := testenv.NewCoreRef("ConfigMap", ns+"-a", "copy")
		cluster.Patch(created, "data: {a: drifted}")
		Eventually(cluster.NewFieldGetter(created, "data")).Should(MatchJSON(`{"a": "target", "b": "host"}`))
		Eventually(p.listEventMessages).Should(ContainElement(ContainSubstring("was updated successfully")))
		Expect(remote.Get(created)).To(BeNil())
		Expect(listForbiddenRequests()).To(BeEmpty())
	})

	It("prunes what it created after a crash, without status.relatedObjects", func() {
		createNamespaces("a")
		preexisting := createObject(newManifest("v1", "ConfigMap", "name: part-0, namespace: $NS-a"))
		p := newBulkPolicy("enforce", 50).withPruning("DeleteIfCreated").applyTo(s).waitForState(compliant)
		inventory := p.getInventoryRef()
		initialData := remote.NewFieldGetter(inventory, "data")()
		s.agent.Kill()
		remote.PatchStatus(p.Ref, "status: {relatedObjects: null}")
		remote.Delete(p.Ref)
		startHostedAgent()
		Eventually(p.getObject).Should(BeNil())
		Expect(cluster.List(preexisting)).To(ConsistOf(HaveField("Ref()", preexisting)))

		By("emptying the inventory Secret, which it has no permission to delete")
		Eventually(func() int { return len(remote.NewFieldGetter(inventory, "data")()) }).Should(BeNumerically("<", len(initialData)/4))
		Expect(listForbiddenRequests()).To(ConsistOf("delete secrets " + inventory.Name))
	})
})
