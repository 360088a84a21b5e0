package cel

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

var (
	cluster *testenv.Cluster
	// agentUser differs from the administrator, because the agent's writes are exempt from prevention.
	agentUser   *testenv.User
	sharedAgent *agentFixture
	admin       *warningClient
	// ns is the running spec's namespace. It replaces $NS in manifests.
	ns string
)

func TestCEL(t *testing.T) {
	suite.Run(t, "CEL")
}

var _ = BeforeSuite(func() {
	cluster = testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
	cluster.Apply(widgetCRD)
	// After the last policy with a built-in paramKind is deleted, the API server stops that informer and never restarts it.
	cluster.Apply(buildAdmissionPolicy("params-stay", `paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: 'true'}],
  matchConstraints: {resourceRules: [{apiGroups: [unused.example.com], apiVersions: [v1], operations: [CREATE], resources: [nothing]}]}`,
		"validationActions: [Audit], paramRef: {name: none, namespace: default, parameterNotFoundAction: Allow}"))
	agentUser = cluster.AddUser("the-agent")
	agentUser.GrantRules("", testenv.ClusterAdminRules)
	admin = newWarningClient(cluster.Config)
	sharedAgent = newAgentFixture().start("--enable-prevention")
})

var _ = BeforeEach(func() { ns = cluster.CreateNamespace("spec") })

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: number}
              in: {type: boolean}
              mode: {type: string, default: fast}
              port: {x-kubernetes-int-or-string: true}
              tags: {type: array, items: {type: string}}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
  - {name: v2, served: true, storage: false, schema: *schema}`

func expandVariables(text string) string { return strings.ReplaceAll(text, "$NS", ns) }

func createObject(manifest string) testenv.Ref {
	GinkgoHelper()
	return cluster.Apply(expandVariables(manifest))
}

func parseObject(manifest string) *unstructured.Unstructured {
	GinkgoHelper()
	return &testenv.ParseManifest(GinkgoT(), expandVariables(manifest))[0].Unstructured
}

func buildConfigMap(name, data string, metadata ...string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {%s}}",
		strings.Join(append(metadata, "name: "+name, "namespace: $NS"), ", "), data)
}

func buildWidget(name, spec string) string {
	return "{apiVersion: example.com/v1, kind: Widget, metadata: {name: " + name + ", namespace: $NS}, spec: {" + spec + "}}"
}

func encodeJSON(value any) string {
	GinkgoHelper()
	encoded, err := json.Marshal(value)
	Expect(err).NotTo(HaveOccurred())
	return string(encoded)
}

// agentFixture is a namespace of policies, and the agent that watches it.
type agentFixture struct {
	namespace string
	proxy     *testenv.Proxy
	agent     *testenv.Agent
}

func newAgentFixture() *agentFixture {
	return &agentFixture{namespace: cluster.CreateNamespace("policies"), proxy: cluster.StartProxy(agentUser.Config)}
}

func (f *agentFixture) start(args ...string) *agentFixture {
	GinkgoHelper()
	f.agent = testenv.StartAgent(GinkgoT(), testenv.AgentOptions{Kubeconfig: f.proxy.Kubeconfig, Namespace: f.namespace, Args: args})
	return f
}

type policy struct{ testenv.Ref }

// applyPolicy creates a policy. spec holds the entries of its spec, in YAML flow style.
func (f *agentFixture) applyPolicy(spec string) policy {
	GinkgoHelper()
	p := policy{testenv.NewConfigurationPolicyRef(f.namespace, "policy-"+rand.String(6))}.editSpec(spec)
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() && f.agent != nil {
			GinkgoWriter.Printf("status: %.3000s\nlog: %.3000s\n", cluster.Get(p.Ref).Field("status").Raw, f.agent.LogTail(10))
		}
		cluster.Delete(p.Ref)
	})
	return p
}

func (p policy) buildManifest(spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec: {%s}", p.APIVersion, p.Kind, p.Name,
		p.Namespace, expandVariables(spec))
}

func (p policy) editSpec(spec string) policy {
	GinkgoHelper()
	cluster.Apply(p.buildManifest(spec))
	return p
}

// waitForStatus waits until the status field at path matches expected, a string or a matcher, for the current generation.
func (p policy) waitForStatus(path string, expected any) policy {
	GinkgoHelper()
	if text, isText := expected.(string); isText {
		expected = Equal(expandVariables(text))
	}
	Eventually(func() string {
		current := cluster.Get(p.Ref)
		if current.Field("status.lastEvaluatedGeneration").Int() != current.GetGeneration() {
			return ""
		}
		return current.Field("status." + path).String()
	}).Should(expected.(OmegaMatcher), "status."+path)
	return p
}

func (p policy) waitForState(state string) policy {
	GinkgoHelper()
	return p.waitForStatus("compliant", state)
}

// waitForMessage waits for the message of the first template.
func (p policy) waitForMessage(message any) policy {
	GinkgoHelper()
	return p.waitForStatus("compliancyDetails.0.conditions.0.message", message)
}

// warningClient is a client that records the server's admission warnings.
type warningClient struct {
	client.Client
	warnings []string
}

func newWarningClient(config *rest.Config) *warningClient {
	GinkgoHelper()
	w := new(warningClient)
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext, config.QPS = w, -1
	var err error
	w.Client, err = client.New(config, client.Options{})
	Expect(err).NotTo(HaveOccurred())
	return w
}

func (w *warningClient) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	if strings.Contains(text, "ValidatingAdmissionPolicy") {
		w.warnings = append(w.warnings, text)
	}
}

func (w *warningClient) takeWarnings() (warnings []string) {
	warnings, w.warnings = w.warnings, nil
	return warnings
}

// dryRunApply returns a function that applies manifest as a dry run.
func (w *warningClient) dryRunApply(manifest string) func() error {
	return func() error {
		w.takeWarnings()
		return w.Apply(context.Background(), client.ApplyConfigurationFromUnstructured(parseObject(manifest)),
			client.DryRunAll, client.ForceOwnership, client.FieldOwner(testenv.FieldManager))
	}
}

func (w *warningClient) collectWarnings(manifest string) func() ([]string, error) {
	return func() ([]string, error) {
		err := w.dryRunApply(manifest)()
		return w.takeWarnings(), err
	}
}

func beDeniedWith(reason string) OmegaMatcher {
	return MatchError(And(ContainSubstring("ValidatingAdmissionPolicy"), ContainSubstring(reason)))
}
