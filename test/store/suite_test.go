// Package store_test runs the object store against a real API server.
package store_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

func TestStore(t *testing.T) {
	suite.Run(t, "Store")
}

var (
	cluster      *testenv.Cluster
	ctx          = context.Background()
	writeOptions objects.WriteOptions

	configMaps = objects.Resource{
		GroupVersionKind: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Plural: "configmaps", Namespaced: true, Watchable: true,
	}
	// fastTiming has a long ErrorGracePeriod, so that a transient error is reported only in specs that shorten it.
	fastTiming = objects.Timing{PollInterval: 50 * time.Millisecond, ErrorGracePeriod: time.Hour, IdleTimeout: 20 * time.Millisecond,
		PrefetchTTL: time.Hour}
)

var _ = BeforeSuite(func() { cluster = testenv.StartCluster(GinkgoT()) })

// fixture is a Store that connects through a proxy, and a dedicated namespace.
type fixture struct {
	*objects.Store
	cluster   *testenv.Cluster
	proxy     *testenv.Proxy
	namespace string
}

func newFixture() *fixture { return newFixtureWith(cluster, cluster.Config, fastTiming) }

func newFixtureWith(c *testenv.Cluster, config *rest.Config, timing objects.Timing) *fixture {
	c = c.WithT(GinkgoT())
	f := &fixture{cluster: c, proxy: c.StartProxy(config), namespace: c.CreateNamespace("store")}
	storeCtx, stop := context.WithCancel(ctx)
	DeferCleanup(stop)
	var err error
	f.Store, err = objects.NewStoreWithTiming(storeCtx, f.proxy.Config, timing)
	Expect(err).NotTo(HaveOccurred())
	return f
}

func (f *fixture) newKey(name string) objects.Key {
	return objects.Key{Namespace: f.namespace, Name: name}
}
func (f *fixture) newRef(name string) testenv.Ref {
	return testenv.NewCoreRef("ConfigMap", f.namespace, name)
}

// newKeys returns count keys in the fixture's namespace.
func (f *fixture) newKeys(count int) (keys []objects.Key) {
	for i := range count {
		keys = append(keys, f.newKey(fmt.Sprint("item-", i)))
	}
	return keys
}

// applyConfigMap writes a ConfigMap without using the Store, with value as its data and as its label.
func (f *fixture) applyConfigMap(name, value string) {
	GinkgoHelper()
	f.cluster.ApplyIn(f.namespace, fmt.Sprintf(
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: %q, labels: {value: %[2]q}}, data: {value: %[2]q}}", name, value))
}

// listOpenWatches returns the open watches, each as its namespace and field selector.
func (f *fixture) listOpenWatches() (open []string) {
	for _, request := range f.proxy.ListRequests(isWatch) {
		if request.Open && request.Status == 200 {
			open = append(open, request.Namespace+"?"+request.Query.Get("fieldSelector"))
		}
	}
	return open
}

// pauseWatches closes the Store's watches, and blocks new lists and watches until resumeWatches is called.
func (f *fixture) pauseWatches() (resumeWatches func()) {
	release := make(chan struct{})
	removeFault := f.proxy.InjectFault(testenv.MatchResource("configmaps", "watch", "list"), testenv.BlockRequest(release))
	resumeWatches = sync.OnceFunc(func() {
		removeFault()
		close(release)
	})
	DeferCleanup(resumeWatches)
	f.proxy.AbortRequests(isWatch)
	Eventually(f.listOpenWatches).Should(BeEmpty())
	return resumeWatches
}

func isWatch(request testenv.Request) bool { return request.Verb == "watch" }

// recordingView records the key name of each Change. A Change of the whole kind has the name "".
type recordingView struct {
	objects.View
	fixture      *fixture
	mu           sync.Mutex
	changedNames []string
}

func (f *fixture) newRecordingView() *recordingView {
	v := &recordingView{fixture: f}
	v.View = f.View(func(change objects.Change) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.changedNames = append(v.changedNames, change.Key.Name)
	})
	return v
}

func (v *recordingView) getChanges() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.changedNames)
}

// absent is the value of a ConfigMap that does not exist.
const absent = ""

func (v *recordingView) getValue(name string) (string, error) {
	o, err := v.Get(ctx, configMaps, v.fixture.newKey(name))
	if o == nil {
		return absent, err
	}
	return o.Field("data.value").Str, err
}

func getNames(items []*objects.Object, err error) (found []string, _ error) {
	for _, o := range items {
		found = append(found, o.Name)
	}
	return found, err
}

func newConfigMap(name, value string) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": map[string]any{"name": name}, "data": map[string]any{"value": value}}
}

func newUIDPrecondition(o *objects.Object) metav1.Preconditions {
	return metav1.Preconditions{UID: &o.UID}
}

func expectNoError[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}
