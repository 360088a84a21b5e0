package store_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = DescribeTableSubtree("Watching", Ordered, func(streams bool) {
	var server *testenv.Cluster
	var f *fixture
	BeforeAll(func() {
		flags := map[string]string{"feature-gates": "WatchList=false"}
		if streams {
			// The watch cache streams only with a recent etcd; without the cache, every etcd version works.
			flags = map[string]string{"feature-gates": "WatchList=true", "watch-cache": "false"}
		}
		server = testenv.StartClusterWithOptions(GinkgoT(), testenv.ClusterOptions{Flags: flags})
	})
	BeforeEach(func() { f = newFixtureWith(server, server.Config, fastTiming) })

	It("reports an object's creation, update and deletion", func() {
		v := f.newRecordingView()
		Expect(v.getValue("a")).To(Equal(absent))
		for i, value := range []string{"one", "two"} {
			f.applyConfigMap("a", value)
			Eventually(v.getChanges).Should(HaveLen(i + 1))
			Expect(v.getValue("a")).To(Equal(value))
		}
		f.cluster.Delete(f.newRef("a"))
		Eventually(v.getChanges).Should(Equal([]string{"a", "a", "a"}))
		Expect(v.getValue("a")).To(Equal(absent))

		lists := f.proxy.ListRequests(testenv.MatchResource("configmaps", "list"))
		if streams {
			Expect(lists).To(BeEmpty())
		} else {
			Expect(lists).To(HaveExactElements(HaveField("Query", Not(HaveKey("resourceVersion")))))
		}
	})

	It("reports objects that enter or leave a selection, and no others", func() {
		f.applyConfigMap("b", "in")
		f.applyConfigMap("a", "in")
		f.applyConfigMap("other", "out")
		v, selector := f.newRecordingView(), labels.Set{"value": "in"}.AsSelector()
		Expect(getNames(v.List(ctx, configMaps, f.namespace, selector))).To(Equal([]string{"a", "b"}))
		f.applyConfigMap("other", "still-out")
		f.applyConfigMap("a", "out")
		f.applyConfigMap("c", "in")
		Eventually(v.getChanges).Should(Equal([]string{"a", "c"}))
		Expect(getNames(v.List(ctx, configMaps, f.namespace, selector))).To(Equal([]string{"b", "c"}))
	})

	It("reports only what changed while a watch was expired", func() {
		for _, name := range []string{"same", "changed", "deleted"} {
			f.applyConfigMap(name, "old")
		}
		v := f.newRecordingView()
		Expect(v.List(ctx, configMaps, f.namespace, nil)).To(HaveLen(3))
		Eventually(f.listOpenWatches).Should(HaveLen(1))
		resumeWatches := f.pauseWatches()
		f.applyConfigMap("changed", "new")
		f.applyConfigMap("added", "new")
		f.cluster.Delete(f.newRef("deleted"))
		removeFault := f.proxy.InjectFault(func(request testenv.Request) bool {
			return isWatch(request) &&
				!request.Query.Has("sendInitialEvents")
		}, testenv.RespondWithStatus(http.StatusGone))
		f.proxy.AbortRequests(isWatch)
		resumeWatches()
		Eventually(v.getChanges).Should(ConsistOf("changed", "added", "deleted"))
		removeFault()
		f.applyConfigMap("last", "new")
		Eventually(v.getChanges).Should(ConsistOf("changed", "added", "deleted", "last"))
	})
},
	Entry("a server that streams the initial state", true),
	Entry("a server that must be listed", false),
)

var _ = Describe("Selecting watch scopes", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })

	It("shares one watch by name, and closes it after the last view", func() {
		first, second := f.newRecordingView(), f.newRecordingView()
		Expect(f.proxy.ListRequests(testenv.MatchAny)).To(BeEmpty())
		Expect(first.getValue("a")).To(Equal(absent))
		Expect(second.getValue("a")).To(Equal(absent))
		Expect(second.getValue("b")).To(Equal(absent))
		Eventually(f.listOpenWatches).Should(ConsistOf(f.namespace+"?metadata.name=a", f.namespace+"?metadata.name=b"))

		second.ReleaseUnused()
		second.ReleaseUnused()
		Eventually(f.listOpenWatches).Should(ConsistOf(f.namespace + "?metadata.name=a"))
		f.applyConfigMap("a", "new")
		Eventually(first.getChanges).Should(HaveLen(1))
		Expect(second.getChanges()).To(BeEmpty())

		first.Close()
		Eventually(f.listOpenWatches).Should(BeEmpty())
		Expect(f.Stats()).To(BeZero())
		Expect(first.getValue("a")).To(Equal("new"))
	})

	It("selects one watch for all registered keys", func() {
		v := f.newRecordingView()
		v.RegisterKeys(configMaps, f.newKeys(100)...)
		Expect(f.Stats()).To(BeZero())
		f.StartWatches()
		Eventually(f.listOpenWatches).Should(Equal([]string{f.namespace + "?"}))
		for _, key := range f.newKeys(100) {
			Expect(v.Get(ctx, configMaps, key)).To(BeNil())
		}
		Expect(f.proxy.ListRequests(testenv.MatchAny)).To(HaveEach(HaveField("Name", "")))
	})

	It("watches one name across namespaces", func() {
		v := f.newRecordingView()
		Expect(v.getValue("shared")).To(Equal(absent))
		Expect(v.Get(ctx, configMaps, objects.Key{Namespace: "default", Name: "shared"})).To(BeNil())
		Eventually(f.listOpenWatches).Should(Equal([]string{"?metadata.name=shared"}))
	})

	It("watches the whole kind for lists in many namespaces", func() {
		f.applyConfigMap("a", "one")
		v := f.newRecordingView()
		v.RegisterKeys(configMaps, objects.Key{Namespace: "x"}, objects.Key{Namespace: "y"}, objects.Key{Namespace: "z"})
		Expect(getNames(v.List(ctx, configMaps, f.namespace, nil))).To(Equal([]string{"a"}))
		Eventually(f.listOpenWatches).Should(Equal([]string{"?"}))
	})

	It("widens and narrows a watch without notifying its views", func() {
		f.applyConfigMap("a", "one")
		v, bulkView := f.newRecordingView(), f.newRecordingView()
		Expect(v.getValue("a")).To(Equal("one"))
		bulkView.RegisterKeys(configMaps, f.newKeys(100)...)
		f.StartWatches()
		Eventually(f.listOpenWatches).Should(Equal([]string{f.namespace + "?"}))
		f.applyConfigMap("a", "two")
		Eventually(v.getChanges).Should(HaveLen(1))

		bulkView.Close()
		Eventually(f.listOpenWatches).Should(Equal([]string{f.namespace + "?metadata.name=a"}))
		f.applyConfigMap("a", "three")
		Eventually(v.getValue).WithArguments("a").Should(Equal("three"))
		Expect(v.getChanges()).To(Equal([]string{"a", "a"}))
	})

	It("keeps a list for the Gets that relied on it", func() {
		v := f.newRecordingView()
		Expect(v.List(ctx, configMaps, f.namespace, nil)).To(BeEmpty())
		v.ReleaseUnused()
		Expect(v.getValue("a")).To(Equal(absent))
		v.ReleaseUnused()
		f.applyConfigMap("a", "one")
		Eventually(v.getChanges).Should(Equal([]string{"a"}))
	})

	It("reports changes for a Get that the view's selector does not cover", func() {
		v := f.newRecordingView()
		Expect(v.List(ctx, configMaps, f.namespace, labels.Set{"value": "in"}.AsSelector())).To(BeEmpty())
		Expect(v.getValue("a")).To(Equal(absent))
		f.applyConfigMap("a", "out")
		f.applyConfigMap("a", "in")
		f.applyConfigMap("b", "in")
		Eventually(v.getChanges).Should(Equal([]string{"a", "a", "b"}))
	})

	It("evicts content that has no listener, and fetches it on the next read", func() {
		timing := fastTiming
		timing.PrefetchTTL = time.Millisecond
		f = newFixtureWith(cluster, cluster.Config, timing)
		f.applyConfigMap("selected", "in")
		f.applyConfigMap("single", "one")
		for _, key := range f.newKeys(20) {
			f.applyConfigMap(key.Name, "many")
		}
		v := f.newRecordingView()
		Expect(v.List(ctx, configMaps, f.namespace, labels.Set{"value": "in"}.AsSelector())).To(HaveLen(1))
		Eventually(f.Stats).Should(Equal(objects.Stats{Watches: 1, Objects: 1}))

		before := len(f.proxy.ListRequests(testenv.MatchResource("configmaps", "get", "list")))
		Expect(v.getValue("missing")).To(Equal(absent))
		Expect(v.getValue("single")).To(Equal("one"))
		matching := expectNoError(v.List(ctx, configMaps, f.namespace, labels.Set{"value": "many"}.AsSelector()))
		Expect(matching).To(HaveLen(20))
		Expect(matching).To(HaveEach(HaveField("Content()", HaveKey("data"))))
		Expect(f.proxy.ListRequests(testenv.MatchResource("configmaps", "get", "list"))[before:]).
			To(HaveExactElements(HaveField("Verb", "get"), HaveField("Verb", "list")))
		Expect(v.getChanges()).To(BeEmpty())
	})

	It("accepts any string as a name", func() {
		v := f.newRecordingView()
		for _, name := range []string{"a/b", "..", "100%"} {
			Expect(v.getValue(name)).To(Equal(absent))
			Expect(v.List(ctx, configMaps, name, nil)).To(BeEmpty())
			Expect(f.Patch(ctx, configMaps, f.newKey(name), []byte("{}"), writeOptions)).Error().
				To(MatchError(ContainSubstring("invalid name")))
		}
		Expect(v.getValue("")).Error().To(MatchError("the ConfigMap has no name"))
		Expect(v.Get(ctx, configMaps, objects.Key{Name: "a"})).Error().To(MatchError(`the ConfigMap "a" has no namespace`))
		Expect(f.proxy.ListRequests(testenv.MatchAny)).To(BeEmpty())

		const specialName = `a,b=c\d ?#`
		roles := expectNoError(v.Resolve(ctx, rbacv1.SchemeGroupVersion.WithKind("Role")))
		Expect(v.Get(ctx, roles, f.newKey(specialName))).To(BeNil())
		f.cluster.ApplyIn(f.namespace, "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: '"+specialName+"'}}")
		Eventually(v.getChanges).Should(Equal([]string{specialName}))
		Expect(f.Fetch(ctx, roles, f.newKey(specialName))).To(HaveField("Name", specialName))
	})
})
