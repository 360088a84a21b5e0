package fleet

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("An unavailable hub", func() {
	abortRequest := func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

	It("does not affect local enforcement, even across a restart, and is updated on recovery without a new Event", func() {
		enforced := propagatePolicy("enforced", "remediationAction: enforce,", formatEntry(formatConfigPolicy("enforced", "right", "")))
		setConfigMap(managed, "watched", "right")
		watched := propagatePolicy("watched", "remediationAction: inform,", formatEntry(formatConfigPolicy("watched", "right", "")))
		dropped := propagatePolicy("dropped", "")
		for _, p := range []policyRefs{enforced, watched, dropped} {
			p.waitForState("Compliant")
		}

		removeFault := syncHubProxy.InjectFault(testenv.MatchAny, abortRequest)
		defer removeFault()
		syncHubProxy.AbortRequests(testenv.MatchAny)
		hub.Delete(dropped.root)
		added := propagatePolicy("added", "")
		syncCommand.Stop()
		startSync()

		managed.Delete(newConfigPolicyRef("enforced"))
		managed.Delete(newConfigMapRef("enforced"))
		setConfigMap(managed, "watched", "wrong")
		Eventually(managed.NewFieldGetter(newConfigMapRef("enforced"), "data.value")).Should(Equal("right"))
		Eventually(managed.NewFieldGetter(watched.local, "status.compliant")).Should(Equal("NonCompliant"))
		Eventually(syncCommand.Log).Should(ContainSubstring("Waiting until the policies can be listed"))
		Expect(pollUID(dropped.local)()).NotTo(BeEmpty())
		Expect(syncCommand.GetProbeStatus("/healthz")).To(Equal(http.StatusOK))
		Expect(hub.NewFieldGetter(watched.root, "status.compliant")()).To(Equal("Compliant"))
		eventCount := len(managed.ListEvents(watched.local))

		removeFault()
		watched.waitForState("NonCompliant")
		added.waitForState("Compliant")
		Eventually(pollUID(dropped.local)).Should(BeEmpty())
		Expect(managed.ListEvents(watched.local)).To(HaveLen(eventCount))
	})

	It("causes no local deletion when it responds 404 to every request", func() {
		p := propagatePolicy("settings", "")
		p.waitForState("Compliant")
		originalUID := pollUID(p.local)()
		syncCommand.Stop()
		removeFault := syncHubProxy.InjectFault(testenv.MatchAny, testenv.RespondWithStatus(http.StatusNotFound))
		defer removeFault()
		startSync()
		Eventually(syncCommand.Log).Should(ContainSubstring("Waiting until the policies can be listed"))
		Consistently(pollUID(p.local)).Should(Equal(originalUID))
	})

	It("fails the liveness probe of sync when its credentials are rotated", func() {
		kubeconfig, err := os.ReadFile(syncHubProxy.Kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		path := filepath.Join(testenv.TempDir(GinkgoT()), "kubeconfig")
		Expect(os.WriteFile(path, kubeconfig, 0o600)).To(Succeed())
		syncCommand.Stop()
		startSync("--hub-cluster-configfile=" + path)
		Expect(syncCommand.GetProbeStatus("/healthz")).To(Equal(http.StatusOK))
		Expect(os.WriteFile(path, append(kubeconfig, "# rotated\n"...), 0o600)).To(Succeed())
		Expect(syncCommand.GetProbeStatus("/healthz")).To(Equal(http.StatusInternalServerError))
	})
})

var _ = Describe("No write", func() {
	It("follows a restart, regardless of server-side defaults", func() {
		propagatePolicy("compliant", "remediationAction: enforce,", formatEntry(formatConfigPolicy("compliant", "x", ""))).
			waitForState("Compliant")
		propagatePolicy("waiting", "dependencies: [{apiVersion: "+group+"/v1, kind: Policy, name: absent, compliance: Compliant}],",
			formatEntry(operatorPolicyDefinition)).waitForState("Pending")
		propagatePolicy("invalid", "", formatEntry(`{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}`)).waitForState("NonCompliant")
		Expect(managed.NewFieldGetter(newConfigPolicyRef("compliant"), "spec.pruneObjectBehavior")()).To(Equal("None"))
		expectNoWritesOnRestart()
	})

	It("follows the adoption of objects that Open Cluster Management created", func() {
		syncCommand.Stop()
		hubCommand.Stop()
		p := propagatePolicy("operator", "remediationAction: inform,", formatEntry(operatorPolicyDefinition))
		applyReplica := func(c *testenv.Cluster, namespace string) {
			c.ApplyIn(namespace, fmt.Sprintf(`{apiVersion: %[1]s/v1, kind: Policy, spec: %[5]s, metadata: {name: %[2]s,
  labels: {%[1]s/root-policy: %[2]s, %[1]s/cluster-name: %[3]s, %[1]s/cluster-namespace: %[4]s},
  annotations: {argocd.argoproj.io/compare-options: IgnoreExtraneous}}}`,
				group, p.local.Name, east, namespace, hub.NewFieldGetter(p.root, "spec")()))
		}
		applyReplica(hub, east)
		applyReplica(managed, localNamespace)
		templateObject := managed.ApplyIn(localNamespace, operatorPolicyDefinition)
		managed.Patch(templateObject, fmt.Sprintf(`metadata: {
  ownerReferences: [{apiVersion: %[1]s/v1, kind: Policy, name: %[2]s, uid: %[5]s, controller: true, blockOwnerDeletion: true}],
  labels: {%[1]s/policy: %[2]s, %[1]s/cluster-name: %[3]s, cluster-name: %[3]s,
  %[1]s/cluster-namespace: %[4]s, cluster-namespace: %[4]s}}`,
			group, p.local.Name, east, localNamespace, pollUID(p.local)()))
		Expect(managed.Get(templateObject).Field("spec.complianceConfig").IsObject()).To(BeTrue())

		// The newer report exists both as an Event, with nanosecond precision, and in status.history, with microsecond precision.
		newer := time.Now().UTC().Truncate(time.Second).Add(123456789)
		older := newer.Add(-2 * time.Hour)
		createComplianceEvent(p, pollUID(p.local)(), newer, "Compliant; installed")
		managed.PatchStatus(templateObject,
			fmt.Sprintf(`status: {compliant: Compliant, history: [{lastTimestamp: %q, message: "Compliant; installed"}]}`,
				newer.Truncate(time.Microsecond).Format(time.RFC3339Nano)))
		formatHistoryEntry := func(timestamp time.Time, message string) string {
			return fmt.Sprintf(`{eventName: %s.%x, lastTimestamp: %q, message: %q}`, p.local.Name,
				timestamp.UnixNano(), timestamp.Format(time.RFC3339), message)
		}
		status := fmt.Sprintf(`status: {compliant: Compliant,
  details: [{templateMeta: {name: operator}, compliant: Compliant, history: [%s, %s]}]}`,
			formatHistoryEntry(newer, "Compliant; installed"), formatHistoryEntry(older, "NonCompliant; missing"))
		managed.PatchStatus(p.local, status)
		hub.PatchStatus(p.replica, status)

		clearRequests()
		startHub()
		startSync()
		p.waitForState("Compliant")
		waitForInitialReconciles()
		Consistently(listWrites).Should(HaveEach(HavePrefix("patch /apis/"+group+"/v1/namespaces/"+ns+"/policies/operator/status")),
			"only the root lacked a status")
	})
})

// waitForInitialReconciles waits until template-sync and hub-sync have each completed as many reconciles as there are Policies.
func waitForInitialReconciles() {
	GinkgoHelper()
	policyCount := len(managed.List(testenv.NewPolicyRef(localNamespace, "")))
	for _, controller := range []string{"template-sync", "hub-sync"} {
		Eventually(func() float64 {
			return syncCommand.ScrapeMetrics("controller_runtime_reconcile_total", "controller", controller, "result", "success").Sum()
		}).Should(BeNumerically(">=", policyCount))
	}
}

func expectNoWritesOnRestart() {
	GinkgoHelper()
	waitUntilNoWrites()
	syncCommand.Stop()
	hubCommand.Stop()
	clearRequests()
	startHub()
	startSync()
	waitForInitialReconciles()
	Consistently(listWrites).Should(BeEmpty())
}
