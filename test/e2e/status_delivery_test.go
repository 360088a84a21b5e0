package e2e

import (
	"net/http"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Status delivery", func() {
	It("does not write a deleted policy's status to a recreated policy", func() {
		s := sharedFixture
		createObject(newConfigMap("present", "a: b"))
		isOwnStatusWrite := func(r testenv.Request) bool { return isStatusWrite(r) && r.Name == ns }
		release := make(chan struct{})
		removeFault := s.proxy.InjectFault(isOwnStatusWrite, testenv.BlockRequest(release))
		releaseWrite := sync.OnceFunc(func() { close(release) })
		DeferCleanup(releaseWrite)

		predecessor := newInformPolicy(mustHave(newConfigMap("present", "a: b"))).applyWithName(s, ns)
		Eventually(s.countRequests).WithArguments(isOwnStatusWrite).Should(Equal(1))
		removeFault()
		predecessor.deleteAndWait()
		p := newInformPolicy(mustHave(newConfigMap("missing", "a: b"))).applyWithName(s, ns).waitForState("NonCompliant")

		releaseWrite()
		Eventually(func() int { return s.proxy.ListRequests(isOwnStatusWrite)[0].Status }).Should(Equal(http.StatusConflict))
		Consistently(p.newFieldGetter("status.compliant")).Should(Equal("NonCompliant"))
	})

	It("rebuilds a cleared status while Events are rejected", func() {
		s := newFixture(cluster).startAgent()
		s.proxy.InjectFault(testenv.MatchResource("events", "create"), testenv.RespondWithStatus(http.StatusForbidden))
		p := newInformPolicy(mustHave(newConfigMap("missing", "a: b"))).applyTo(s).waitForState("NonCompliant")
		Expect(p.newFieldGetter("status.eventsPendingSince")()).NotTo(BeEmpty())

		for _, patch := range []string{"status: {compliant: null}", "status: null"} {
			cluster.PatchStatus(p.Ref, patch)
			p.waitForState("NonCompliant")
		}
	})
})
