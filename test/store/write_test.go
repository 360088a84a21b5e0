package store_test

import (
	"net/http"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Writing", func() {
	var f *fixture
	var v *recordingView
	BeforeEach(func() {
		f = newFixture()
		v = f.newRecordingView()
		Expect(v.List(ctx, configMaps, f.namespace, nil)).To(BeEmpty())
	})
	patchConfigMap := func(name, text string) (*objects.Object, error) {
		return f.Patch(ctx, configMaps, f.newKey(name), []byte(text), writeOptions)
	}

	It("caches each write before its watch event, and reports it once", func() {
		f.applyConfigMap("first", "one") // With a version to resume from, the watch replays what it missed.
		Eventually(v.getChanges).Should(HaveLen(1))
		resumeWatches := f.pauseWatches()
		created := expectNoError(f.Create(ctx, configMaps, f.namespace, newConfigMap("a", "one"), writeOptions))
		Expect(created.Managers()).To(HaveExactElements(HaveField("Name", objects.FieldManager)))
		Expect(v.getValue("a")).To(Equal("one"))
		expectNoError(patchConfigMap("a", `{"data":{"value":"two"}}`))
		Expect(v.getValue("a")).To(Equal("two"))
		expectNoError(f.Update(ctx, configMaps, f.newKey("a"), newConfigMap("a", "three"), writeOptions))
		Expect(v.getValue("a")).To(Equal("three"))
		Expect(f.Delete(ctx, configMaps, f.newKey("a"), newUIDPrecondition(created), writeOptions)).To(BeNil())
		Expect(v.getValue("a")).To(Equal(absent))
		Expect(v.getChanges()).To(Equal([]string{"first", "a", "a", "a", "a"}))

		resumeWatches()
		f.applyConfigMap("last", "one")
		Eventually(v.getChanges).Should(Equal([]string{"first", "a", "a", "a", "a", "last"}))
	})

	It("updates the cache from a fetch", func() {
		expectNoError(f.Create(ctx, configMaps, f.namespace, newConfigMap("a", "one"), writeOptions))
		f.pauseWatches()
		f.applyConfigMap("a", "two")
		Expect(f.Fetch(ctx, configMaps, f.newKey("a"))).NotTo(BeNil())
		Expect(v.getValue("a")).To(Equal("two"))
		f.cluster.Delete(f.newRef("a"))
		Expect(f.Fetch(ctx, configMaps, f.newKey("a"))).To(BeNil())
		Expect(v.getValue("a")).To(Equal(absent))
	})

	It("changes nothing in a dry run", func() {
		dryRun := objects.WriteOptions{DryRun: true}
		created := expectNoError(f.Create(ctx, configMaps, f.namespace, newConfigMap("a", "one"), writeOptions))
		Expect(f.Create(ctx, configMaps, f.namespace, newConfigMap("b", "one"), dryRun)).To(HaveField("Name", "b"))
		expectNoError(f.Update(ctx, configMaps, f.newKey("a"), newConfigMap("a", "two"), dryRun))
		Expect(f.Delete(ctx, configMaps, f.newKey("a"), newUIDPrecondition(created), dryRun)).To(BeNil())
		Expect(v.List(ctx, configMaps, f.namespace, nil)).To(HaveExactElements(HaveField("ResourceVersion", created.ResourceVersion)))
		Expect(f.cluster.List(f.newRef(""))).To(HaveExactElements(HaveField("GetResourceVersion()", created.ResourceVersion)))
	})

	It("deletes only the object with the given UID", func() {
		old := expectNoError(f.Create(ctx, configMaps, f.namespace, newConfigMap("a", "one"), writeOptions))
		f.cluster.Delete(f.newRef("a"))
		f.applyConfigMap("a", "two")
		Expect(f.Delete(ctx, configMaps, f.newKey("a"), metav1.Preconditions{}, writeOptions)).Error().
			To(MatchError(ContainSubstring("UID")))
		Expect(f.Delete(ctx, configMaps, f.newKey("a"), newUIDPrecondition(old), writeOptions)).Error().
			To(MatchError(apierrors.IsConflict, "a conflict"))
		Expect(f.cluster.Get(f.newRef("a"))).NotTo(BeNil())
	})

	It("keeps an object cached while a finalizer blocks its deletion", func() {
		f.pauseWatches()
		created := expectNoError(f.Create(ctx, configMaps, f.namespace, newConfigMap("a", "one"), writeOptions))
		expectNoError(patchConfigMap("a", `{"metadata":{"finalizers":["example.test/hold"]}}`))
		Expect(f.Delete(ctx, configMaps, f.newKey("a"), newUIDPrecondition(created), writeOptions)).To(HaveField("Deleting", true))
		Expect(v.Get(ctx, configMaps, f.newKey("a"))).To(HaveField("Deleting", true))
		expectNoError(patchConfigMap("a", `{"metadata":{"finalizers":null}}`))
		Expect(v.getValue("a")).To(Equal(absent))
	})

	DescribeTable("reports whether a deleted object remains", func(kind string, remains bool) {
		resource := expectNoError(f.Resolve(ctx, corev1.SchemeGroupVersion.WithKind(kind)))
		created := expectNoError(f.Create(ctx, resource, f.namespace, map[string]any{"metadata": map[string]any{"generateName": "a-"}},
			writeOptions))
		Expect(expectNoError(f.Delete(ctx, resource, created.Key, newUIDPrecondition(created), writeOptions)) != nil).To(Equal(remains))
		Expect(f.cluster.Get(testenv.NewCoreRef(kind, created.Namespace, created.Name)) != nil).To(Equal(remains))
	},
		Entry("one that the server returns although it is deleted", "ServiceAccount", false),
		Entry("one with finalizers in its spec", "Namespace", true),
	)

	It("validates strictly by default, and returns the server's error unchanged", func() {
		content := newConfigMap("a", "one")
		content["dat"] = "misspelled"
		_, err := f.Create(ctx, configMaps, f.namespace, content, writeOptions)
		Expect(err).To(BeAssignableToTypeOf(&apierrors.StatusError{}))
		Expect(err).To(MatchError(ContainSubstring(`unknown field "dat"`)))
		Expect(f.Create(ctx, configMaps, f.namespace, content, objects.WriteOptions{IgnoreUnknownFields: true})).NotTo(BeNil())
	})

	It("distinguishes a missing kind from a missing object", func() {
		_, err := patchConfigMap("a", "{}")
		Expect(err).To(MatchError(apierrors.IsNotFound, "not found"))
		noPlural, noGroup := configMaps, configMaps
		noPlural.Plural, noGroup.Group = "nothings", "nowhere.test"
		for _, resource := range []objects.Resource{noPlural, noGroup} {
			_, err := f.Delete(ctx, resource, f.newKey("a"), newUIDPrecondition(&objects.Object{UID: "u"}), writeOptions)
			Expect(err).To(MatchError(ContainSubstring("could not find the requested resource")))
			Expect(apierrors.IsNotFound(err)).To(BeFalse())
			Expect(f.Fetch(ctx, resource, f.newKey("a"))).Error().To(HaveOccurred())
		}
	})

	It("logs neither bodies nor warnings at any verbosity", func() {
		var logged []string
		verboseCtx := logr.NewContext(ctx, funcr.New(func(_, line string) { logged = append(logged, line) }, funcr.Options{Verbosity: 10}))
		f.proxy.InjectFault(testenv.MatchResource("configmaps", "create"),
			func(w http.ResponseWriter, request *http.Request, server http.Handler) {
				w.Header().Set("Warning", `299 - "canary"`)
				server.ServeHTTP(w, request)
			})
		expectNoError(f.Create(verboseCtx, configMaps, f.namespace, newConfigMap("a", "canary"), writeOptions))
		expectNoError(f.Fetch(verboseCtx, configMaps, f.newKey("a")))
		Expect(logged).To(BeEmpty())

		Expect(f.REST().Get().AbsPath("/api/v1/namespaces", f.namespace, "configmaps/a").Do(verboseCtx).Error()).To(Succeed())
		Expect(logged).To(ContainElement(ContainSubstring("canary")), "client-go itself would have logged it")
	})
})
