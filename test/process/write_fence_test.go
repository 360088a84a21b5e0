package process_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A leader whose Lease another replica has acquired", policiesLabel, func() {
	It("sends no write to either cluster, although it is still running", func() {
		applyDeployment("false")
		host, target := cluster.StartProxy(cluster.Config), cluster.StartProxy(cluster.Config)
		options := newInPodOptions("--leader-elect", "--target-kubeconfig-path="+target.Kubeconfig)
		options.Kubeconfig = host.Kubeconfig
		agent := startAgent(options)
		policy, configMap := applyEnforcedPolicy(namespace, "fenced")
		waitUntilCompliant(policy)

		cluster.Patch(newLeaderLeaseRef(), "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")
		host.ClearRequests()
		// The second read starts after the agent has processed the response to the first.
		Eventually(func() int { return len(host.ListRequests(testenv.MatchResource("leases", "get"))) }).Should(BeNumerically(">", 1))

		host.ClearRequests()
		target.ClearRequests()
		cluster.Patch(configMap, "data: {color: red}")
		Eventually(agent.Log).Should(ContainSubstring("does not hold the leader Lease"))
		Expect(target.ListRequests(testenv.Request.IsWrite)).To(BeEmpty())
		Expect(host.ListRequests(func(r testenv.Request) bool { return r.IsWrite() && r.Resource != "leases" })).To(BeEmpty())
		agent.Kill()
	})
})
