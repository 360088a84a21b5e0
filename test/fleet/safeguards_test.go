package fleet

import (
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/fleetenv"
)

var _ = Describe("Deleting the hub's Policy CRD", func() {
	It("deletes no local copy", func() {
		p := propagatePolicy("settings", "")
		p.waitForState("Compliant")
		originalUID := pollUID(p.local)()
		hub.Patch(p.root, "metadata: {finalizers: [example.com/hold]}") // It keeps the CRD terminating.
		crd := testenv.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "policies." + group}
		hub.Delete(crd)
		defer func() {
			syncCommand.Stop()
			hub.Patch(p.root, "metadata: {finalizers: null}")
			Eventually(hub.Get, time.Minute).WithArguments(crd).Should(BeNil())
			hub.ApplyFile("", filepath.Join(testenv.GetFleetCRDDir(), "policy.open-cluster-management.io_policies.yaml"))
			startSync()
		}()
		Eventually(syncCommand.Log).Should(ContainSubstring("Keeping the local copy"))
		Expect(pollUID(p.local)()).To(Equal(originalUID))
	})
})

var _ = DescribeTable("A null matchLabels is a template error, and selects no object",
	func(value string) {
		setConfigMap(managed, "unrelated", "kept")
		p := propagatePolicy("cleanup", "remediationAction: enforce,", formatEntry(`{apiVersion: `+group+`/v1, kind: ConfigurationPolicy,
  metadata: {name: cleanup}, spec: {object-templates: [{complianceType: mustnothave, objectSelector: {matchLabels: `+value+`},
  objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: `+ns+`}}}]}}`))
		Eventually(p.pollLatestMessage(0)).Should(ContainSubstring("objectSelector.matchLabels has no value"))
		Expect(managed.Get(newConfigPolicyRef("cleanup"))).To(BeNil())
		Expect(managed.Get(newConfigMapRef("unrelated"))).NotTo(BeNil())
	},
	Entry("in the root", "null"),
	Entry("from a hub template", `'{{hub "null" | toLiteral hub}}'`),
)

var _ = Describe("After another replica has acquired the leader Lease", func() {
	// expectNoWrites changes the Lease's holder and then a root. proxies[0] must be the proxy of the cluster that has the Lease.
	expectNoWrites := func(command *testenv.Agent, c *testenv.Cluster, leaseName string, proxies ...*testenv.Proxy) {
		GinkgoHelper()
		p := propagatePolicy("settings", "remediationAction: inform,")
		p.waitForState("Compliant")
		lease := testenv.Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: addonNamespace, Name: leaseName}
		c.Patch(lease, "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")
		defer c.Delete(lease)
		defer command.Kill()
		clearRequests()
		// The second read starts after the command has processed the response to the first.
		isLeaseRead := func(r testenv.Request) bool { return r.Name == leaseName && r.Verb == "get" }
		Eventually(proxies[0].ListRequests).WithArguments(testenv.RequestMatcher(isLeaseRead)).
			Should(WithTransform(func(requests []testenv.Request) int { return len(requests) }, BeNumerically(">", 1)))

		clearRequests()
		hub.Patch(p.root, "spec: {remediationAction: enforce}")
		Eventually(command.Log).Should(ContainSubstring("does not hold the leader Lease"))
		isFencedWrite := func(r testenv.Request) bool { return r.IsWrite() && r.Resource != "leases" }
		Expect(describeRequests(isFencedWrite, proxies...)).To(BeEmpty())
	}

	It("sync sends no write", func() {
		defer startSync()
		expectNoWrites(syncCommand, managed, "governance-policy-framework-addon.open-cluster-management.io", syncManagedProxy, syncHubProxy)
	})

	It("hub sends no write", func() {
		hubCommand.Stop()
		defer startHub()
		hub.EnsureNamespace(addonNamespace)
		leader := fleetenv.StartCommand(GinkgoT(), podEnvironment, "hub", "--leader-elect", "--kubeconfig="+hubCommandProxy.Kubeconfig)
		expectNoWrites(leader, hub, "policy-propagator.open-cluster-management.io", hubCommandProxy)
	})
})
