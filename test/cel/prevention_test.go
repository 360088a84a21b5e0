package cel

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/policyagent/policy-agent/pkg/configpolicy/prevent"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

const enforceAndDeny = "remediationAction: enforce, prevent: Deny, "

func buildTemplates(complianceType string, definitions ...string) string {
	for i, definition := range definitions {
		definitions[i] = "{complianceType: " + complianceType + ", objectDefinition: " + definition + "}"
	}
	return "object-templates: [" + strings.Join(definitions, ", ") + "]"
}

func (p policy) getAdmissionPolicyName(template int) string {
	return prevent.BuildName(objects.Key{Namespace: p.Namespace, Name: p.Name}, template)
}

// countInstalledObjects returns a function that counts the existing admission policy and binding of a template.
func (p policy) countInstalledObjects(template int) func() int {
	return func() (n int) {
		for _, ref := range []testenv.Ref{newPolicyRef(p.getAdmissionPolicyName(template)),
			newBindingRef(p.getAdmissionPolicyName(template))} {
			if cluster.Get(ref) != nil {
				n++
			}
		}
		return n
	}
}

var _ = Describe("Prevention", func() {
	strict, lax := buildConfigMap("app", "mode: strict"), buildConfigMap("app", "mode: lax")

	It("denies drift and deletion, except by the agent and nodes", func(ctx context.Context) {
		p := sharedAgent.applyPolicy(enforceAndDeny + buildTemplates("musthave", strict)).waitForState("Compliant")
		p.waitForStatus("prevention",
			MatchJSON(`[{"template": 0, "name": "`+p.getAdmissionPolicyName(0)+`", "action": "Deny", "state": "Active"}]`))
		Eventually(admin.dryRunApply(lax)).
			Should(beDeniedWith("data.mode is not as ConfigurationPolicy " + p.Namespace + "/" + p.Name + " requires"))
		Expect(apierrors.IsForbidden(admin.dryRunApply(lax)())).To(BeTrue())
		Expect(admin.dryRunApply(buildConfigMap("app", "mode: strict, more: x"))()).To(Succeed())
		Expect(admin.dryRunApply(buildConfigMap("other", "mode: lax"))()).To(Succeed())
		Expect(admin.Delete(ctx, parseObject(strict))).To(beDeniedWith("requires this object"))
		Expect(admin.DeleteAllOf(ctx, parseObject(strict), client.InNamespace(ns))).To(beDeniedWith("requires this object"))

		Expect(newWarningClient(agentUser.Config).dryRunApply(lax)()).To(Succeed())
		Expect(newWarningClient(cluster.AddUser("system:node:a", "system:nodes", "system:masters").Config).dryRunApply(lax)()).
			To(Succeed())
		createObject(buildConfigMap("app", "mode: strict", "ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}]"))
		Expect(admin.Delete(ctx, parseObject(strict), client.DryRunAll)).To(Succeed())
		Expect(cluster.RunKubectl("get", "configurationpolicy", "-n", p.Namespace, p.Name)).To(MatchRegexp(`(?s)PREVENT.*Deny`))
	})

	It("only warns under inform, and skips the exempt namespaces", func() {
		forbidden := buildTemplates("mustnothave", "{apiVersion: v1, kind: ConfigMap, metadata: {name: $NS}}")
		inNamespace := func(namespace string) string {
			return strings.Replace(buildConfigMap("$NS", ""), "namespace: $NS", "namespace: "+cluster.EnsureNamespace(namespace), 1)
		}
		const selector = "namespaceSelector: {include: ['*'], exclude: ['free-[a-c]?']}, "
		p := sharedAgent.applyPolicy("prevent: Deny, "+selector+forbidden).waitForStatus("prevention.0.action", "Warn")
		Eventually(admin.collectWarnings(inNamespace(ns))).Should(ConsistOf(ContainSubstring("forbids this object")))
		p.editSpec(enforceAndDeny + selector + forbidden)
		Eventually(admin.dryRunApply(inNamespace("free-d1"))).Should(beDeniedWith("forbids this object"))
		for _, namespace := range []string{"kube-system", "open-cluster-management-x", sharedAgent.namespace, "free-b1"} {
			Expect(admin.dryRunApply(inNamespace(namespace))()).To(Succeed(), namespace)
		}
	})

	It("allows updates to a noncompliant object that add no violation", func() {
		createObject(buildWidget("old", "size: 9"))
		sharedAgent.applyPolicy(enforceAndDeny + buildValidatedTemplate(anyWidget,
			`{expression: "object.spec.size <= 5 // or else", message: big}, {expression: "object.spec.mode == 'fast'"}`))
		Eventually(admin.dryRunApply(buildWidget("new", "size: 9"))).Should(beDeniedWith("big"))
		Expect(admin.dryRunApply(buildWidget("old", "size: 9, tags: [edited]"))()).To(Succeed())
		Expect(admin.dryRunApply(buildWidget("old", "size: 9, mode: slow"))()).
			To(beDeniedWith("failed expression: object.spec.mode == 'fast'"))
	})

	It("allows deletion and finalizer removal in a terminating namespace", func(ctx context.Context) {
		withFinalizer := createObject(buildConfigMap("app", "mode: strict", "finalizers: [example.com/hold]"))
		sharedAgent.applyPolicy(enforceAndDeny +
			buildValidatedTemplate(strict, `{expression: "has(object.metadata.finalizers)", message: keep the finalizer}`))
		removeFinalizer := func() error {
			return admin.Patch(ctx, parseObject(strict),
				client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`)), client.DryRunAll)
		}
		Eventually(removeFinalizer).Should(beDeniedWith("keep the finalizer"))
		cluster.Delete(testenv.NewCoreRef("Namespace", "", ns))
		Eventually(removeFinalizer).Should(Succeed())
		cluster.Delete(withFinalizer)
		cluster.Patch(withFinalizer, "metadata: {finalizers: null}")
		Expect(cluster.Get(withFinalizer)).To(BeNil())
	})

	It("reports unchecked fields, and installs no secret values", func() {
		createObject("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {k: hunter2}}")
		lease := "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: l, namespace: $NS}}"
		p := sharedAgent.applyPolicy(enforceAndDeny + buildTemplates("musthave",
			buildConfigMap("app", `mode: strict, word: '{{ fromSecret "$NS" "s" "k" | base64dec | upper }}'`), lease,
			"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS}}", buildConfigMap("each", "name: '{{ .ObjectName }}'"),
			"{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {k: hunter2}}"))
		p.waitForStatus("prevention.#.state", `["Partial","Unsupported","Unsupported","Unsupported","Partial"]`).waitForState("Compliant")
		p.waitForStatus("prevention.0.message", "not checked: data.word (may come from a secret)")
		Expect(strings.ToLower(cluster.RunKubectl("get", "validatingadmissionpolicies", "-o", "yaml"))).
			To(And(ContainSubstring("strict"), Not(ContainSubstring("hunter2")), Not(ContainSubstring("ahvudgvy"))))

		p.editSpec(enforceAndDeny + buildTemplates("musthave", lease)).
			waitForMessage(HavePrefix("prevention is not in force: refusing writes to leases")).waitForState("NonCompliant")
		Expect(p.countInstalledObjects(0)() + p.countInstalledObjects(4)()).To(BeZero())
	})

	It("tracks template lookups, and covers namespaces selected later", func() {
		source := createObject(buildConfigMap("source", "mode: strict"))
		p := sharedAgent.applyPolicy("prevent: Warn, namespaceSelector: {matchLabels: {of: $NS}}, " +
			buildTemplates("musthave",
				`{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {mode: '{{ fromConfigMap "$NS" "source" "mode" }}'}}`))
		p.waitForStatus("prevention.0.state", "Active")
		cluster.Patch(source, "data: {mode: lax}")
		Eventually(cluster.NewFieldGetter(newPolicyRef(p.getAdmissionPolicyName(0)), "spec.validations.0.expression")).
			Should(ContainSubstring("lax"))
		Expect(admin.collectWarnings(strict)()).To(BeEmpty())
		cluster.Patch(testenv.NewCoreRef("Namespace", "", ns), "metadata: {labels: {of: "+ns+"}}")
		Eventually(admin.collectWarnings(strict)).Should(HaveLen(1))
	})

	It("does not install a template whose check fails an object that the audit accepts", func() {
		// The server drops the field while its feature gate is off.
		pod := "{apiVersion: v1, kind: PodTemplate, metadata: {name: p, namespace: $NS}, template: {spec: " +
			"{hostnameOverride: x, containers: [{name: c, image: i}]}}}"
		createObject(pod)
		p := sharedAgent.applyPolicy(enforceAndDeny+buildTemplates("musthave", pod)).waitForStatus("prevention.0.state", "Error").
			waitForState("NonCompliant")
		p.waitForMessage(ContainSubstring("withheld: the check of template.spec.hostnameOverride"))
		Expect(p.countInstalledObjects(0)()).To(BeZero())
	})

	It("repairs its objects at any interval, reports type warnings, and defers to a newer release", func() {
		spec := "evaluationInterval: {compliant: never}, " + enforceAndDeny + buildTemplates("musthave", strict)
		p := sharedAgent.applyPolicy(spec).waitForState("Compliant")
		definition, binding := newPolicyRef(p.getAdmissionPolicyName(0)), newBindingRef(p.getAdmissionPolicyName(0))
		Expect(cluster.Get(definition).Field("metadata.ownerReferences.0.name").Str).To(HavePrefix("configurationpolicies."))
		cluster.Delete(binding)
		cluster.WaitForField(binding, "spec.validationActions.0", "Deny")
		cluster.Patch(definition, "{metadata: {labels: null}, spec: {failurePolicy: Fail}}")
		generation := cluster.WaitForField(definition, "spec.failurePolicy", "Ignore").Field("metadata.generation").Raw

		cluster.PatchStatus(definition,
			"status: {observedGeneration: "+generation+", typeChecking: {expressionWarnings: [{fieldRef: spec, warning: odd}]}}")
		p.waitForStatus("prevention.0.message", "type checking: spec: odd").waitForState("Compliant")

		cluster.Patch(definition,
			"{metadata: {annotations: {policy.open-cluster-management.io/translator-version: '99'}}, spec: {failurePolicy: Fail}}")
		p.waitForStatus("prevention.0.message", "")
		Expect(cluster.Get(definition).Field("spec.failurePolicy").Str).To(Equal("Fail"))
		p.editSpec("severity: low, " + spec)
		cluster.WaitForField(definition, "spec.failurePolicy", "Ignore")

		p.editSpec(buildTemplates("musthave", strict)).waitForState("Compliant").waitForStatus("prevention", "")
		Eventually(p.countInstalledObjects(0)).Should(BeZero())
	})

	It("deletes its objects, whether the agent was running, stopped or restarted without the flag", func() {
		s := newAgentFixture().start("--enable-prevention")
		spec := "prevent: Audit, " + buildTemplates("musthave", strict)
		first, second, third, foreign := s.applyPolicy(spec), s.applyPolicy(spec), s.applyPolicy(spec), sharedAgent.applyPolicy(spec)
		for _, p := range []policy{first, second, third, foreign} {
			p.waitForStatus("prevention.0.state", "Active")
		}
		cluster.Delete(first.Ref)
		Eventually(first.countInstalledObjects(0)).Should(BeZero())

		s.agent.Kill()
		cluster.Delete(second.Ref)
		s.proxy.ClearRequests()
		s.start("--enable-prevention")
		Eventually(second.countInstalledObjects(0)).Should(BeZero())
		s.agent.Stop()
		var written []string
		for _, request := range s.proxy.ListRequests(func(r testenv.Request) bool {
			return r.IsWrite() && strings.HasPrefix(r.Resource, "validating")
		}) {
			written = append(written, request.Verb+" "+request.Resource)
		}
		Expect(written).To(Equal([]string{"delete validatingadmissionpolicybindings", "delete validatingadmissionpolicies"}))

		s.proxy = cluster.StartProxy(agentUser.Config)
		s.start()
		Eventually(third.countInstalledObjects(0)).Should(BeZero())
		third.waitForStatus("prevention.0.message", "the agent runs without --enable-prevention")
		Expect(s.proxy.ListRequests(testenv.MatchResource("validatingadmissionpolicies", "list", "watch"))).To(HaveLen(1))
		Expect(foreign.countInstalledObjects(0)()).To(Equal(2))
	})

	It("installs nothing until it has its user name, and reports a rejected write", func() {
		s := newAgentFixture()
		allowUserLookup := s.proxy.InjectFault(testenv.MatchResource("selfsubjectreviews"),
			testenv.RespondWithStatus(http.StatusForbidden))
		removeFault := s.proxy.InjectFault(testenv.MatchResource("validatingadmissionpolicies", "create"),
			testenv.RespondWithStatus(http.StatusForbidden))
		p := s.start("--enable-prevention").applyPolicy(enforceAndDeny + buildTemplates("musthave", strict))
		p.waitForMessage(ContainSubstring("does not know its own user name")).waitForState("NonCompliant")
		allowUserLookup()
		p.waitForStatus("prevention.0.name", p.getAdmissionPolicyName(0)).waitForStatus("prevention.0.state", "Error")
		Expect(p.countInstalledObjects(0)()).To(BeZero())
		removeFault()
		p.waitForStatus("prevention.0.state", "Active").waitForState("Compliant")
	})

	It("sets no owner reference when hosted", func() {
		s := newAgentFixture().start("--enable-prevention", "--target-kubeconfig-path="+agentUser.Kubeconfig)
		p := s.applyPolicy(enforceAndDeny+buildTemplates("musthave", strict)).waitForStatus("prevention.0.state", "Active")
		Expect(cluster.Get(newPolicyRef(p.getAdmissionPolicyName(0))).GetOwnerReferences()).To(BeEmpty())
		Expect(s.proxy.ListRequests(testenv.MatchResource("validatingadmissionpolicies"))).To(BeEmpty())
	})

	It("reports a CRD that drops the fields", func() {
		const crd = "crd/configurationpolicies.policy.open-cluster-management.io"
		const path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/"
		moveField := func(from, to string) {
			cluster.RunKubectl("patch", crd, "--type=json", "-p", `[{"op": "move", "from": "`+path+from+`", "path": "`+path+to+`"}]`)
		}
		s := newAgentFixture()
		p := policy{testenv.NewConfigurationPolicyRef(s.namespace, "lax")}
		file := filepath.Join(GinkgoT().TempDir(), "policy.yaml")
		Expect(os.WriteFile(file, []byte(p.buildManifest(enforceAndDeny+buildTemplates("musthave", strict))), 0o600)).To(Succeed())
		moveField("prevent", "other")
		DeferCleanup(func() {
			moveField("other", "prevent")
			Eventually(admin.dryRunApply(policy{testenv.NewConfigurationPolicyRef(ns, "probe")}.buildManifest(enforceAndDeny +
				"object-templates: []"))).Should(Succeed())
		})
		cluster.RunKubectl("apply", "--validate=false", "-f", file)
		s.start()
		p.waitForMessage(ContainSubstring("CRD has no spec.prevent or validations")).waitForState("NonCompliant")
		Expect(s.agent.Log()).To(ContainSubstring("Rules and prevention are not available"))
	})
})
