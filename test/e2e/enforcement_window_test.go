package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/policyagent/policy-agent/api/v1alpha1"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gatewatch"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

// newWindowManifest returns the EnforcementWindow $NS, which selects only the policies whose names start with $NS.
func newWindowManifest(fields ...string) string {
	spec := formatFlowMap(append(fields, `policySelector: {names: ["$NS*"]}`)...)
	return expandNamespace(newManifest(v1alpha1.GroupVersion.String(), "EnforcementWindow", "name: $NS", "spec: "+spec))
}

// applyWindow applies newWindowManifest(fields...) to c, and deletes it when the spec ends.
func applyWindow(c *testenv.Cluster, fields ...string) testenv.Ref {
	GinkgoHelper()
	window := c.Apply(newWindowManifest(fields...))
	DeferCleanup(func() { c.Delete(window) })
	return window
}

// applyObservedWindow applies a window to cluster, and waits until it has taken effect in the shared agent.
func applyObservedWindow(fields ...string) testenv.Ref {
	GinkgoHelper()
	window := applyWindow(cluster, fields...)
	cluster.WaitForField(window, "status.observedGeneration", cluster.Get(window).Field("metadata.generation").String())
	return window
}

func formatWindowDeferral() string { return "; enforcement is deferred by EnforcementWindow " + ns }

var _ = Describe("An EnforcementWindow", func() {
	const deny = "type: Deny"
	settings := mustHave(newConfigMap("settings", "a: '1'"))
	applySelectedPolicy := func(b policyBuilder) policy { return b.applyWithName(sharedFixture, ns) }
	waitForDeferral := func(p policy) policy { return p.waitForMessage(HaveSuffix(formatWindowDeferral())) }
	waitForDeferredCount := func(p policy, expected int) {
		GinkgoHelper()
		Eventually(func() float64 {
			return p.fixture.agent.ScrapeMetrics("config_policy_deferred_writes", "policy", p.Name).Sum()
		}).Should(BeEquivalentTo(expected))
	}
	getSettings := func() *testenv.Object { return cluster.Get(newConfigMapRef("settings")) }

	DescribeTable("defers creates, patches, recreates and deletes until it is deleted", func(interval string) {
		createObject(newConfigMap("drifted", "a: old"), newConfigMap("banned", ""), newConfigMap("correct", "a: '1'"),
			newManifest("v1", "ConfigMap", formatName("immutable"), "immutable: true", "data: {a: old}"))
		window := applyObservedWindow(deny)
		p := waitForDeferral(applySelectedPolicy(newEnforcePolicy(settings, mustHave(newConfigMap("drifted", "a: '1'")),
			mustHave(newConfigMap("immutable", "a: '1'"), "recreateOption: IfRequired"), mustNotHave(newConfigMap("banned", "")),
			mustHave(newConfigMap("correct", "a: '1'"))).withIntervals(interval, interval)))
		Expect(strings.Count(p.getHistory()[0], formatWindowDeferral())).To(Equal(1))
		p.waitForViolation("K8s does not have a `must have` object", "[settings] not found", formatWindowDeferral())
		waitForDeferredCount(p, 4)
		Expect(sharedFixture.countRequests(matchWrites("configmaps"))).To(BeZero())

		cluster.Delete(window)
		p.waitForState(compliant)
		waitForDeferredCount(p, 0)
		for _, name := range []string{"settings", "drifted", "immutable"} {
			Expect(cluster.Get(newConfigMapRef(name)).Field("data.a").Str).To(Equal("1"))
		}
		Expect(cluster.Get(newConfigMapRef("banned"))).To(BeNil())
	}, Entry("in watch mode", "watch"), Entry("with a polling interval", "1h"))

	It("opens at its start, and shows that in the message and in kubectl", func() {
		start := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
		applyObservedWindow("type: Allow", "start: '"+start+"'")
		p := applySelectedPolicy(newEnforcePolicy(settings).
			withSpec("customMessage: {noncompliant: '{{ .DefaultMessage }}, see the runbook'}"))
		p.waitForMessage(formatViolation("settings", "not found") + ", see the runbook" + formatWindowDeferral() + " until " + start)
		Expect(cluster.RunKubectl("get", "enforcementwindow", ns)).
			To(MatchRegexp(`TYPE +ACTIVE +NEXT TRANSITION.*\n.* Allow +false +` + start))

		startTime := time.Now().Add(2 * time.Second).Truncate(time.Second)
		window := applyWindow(cluster, "type: Allow", "start: '"+startTime.UTC().Format(time.RFC3339)+"'")
		p.waitUntilCompliant()
		Expect(sharedFixture.proxy.ListRequests(matchWrites("configmaps"))).
			To(ConsistOf(HaveField("ReceivedAt", BeTemporally(">=", startTime))))
		cluster.WaitForField(window, "status.active", "true")
	})

	It("does not affect other policies, inform policies or a policy that is never evaluated again", func() {
		window := applyObservedWindow(deny)
		other := newEnforcePolicy(mustHave(newConfigMap("other", ""))).apply().waitUntilCompliant()
		newInformPolicy(settings).applyWithName(sharedFixture, ns+"-inform").waitForMessage(formatViolation("settings", "not found"))
		waitForDeferral(applySelectedPolicy(newEnforcePolicy(settings).withIntervals("never", "never")))
		control := waitForDeferral(newEnforcePolicy(mustHave(newConfigMap("control", ""))).applyWithName(sharedFixture, ns+"-control"))
		evaluationCount := other.countEvaluations()
		cluster.Delete(window)
		control.waitUntilCompliant()
		Expect(other.countEvaluations()).To(Equal(evaluationCount))
		Expect(getSettings()).To(BeNil())
	})

	It("follows a change of the policy's labels", func() {
		window := applyObservedWindow(deny)
		cluster.Patch(window, "spec: {policySelector: {matchExpressions: [{key: urgent, operator: DoesNotExist}]}}")
		cluster.WaitForField(window, "status.observedGeneration", "2")
		p := waitForDeferral(applySelectedPolicy(newEnforcePolicy(settings)))
		cluster.Patch(p.Ref, "metadata: {labels: {urgent: 'true'}}")
		p.waitUntilCompliant()
	})

	It("stops a policy during 1,000 writes", func() {
		const namespaceCount, forwardedCount = 40, 45
		createNamespaces(listIndexes(namespaceCount)...)
		isCreate := func(r testenv.Request) bool {
			return r.IsWrite() && r.Resource == "configmaps" && strings.HasPrefix(r.Namespace, ns)
		}
		var receivedCount atomic.Int32
		release := make(chan struct{})
		DeferCleanup(sharedFixture.proxy.InjectFault(func(r testenv.Request) bool {
			return isCreate(r) && receivedCount.Add(1) > forwardedCount
		}, testenv.BlockRequest(release)))
		p := applySelectedPolicy(newBulkPolicy("enforce", 1000/namespaceCount))
		Eventually(receivedCount.Load).Should(BeNumerically(">", forwardedCount))
		window := applyObservedWindow(deny)
		close(release)
		waitForDeferral(p)
		// The blocked requests are those of the second template, which has more objects than the agent has workers.
		Expect(sharedFixture.countRequests(isCreate)).To(BeNumerically("<", 2*namespaceCount))

		cluster.Delete(window)
		p.waitUntilCompliant()
		Expect(sharedFixture.countRequests(isCreate)).To(Equal(1000))
	})

	It("allows completing a recreate that has deleted its object", func() {
		original := createObject(newManifest("v1", "ConfigMap", formatName("settings")+", finalizers: [example.com/hold]",
			"immutable: true", "data: {a: old}"))
		p := applySelectedPolicy(newEnforcePolicy(mustHave(newConfigMap("settings", "a: '1'"), "recreateOption: IfRequired")))
		p.waitForState(nonCompliant)
		Expect(getSettings().GetDeletionTimestamp()).NotTo(BeNil())
		applyObservedWindow(deny)
		cluster.Patch(original, "metadata: {finalizers: null}")
		p.waitUntilCompliant()
		Expect(getSettings().Field("data.a").Str).To(Equal("1"))
	})

	It("leaves the policy's claims in force", func() {
		p := applySelectedPolicy(newEnforcePolicy(settings)).waitUntilCompliant()
		applyObservedWindow(deny)
		cluster.Patch(newConfigMapRef("settings"), "data: {a: drifted}")
		waitForDeferral(p)
		newEnforcePolicy(mustNotHave(newConfigMap("settings", ""))).apply().
			waitForMessage(And(HavePrefix(nonCompliant), ContainSubstring(p.Namespace+"/"+ns)))
		Expect(getSettings().Field("data.a").Str).To(Equal("drifted"))
	})

	It("is written by a policy that it blocks", func() {
		applyObservedWindow(deny)
		waitForDeferral(newEnforcePolicy(settings).applyWithName(sharedFixture, ns+"-blocked"))
		applySelectedPolicy(newEnforcePolicy(mustHave(newWindowManifest(deny, "end: '2020-01-01T00:00:00Z'")))).waitUntilCompliant()
		Eventually(getSettings).ShouldNot(BeNil())
	})

	It("that is invalid blocks its policies, and reports the cause", func() {
		window := applyObservedWindow("type: Allow", "schedule: {cron: '* * * * *', duration: 1h, timeZone: Europe/Berln}")
		Expect(cluster.Get(window).Field("status.message").Str).To(ContainSubstring(`spec.schedule.timeZone "Europe/Berln"`))
		p := waitForDeferral(applySelectedPolicy(newEnforcePolicy(settings)))
		Expect(sharedFixture.agent.ScrapeMetrics("config_policy_enforcement_controls_invalid", "kind", "EnforcementWindow").Sum()).
			To(BeEquivalentTo(1))
		cluster.Patch(window, "spec: {schedule: {timeZone: Europe/Berlin}}")
		p.waitUntilCompliant()
		cluster.WaitForField(window, "status.message", "")
	})

	It("keeps a deferred write, a deferred prune and a deleted policy across restarts", func() {
		s := newFixture(cluster).startAgent()
		restartAgent := func(whileStopped func()) {
			s.agent.Kill()
			whileStopped()
			s.startAgent()
		}
		newPolicy := func(templates ...string) policyBuilder {
			return newEnforcePolicy(templates...).withPruning("DeleteAll").withIntervals("1h", "1h")
		}
		adopted := createObject(newConfigMap("adopted", ""))
		p := newPolicy(mustHave(newConfigMap("adopted", ""))).applyWithName(s, ns).waitUntilCompliant()

		By("restarting into a closed window")
		var window testenv.Ref
		restartAgent(func() {
			window = applyWindow(cluster, deny)
			p.updateSpec(newPolicy(settings))
		})
		waitForDeferral(p)
		waitForDeferredCount(p, 2)

		By("restarting while the window stays closed")
		history := p.getHistory()
		restartAgent(func() {})
		waitForDeferredCount(p, 2)
		Expect(p.getHistory()).To(Equal(history))
		Expect(s.countRequests(matchWrites("configmaps"))).To(BeZero())

		By("restarting into an open window")
		restartAgent(func() { cluster.Delete(window) })
		p.waitForState(compliant)
		Eventually(newObjectGetter(adopted)).Should(BeNil())

		By("restarting with a deleted policy")
		restartAgent(func() {
			applyWindow(cluster, deny)
			cluster.Delete(p.Ref)
		})
		waitForDeferral(p.waitForState("Terminating"))
		restartAgent(func() {})
		waitForDeferredCount(p, 1)
		Expect(getSettings()).NotTo(BeNil())
		cluster.Delete(window)
		Eventually(p.getObject, 10*time.Second).Should(BeNil())
		Expect(getSettings()).To(BeNil())
	})

	It("that cannot be read defers every write", func() {
		s := newFixture(cluster)
		removeFault := s.rejectRequests(testenv.MatchResource("enforcementwindows"), http.StatusForbidden)
		p := newEnforcePolicy(settings).applyTo(s.startAgent()).waitForMessage(
			formatViolation("settings", "not found") + "; enforcement is deferred because EnforcementWindows cannot be read (Forbidden)")
		Expect(s.agent.ScrapeMetrics("config_policy_enforcement_controls_unreadable", "kind", "EnforcementWindow").Sum()).
			To(BeEquivalentTo(1))
		Expect(getSettings()).To(BeNil())
		removeFault()
		p.waitUntilCompliant()
	})

	It("stays in force if its list fails with NotFound while the CRD is served", func() {
		applyWindow(cluster, deny)
		s, isWindowRequest := newFixture(cluster).startAgent(), testenv.MatchResource("enforcementwindows")
		p := waitForDeferral(newEnforcePolicy(settings).applyWithName(s, ns))
		s.proxy.InjectFault(isWindowRequest, testenv.RespondWithStatus(http.StatusNotFound))
		s.proxy.AbortRequests(isWindowRequest)
		p.waitForMessage(HaveSuffix("EnforcementWindows cannot be read (NotFound)"))
		Expect(getSettings()).To(BeNil())
	})

	It("is read before the agent's first write", func() {
		s, release := newFixture(cluster), make(chan struct{})
		applyWindow(cluster, deny)
		s.proxy.InjectFault(testenv.MatchResource("enforcementwindows"), testenv.BlockRequest(release))
		p := newEnforcePolicy(settings).applyWithName(s, ns)
		s.startAgent().waitUntilNoWrites()
		close(release)
		waitForDeferral(p)
		Expect(getSettings()).To(BeNil())
	})

	It("is on the target cluster of a hosted agent", func() {
		applyWindow(remote, deny)
		s := newFixture(remote).startAgent("--target-kubeconfig-path=" + cluster.Kubeconfig)
		p := newEnforcePolicy(settings).applyWithName(s, ns).waitUntilCompliant()
		window := applyWindow(cluster, deny)
		// The shared agent also writes the window's status, so only a deferral shows that this agent has read it.
		Eventually(func() string {
			cluster.Patch(newConfigMapRef("settings"), "data: {a: drifted}")
			return p.newStatusGetter("history.0.message")()
		}).WithPolling(300 * time.Millisecond).Should(HaveSuffix(formatWindowDeferral()))
		cluster.Delete(window)
		p.waitUntilCompliant()
	})

	It("applies once the output of crds --as-policy has installed its CRD, which the agent does not poll for", func() {
		crds := runCRDsCommand()
		remote.RunKubectl("delete", "crd", "enforcementwindows."+v1alpha1.GroupVersion.Group)
		DeferCleanup(func() { remote.Apply(crds) })
		s := newFixture(remote).startAgent()
		remote.EnsureNamespace(ns)
		newEnforcePolicy(mustHave(newConfigMap("first", ""))).applyTo(s).waitUntilCompliant()
		Expect(s.countRequests(func(r testenv.Request) bool {
			return r.Resource == "enforcementwindows" || strings.HasSuffix(r.Path, "/v1alpha1")
		})).To(BeZero())

		template := testenv.ParseManifest(GinkgoT(), runCRDsCommand("--as-policy"))[0].Field("spec.policy-templates.0.objectDefinition")
		installer := policy{remote.ApplyIn(s.policyNamespace, template.Raw), s}.waitUntilCompliant()
		installer.deleteAndWait()
		Eventually(func() error {
			_, err := remote.TryApplyIn("", newWindowManifest(deny))
			return err
		}).Should(Succeed())
		remote.WaitForField(applyWindow(remote, deny), "status.active", "true")
		waitForDeferral(newEnforcePolicy(settings).applyWithName(s, ns))
	})

	It("and a PolicyExemption notify only their policies at each transition of a fake clock", func(ctx SpecContext) {
		// Berlin skips 02:30 on this day: the clock jumps from 02:00 to 03:00 at 01:00 UTC.
		fakeClock := clocktesting.NewFakeClock(time.Date(2027, time.March, 28, 0, 0, 0, 0, time.UTC))
		window := applyWindow(remote, "type: Allow", "schedule: {cron: '30 2 * * *', duration: 1h, timeZone: Europe/Berlin}")
		exemption := remote.Apply(newManifest(v1alpha1.GroupVersion.String(), "PolicyExemption", "name: "+ns,
			fmt.Sprintf("spec: {policySelector: {names: [%s]}, expiresAt: '2027-03-28T02:30:00Z', reason: test}", ns)))
		DeferCleanup(func() { remote.Delete(exemption) })
		watchContext, cancel := context.WithCancel(ctx)
		defer cancel()
		store, err := objects.NewStore(watchContext, remote.Config)
		Expect(err).NotTo(HaveOccurred())
		watch := gatewatch.New(store, fakeClock, nil, logr.Discard())
		go func() { _ = watch.Start(watchContext) }()

		var selectedCount, otherCount atomic.Int32
		selected, other := watch.Subscribe(func() { selectedCount.Add(1) }), watch.Subscribe(func() { otherCount.Add(1) })
		selected.SetPolicy(ctx, gate.Policy{Name: ns})
		other.SetPolicy(ctx, gate.Policy{Name: "other"})
		remote.WaitForField(window, "status.nextTransition", "2027-03-28T01:00:00Z")
		remote.WaitForField(exemption, "status.state", "Active")
		advanceClock := func(step time.Duration) {
			Eventually(fakeClock.Waiters).Should(Equal(2))
			fakeClock.Step(step)
		}

		advanceClock(time.Hour)
		remote.WaitForField(window, "status.nextTransition", "2027-03-28T02:00:00Z")
		Expect(selected.Gate().DeferralAt(fakeClock.Now())).To(BeZero())
		advanceClock(time.Hour)
		remote.WaitForField(window, "status.nextTransition", "2027-03-29T00:30:00Z")
		Expect(selected.Gate().DeferralAt(fakeClock.Now()).Window).To(Equal(ns))
		advanceClock(time.Hour)
		remote.WaitForField(exemption, "status.state", "Expired")
		Expect(selectedCount.Load()).To(BeEquivalentTo(3))
		Expect(otherCount.Load()).To(BeZero())
		Expect(other.Gate()).To(BeNil())
	})

	DescribeTable("or a PolicyExemption is rejected by its CRD", func(kind, spec, message string) {
		_, err := cluster.TryApplyIn("", newManifest(v1alpha1.GroupVersion.String(), kind, "name: "+ns, "spec: {"+spec+"}"))
		Expect(err).To(MatchError(ContainSubstring(message)))
	},
		Entry("with an unknown type", "EnforcementWindow", "type: Freeze, policySelector: {names: [none]}", "spec.type"),
		Entry("with an empty selector", "PolicyExemption", "policySelector: {names: []}, expiresAt: '2020-01-01T00:00:00Z', reason: r",
			"policySelector must not be empty"),
		Entry("without an expiry", "PolicyExemption", "policySelector: {names: [none]}, reason: r", "spec.expiresAt"),
		Entry("without a reason", "PolicyExemption", "policySelector: {names: [none]}, expiresAt: '2020-01-01T00:00:00Z'", "spec.reason"),
	)
})

// runCRDsCommand returns the output of "policy-agent crds".
func runCRDsCommand(args ...string) string {
	GinkgoHelper()
	process := testenv.StartProcess(GinkgoT(), nil, append([]string{"crds"}, args...)...)
	Expect(process.Wait()).To(BeZero(), process.Log())
	return process.Log()
}
