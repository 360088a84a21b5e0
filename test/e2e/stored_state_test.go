package e2e

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/policyagent/policy-agent/test/testenv"
)

// storedState holds what the agent built from commit c0c4ddc stored, and restores it with the UIDs of the test's cluster.
type storedState struct {
	// uidPairs holds each recorded UID, followed by its replacement.
	uidPairs []string
}

func (state *storedState) replaceUIDs(text string) string {
	return strings.NewReplacer(state.uidPairs...).Replace(text)
}

func (state *storedState) readItems(name string) []gjson.Result {
	text, err := os.ReadFile(filepath.Join("testdata", "stored-c0c4ddc", name))
	Expect(err).NotTo(HaveOccurred())
	list, err := yaml.YAMLToJSON([]byte(state.replaceUIDs(string(text))))
	Expect(err).NotTo(HaveOccurred())
	return gjson.GetBytes(list, "items").Array()
}

// createItem creates the recorded item in namespace, without its field managers.
func (state *storedState) createItem(namespace string, item gjson.Result, edit func(*testenv.Object)) testenv.Ref {
	object := testenv.ParseManifest(GinkgoT(), item.Raw)[0]
	recordedUID := string(object.GetUID())
	object.SetNamespace(namespace)
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	edit(object)
	manifest, err := json.Marshal(object.Object)
	Expect(err).NotTo(HaveOccurred())
	ref := cluster.Apply(string(manifest))
	state.uidPairs = append(state.uidPairs, recordedUID, string(cluster.Get(ref).GetUID()))
	return ref
}

// replaceSecretUIDs replaces the UIDs within the encoded values of secret.
func (state *storedState) replaceSecretUIDs(secret *testenv.Object) {
	data := secret.Object["data"].(map[string]any)
	if encoded, found := data[inventoryKey].(string); found {
		data[inventoryKey] = encodeInventory(state.replaceUIDs(decodeInventory(encoded)))
	}
	if encoded, found := data["policy.json"].(string); found {
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		Expect(err).NotTo(HaveOccurred())
		data["policy.json"] = []byte(state.replaceUIDs(string(decoded)))
	}
}

var _ = It("An upgrade from c0c4ddc keeps the stored statuses, inventories and hub renderings", func() {
	const objectNamespace = "stored-objects"
	s, state, policies := newFixture(cluster), &storedState{}, map[string]policy{}
	cluster.EnsureNamespace(objectNamespace)
	cluster.ApplyIn(objectNamespace, newManifest("v1", "Secret", "name: names", "stringData: {local: local-secret-name}"))
	for _, item := range state.readItems("configmaps.yaml") {
		state.createItem(objectNamespace, item, func(*testenv.Object) {})
	}
	for _, item := range state.readItems("policies.yaml") {
		ref := state.createItem(s.policyNamespace, item, func(object *testenv.Object) { delete(object.Object, "status") })
		cluster.PatchStatus(ref, `{"status": `+item.Get("status").Raw+"}")
		policies[ref.Name] = policy{ref, s}
	}
	for _, item := range state.readItems("secrets.yaml") {
		state.createItem(s.policyNamespace, item, state.replaceSecretUIDs)
	}
	hub := remote.StartProxy(remote.Config)
	hub.InjectFault(testenv.MatchAny, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	getConfigMapRef := func(name string) testenv.Ref { return testenv.NewCoreRef("ConfigMap", objectNamespace, name) }

	By("pruning for a policy that was edited before the new agent started")
	cluster.Patch(policies["delete-all"].Ref, "spec: {object-templates: []}")
	s.startAgent("--cluster-name=managed", "--standalone-hub-templates-kubeconfig-path="+hub.Kubeconfig)
	Eventually(newObjectGetter(getConfigMapRef("adopted-pruned"))).Should(BeNil())
	Eventually(newObjectGetter(getConfigMapRef("local-secret-name"))).Should(BeNil())

	By("enforcing the saved hub rendering, and keeping its secret")
	cluster.Patch(getConfigMapRef("hub-secret-name"), "data: {a: drifted}")
	Eventually(cluster.NewFieldGetter(getConfigMapRef("hub-secret-name"), "data.a")).Should(Equal("1"))
	Expect(policies["hub-template"].waitUntilCompliant().newFieldGetter("status")() + s.agent.Log()).NotTo(ContainSubstring("secret-name"))

	By("preserving an unchanged policy's status, and pruning only what it created")
	unchanged := policies["delete-if-created"]
	Eventually(unchanged.countEvaluations).ShouldNot(BeZero())
	Expect(s.countRequests(func(r testenv.Request) bool { return r.IsWrite() && r.Name == unchanged.Name })).To(BeZero())
	for _, p := range policies {
		p.deleteAndWait()
	}
	Expect(cluster.List(getConfigMapRef(""))).To(ConsistOf(
		HaveField("GetName()", "adopted-kept"), HaveField("GetName()", "hub-secret-name")))
})
