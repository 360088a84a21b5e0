// Package install_test applies deploy/ to a real API server, runs the binary as the manifests' Pod would,
// and has a real Prometheus scrape it.
package install_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/tidwall/gjson"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/yaml"

	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

const (
	agentName       = "config-policy-controller"
	agentNamespace  = "open-cluster-management-agent-addon"
	agentUser       = "system:serviceaccount:" + agentNamespace + ":" + agentName
	policyNamespace = "open-cluster-management-policies"
)

var (
	// cluster starts without CRDs. Each spec installs over the previous spec's objects, as an administrator who
	// changes overlays does.
	cluster  *testenv.Cluster
	auditLog string
	// namespace is new for each spec, and holds the objects of its policies.
	namespace string
)

func TestInstall(t *testing.T) {
	suite.Run(t, "Installing and monitoring")
}

var _ = BeforeSuite(func() {
	auditLog = filepath.Join(testenv.TempDir(GinkgoT()), "audit.log")
	cluster = testenv.StartClusterWithOptions(GinkgoT(), testenv.ClusterOptions{Flags: map[string]string{
		"audit-policy-file": testenv.ResolveProjectPath("test", "install", "testdata", "audit.yaml"), "audit-log-path": auditLog,
	}})
})

var _ = BeforeEach(func() { namespace = cluster.CreateNamespace("install") })

// applyKustomization applies a directory of deploy/ as the manual describes. A Pod Security warning fails the spec.
func applyKustomization(directory string) {
	GinkgoHelper()

	if directory != "." {
		cluster.RunKubectl("apply", "-f", testenv.GetAgentCRDDir())
	}

	cluster.RunKubectl("apply", "--warnings-as-errors", "-k", testenv.ResolveProjectPath("deploy", directory))
	cluster.WaitUntilCRDsEstablished()
}

// newAccessChecker returns a function that sends a SubjectAccessReview for the agent. Poll it: the authorizer's cache lags RBAC writes.
func newAccessChecker(verb, namespace, resource string) func() (bool, error) {
	return func() (bool, error) {
		resource, subresource, _ := strings.Cut(resource, "/")
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: agentUser,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: verb, Namespace: namespace, Resource: resource, Subresource: subresource,
			},
		}}
		err := cluster.Client.Create(context.Background(), review)

		return review.Status.Allowed, err
	}
}

// recordForbiddenRequests returns a function that lists the agent's requests that received a 403 after this call.
func recordForbiddenRequests() func() []string {
	startOffset := len(readFile(auditLog))

	return func() (forbidden []string) {
		GinkgoHelper()

		requestCount := 0

		for line := range strings.Lines(readFile(auditLog)[startOffset:]) {
			requestCount++

			if entry := gjson.Parse(line); entry.Get("responseStatus.code").Int() == 403 {
				forbidden = append(forbidden, entry.Get("verb").Str+" "+entry.Get("requestURI").Str)
			}
		}

		Expect(requestCount).NotTo(BeZero(), "the audit log has none of the agent's requests")

		return forbidden
	}
}

// newPolicyManifest returns a policy that requires data.color to equal color in the spec's ConfigMap "settings".
func newPolicyManifest(name, spec, color string) string {
	return fmt.Sprintf(`
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata: {name: %s}
spec: {%s, object-templates: [{complianceType: musthave, objectDefinition:
  {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: %s}, data: {color: '%s'}}}]}
`, name, spec, namespace, color)
}

const (
	informSpec  = "remediationAction: inform"
	enforceSpec = "remediationAction: enforce"
	pruneSpec   = enforceSpec + ", pruneObjectBehavior: DeleteIfCreated"
)

func newSettingsRef() testenv.Ref { return testenv.NewCoreRef("ConfigMap", namespace, "settings") }

// applyPolicy applies manifest, and deletes the policy after the spec even if no agent is running to remove its finalizer.
func applyPolicy(policyNamespace, manifest string) testenv.Ref {
	policy := cluster.ApplyIn(policyNamespace, manifest)

	DeferCleanup(func() {
		cluster.Delete(policy)

		if cluster.Get(policy) != nil {
			cluster.Patch(policy, "metadata: {finalizers: null}")
		}
	})

	return policy
}

func waitForState(policy testenv.Ref, state string) {
	GinkgoHelper()
	Eventually(cluster.NewFieldGetter(policy, "status.compliant")).Should(Equal(state))
}

// expectDriftRepair changes data.color of the ConfigMap on target and waits until it is "green" again.
func expectDriftRepair(target *testenv.Cluster) {
	GinkgoHelper()
	Eventually(target.NewFieldGetter(newSettingsRef(), "data.color")).Should(Equal("green"))
	target.Patch(newSettingsRef(), "data: {color: red}")
	Eventually(target.NewFieldGetter(newSettingsRef(), "data.color")).Should(Equal("green"))
}

func requireValue[V any](value V, err error) V {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())

	return value
}

func readFile(path string) string { return string(requireValue(os.ReadFile(path))) }

// readYAML reads a file of one document, in YAML or JSON.
func readYAML(path string) gjson.Result {
	return gjson.ParseBytes(requireValue(yaml.YAMLToJSON([]byte(readFile(path)))))
}

// writeFile writes a file that any user may read, and returns its path.
func writeFile(dir, name, content string) string {
	GinkgoHelper()

	path := filepath.Join(dir, name)
	Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	Expect(os.WriteFile(path, []byte(content), 0o644)).To(Succeed())

	return path
}

// startProcess starts cmd, and terminates it after the spec.
func startProcess(cmd *exec.Cmd) *gexec.Session {
	GinkgoHelper()

	session := requireValue(gexec.Start(cmd, GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() { session.Terminate().Wait(testenv.Timeout) })

	return session
}

// runCommand runs cmd, expects exit code 0, and returns its standard output.
func runCommand(cmd *exec.Cmd) string {
	GinkgoHelper()

	cmd.Stderr = GinkgoWriter
	out, err := cmd.Output()
	Expect(err).NotTo(HaveOccurred(), "%s\n%s", cmd, out)

	return strings.TrimSpace(string(out))
}
