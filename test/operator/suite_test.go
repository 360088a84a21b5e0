package operator

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/policyagent/policy-agent/test/operator/olm"
	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

const policyCRD = "operatorpolicies.policy.open-cluster-management.io"

var (
	cluster     *testenv.Cluster
	driver      olm.Driver
	sharedAgent *agentFixture
	// ns is the running spec's namespace, and pkg the package that is published for it.
	ns, pkg string
)

func TestOperatorPolicy(t *testing.T) {
	suite.Run(t, "OperatorPolicy")
}

var _ = BeforeSuite(func() {
	cluster = testenv.StartCluster(GinkgoT(), append(olm.ListCRDFiles(GinkgoT()), testenv.GetAgentCRDDir())...)
	driver = olm.Start(cluster)
	sharedAgent = newAgentFixture(cluster).start()
})

var _ = BeforeEach(func() {
	Expect(sharedAgent.agent.IsRunning()).To(BeTrue(), "the shared agent has exited:\n%s", sharedAgent.agent.LogTail(60))
	ns = cluster.CreateNamespace("spec")
	pkg = "op" + strings.TrimPrefix(ns, "spec")
	driver.PublishPackage(pkg, "")
})

// agentFixture is a namespace of policies, and the agent that watches it through a proxy.
type agentFixture struct {
	cluster   *testenv.Cluster
	namespace string
	proxy     *testenv.Proxy
	agent     *testenv.Agent
}

func newAgentFixture(c *testenv.Cluster) *agentFixture {
	return &agentFixture{cluster: c, namespace: c.CreateNamespace("policies"), proxy: c.StartProxy(c.Config)}
}

func (f *agentFixture) start(args ...string) *agentFixture {
	GinkgoHelper()
	f.agent = testenv.StartAgent(GinkgoT(), testenv.AgentOptions{
		Kubeconfig: f.proxy.Kubeconfig, Namespace: f.namespace, Args: append(args, "--enable-operator-policy"),
	})
	return f
}

// listWrites returns the agent's writes in the spec's namespace, as "verb resource".
func (f *agentFixture) listWrites() (writes []string) {
	for _, r := range f.proxy.ListRequests(func(r testenv.Request) bool { return r.IsWrite() && r.Namespace == ns }) {
		writes = append(writes, r.Verb+" "+r.Resource)
	}
	return writes
}

func expandVariables(text string) string {
	return strings.NewReplacer("$NS", ns, "$PKG", pkg).Replace(text)
}

func newBundle(version string) olm.Bundle { return olm.Bundle{Package: pkg, Version: version} }

func newSubscriptionRef() testenv.Ref { return olm.NewRef("Subscription", ns, pkg) }

func newCSVRef(version string) testenv.Ref {
	return olm.NewRef("ClusterServiceVersion", ns, newBundle(version).CSV())
}

func listGroups() []*testenv.Object { return cluster.List(olm.NewRef("OperatorGroup", ns, "")) }

func waitForSubscription(name string) *testenv.Object {
	GinkgoHelper()
	return cluster.WaitForField(olm.NewRef("Subscription", ns, name), "spec.name", name)
}

// preinstallOperator installs the spec's package, with a CRD, without a policy.
func preinstallOperator() olm.Bundle {
	b := newBundle("v1")
	b.CRD = "operands." + ns + ".example.com"
	cluster.Apply(expandVariables(
		"{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: own, namespace: $NS}, spec: {}}"))
	driver.Subscribe(ns, pkg, pkg)
	driver.Install(driver.Resolve(ns, b))
	return b
}

type policy struct {
	testenv.Ref
	*agentFixture
}

// applyPolicy creates a policy that enforces the spec's package. The fields in spec override the defaults.
func applyPolicy(spec string) policy { return sharedAgent.applyPolicy(ns, spec) }

func (f *agentFixture) applyPolicy(name, spec string) policy {
	GinkgoHelper()
	fields := map[string]any{}
	for _, layer := range []string{
		"remediationAction: enforce, complianceType: musthave, upgradeApproval: None, severity: low, subscription: {name: " +
			"$PKG, namespace: $NS}", spec,
	} {
		Expect(yaml.Unmarshal([]byte("{"+expandVariables(layer)+"}"), &fields)).To(Succeed())
	}
	manifest, err := yaml.Marshal(map[string]any{
		"apiVersion": "policy.open-cluster-management.io/v1beta1", "kind": "OperatorPolicy", "spec": fields,
		"metadata": map[string]any{"name": name, "ownerReferences": []any{
			map[string]string{
				"apiVersion": "policy.open-cluster-management.io/v1", "kind": "Policy", "name": "parent-" + name, "uid": name,
			},
		}},
	})
	Expect(err).NotTo(HaveOccurred())
	return policy{f.cluster.ApplyIn(f.namespace, string(manifest)), f}
}

func (p policy) getObject() *testenv.Object { return p.cluster.Get(p.Ref) }

func (p policy) pollField(path string) func() string { return p.cluster.NewFieldGetter(p.Ref, path) }

func (p policy) editSpec(spec string) policy {
	p.cluster.Patch(p.Ref, "spec: {"+expandVariables(spec)+"}")
	return p
}

// pollCondition returns a function that reads "status reason: message" once the status describes the current generation.
func (p policy) pollCondition(conditionType string) func() string {
	return func() string {
		o := p.getObject()
		if o.Field("status.observedGeneration").Int() != o.GetGeneration() {
			return "not evaluated yet"
		}
		c := o.Field(fmt.Sprintf("status.conditions.#(type==%q)", conditionType))
		return fmt.Sprintf("%s %s: %s", c.Get("status"), c.Get("reason"), c.Get("message"))
	}
}

// waitForCondition waits until the text of the condition starts with prefix.
func (p policy) waitForCondition(conditionType, prefix string) policy {
	GinkgoHelper()
	Eventually(p.pollCondition(conditionType)).Should(HavePrefix(expandVariables(prefix)), func() string {
		return p.pollField("status")()
	})
	return p
}

func (p policy) waitUntilCompliant() policy {
	GinkgoHelper()
	return p.waitForCondition("Compliant", "True Compliant: Compliant; ")
}

func (p policy) waitForViolation(message string) policy {
	GinkgoHelper()
	Eventually(p.pollCondition("Compliant")).Should(Equal("False NonCompliant: NonCompliant; " + expandVariables(message)))
	return p
}

// listEventMessages returns the messages of the compliance Events, oldest first, and checks their types.
func (p policy) listEventMessages() (messages []string) {
	for _, event := range p.cluster.ListEvents(testenv.NewPolicyRef(p.Namespace, "parent-"+p.Name)) {
		Expect(event.Type == "Normal").To(Equal(strings.HasPrefix(event.Message, "Compliant")), event.Message)
		Expect(event.Reason).To(Equal("policy: " + p.Namespace + "/" + p.Name))
		messages = append(messages, event.Message)
	}
	return messages
}

// findLeakedSecrets returns each occurrence of a secret in the status, the Events or the log. Test secrets start with "hush".
func (p policy) findLeakedSecrets() []string {
	return regexp.MustCompile(`(?i).{0,80}hush.{0,40}`).
		FindAllString(p.pollField("status")()+"\n"+strings.Join(p.listEventMessages(), "\n")+"\n"+p.agent.Log(), -1)
}

// waitUntilNoWrites waits until the agent has written neither the policy nor any object in the spec's namespace for 500 ms.
func (p policy) waitUntilNoWrites() {
	GinkgoHelper()
	countWrites := func() int {
		return len(p.proxy.ListRequests(func(r testenv.Request) bool { return r.IsWrite() && (r.Name == p.Name || r.Namespace == ns) }))
	}
	Eventually(func(g Gomega) {
		g.Consistently(countWrites, 500*time.Millisecond, testenv.PollInterval).Should(Equal(countWrites()))
	}).Should(Succeed())
}
