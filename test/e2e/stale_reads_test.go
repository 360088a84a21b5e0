package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The API server's watch cache, which may be stale,", Ordered, func() {
	var server *testenv.Cluster
	var namespace string
	BeforeAll(func() {
		server = testenv.StartClusterWithOptions(GinkgoT(),
			testenv.ClusterOptions{CRDs: []string{testenv.GetAgentCRDDir()}, Flags: map[string]string{"feature-gates": "WatchList=false"}})
		namespace = server.CreateNamespace("long")
		for _, name := range listIndexes(600) {
			server.ApplyIn(namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: item-"+name+"}}")
		}
	})

	DescribeTable("is read only for a policy that never writes and always watches",
		func(newPolicy func(string) policyBuilder, expectedCachedLists int) {
			s := newFixture(server).startAgent()
			newPolicy(mustNotHave(newManifest("v1", "ConfigMap", "namespace: "+namespace, "data: {banned: x}"))).applyTo(s).
				waitForState(compliant)
			Expect(s.countRequests(func(r testenv.Request) bool { return r.Verb == "list" && r.Query.Get("resourceVersion") == "0" })).
				To(Equal(expectedCachedLists))
		},
		Entry("informing", func(t string) policyBuilder { return newInformPolicy(t) }, 1),
		Entry("enforcing", func(t string) policyBuilder { return newEnforcePolicy(t) }, 0),
		Entry("pruning", func(t string) policyBuilder { return newInformPolicy(t).withPruning("DeleteAll") }, 0),
		Entry("preventing", func(t string) policyBuilder { return newInformPolicy(t).withSpec("prevent: Warn") }, 0),
		Entry("not reevaluated once compliant", func(t string) policyBuilder {
			return newInformPolicy(t).withIntervals("never", "watch")
		}, 0),
		Entry("polling while noncompliant", func(t string) policyBuilder { return newInformPolicy(t).withIntervals("watch", "1h") }, 0),
	)
})
