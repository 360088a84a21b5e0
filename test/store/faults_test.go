package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("With limited permissions", func() {
	var f *fixture
	var user *testenv.User
	BeforeEach(func() {
		user = cluster.WithT(GinkgoT()).AddUser(fmt.Sprint("limited-", CurrentSpecReport().LineNumber()))
		f = newFixtureWith(cluster, user.Config, fastTiming)
	})
	grantRule := func(namespace, ruleFields string) (revoke func()) {
		return user.GrantRules(namespace, `[{apiGroups: [""], resources: [configmaps], `+ruleFields+`}]`)
	}

	It("falls back from the whole kind to namespaces", func() {
		v := f.newRecordingView()
		var expected []string
		for _, namespace := range []string{f.namespace, "default", "kube-public", "kube-node-lease"} {
			grantRule(namespace, "verbs: [get, list, watch]")
			v.RegisterKeys(configMaps, objects.Key{Namespace: namespace})
			expected = append(expected, namespace+"?")
		}
		Expect(v.List(ctx, configMaps, f.namespace, nil)).To(BeEmpty())
		Eventually(f.listOpenWatches).Should(ConsistOf(expected))
		Expect(v.getChanges()).To(BeEmpty())
	})

	It("watches by name where a list is forbidden", func() {
		grantRule(f.namespace, "verbs: [get, list, watch], resourceNames: [a]")
		v, lister := f.newRecordingView(), f.newRecordingView()
		lister.RegisterKeys(configMaps, f.newKey(""))
		Expect(v.getValue("a")).To(Equal(absent))
		Expect(lister.List(ctx, configMaps, f.namespace, nil)).Error().To(MatchError(apierrors.IsForbidden, "forbidden"))
		Eventually(f.listOpenWatches).Should(Equal([]string{f.namespace + "?metadata.name=a"}))
		f.applyConfigMap("a", "one")
		Eventually(v.getChanges).Should(Equal([]string{"a"}))
	})

	It("polls while the watch verb is forbidden", func() {
		grantRule(f.namespace, "verbs: [get]")
		v := f.newRecordingView()
		Expect(v.getValue("a")).To(Equal(absent))
		f.applyConfigMap("a", "one")
		Eventually(v.getChanges).Should(Equal([]string{"a"}))
		Expect(v.getValue("a")).To(Equal("one"))
		grantRule(f.namespace, "verbs: [list, watch]")
		Eventually(f.listOpenWatches).Should(HaveLen(1))
		Expect(v.getChanges()).To(Equal([]string{"a"}))
	})

	It("reports permissions revoked and granted again", func() {
		revoke := grantRule(f.namespace, "verbs: [get, list, watch]")
		f.applyConfigMap("a", "one")
		v := f.newRecordingView()
		Expect(v.getValue("a")).To(Equal("one"))
		revoke()
		f.proxy.AbortRequests(isWatch)
		Eventually(v.getChanges).Should(Equal([]string{""}))
		Expect(v.getValue("a")).Error().To(MatchError(HavePrefix(`configmaps "a" is forbidden`)))
		grantRule(f.namespace, "verbs: [get, list, watch]")
		Eventually(v.getChanges).Should(Equal([]string{"", ""}))
		Expect(v.getValue("a")).To(Equal("one"))
	})
})

var _ = Describe("Kinds", func() {
	It("polls one that has no watch and no versions", func() {
		f := newFixture()
		v := f.newRecordingView()
		statuses := expectNoError(v.Resolve(ctx, corev1.SchemeGroupVersion.WithKind("ComponentStatus")))
		Expect(statuses).To(And(HaveField("Watchable", false), HaveField("Namespaced", false)))
		// A stub response keeps the server from probing the scheduler, which the test environment does not run.
		stubResponse := func(health string) (removeFault func()) {
			return f.proxy.InjectFault(testenv.MatchResource("componentstatuses"),
				func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
					w.Header().Set("Content-Type", "application/json")
					_, _ = fmt.Fprintf(w, `{"items":[{"metadata":{"name":"etcd"},"conditions":[{"status":%q}]}]}`, health)
				})
		}
		removeFault := stubResponse("True")
		Expect(getNames(v.List(ctx, statuses, "", nil))).To(Equal([]string{"etcd"}))
		Eventually(func() int { return len(f.proxy.ListRequests(testenv.MatchResource("componentstatuses", "list"))) }).
			Should(BeNumerically(">", 2))
		Expect(v.getChanges()).To(BeEmpty())
		stubResponse("False")
		removeFault()
		Eventually(v.getChanges).Should(Equal([]string{"etcd"}))
		Expect(f.proxy.ListRequests(isWatch)).To(BeEmpty())
	})

	It("tracks a CRD that is created, deleted and created again", func() {
		f := newFixture()
		v, kind := f.newRecordingView(), schema.GroupVersionKind{Group: "store.test", Version: "v1", Kind: "Widget"}
		installCRD := func() testenv.Ref {
			return f.cluster.Apply(
				`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.store.test},
  spec: {group: store.test, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
		}
		// waitForReadResult reads as a policy would: once, and again only after a Change.
		seenChangeCount := -1
		waitForReadResult := func(matcher OmegaMatcher) {
			GinkgoHelper()
			err := errors.New("nothing was reported")
			Eventually(func() error {
				if changeCount := len(v.getChanges()); changeCount > seenChangeCount {
					seenChangeCount = changeCount
					var widgets objects.Resource
					if widgets, err = v.Resolve(ctx, kind); err == nil {
						_, err = v.Get(ctx, widgets, f.newKey("a"))
					}
					v.ReleaseUnused()
				}
				return err
			}).Should(matcher)
		}
		waitForReadResult(MatchError(apierror.UnknownKindError{GroupVersionKind: kind}))
		crd := installCRD()
		waitForReadResult(Succeed())
		f.cluster.Delete(crd)
		waitForReadResult(MatchError(apierror.UnknownKindError{GroupVersionKind: kind}))
		Eventually(f.cluster.Get).WithArguments(crd).Should(BeNil())
		installCRD()
		waitForReadResult(Succeed())
		f.cluster.ApplyIn(f.namespace, "{apiVersion: store.test/v1, kind: Widget, metadata: {name: a}}")
		Eventually(v.getChanges).Should(ContainElement("a"))
	})

	It("does not return UnknownKindError when discovery fails", func() {
		f := newFixture()
		v := f.newRecordingView()
		removeFault := f.proxy.InjectFault(testenv.MatchAny, testenv.RespondWithStatus(http.StatusServiceUnavailable))
		Expect(v.Resolve(ctx, configMaps.GroupVersionKind)).Error().To(MatchError(apierrors.IsServiceUnavailable, "unavailable"))
		removeFault()
		Eventually(v.getChanges).Should(Equal([]string{""}))
		before := len(f.proxy.ListRequests(testenv.MatchAny))
		Expect(v.Resolve(ctx, configMaps.GroupVersionKind)).To(Equal(configMaps))
		Expect(f.proxy.ListRequests(testenv.MatchAny)).To(HaveLen(before))
	})
})

var _ = Describe("In an outage", func() {
	DescribeTable("reports an error that persists beyond the grace period, and the recovery", func(code int) {
		timing := fastTiming
		timing.ErrorGracePeriod = 100 * time.Millisecond
		f := newFixtureWith(cluster, cluster.Config, timing)
		f.applyConfigMap("a", "one")
		v := f.newRecordingView()
		Expect(v.getValue("a")).To(Equal("one"))
		removeFault := f.proxy.InjectFault(testenv.MatchAny,
			func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(code) })
		f.proxy.AbortRequests(isWatch)
		Eventually(v.getChanges).Should(Equal([]string{""}))
		Expect(v.getValue("a")).Error().To(HaveOccurred())
		removeFault()
		Eventually(v.getChanges).Should(Equal([]string{"", ""}))
		Expect(v.getValue("a")).To(Equal("one"))
	},
		Entry("of server errors", http.StatusInternalServerError),
		Entry("of too many requests", http.StatusTooManyRequests),
	)

	It("reports no error during a restart of the API server", Serial, func() {
		f := newFixture()
		storeCtx, stop := context.WithCancel(ctx)
		DeferCleanup(stop)
		f.Store = expectNoError(objects.NewStoreWithTiming(storeCtx, cluster.Config,
			fastTiming)) // No proxy, so that connections are refused.
		f.applyConfigMap("a", "one")
		v := f.newRecordingView()
		Expect(v.getValue("a")).To(Equal("one"))
		f.cluster.RestartAPIServer()
		f.applyConfigMap("a", "two")
		Eventually(v.getChanges).Should(Equal([]string{"a"}))
		Expect(v.getValue("a")).To(Equal("two"))
	})
})
