package store_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A paginated list from a server with a stale watch cache", Ordered, func() {
	// first is on the first page, and last is not.
	const count, first, last = 600, "item-0", "item-99"
	var server *testenv.Cluster
	var f *fixture
	var namespace string
	isWatchCacheList := func(request testenv.Request) bool {
		return request.Verb == "list" && request.Query.Get("resourceVersion") == "0"
	}

	BeforeAll(func() {
		server = testenv.StartClusterWithOptions(GinkgoT(),
			testenv.ClusterOptions{Flags: map[string]string{"feature-gates": "WatchList=false"}})
		namespace = server.CreateNamespace("long")
		writer := newFixtureWith(server, server.Config, fastTiming)
		for _, key := range writer.newKeys(count) {
			expectNoError(writer.Create(ctx, configMaps, namespace, newConfigMap(key.Name, "old"), writeOptions))
		}
	})
	// The watch cache is fixed at this resourceVersion, and watches deliver no events until release is closed.
	var release chan struct{}
	BeforeEach(func() {
		f = newFixtureWith(server, server.Config, fastTiming)
		f.namespace, release = namespace, make(chan struct{})
		f.applyConfigMap(first, "old")
		f.applyConfigMap(last, "old")
		version := server.Patch(f.newRef("item-1"),
			`{metadata: {annotations: {spec: "`+CurrentSpecReport().LeafNodeText+`"}}}`).GetResourceVersion()
		f.proxy.InjectFault(isWatchCacheList, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			request.URL.RawQuery = "resourceVersionMatch=Exact&resourceVersion=" + version
			server.ServeHTTP(w, request)
		})
		f.proxy.InjectFault(func(request testenv.Request) bool {
			return isWatch(request) && !request.Query.Has("sendInitialEvents")
		}, testenv.BlockRequest(release))
	})
	newEventualView := func() *recordingView { return &recordingView{View: f.EventuallyConsistent().View(nil), fixture: f} }
	listAndGet := func(v *recordingView, name string) (string, error) {
		Expect(v.List(ctx, configMaps, f.namespace, nil)).NotTo(BeEmpty())
		return v.getValue(name)
	}

	It("serves an eventually consistent view, which the watch then updates", func() {
		f.applyConfigMap(last, "new")
		v := newEventualView()
		Expect(listAndGet(v, last)).To(Equal("old"))
		Expect(f.proxy.ListRequests(testenv.MatchResource("configmaps", "list"))).To(HaveLen(2))
		close(release)
		Eventually(v.getValue).WithArguments(last).Should(Equal("new"))
	})

	It("is never served to a consistent view, even one that opens later", func() {
		f.applyConfigMap(last, "new")
		v := newEventualView()
		Expect(listAndGet(v, last)).To(Equal("old"))
		Expect(f.newRecordingView().getValue(last)).To(Equal("new"))
		Expect(v.getValue(last)).To(Equal("new"))
		Expect(f.proxy.ListRequests(isWatchCacheList)).To(HaveLen(1))
	})

	It("is not requested while a consistent view is registered", func() {
		f.newRecordingView().RegisterKeys(configMaps, objects.Key{Namespace: f.namespace})
		Expect(listAndGet(newEventualView(), last)).To(Equal("old"))
		Expect(f.proxy.ListRequests(isWatchCacheList)).To(BeEmpty())
	})

	It("does not hide the store's own write", func() {
		expectNoError(f.Patch(ctx, configMaps, f.newKey(last), []byte(`{"data":{"value":"ours"}}`), writeOptions))
		Expect(listAndGet(newEventualView(), last)).To(Equal("ours"))
	})

	It("is discarded if the first page is newer", func() {
		f.applyConfigMap(first, "new")
		Expect(listAndGet(newEventualView(), first)).To(Equal("new"))
		Expect(f.proxy.ListRequests(isWatchCacheList)).To(HaveLen(1))
	})

	It("is discarded if it lacks an object", func() {
		f.applyConfigMap("later", "new")
		Expect(listAndGet(newEventualView(), "later")).To(Equal("new"))
		Expect(f.proxy.ListRequests(isWatchCacheList)).To(HaveLen(1))
	})
})
