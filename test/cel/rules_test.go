package cel

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/test/testenv"
)

const anyWidget = "{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: $NS}}"

func buildValidatedTemplate(definition, validations string) string {
	return "object-templates: [{complianceType: musthave, objectDefinition: " + definition + ", validations: [" + validations + "]}]"
}

func buildRawTemplates(text string) string { return "object-templates-raw: " + encodeJSON(text) }

func newStore() *objects.Store {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	store, err := objects.NewStore(ctx, cluster.Config)
	Expect(err).NotTo(HaveOccurred())
	return store
}

func newEvaluation(source objects.Source, server evaluate.Server, spec string, options evaluate.Options) *evaluate.Evaluation {
	GinkgoHelper()
	decoded := new(v1.ConfigurationPolicy)
	Expect(yaml.UnmarshalStrict([]byte("{remediationAction: inform, "+expandVariables(spec)+"}"), &decoded.Spec)).To(Succeed())
	return evaluate.New(&evaluate.Cluster{Objects: source, Keys: source, Server: server, Engine: render.NewEngine(nil)}, decoded, options)
}

var _ = Describe("Rules", func() {
	It("report every failed rule of every object, in order, and track changes", func() {
		p := sharedAgent.applyPolicy(buildValidatedTemplate(anyWidget,
			`{expression: "object.spec.size <= 5", messageExpression: "'size ' + string(object.spec.size)"},
			{expression: "object.spec.mode == 'fast'", message: too slow}, {expression: "object.spec.size != 9"}`)).
			waitForState("Compliant")
		a, b := createObject(buildWidget("a", "size: 9, mode: slow")), createObject(buildWidget("b", "size: 1, mode: slow"))
		c := createObject(buildWidget("c", "size: 2, mode: slow"))
		p.waitForMessage("widgets [a] failed validation in namespace $NS: size 9; too slow; failed expression: object.spec.size != 9; "+
			"widgets [b, c] failed validation in namespace $NS: too slow").waitForState("NonCompliant").waitForStatus("violations", "3")
		cluster.Patch(a, "spec: {size: 7, mode: fast}")
		cluster.Delete(b)
		cluster.Delete(c)
		p.waitForMessage("widgets [a] failed validation in namespace $NS: size 7")
		cluster.Patch(a, "spec: {size: 5}")
		p.waitForState("Compliant")
	})

	It("evaluate the enforced object, and prevent enforcement of an unnamed template", func() {
		a := createObject(buildWidget("a", "size: 9"))
		p := sharedAgent.applyPolicy("remediationAction: enforce, " +
			buildValidatedTemplate(buildWidget("null", "mode: slow"), `{expression: "object.spec.size < 5", message: big}`))
		p.waitForMessage("widgets [a] found but not as specified in namespace $NS; widgets [a] failed validation in namespace $NS: big")
		Expect(cluster.Get(a).GetGeneration()).To(BeEquivalentTo(1))

		p.editSpec("remediationAction: enforce, evaluationInterval: {compliant: never, noncompliant: never}, " +
			buildValidatedTemplate(buildWidget("a", "size: 4"),
				`{expression: "object.spec.size < 5"}, {expression: "object.spec.size < 3", message: big}`))
		p.waitForMessage(HavePrefix(expandVariables("widgets [a] failed validation in namespace $NS: big.")))
		Expect(cluster.Get(a).Field("spec.size").Int()).To(BeEquivalentTo(4))
	})

	It("work in object-templates-raw, where mustnothave with rules deletes nothing", func() {
		a := createObject(buildWidget("a", "size: 9"))
		buildRawSpec := func(complianceType string) string {
			return `remediationAction: enforce, object-templates-raw: "[{complianceType: ` + complianceType + `, objectDefinition: ` +
				buildWidget("a", "") +
				`, validations: [{expression: 'object.spec.size < {{ add 2 3 }}'}]}]"`
		}
		p := sharedAgent.applyPolicy(buildRawSpec("musthave")).
			waitForMessage("widgets [a] failed validation in namespace $NS: failed expression: object.spec.size < 5")
		p.editSpec(buildRawSpec("mustnothave")).waitForMessage(ContainSubstring("validations are not allowed with mustnothave"))
		Expect(cluster.Get(a)).NotTo(BeNil())

		_, err := cluster.TryApplyIn("",
			p.buildManifest(
				`object-templates: [{complianceType: mustnothave, objectDefinition: {}, validations: [{expression: "true"}]}]`))
		Expect(err).To(MatchError(ContainSubstring("validations are not allowed with mustnothave")))
	})

	It("name a rule that does not compile, even without objects, or that fails", func() {
		p := sharedAgent.applyPolicy(buildValidatedTemplate(anyWidget, `{expression: "true"}, {expression: "oldObject == null"}`))
		p.waitForMessage(ContainSubstring("validations[1] `oldObject == null`: oldObject is not available")).waitForState("NonCompliant")
		createObject(buildWidget("a", ""))
		p.editSpec(buildValidatedTemplate(anyWidget, `{expression: "object.spec.size > 1"}`))
		p.waitForMessage(
			"widgets [a] failed validation in namespace $NS: validations[0] `object.spec.size > 1` could not be evaluated: no " +
				"such key: size")
	})

	It("report no Secret data", func() {
		createObject("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, data: {k: aHVudGVyMg==}}")
		p := sharedAgent.applyPolicy(buildValidatedTemplate("{apiVersion: v1, kind: Secret, metadata: {namespace: $NS}}",
			`{expression: "false", message: weak, messageExpression: "string(object.data.k)"},
			{expression: "object.data[object.data.k] == ''"}`))
		p.waitForMessage(And(ContainSubstring(": weak; "), HaveSuffix("no such key")))
		Expect(cluster.Get(p.Ref).Field("status").Raw + sharedAgent.agent.Log()).NotTo(ContainSubstring("aHVudGVyMg"))
	})

	DescribeTable("quote no part of a secret in their own text", func(secret, expression, message string) {
		createObject("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {k: " + encodeJSON(secret) + "}}")
		createObject(buildWidget("a", ""))
		expression = strings.Replace(expression, "SECRET", `{{ fromSecret "$NS" "s" "k" | base64dec }}`, 1)
		p := sharedAgent.applyPolicy(buildRawTemplates("- complianceType: musthave\n  objectDefinition: " + anyWidget +
			"\n  validations:\n  - expression: '" + expression + "'"))
		p.waitForMessage(ContainSubstring("validations[0]"))
		Expect(cluster.Get(p.Ref).Field("status").Raw + sharedAgent.agent.Log()).NotTo(ContainSubstring("hunter"))
		p.waitForMessage(HaveSuffix(message))
	},
		Entry("when it is long", strings.Repeat("hunter2", 40), `object.spec.size == "SECRET"`, "could not be evaluated: no such key"),
		Entry("when it has spaces", "hunter2  zebra", `object.spec.size == "SECRET"`, "could not be evaluated: no such key"),
		Entry("when the compiler quotes a fragment", "hunter2-zebra", "object.spec.size == SECRET", "may contain sensitive data"),
		Entry("when the rule is false", "hunter2  zebra", `object.kind == "SECRET"`, "failed expression: validations[0]"),
		Entry("when a fragment is a missing key", "hunter2.zebra", "object.spec.SECRET == 1", "could not be evaluated: no such key"),
	)

	It("evaluate one object per change, and a namespace's objects only if they read it", func(ctx context.Context) {
		other := cluster.CreateNamespace(ns)
		for _, namespace := range []string{ns, other} {
			for i := range 3 {
				cluster.ApplyIn(namespace, fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w%d}}", i))
			}
		}
		store := newStore()
		newComparisonCounter := func(expression string) func() int64 {
			var comparisonCount atomic.Int64
			e := newEvaluation(store, store, "namespaceSelector: {include: ['$NS*']}, "+
				buildValidatedTemplate("{apiVersion: example.com/v1, kind: Widget}", "{expression: '"+expression+"'}"),
				evaluate.Options{OnCompare: func(objects.Resource, objects.Key, time.Duration) { comparisonCount.Add(1) }})
			return func() int64 {
				e.Run(ctx, evaluate.RunOptions{})
				return comparisonCount.Load()
			}
		}
		withoutNamespace := newComparisonCounter("has(object.spec)")
		withNamespace := newComparisonCounter("has(namespaceObject.metadata.labels.x)")
		Expect([]int64{withoutNamespace(), withNamespace()}).To(HaveEach(BeEquivalentTo(6)))
		cluster.Patch(testenv.NewCoreRef("Namespace", "", ns), "metadata: {labels: {x: a}}")
		Eventually(withNamespace).Should(BeEquivalentTo(9))
		createObject(buildWidget("w0", "size: 1"))
		Eventually(withNamespace).Should(BeEquivalentTo(10))
		Eventually(withoutNamespace).Should(BeEquivalentTo(7))
	})

	It("track a binding, its policy and its params, on any action", func() {
		createObject(buildWidget("a", "size: 9"))
		p := sharedAgent.applyPolicy(buildValidatedTemplate(anyWidget, "{binding: $NS}")).
			waitForMessage("widgets [a] failed validation in namespace $NS: binding $NS was not found")
		param := createObject(buildConfigMap("limit", "max: '5'"))
		installManifests(buildAdmissionPolicy("$NS",
			`paramKind: {apiVersion: v1, kind: ConfigMap}, `+buildWidgetConstraints("v2", "CREATE")+
				`, validations: [{expression: "object.spec.size <= int(params.data.max)",
			messageExpression: "object.apiVersion + ' over ' + params.data.max"}]`,
			"validationActions: [Audit], paramRef: {name: limit, parameterNotFoundAction: Deny}"))
		p.waitForMessage("widgets [a] failed validation in namespace $NS: example.com/v2 over 5 (binding $NS)")
		cluster.Patch(param, "data: {max: '10'}")
		p.waitForState("Compliant")
		cluster.Patch(newPolicyRef(ns), `spec: {validations: [{expression: "request.userInfo.username != ''"}]}`)
		p.waitForMessage(ContainSubstring("was skipped, since it reads request.userInfo")).waitForState("NonCompliant")
	})

	It("pass an object that a binding's match conditions exclude, although they match deletions", func() {
		smallWidget := createObject(buildWidget("a", "size: 1"))
		installManifests(buildAdmissionPolicy("$NS",
			buildWidgetConstraints("v1", "'*'")+`, matchConditions: [{name: c, expression: "object == null || object.spec.size > 1"}],
			validations: [{expression: "object == null", message: too big}]`, "validationActions: [Audit]"))
		p := sharedAgent.applyPolicy(buildValidatedTemplate(anyWidget, "{binding: $NS}")).waitForState("Compliant")
		cluster.Patch(smallWidget, "spec: {size: 2}")
		p.waitForMessage(ContainSubstring("too big"))
	})

	It("are not passed while the namespace cannot be read", func() {
		createObject(buildWidget("a", ""))
		s := newAgentFixture()
		removeFault := s.proxy.InjectFault(testenv.MatchResource("namespaces"), testenv.RespondWithStatus(http.StatusForbidden))
		p := s.start().applyPolicy(buildValidatedTemplate(anyWidget, `{expression: "namespaceObject.metadata.name != ''"}`)).
			waitForMessage(HavePrefix("Error retrieving"))
		removeFault()
		p.waitForState("Compliant")
	})
})
