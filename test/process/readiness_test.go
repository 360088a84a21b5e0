package process_test

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = DescribeTable("The readiness probe fails while policies cannot be listed", policiesLabel, func(isStandby bool) {
	applyDeployment("false")
	proxy := cluster.StartProxy(cluster.Config)
	options := newInPodOptions("--leader-elect")
	options.Kubeconfig = proxy.Kubeconfig

	if isStandby {
		cluster.ApplyIn(namespace, `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: `+newLeaderLeaseRef().Name+`},
  spec: {holderIdentity: another, leaseDurationSeconds: 3600}}`)
	}

	isPolicyRead := testenv.MatchResource("configurationpolicies", "list", "watch")
	forbidReads := func() func() { return proxy.InjectFault(isPolicyRead, testenv.RespondWithStatus(http.StatusForbidden)) }
	removeFault := forbidReads()
	agent := testenv.LaunchAgent(GinkgoT(), options)
	getReadiness := func() int { return agent.GetProbeStatus("/readyz") }
	Eventually(agent.GetProbeStatus).WithArguments("/healthz").Should(Equal(http.StatusOK))
	Consistently(getReadiness, 500*time.Millisecond).Should(Equal(http.StatusInternalServerError))

	removeFault()
	Eventually(getReadiness).Should(Equal(http.StatusOK))

	forbidReads()
	proxy.AbortRequests(isPolicyRead)
	Eventually(getReadiness).Should(Equal(http.StatusInternalServerError))
},
	Entry("on the leader", false),
	Entry("on a standby replica", true),
)
