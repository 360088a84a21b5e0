// Package process_test runs the binary against a real API server, and tests its process-level behavior:
// exit codes, Leases, probes, TLS, logs and uninstalling.
package process_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

const agentName = "config-policy-controller"

// policiesLabel marks the specs in which policies are evaluated.
var policiesLabel = Label("policies")

var (
	cluster *testenv.Cluster
	// namespace is new for each spec. It holds the policies, and is the agent's own when that is in a Pod.
	namespace string
)

func TestProcess(t *testing.T) {
	suite.Run(t, "The agent's process")
}

var _ = BeforeSuite(func() {
	testenv.GetAgentBinaryPath(GinkgoT())
	cluster = testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
})

var _ = BeforeEach(func() { namespace = cluster.CreateNamespace("process") })

func newOutOfClusterOptions(args ...string) testenv.AgentOptions {
	return testenv.AgentOptions{Kubeconfig: cluster.Kubeconfig, Namespace: namespace, Args: args}
}

// newInPodOptions simulates a Pod in the spec's namespace.
func newInPodOptions(args ...string) testenv.AgentOptions {
	options := newOutOfClusterOptions(args...)
	options.Env = buildPodEnvironment(namespace)

	return options
}

func buildPodEnvironment(podNamespace string) []string {
	return []string{
		"OSDK_FORCE_RUN_MODE=", "OPERATOR_NAME=" + agentName,
		process.ServiceAccountDirVariable + "=" + filepath.Dir(writeTempFile("namespace", podNamespace)),
	}
}

func startAgent(options testenv.AgentOptions) *testenv.Agent {
	GinkgoHelper()

	agent := testenv.StartAgent(GinkgoT(), options)
	DeferCleanup(func() { GinkgoWriter.Println(agent.LogTail(30)) })

	return agent
}

// writeTempFile writes a file in a new directory.
func writeTempFile(name, content string) string {
	path := filepath.Join(testenv.TempDir(GinkgoT()), name)
	writeFile(path, []byte(content))

	return path
}

func writeFile(path string, content []byte) {
	GinkgoHelper()
	Expect(os.WriteFile(path, content, 0o600)).To(Succeed())
}

func newLeaseRef(namespace, name string) testenv.Ref {
	return testenv.Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: namespace, Name: name}
}

// applyDeployment creates the agent's Deployment, or sets its uninstall annotation.
func applyDeployment(uninstalling string) testenv.Ref {
	return cluster.ApplyIn(namespace, fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s, annotations: {%s: %q}}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: agent, image: agent}]}}
`, agentName, v1.UninstallingAnnotation, uninstalling))
}

// applyEnforcedPolicy applies a policy, in policyNamespace, that enforces a ConfigMap of the same name in the spec's namespace.
func applyEnforcedPolicy(policyNamespace, name string) (policy, configMap testenv.Ref) {
	return cluster.ApplyIn(policyNamespace, fmt.Sprintf(`
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata: {name: %[1]s}
spec:
  remediationAction: enforce
  pruneObjectBehavior: DeleteIfCreated
  object-templates:
  - complianceType: musthave
    objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s, namespace: %[2]s}, data: {color: green}}
`, name, namespace)), testenv.NewCoreRef("ConfigMap", namespace, name)
}

func waitUntilCompliant(policy testenv.Ref) {
	GinkgoHelper()
	Eventually(cluster.NewFieldGetter(policy, "status.compliant")).Should(Equal("Compliant"))
}
