package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

var (
	// cluster is the managed cluster. Specs that restart or disrupt an API server use remote, which also
	// serves as the hub and the hosting cluster. Its CRD has none of the status fields that this agent adds.
	cluster, remote *testenv.Cluster
	// sharedFixture is used by the specs that do not start their own agent.
	sharedFixture *fixture
	// ns is the running spec's namespace on cluster.
	ns string
)

func TestConfigurationPolicy(t *testing.T) {
	suite.Run(t, "ConfigurationPolicy")
}

var _ = BeforeSuite(func() {
	cluster = testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
	cluster.Apply(newCRD("Widget", "example.com", "v1"))
	remote = testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
	remote.Apply(newCRD("ManagedCluster", "cluster.open-cluster-management.io", "v1", "Cluster"))
	dropAddedStatusFields(remote)
	sharedFixture = newFixture(cluster).startAgent()
})

var _ = BeforeEach(func() {
	Expect(sharedFixture.agent.IsRunning()).To(BeTrue(), "the shared agent has exited:\n%s", sharedFixture.agent.LogTail(60))
	ns = cluster.CreateNamespace("spec")
	sharedFixture.proxy.ClearRequests()
})

// dropAddedStatusFields makes the CRD like the one that a hub installs for config-policy-controller.
func dropAddedStatusFields(c *testenv.Cluster) {
	var removals []string
	for _, field := range []string{
		"violations", "conditions", "relatedObjectsOmitted", "eventsPendingSince", "relatedObjects/items/properties/differences",
	} {
		removals = append(removals,
			`{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/`+field+`"}`)
	}
	c.RunKubectl("patch", "crd", policyCRD, "--type=json", "-p", "["+strings.Join(removals, ",")+"]")
}

// fixture is a namespace of policies, and the agent that watches it through a proxy.
type fixture struct {
	cluster         *testenv.Cluster
	policyNamespace string
	proxy           *testenv.Proxy
	agent           *testenv.Agent
}

func newFixture(c *testenv.Cluster) *fixture { return newFixtureWithCredentials(c, c.Config) }

func newFixtureWithCredentials(c *testenv.Cluster, credentials *rest.Config) *fixture {
	return &fixture{cluster: c, policyNamespace: c.CreateNamespace("policies"), proxy: c.StartProxy(credentials)}
}

// startAgent starts an agent with args. It does not stop an agent that is already running.
func (f *fixture) startAgent(args ...string) *fixture {
	GinkgoHelper()
	f.agent = testenv.StartAgent(GinkgoT(), testenv.AgentOptions{Kubeconfig: f.proxy.Kubeconfig, Namespace: f.policyNamespace, Args: args})
	return f
}

// countWrites returns the number of write requests that the proxy has recorded.
func (f *fixture) countWrites() int { return f.countRequests(testenv.Request.IsWrite) }

func (f *fixture) countRequests(match testenv.RequestMatcher) int {
	return len(f.proxy.ListRequests(match))
}

// waitUntilNoWrites waits until the agent has sent no write for one second.
func (f *fixture) waitUntilNoWrites() {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		g.Consistently(f.countWrites, time.Second, testenv.PollInterval).Should(Equal(f.countWrites()))
	}).Should(Succeed())
}

// rejectRequests makes the proxy respond to matching requests with code.
// removeAfterRejection waits until one request has been rejected, then removes the fault.
func (f *fixture) rejectRequests(match testenv.RequestMatcher, code int) (removeAfterRejection func()) {
	var rejected atomic.Bool
	removeFault := f.proxy.InjectFault(match, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		rejected.Store(true)
		testenv.RespondWithStatus(code)(w, r, server)
	})
	return func() {
		GinkgoHelper()
		Eventually(rejected.Load).Should(BeTrue(), "the agent sent no request that matches the injected fault")
		removeFault()
	}
}

var isStatusWrite = testenv.MatchResource("configurationpolicies/status", "update", "patch")

// matchWrites matches the writes to a resource in the spec's namespace.
func matchWrites(resource string, verbs ...string) testenv.RequestMatcher {
	namespace := ns
	return func(r testenv.Request) bool {
		return r.IsWrite() && r.Namespace == namespace && testenv.MatchResource(resource, verbs...)(r)
	}
}
