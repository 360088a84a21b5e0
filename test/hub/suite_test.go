package hub

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/fleetenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

const (
	group        = "policy.open-cluster-management.io"
	clusterGroup = "cluster.open-cluster-management.io"
	// firstDefinition and secondDefinition are the field paths of a Policy's object definitions.
	firstDefinition, secondDefinition = "spec.policy-templates.0.objectDefinition", "spec.policy-templates.1.objectDefinition"
)

var (
	cluster *testenv.Cluster
	// proxy records the hub command's requests and injects faults.
	proxy *testenv.Proxy
	// credentials are those of the Deployment's service account.
	credentials *rest.Config
	agent       *testenv.Agent
	// ns is the running spec's namespace for roots.
	ns string
	// clusters are the ManagedClusters.
	clusters = []string{"a", "b", "c", "d", "e", "f"}
)

func TestHub(t *testing.T) {
	suite.Run(t, "Hub")
}

// suiteT defers cleanups until the suite ends.
type suiteT struct {
	testenv.T
	cleanups *[]func()
}

func (t suiteT) Cleanup(cleanup func()) { *t.cleanups = append(*t.cleanups, cleanup) }

var suiteScope suiteT

var _ = BeforeSuite(func() {
	cluster = testenv.StartCluster(GinkgoT(), testenv.ListHubCRDPaths(GinkgoT())...)
	cluster.EnsureNamespace("open-cluster-management")
	cluster.RunKubectl("apply", "-k", testenv.ResolveProjectPath("deploy", "fleet", "hub"))
	for _, name := range clusters {
		cluster.AddManagedCluster(name)
	}
	credentials = rest.AnonymousClientConfig(cluster.Config)
	credentials.BearerToken = cluster.CreateToken("open-cluster-management", "policy-agent-hub")
	proxy = cluster.StartProxy(credentials)
	suiteScope = suiteT{GinkgoT(), new([]func())}
	DeferCleanup(func() {
		for i := range slices.Backward(*suiteScope.cleanups) {
			(*suiteScope.cleanups)[i]()
		}
	})
	startHub(proxy.Kubeconfig)
})

var _ = BeforeEach(func() {
	Expect(agent.IsRunning()).To(BeTrue(), "the hub has exited:\n%s", agent.LogTail(60))
	ns = cluster.CreateNamespace("spec")
	proxy.ClearRequests()
})

// Each spec's roots are deleted, so that their retries cause no writes during the next spec.
var _ = AfterEach(func() {
	if CurrentSpecReport().Failed() {
		GinkgoWriter.Println(agent.LogTail(15))
	}
	for _, policy := range cluster.List(testenv.NewPolicyRef(ns, "")) {
		cluster.Delete(policy.Ref())
		Eventually(pollActions(policy.GetName())).Should(BeEmpty())
	}
})

func startHub(kubeconfig string, args ...string) {
	GinkgoHelper()
	agent = fleetenv.StartCommand(suiteScope, nil, "hub", append(args, "--kubeconfig="+kubeconfig)...)
}

// restartHub stops the hub command, calls whileStopped, and starts the command with args.
func restartHub(whileStopped func(), args ...string) {
	GinkgoHelper()
	agent.Stop()
	whileStopped()
	proxy.ClearRequests()
	startHub(proxy.Kubeconfig, args...)
}

// waitUntilNoWrites waits until the hub command sends no write for 500 ms.
func waitUntilNoWrites() {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		g.Consistently(listWrites, 500*time.Millisecond, testenv.PollInterval).Should(HaveLen(len(listWrites())))
	}).Should(Succeed())
}

func listWrites() (descriptions []string) {
	for _, request := range proxy.ListRequests(testenv.Request.IsWrite) {
		if request.Resource != "events" {
			descriptions = append(descriptions, request.Verb+" "+strings.TrimPrefix(request.Path, "/apis/"+group+"/v1/namespaces/"))
		}
	}
	return descriptions
}

// formatTemplate returns a policy-templates entry with value in spec.value.
func formatTemplate(name, value string) string {
	return fmt.Sprintf(`{objectDefinition: {apiVersion: %s/v1, kind: ConfigurationPolicy, metadata: {name: %s}, spec: {value: %q}}}`,
		group, name, value)
}

// applyPolicy applies a root with remediationAction inform, the additional fields in spec, and one template per value.
func applyPolicy(name, spec string, values ...string) testenv.Ref {
	GinkgoHelper()
	var templates []string
	for i, value := range values {
		templates = append(templates, formatTemplate(fmt.Sprint("t", i), value))
	}
	return cluster.ApplyIn(ns, fmt.Sprintf(`{apiVersion: %s/v1, kind: Policy, metadata: {name: %s},
		spec: {disabled: false, remediationAction: inform, policy-templates: [%s], %s}}`, group, name, strings.Join(templates, ", "), spec))
}

func applyPolicySet(name, spec string) testenv.Ref {
	GinkgoHelper()
	return cluster.ApplyIn(ns, fmt.Sprintf(`{apiVersion: %s/v1beta1, kind: PolicySet, metadata: {name: %s}, spec: {%s}}`, group, name, spec))
}

const (
	noOptions  = ""
	enforce    = "bindingOverrides: {remediationAction: enforce},"
	restricted = "subFilter: restricted,"
)

// bindToNewPlacement binds subject, such as "Policy/p", to a new Placement that selects clusterNames. Both objects are named name.
func bindToNewPlacement(name, subject, options string, clusterNames ...string) testenv.Ref {
	GinkgoHelper()
	cluster.SetPlacementDecision(ns, name, clusterNames...)
	return applyBinding(name, subject, options, clusterGroup, "Placement")
}

func applyBinding(name, subject, options, placementGroup, placementKind string) testenv.Ref {
	GinkgoHelper()
	kind, subject, _ := strings.Cut(subject, "/")
	return cluster.ApplyIn(ns, fmt.Sprintf(`{apiVersion: %[1]s/v1, kind: PlacementBinding, metadata: {name: %[2]s}, %[3]s
		placementRef: {apiGroup: %[4]s, kind: %[5]s, name: %[2]s}, subjects: [{apiGroup: %[1]s, kind: %[6]s, name: %[7]s}]}`,
		group, name, options, placementGroup, placementKind, kind, subject))
}

func newReplicaRef(root, clusterName string) testenv.Ref {
	return testenv.NewPolicyRef(clusterName, ns+"."+root)
}

// pollActions returns a function that formats the remediationAction of root's replicas, as in "a=inform b=enforce".
func pollActions(root string) func() string {
	return func() string {
		var found []string
		for _, name := range clusters {
			if object := cluster.Get(newReplicaRef(root, name)); object != nil {
				found = append(found, name+"="+object.Field("spec.remediationAction").Str)
			}
		}
		return strings.Join(found, " ")
	}
}

// setReplicaState sets status.compliant of root's replica for clusterName, as the sync command would.
func setReplicaState(root, clusterName, state string) {
	GinkgoHelper()
	Eventually(cluster.NewFieldGetter(newReplicaRef(root, clusterName), "metadata.uid")).ShouldNot(BeEmpty())
	cluster.PatchStatus(newReplicaRef(root, clusterName), "status: {compliant: "+state+"}")
}

func pollEvents(ref testenv.Ref) func() []string {
	return func() (messages []string) {
		for _, event := range cluster.ListEvents(ref) {
			messages = append(messages, event.Type+" "+event.Reason+" "+event.Message)
		}
		return messages
	}
}

// formatAnnotationPath returns the field path of the annotation name in the policy API group.
func formatAnnotationPath(name string) string {
	return "metadata.annotations." + strings.ReplaceAll(group, ".", `\.`) + "/" + name
}
