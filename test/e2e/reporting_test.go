package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("Reporting", func() {
	settings := mustHave(newConfigMap("settings", "a: '1'"))

	It("reports a create and a repair in order, in the history and to the parent", func() {
		expectedMessages := []string{
			formatViolation("settings", "not found"),
			formatNotification("settings", "was created successfully"),
			formatNotification("settings", "found as specified"),
		}
		p := newEnforcePolicy(settings).apply()
		Eventually(p.getHistory).Should(Equal(expectedMessages))
		isOwnStatusWrite := func(r testenv.Request) bool { return isStatusWrite(r) && r.Name == p.Name }
		before := sharedFixture.countRequests(isOwnStatusWrite)

		expectDriftRepair(cluster, "settings")
		expectedMessages = append(expectedMessages,
			formatViolation("settings", "found but not as specified"),
			formatNotification("settings", "was updated successfully"),
			formatNotification("settings", "found as specified"))
		Eventually(p.getHistory).Should(Equal(expectedMessages))
		Eventually(p.listEventMessages).Should(Equal(expectedMessages))
		Expect(sharedFixture.countRequests(isOwnStatusWrite)-before).To(Equal(1), "status writes for one repair")
	})

	It("sends the parent's Event in the format that the hub's add-on reads", func() {
		p := newInformPolicy(settings).apply().waitForState(nonCompliant)
		Eventually(p.listEventMessages).Should(HaveLen(1))
		event, current := p.listParentEvents()[0], p.getObject()
		Expect(event.Name).To(Equal(fmt.Sprintf("%s.%x", p.Name, current.Field("status.history.0.lastTimestamp").Time().UnixNano())))
		Expect(event.InvolvedObject).To(Equal(corev1.ObjectReference{
			APIVersion: p.APIVersion, Kind: "Policy", Namespace: p.Namespace, Name: p.Name, UID: types.UID("uid-" + p.Name),
		}))
		Expect(event.Related).To(Equal(&corev1.ObjectReference{
			APIVersion: p.APIVersion, Kind: p.Kind, Namespace: p.Namespace, Name: p.Name, UID: current.GetUID(),
		}))
		Expect(event).To(And(
			HaveField("Reason", "policy: "+p.Namespace+"/"+p.Name),
			HaveField("Action", "ComplianceStateUpdate"),
			HaveField("Type", "Warning"),
			HaveField("Count", int32(1)),
			HaveField("Source.Component", "configuration-policy-controller"),
			HaveField("ReportingController", "configuration-policy-controller"),
			HaveField("FirstTimestamp", event.LastTimestamp),
			HaveField("EventTime", BeZero()),
		))
		Eventually(cluster.ListEvents).WithArguments(p.Ref).Should(ContainElement(And(
			HaveField("Reason", "PolicyUpdate"),
			HaveField("Message", expandNamespace("Policy status is NonCompliant: configmaps [settings] not found in namespace $NS")),
		)))
	})

	It("has a detail for each template and a sorted entry for each object", func() {
		present := createObject(newConfigMap("settings", "a: '1'"))
		p := newInformPolicy(mustHave(newWidget("db", "")), settings).apply().
			waitForMessage("NonCompliant; violation - widgets [db] not found in namespace $NS; "+
				"notification - configmaps [settings] found as specified in namespace $NS").
			waitForStatus("compliancyDetails.#.Compliant", `["NonCompliant","Compliant"]`).
			waitForStatus("compliancyDetails.#.conditions.0.reason",
				"[\"K8s does not have a `must have` object\",\"K8s `must have` object already exists\"]")
		Expect(p.newStatusGetter("relatedObjects")()).To(MatchYAML(expandNamespace(`[
			{object: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $NS}}, compliant: Compliant,
			 reason: Resource found as expected, properties: {createdByPolicy: false, uid: ` + string(cluster.Get(present).GetUID()) + `}},
			{object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: db, namespace: $NS}}, compliant: NonCompliant,
			 reason: Resource not found but should exist}]`)))
		p.updateSpec(newInformPolicy(settings)).waitForStatus("compliancyDetails.#", "1").waitForStatus("relatedObjects.#", "1")
	})

	It("reports each edit of the spec once, and keeps the latest ten", func() {
		p := newInformPolicy(settings).apply().waitForState(nonCompliant)
		for i := range 11 {
			p.updateSpec(newInformPolicy(settings).withSpec("severity: " + []string{"low", "high"}[i%2])).waitForState(nonCompliant)
		}
		Expect(p.getHistory()).To(HaveLen(10))
		Eventually(p.listEventMessages).Should(HaveLen(12))
	})

	It("truncates a long message at 4096 bytes and still delivers its events", func() {
		createNamespaces("a")
		const expectedSuffix = " (100 objects, 100 noncompliant)...[truncated]"
		p := newBulkPolicy("inform", 100).apply().waitForMessage(And(HaveLen(4096), HaveSuffix(expectedSuffix)))
		Eventually(p.listEventMessages).Should(Equal(p.getHistory()))
		Eventually(cluster.ListEvents).WithArguments(p.Ref).Should(ContainElement(HaveField("Reason", "PolicyUpdate")))
	})

	It("reports a policy without templates as Compliant", func() {
		p := newInformPolicy().apply()
		p.waitForMessage("Compliant; notification - " + p.Name + " contains no object templates to check, and thus has no violations")
	})

	Describe("customMessage", func() {
		It("replaces the message, and can read the live object", func() {
			createObject(newConfigMap("settings", "a: '2'"))
			p := newInformPolicy(settings).withSpec(`customMessage: {compliant: "100%s: {{ .DefaultMessage }}",
				noncompliant: "a is {{ (index .Policy.status.relatedObjects 0).object.data.a }}"}`).
				apply().waitForMessage("NonCompliant; a is 2")
			createObject(newConfigMap("settings", "a: '1'"))
			Eventually(p.listEventMessages).Should(Equal([]string{"NonCompliant; a is 2",
				"Compliant; 100%s: " + formatNotification("settings", "found as specified")}))
		})

		It("falls back to the default when it is invalid", func() {
			newInformPolicy(settings).withSpec(`customMessage: {noncompliant: "{{ nonsense }}"}`).apply().waitForMessage(HavePrefix(
				formatViolation("settings", "not found") + " (failure processing the custom message: failed to parse custom template: "))
		})
	})

	It("supports kubectl get and kubectl wait", func() {
		p := newInformPolicy(settings, mustHave(newConfigMap("other", ""))).apply().
			waitForStatus(`conditions.#(type=="Compliant").status`, "False")
		Expect(cluster.RunKubectl("get", "configurationpolicy", "-n", p.Namespace, p.Name)).To(MatchRegexp(
			`^NAME +COMPLIANCE STATE +REMEDIATION +PREVENT +VIOLATIONS +AGE\n` + p.Name + ` +NonCompliant +inform +2 +\w+\n$`))
		p.updateSpec(newEnforcePolicy(settings))
		cluster.RunKubectl("wait", "--for=condition=Compliant", "--timeout="+testenv.Timeout.String(), "-n", p.Namespace,
			"configurationpolicy/"+p.Name)
		p.waitForStatus(`conditions.#(type=="Compliant").observedGeneration`, "2").waitForStatus("violations", "0")
	})
})
