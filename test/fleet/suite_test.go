package fleet

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/fleetenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

const (
	group = "policy.open-cluster-management.io"
	// east is the managed cluster's name. The next two namespaces are those of deploy/fleet/sync.
	east           = "east"
	localNamespace = "open-cluster-management-policies"
	addonNamespace = "open-cluster-management-agent-addon"
)

var (
	hub, managed *testenv.Cluster
	// syncHubProxy and syncManagedProxy grant sync exactly the permissions in deploy/fleet/sync. The hub command uses hubCommandProxy.
	syncHubProxy, syncManagedProxy, hubCommandProxy *testenv.Proxy
	// Each spec has its own hub and sync commands; all share the controller.
	hubCommand, syncCommand *testenv.Agent
	podEnvironment          []string
	// ns is the running spec's namespace on both clusters, for its root Policies and the objects that they manage.
	ns string
	// forbiddenExpected is set by a spec in which sync sends requests that RBAC forbids.
	forbiddenExpected bool
)

func TestFleet(t *testing.T) {
	suite.Run(t, "Fleet")
}

var _ = BeforeSuite(func() {
	t := GinkgoT()
	hub = testenv.StartCluster(t, testenv.ListHubCRDPaths(t)...)
	hub.AddManagedCluster(east)
	hub.ApplyFile(east, testenv.ResolveProjectPath("deploy", "fleet", "sync", "hub-role.yaml"))
	managed = testenv.StartClusterWithOptions(t, testenv.ClusterOptions{
		CRDs:  []string{testenv.GetAgentCRDDir(), testenv.GetFleetCRDDir()},
		Flags: map[string]string{"enable-admission-plugins": "OwnerReferencesPermissionEnforcement"},
	})
	managed.EnsureNamespace(localNamespace)
	managed.EnsureNamespace(addonNamespace)
	managed.RunKubectl("apply", "-k", testenv.ResolveProjectPath("deploy", "fleet", "sync"))

	newSyncProxy := func(c *testenv.Cluster, namespace string) *testenv.Proxy {
		config := rest.AnonymousClientConfig(c.Config)
		config.BearerToken = c.CreateToken(namespace, "policy-agent-sync")
		return c.StartProxy(config)
	}
	syncHubProxy = newSyncProxy(hub, east)
	syncManagedProxy = newSyncProxy(managed, addonNamespace)
	hubCommandProxy = hub.StartProxy(hub.Config)

	serviceAccountDirectory := testenv.TempDir(t)
	Expect(os.WriteFile(filepath.Join(serviceAccountDirectory, "namespace"), []byte(addonNamespace), 0o600)).To(Succeed())
	podEnvironment = []string{process.ServiceAccountDirVariable + "=" + serviceAccountDirectory}
	testenv.StartAgent(t, testenv.AgentOptions{Kubeconfig: managed.Kubeconfig, Namespace: localNamespace})
})

var _ = BeforeEach(func() {
	ns, forbiddenExpected = managed.EnsureNamespace(hub.CreateNamespace("team")), false
	clearRequests()
	startHub()
	startSync()
})

var _ = AfterEach(func() {
	if CurrentSpecReport().Failed() {
		GinkgoWriter.Printf("sync:\n%s\nhub:\n%s\n", syncCommand.LogTail(25), hubCommand.LogTail(15))
	}
	for _, root := range hub.List(testenv.NewPolicyRef(ns, "")) {
		hub.Delete(root.Ref())
	}
	Eventually(func() []*testenv.Object { return managed.List(testenv.NewPolicyRef(localNamespace, "")) }).Should(BeEmpty())
	// The test API server runs no garbage collector.
	for _, kind := range []testenv.Ref{newConfigPolicyRef(""), newOperatorPolicyRef("")} {
		for _, remaining := range managed.List(kind) {
			managed.Delete(remaining.Ref())
		}
		Eventually(func() []*testenv.Object { return managed.List(kind) }).Should(BeEmpty())
	}
	if !forbiddenExpected {
		isForbidden := func(r testenv.Request) bool { return r.Status == http.StatusForbidden }
		Expect(describeRequests(isForbidden, syncHubProxy, syncManagedProxy)).
			To(BeEmpty(), "sync needs more permissions than it is deployed with")
	}
	Expect(describeRequests(func(r testenv.Request) bool { return r.IsResourceRequest && r.Namespace != east }, syncHubProxy)).
		To(BeEmpty(), "sync accessed another hub namespace")
})

func startHub() {
	hubCommand = fleetenv.StartCommand(GinkgoT(), nil, "hub", "--kubeconfig="+hubCommandProxy.Kubeconfig)
}

func startSync(args ...string) {
	syncCommand = fleetenv.StartCommand(GinkgoT(), podEnvironment, "sync", append([]string{
		"--leader-elect", "--enable-lease", "--cluster-namespace=" + localNamespace, "--cluster-namespace-on-hub=" + east,
		"--hub-cluster-configfile=" + syncHubProxy.Kubeconfig, "--managed-cluster-configfile=" + syncManagedProxy.Kubeconfig,
	}, args...)...)
	// A process that is stopped while acquiring the Lease cannot release it, and the next process would wait for it to expire.
	Eventually(syncCommand.Log).Should(ContainSubstring("Starting workers"))
}

func clearRequests() {
	for _, proxy := range []*testenv.Proxy{syncHubProxy, syncManagedProxy, hubCommandProxy} {
		proxy.ClearRequests()
	}
}

func describeRequests(match testenv.RequestMatcher, proxies ...*testenv.Proxy) (requests []string) {
	for _, proxy := range proxies {
		for _, r := range proxy.ListRequests(match) {
			requests = append(requests, fmt.Sprintf("%s %s %.300s", r.Verb, r.Path, r.Body))
		}
	}
	return requests
}

// listWrites returns the write requests of the sync and hub commands, except those for sync's Leases.
func listWrites() []string {
	return describeRequests(func(r testenv.Request) bool { return r.IsWrite() && r.Namespace != addonNamespace },
		syncHubProxy, syncManagedProxy, hubCommandProxy)
}

// waitUntilNoWrites waits until no write is sent for the default duration of Consistently.
func waitUntilNoWrites() {
	GinkgoHelper()
	Eventually(func(g Gomega) { g.Consistently(listWrites).Should(HaveLen(len(listWrites()))) }).Should(Succeed())
}

// policyRefs references a root Policy, its replica, and the replica's local copy.
type policyRefs struct{ root, replica, local testenv.Ref }

func newPolicyRefs(name string) policyRefs {
	return policyRefs{
		testenv.NewPolicyRef(ns, name), testenv.NewPolicyRef(east, ns+"."+name), testenv.NewPolicyRef(localNamespace, ns+"."+name),
	}
}

// propagatePolicy applies a root Policy and binds it to the managed cluster. spec holds additional fields, each followed by a comma.
func propagatePolicy(name, spec string, templates ...string) policyRefs {
	GinkgoHelper()
	p := newPolicyRefs(name)
	hub.ApplyIn(ns,
		fmt.Sprintf(`{apiVersion: %s/v1, kind: Policy, metadata: {name: %s}, spec: {%s disabled: false, policy-templates: [%s]}}`,
			group, name, spec, strings.Join(templates, ",")))
	fleetenv.BindPolicy(hub, p.root, name, "", east)
	return p
}

// waitForState waits until status.compliant of the root equals state.
func (p policyRefs) waitForState(state string) {
	GinkgoHelper()
	Eventually(hub.NewFieldGetter(p.root, "status.compliant")).Should(Equal(state))
}

// pollLatestMessage returns a function that reads the newest message of the template at templateIndex from the replica.
func (p policyRefs) pollLatestMessage(templateIndex int) func() string {
	return hub.NewFieldGetter(p.replica, fmt.Sprintf("status.details.%d.history.0.message", templateIndex))
}

// formatEntry returns a policy-templates entry with definition and extraFields.
func formatEntry(definition string, extraFields ...string) string {
	return "{" + strings.Join(append(extraFields, "objectDefinition: "+definition), ", ") + "}"
}

// formatConfigPolicy returns a ConfigurationPolicy that requires a ConfigMap of the same name. spec is as in propagatePolicy.
func formatConfigPolicy(name, value, spec string) string {
	return fmt.Sprintf(`{apiVersion: %s/v1, kind: ConfigurationPolicy,
  metadata: {name: %[2]s}, spec: {%[3]s namespaceSelector: {include: [%[4]s]},
  object-templates: [{complianceType: musthave,
  objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: %[2]s}, data: {value: %[5]q}}}]}}`,
		group, name, spec, ns, value)
}

func newConfigPolicyRef(name string) testenv.Ref {
	return testenv.NewConfigurationPolicyRef(localNamespace, name)
}
func newConfigMapRef(name string) testenv.Ref { return testenv.NewCoreRef("ConfigMap", ns, name) }

func newOperatorPolicyRef(name string) testenv.Ref {
	return testenv.Ref{APIVersion: group + "/v1beta1", Kind: "OperatorPolicy", Namespace: localNamespace, Name: name}
}

func setConfigMap(c *testenv.Cluster, name, value string) {
	GinkgoHelper()
	c.ApplyIn(ns, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}`, name, value))
}

// pollUID returns a function that reads the UID of ref on the managed cluster, or "" if the object does not exist.
func pollUID(ref testenv.Ref) func() string { return managed.NewFieldGetter(ref, "metadata.uid") }
