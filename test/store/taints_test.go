package store_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/template/taint"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The record of taints", func() {
	It("is restored by an agent that watches all namespaces, and may read Secrets only in that of its policies", func() {
		user := cluster.AddUser("namespaced-secrets")
		f := newFixtureWith(cluster, user.Config, fastTiming)
		user.GrantRules(f.namespace, `[{apiGroups: [""], resources: [secrets], verbs: [get, create, update]}]`)
		id := taint.ID{Kind: configMaps.GroupKind(), Key: f.newKey("tainted")}
		writer := taint.NewPersistentRegistry(f.Store, []string{""}, clock.RealClock{})
		writer.Add(id, taint.InValues)
		Expect(writer.Save(ctx, f.namespace)).To(Succeed())

		restarted := taint.NewPersistentRegistry(f.Store, []string{""}, clock.RealClock{})
		restarted.Load(ctx, GinkgoLogr, "default")
		Expect(restarted.IsLoaded()).To(BeTrue())
		f.proxy.ClearRequests()
		for range 3 {
			restarted.Load(ctx, GinkgoLogr, f.namespace)
		}
		Expect(restarted.Flags(id)).To(Equal(taint.InValues))
		Expect(restarted.Flags(taint.ID{Kind: id.Kind, Key: f.newKey("other")})).To(BeZero())
		Expect(f.proxy.ListRequests(testenv.MatchResource("secrets"))).To(HaveLen(1))
	})
})
