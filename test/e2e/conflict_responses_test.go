package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A 409 response", func() {
	// The server omits the empty map, so only a dry run shows that the object complies.
	needsDryRun := mustHave(newManifest("v1", "ConfigMap", formatName("settings"), "binaryData: {}"))
	matchConfigMaps := func(verbs ...string) testenv.RequestMatcher {
		namespace := ns
		return func(r testenv.Request) bool {
			return r.Namespace == namespace && testenv.MatchResource("configmaps", verbs...)(r)
		}
	}
	BeforeEach(func() { createObject(newConfigMap("settings", "a: '1'")) })

	It("to every dry-run update does not delay the result", func() {
		removeFault := sharedFixture.rejectRequests(matchConfigMaps("update"), http.StatusConflict)
		p := newInformPolicy(needsDryRun).apply().waitUntilCompliant()
		newInformPolicy(mustHave(newConfigMap("settings", "a: '2'"))).apply().
			waitForMessage(formatViolation("settings", "found but not as specified"))
		removeFault()
		Expect(p.getHistory()).To(HaveLen(1))
	})

	It("to every dry run is retried without a report, regardless of the interval", func() {
		removeFault := sharedFixture.rejectRequests(matchConfigMaps("update", "patch"), http.StatusConflict)
		p := newInformPolicy(needsDryRun).withIntervals("1h", "1h").apply()
		Eventually(p.countEvaluations).Should(BeNumerically(">=", 2))
		Expect(p.getHistory()).To(BeEmpty())
		removeFault()
		Expect(p.waitUntilCompliant().getHistory()).To(HaveLen(1))
	})

	It("to every repair leaves the result of the comparison", func() {
		removeFault := sharedFixture.rejectRequests(matchConfigMaps("update", "patch"), http.StatusConflict)
		p := newEnforcePolicy(mustHave(newConfigMap("settings", "a: '2'"))).apply().
			waitForMessage(formatViolation("settings", "found but not as specified"))
		removeFault()
		p.waitUntilCompliant()
	})
})

var _ = DescribeTable("A write conflict over the only key of a map that the agent created never names the agent",
	func(patch, expectedWriter string) {
		p := newEnforcePolicy(mustHave(newConfigMap("settings", "a: '1'"))).apply().waitUntilCompliant()
		settings := newConfigMapRef("settings")
		Eventually(func() string {
			if cluster.NewFieldGetter(settings, "data.a")() == "1" {
				cluster.PatchAs("argocd-controller", settings, patch)
			}
			return p.newStatusGetter("compliancyDetails.0.conditions.0.message")()
		}).Should(ContainSubstring(expectedWriter + " disagrees about the field data.a"))
	},
	Entry("if the key is overwritten", "data: {a: theirs}", `the field manager "argocd-controller"`),
	Entry("if the key is replaced", "data: {a: null, b: theirs}", "another writer"),
)
