package hub

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/test/testenv"
)

const valuePath = firstDefinition + ".spec.value"

var errorPath = firstDefinition + "." + formatAnnotationPath("hub-templates-error")

func applyConfigMap(namespace, text string) testenv.Ref {
	GinkgoHelper()
	return cluster.ApplyIn(namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: source}, data: {k: "+text+"}}")
}

// applyTemplatedPolicy applies a root, binds it to cluster a, and returns the reference of its replica.
func applyTemplatedPolicy(name, spec string, values ...string) testenv.Ref {
	GinkgoHelper()
	applyPolicy(name, spec, values...)
	bindToNewPlacement(name, "Policy/"+name, noOptions, "a")
	return newReplicaRef(name, "a")
}

var _ = Describe("Hub templates", func() {
	const configMapLookup = `{{hub fromConfigMap "" "source" "k" hub}}`

	It("are resolved again when their inputs change, and fail independently", func() {
		managed := testenv.Ref{APIVersion: clusterGroup + "/v1", Kind: "ManagedCluster", Name: "a"}
		cluster.Patch(managed, "metadata: {labels: {region: east}}")
		replicaRef := applyTemplatedPolicy("p", "", configMapLookup,
			`{{hub .ManagedClusterName hub}} {{hub .ManagedClusterLabels.region hub}} {{hub .PolicyMetadata.name hub}} {{ .Kept }}`)
		Eventually(cluster.NewFieldGetter(replicaRef, errorPath)).Should(ContainSubstring(`"source" not found`))
		Expect(cluster.Get(replicaRef).Field("[" + valuePath + "," + secondDefinition + ".spec.value]").Value()).
			To(ConsistOf(configMapLookup, "a east p {{ .Kept }}"))
		Eventually(pollEvents(testenv.NewPolicyRef(ns, "p"))).
			Should(ContainElement(HavePrefix("Warning PolicyPropagation Failed to resolve templates for cluster a: ")))

		applyConfigMap(ns, "one")
		Expect(cluster.WaitForField(replicaRef, valuePath, "one").Field(errorPath).Exists()).To(BeFalse())
		applyConfigMap(ns, "two")
		cluster.WaitForField(replicaRef, valuePath, "two")
		cluster.Patch(managed, "metadata: {labels: {region: west}}")
		cluster.WaitForField(replicaRef, secondDefinition+".spec.value", "a west p {{ .Kept }}")
		Expect(agent.ScrapeMetrics("hub_templates_active_watches").Sum()).To(BeNumerically(">", 0))

		cluster.Patch(testenv.NewPolicyRef(ns, "p"), `metadata: {annotations: {`+group+`/disable-templates: "true"}}`)
		cluster.WaitForField(replicaRef, valuePath, configMapLookup)
		Eventually(func() float64 { return agent.ScrapeMetrics("hub_templates_active_watches").Sum() }).Should(BeZero())
	})

	It("resolve again for trigger-update, and not for a replica status update", func() {
		replicaRef := applyTemplatedPolicy("p", "", `at {{hub now.UnixNano hub}}`)
		setReplicaState("p", "a", "Compliant")
		before := cluster.Get(replicaRef).Field(valuePath).Str
		Expect(before).To(MatchRegexp(`^at \d+$`))
		Consistently(cluster.NewFieldGetter(replicaRef, valuePath)).Should(Equal(before))
		cluster.Patch(testenv.NewPolicyRef(ns, "p"), `metadata: {annotations: {`+group+`/trigger-update: "1"}}`)
		Eventually(cluster.NewFieldGetter(replicaRef, valuePath)).ShouldNot(Equal(before))
	})

	It("can read only their own namespace and cluster", func() {
		other := cluster.CreateNamespace("other")
		applyConfigMap(other, "private")
		restrictedMessage, managed := "the namespace argument is restricted to "+ns, `lookup "`+clusterGroup+`/v1" "ManagedCluster" "" `
		cases := [][2]string{
			{`fromConfigMap "` + other + `" "source" "k"`, restrictedMessage},
			{`lookup "v1" "ConfigMap" "` + other + `" ""`, restrictedMessage},
			{`fromSecret "a" "policy-encryption-key" "key"`, restrictedMessage},
			{`lookup "v1" "Namespace" "" "a"`, "lookup of cluster-scoped resource 'Namespace/a' is not allowed"},
			{managed + `"b"`, "lookup of cluster-scoped resource 'ManagedCluster/b' is not allowed"},
			{managed + `""`, "lookup of cluster-scoped resource 'ManagedCluster/' is not allowed"},
		}
		values := []string{`{{hub (` + managed + `"a").metadata.name hub}} {{hub len (lookup "v1" "ConfigMap" "" "").items hub}}`}
		for _, c := range cases {
			values = append(values, "{{hub "+c[0]+" hub}}")
		}
		stored := cluster.WaitForField(applyTemplatedPolicy("p", "", values...), valuePath, "a 0")
		for i, c := range cases {
			Expect(stored.Field(strings.Replace(errorPath, ".0.", fmt.Sprintf(".%d.", i+1), 1)).Str).To(ContainSubstring(c[1]), c[0])
		}
	})

	It("leave a replica unchanged while a lookup fails with a transient error", func() {
		applyConfigMap(ns, "one")
		replicaRef := applyTemplatedPolicy("p", "", configMapLookup)
		cluster.WaitForField(replicaRef, valuePath, "one")
		removeFault := proxy.InjectFault(testenv.MatchResource("configmaps"), testenv.RespondWithStatus(http.StatusServiceUnavailable))
		restartHub(func() { applyConfigMap(ns, "two") })
		Eventually(pollEvents(testenv.NewPolicyRef(ns, "p"))).Should(ContainElement(HavePrefix("Warning")))
		Expect(cluster.Get(replicaRef).Field("[" + valuePath + "," + errorPath + "]").Raw).To(Equal(`["one"]`))
		removeFault()
		cluster.WaitForField(replicaRef, valuePath, "two")
	})

	It("read as a service account, with only its permissions", func() {
		// The proxy would add the hub's credentials to the service account's requests.
		agent.Stop()
		startHub(cluster.WriteKubeconfig(credentials))
		DeferCleanup(func() { restartHub(func() {}) })
		other := cluster.CreateNamespace("other")
		applyConfigMap(other, "shared")
		lookup := `{{hub fromConfigMap "` + other + `" "source" "k" hub}}`
		applyServiceAccount := func(name string) testenv.Ref {
			return cluster.ApplyIn(ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+name+"}}")
		}

		replicaRef := applyTemplatedPolicy("p", "hubTemplateOptions: {serviceAccountName: reader}", lookup)
		missing := "the service account in hubTemplateOptions.serviceAccountName (" + ns + "/reader) does not exist"
		cluster.WaitForField(replicaRef, errorPath, missing)
		reader := applyServiceAccount("reader")
		Eventually(cluster.NewFieldGetter(replicaRef, errorPath)).Should(ContainSubstring("forbidden"))
		cluster.AddUser("system:serviceaccount:"+ns+":reader").
			GrantRules(other, `[{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]`)
		cluster.WaitForField(replicaRef, valuePath, "shared")

		applyServiceAccount("nobody")
		Eventually(cluster.NewFieldGetter(applyTemplatedPolicy("q", "hubTemplateOptions: {serviceAccountName: nobody}", lookup), errorPath)).
			Should(ContainSubstring("forbidden"))
		cluster.Delete(reader)
		cluster.WaitForField(replicaRef, errorPath, missing)
	})

	It("renew a service account's token before it expires", func() {
		// The server grants at least ten minutes, so the proxy shortens the expiration in the response.
		const lifetime = 4 * time.Second
		tokenRequests := testenv.MatchResource("serviceaccounts/token")
		defer proxy.InjectFault(tokenRequests, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			response := httptest.NewRecorder()
			server.ServeHTTP(response, r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(response.Code)
			_, _ = fmt.Fprintf(w, `{"status": {"token": %s, "expirationTimestamp": %q}}`,
				gjson.GetBytes(response.Body.Bytes(), "status.token").Raw, time.Now().Add(lifetime).Format(time.RFC3339Nano))
		})()
		var firstUseByToken sync.Map
		defer proxy.InjectFault(testenv.MatchResource("configmaps"), func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			firstUseByToken.LoadOrStore(r.Header.Get("Authorization"), time.Now())
			server.ServeHTTP(w, r)
		})()
		cluster.ApplyIn(ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader}}")
		cluster.AddUser("system:serviceaccount:"+ns+":reader").
			GrantRules(ns, `[{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]`)
		applyConfigMap(ns, "one")
		replicaRef := applyTemplatedPolicy("p", "hubTemplateOptions: {serviceAccountName: reader}",
			`{{hub fromConfigMap "`+ns+`" "source" "k" hub}}`, `{{hub lookup "v1" "ConfigMap" "`+ns+`" .PolicyMetadata.labels.next hub}}`)
		cluster.WaitForField(replicaRef, valuePath, "one")

		next := 0
		var firstUses []time.Time
		Eventually(func() []time.Time {
			next++ // A lookup of a new name causes a new request.
			cluster.Patch(testenv.NewPolicyRef(ns, "p"), fmt.Sprintf("metadata: {labels: {next: n%d}}", next))
			firstUses = nil
			for _, timestamp := range firstUseByToken.Range {
				firstUses = append(firstUses, timestamp.(time.Time))
			}
			return firstUses
		}).WithPolling(200 * time.Millisecond).Should(HaveLen(2))
		Expect(firstUses[0]).To(BeTemporally("~", firstUses[1], lifetime-200*time.Millisecond))
		applyConfigMap(ns, "two")
		cluster.WaitForField(replicaRef, valuePath, "two")
	})
})

var _ = Describe("Encryption", func() {
	const password = "correct-horse"
	var (
		replicaRef testenv.Ref
		key        = testenv.NewCoreRef("Secret", "a", render.EncryptionKeySecret)
	)
	decodeBase64 := func(text string) []byte {
		data, err := base64.StdEncoding.DecodeString(text)
		Expect(err).NotTo(HaveOccurred())
		return data
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(password))
	// waitUntilEncrypted waits until the replica contains the password encrypted with the cluster's current key.
	waitUntilEncrypted := func() {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			stored := cluster.Get(replicaRef)
			iv := stored.Field(formatAnnotationPath("encryption-iv")).Str
			encryption := render.Encryption{Key: decodeBase64(cluster.Get(key).Field("data.key").Str), IV: decodeBase64(iv)}
			g.Expect(encryption.Key).To(HaveLen(32))
			g.Expect(encryption.Encrypt(encoded)).To(Equal(stored.Field(valuePath).Str))
			g.Expect(stored.Field(firstDefinition + "." + formatAnnotationPath("encryption-iv")).Str).To(Equal(iv))
		}).Should(Succeed())
	}
	formatRotationPatch := func(timestamp string) string {
		return `metadata: {annotations: {` + group + `/last-rotated: ` + timestamp + `}}`
	}
	BeforeEach(func() {
		cluster.Delete(key)
		cluster.ApplyIn(ns, "{apiVersion: v1, kind: Secret, metadata: {name: source}, data: {k: "+encoded+"}}")
		replicaRef = applyTemplatedPolicy("p", "", `{{hub fromSecret "" "source" "k" hub}}`,
			`{{hub (lookup "v1" "Secret" "" "source").data.k | base64dec | fail hub}}`)
		waitUntilEncrypted()
	})

	It("excludes a secret from replicas, Events and the log", func() {
		Expect(cluster.Get(key).GetLabels()).To(Equal(map[string]string{clusterGroup + "/backup": "policy"}))
		stored := cluster.Get(replicaRef)
		Expect(stored.Field(secondDefinition + "." + formatAnnotationPath("hub-templates-error")).Str).To(ContainSubstring("[redacted]"))
		Eventually(pollEvents(testenv.NewPolicyRef(ns, "p"))).Should(ContainElement(HavePrefix("Warning")))
		Expect(fmt.Sprint(stored.Object, pollEvents(testenv.NewPolicyRef(ns, "p"))(), agent.Log())).
			NotTo(Or(ContainSubstring(password), ContainSubstring(encoded)))
	})

	It("adopts another propagator's key and initialization vector without a write", func() {
		existing := render.Encryption{Key: []byte(strings.Repeat("k", 32)), IV: []byte(strings.Repeat("v", 16))}
		encrypted, err := existing.Encrypt(encoded)
		Expect(err).NotTo(HaveOccurred())
		iv := fmt.Sprintf("annotations: {%s: %q}", v1.EncryptionIVAnnotation, base64.StdEncoding.EncodeToString(existing.IV))
		cluster.Delete(testenv.NewPolicyRef(ns, "p"))
		Eventually(pollActions("p")).Should(BeEmpty())
		restartHub(func() {
			cluster.Delete(key)
			cluster.ApplyIn("a",
				fmt.Sprintf(`{apiVersion: v1, kind: Secret, data: {key: %q}, %s}`, base64.StdEncoding.EncodeToString(existing.Key),
					fmt.Sprintf(`metadata: {name: %s, annotations: {%s/last-rotated: %q}}`, key.Name, group, time.Now().Format(time.RFC3339))))
			replicaRef = applyTemplatedPolicy("q", "", `{{hub fromSecret "" "source" "k" hub}}`)
			cluster.Apply(formatReplica("q", "a",
				"policy-templates: ["+strings.Replace(formatTemplate("t0", encrypted), "name: t0", "name: t0, "+iv, 1)+"]"))
			cluster.Patch(replicaRef, "metadata: {"+iv+"}")
		})
		cluster.WaitForField(testenv.NewPolicyRef(ns, "q"), "status.summary.clusters", "1")
		Eventually(func() float64 { return agent.ScrapeMetrics("hub_templates_active_watches").Sum() }).ShouldNot(BeZero())
		waitUntilNoWrites()
		Expect(listWrites()).To(ConsistOf("patch " + ns + "/policies/q/status"))
	})

	It("rotates a key that is expired, undated or invalid, and encrypts again", func() {
		iv := cluster.Get(replicaRef).Field(formatAnnotationPath("encryption-iv")).Str
		nearExpiry := time.Now().Add(time.Second - 30*24*time.Hour).UTC().Format(`"` + time.RFC3339 + `"`)
		for _, timestamp := range []string{nearExpiry, "null", "yesterday"} {
			old := cluster.Patch(key, formatRotationPatch(timestamp)).Field("data.key").Str
			Expect(cluster.WaitForField(key, "data.previousKey", old).Field("data.key").Str).NotTo(Equal(old))
			waitUntilEncrypted()
		}
		previous := cluster.Patch(key, "data: {key: AAAA}").Field("data.previousKey").Str
		waitUntilEncrypted()
		Expect(cluster.Get(key).Field("data.previousKey").Str).To(Equal(previous))
		cluster.Patch(key, "data: {previousKey: AAAA}")
		cluster.WaitForField(key, "data.previousKey", "")
		Expect(cluster.Get(replicaRef).Field(formatAnnotationPath("encryption-iv")).Str).To(Equal(iv))
		Expect(cluster.Get(testenv.NewPolicyRef(ns, "p")).GetAnnotations()).To(BeEmpty())

		cluster.Patch(key, `metadata: {annotations: {`+group+`/disable-rotation: "true"}}`)
		pinned := cluster.Patch(key, formatRotationPatch("null")).Field("data.key").Str
		Consistently(cluster.NewFieldGetter(key, "data.key")).Should(Equal(pinned))
	})
})
