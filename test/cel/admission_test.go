package cel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/cel/audit"
	"github.com/policyagent/policy-agent/test/testenv"
)

func newPolicyRef(name string) testenv.Ref {
	return testenv.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: admission.Policies.Kind, Name: name}
}

func newBindingRef(name string) testenv.Ref {
	return testenv.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: admission.Bindings.Kind, Name: name}
}

func buildWidgetConstraints(version, operation string) string {
	return "matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, " +
		"resourceRules: [{apiGroups: [example.com], apiVersions: [" + version + "], resources: [widgets], operations: [" +
		operation + "]}]}"
}

// buildAdmissionPolicy returns the manifests of a policy and of its binding.
func buildAdmissionPolicy(name, policySpec, bindingSpec string) string {
	return expandVariables(fmt.Sprintf(
		"---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy\nmetadata: {name: %s}\nspec: {%s}\n"+
			"---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyBinding\nmetadata: {name: "+
			"%[1]s}\nspec: {policyName: %[1]s, %[3]s}\n",
		name, policySpec, bindingSpec))
}

func installManifests(manifests string) {
	GinkgoHelper()
	cluster.Apply(manifests)
	DeferCleanup(func() {
		for _, o := range testenv.ParseManifest(GinkgoT(), manifests) {
			cluster.Delete(o.Ref())
		}
	})
}

// runAdmissionCommand runs `admission` with args, and with manifests as its input file unless that is empty.
func runAdmissionCommand(manifests string, args ...string) (output string, code int) {
	GinkgoHelper()
	if manifests != "" {
		file := filepath.Join(GinkgoT().TempDir(), "input.yaml")
		Expect(os.WriteFile(file, []byte(expandVariables(manifests)), 0o600)).To(Succeed())
		args = append(args, "-f", file)
	}
	process := testenv.StartProcess(GinkgoT(), []string{"KUBECONFIG=" + cluster.Kubeconfig}, append([]string{"admission"}, args...)...)
	code = process.Wait()
	return process.Log(), code
}

func runScan(manifests string, args ...string) (result audit.Report) {
	GinkgoHelper()
	output, code := runAdmissionCommand(manifests, append(args, "-o", "json")...)
	Expect(json.Unmarshal([]byte(output), &result)).To(Succeed(), output)
	Expect(code).To(Equal(min(result.Summary.Denied, 1)))
	return result
}

func (random randomSource) generateAdmissionPolicy(name, operations string) string {
	validation := `{expression: "«object.spec.size < 5|variables.double < 4|object.spec.tags.size() > 0|variables.tag == 'a'|` +
		`params == null \x7c\x7c object.spec.size < int(params.data.max)|` +
		`namespaceObject.metadata.labels.stage == 'b'|request.userInfo.username == 'nobody'|` +
		`request.operation == 'CREATE'|oldObject != null»"` +
		`«|, message: fixed»«|, messageExpression: "«'size ' + string(object.spec.size)|string(variables.tag)|' '|'a\\nb'»"»` +
		`«|, reason: «Invalid|Forbidden|RequestEntityTooLarge»»}`
	return buildAdmissionPolicy(name,
		random.resolveChoices(`failurePolicy: «Fail|Fail|Ignore», paramKind: {apiVersion: v1, kind: ConfigMap},
		matchConstraints: {objectSelector: {matchLabels: {trial: `+name+`}}, «||namespaceSelector: {matchLabels: {stage: a}},»
			«||excludeResourceRules: [{apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['*'], resourceNames: [`+name+
			`-0]}],»
			resourceRules: [{apiGroups: [example.com], apiVersions: [«v1|'*'»], resources: [«widgets|'*'»], operations: [`+operations+
			`], scope: «'*'|'*'|Namespaced|Namespaced|Cluster»}]},
		matchConditions: [«||{name: c, expression: "«object.spec.size > 1|object.spec.tags[0] == 'a'»"}»],
		variables: [{name: double, expression: "object.spec.size * 2"}, {name: tag, expression: "object.spec.tags[0]"}],
		auditAnnotations: [«|||{key: k, valueExpression: "string(variables.tag)"}»],
		validations: [`+validation+`, `+validation+`]`),
		random.resolveChoices(
			`validationActions: «[Deny]|[Deny, Audit]|[Warn]», «||matchResources: {namespaceSelector: {matchLabels: {stage: b}}},»
			«|paramRef: {«name: low|name: absent|selector: {matchLabels: {param: 'yes'}}»,
			«|namespace: $NS-a,» parameterNotFoundAction: «Allow|Deny»}»`))
}

var _ = Describe("The admission command", func() {
	It("matches the API server's decisions, from files and live", func(ctx context.Context) {
		random := newRandomSource(3)
		var objectManifests, policies string
		for _, stage := range []string{"a", "b"} {
			objectManifests += fmt.Sprintf("---\napiVersion: v1\nkind: Namespace\nmetadata: {name: $NS-%s, labels: {stage: %[1]s}}\n",
				stage)
		}
		for name, limit := range map[string]int{"low": 2, "high": 8} {
			objectManifests += fmt.Sprintf(
				"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: $NS-a, labels: {param: "+
					"'yes'}}\ndata: {max: '%d'}\n", name, limit)
		}
		var subjects []*unstructured.Unstructured
		updated := map[string]bool{}
		for i := range 45 {
			name, operations := fmt.Sprintf("%s-%d", ns, i), random.chooseString("CREATE", "'*'", "UPDATE")
			policies += random.generateAdmissionPolicy(name, operations)
			for j := range 4 {
				manifest := random.resolveChoices(
					fmt.Sprintf(
						"---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {name: %s-%d, namespace: $NS-«a|b», labels: "+
							"{trial: %[1]s}}\n"+
							"spec: {size: «1|3|9», tags: «[]|[a]|[b]»}\n", name, j))
				objectManifests += manifest
				subjects = append(subjects, parseObject(manifest))
				updated[subjects[len(subjects)-1].GetName()] = operations == "UPDATE"
			}
		}
		createObject(objectManifests)
		// Admission policies take effect in the order of their creation.
		createObject(buildConfigMap("last", ""))
		installManifests(policies + buildAdmissionPolicy("$NS-last",
			"paramKind: {apiVersion: v1, kind: ConfigMap}, "+buildWidgetConstraints("v1", "CREATE")+
				", validations: [{expression: 'false', message: ready}]",
			"validationActions: [Deny], paramRef: {name: last, parameterNotFoundAction: Deny}"))
		Eventually(admin.dryRunApply(buildWidget("last", ""))).Should(beDeniedWith("ready"))

		offline, live := runScan(policies+objectManifests, "--as", "admin"), runScan(policies, "--live", "--as", "admin")
		outcomeCounts := map[string]int{}
		for _, subject := range subjects {
			var err error
			if updated[subject.GetName()] {
				err = admin.Update(ctx, &cluster.Get((&testenv.Object{Unstructured: *subject}).Ref()).Unstructured, client.DryRunAll)
			} else {
				err = client.IgnoreAlreadyExists(admin.Create(ctx, subject.DeepCopy(), client.DryRunAll))
			}
			warnings := admin.takeWarnings()
			for _, result := range []audit.Report{offline, live} {
				var denials, warned []string
				for _, f := range result.Failures {
					switch {
					case f.Object.Name != subject.GetName():
					case !f.Denies():
						warned = append(warned, fmt.Sprintf("Validation failed for ValidatingAdmissionPolicy '%s' with binding '%s': %s",
							f.Policy, f.Binding, f.Message))
						// The server returns the first failure of an arbitrary param.
					case len(denials) == 0 || f.Param != "":
						denials = append(denials, fmt.Sprintln(f.Code, f.Reason, f.Message))
					}
				}
				slices.Sort(warned)
				Expect(warnings).To(ConsistOf(slices.Compact(warned)), subject.GetName())
				if denial, isDenied := errors.AsType[*apierrors.StatusError](err); isDenied {
					_, message, _ := strings.Cut(denial.ErrStatus.Message, " denied request: ")
					Expect(denials).To(ContainElement(fmt.Sprintln(denial.ErrStatus.Code, denial.ErrStatus.Reason, message)), err.Error())
				} else {
					Expect(err).NotTo(HaveOccurred())
					Expect(denials).To(BeEmpty(), subject.GetName())
				}
			}
			for _, kind := range []string{"no params found", "resulted in error", "failed expression", "fixed", "size "} {
				if strings.Contains(fmt.Sprint(err, warnings), kind) {
					outcomeCounts[kind]++
				}
			}
			outcomeCounts[string(apierrors.ReasonForError(err))]++
			outcomeCounts["warned"] += len(warnings)
		}
		AddReportEntry("outcomes", outcomeCounts)
		Expect(slices.Collect(maps.Values(outcomeCounts))).
			To(And(HaveLen(10), HaveEach(BeNumerically(">", 0))), "some outcome never occurred: %v", outcomeCounts)
	})

	It("evaluates a draft against existing objects, in the version that it names and as a user", func() {
		createObject(buildWidget("a", "size: 9"))
		cluster.AddUser("editor").GrantRules(ns, `[{apiGroups: [example.com], resources: [widgets], verbs: [grow]}]`)
		draft := buildAdmissionPolicy("$NS",
			buildWidgetConstraints("v2", "CREATE")+`, validations: [{reason: Unauthorized, messageExpression: "string(object.apiVersion)",
			expression: "authorizer.requestResource.check('grow').allowed()"}, {expression: "!has(object.spec.typo)"}]`,
			"validationActions: [Deny]")
		Expect(runScan(draft, "--live").Skipped).To(ConsistOf(HaveField("Reason", ContainSubstring("authorizer"))))
		Expect(runScan(draft, "--live", "--as", "editor").Summary).To(Equal(audit.Summary{Passed: 1}))
		result := runScan(draft, "--live", "--as", "visitor")
		Expect(result.Failures).To(ConsistOf(And(HaveField("Code", 401), HaveField("Message", "example.com/v2"))))
		Expect(result.Notes).To(ContainElement(ContainSubstring("undefined field 'typo'")))
	})

	It("evaluates files against the cluster's policies", func() {
		createObject(buildWidget("stored", "size: 9"))
		installManifests(buildAdmissionPolicy("$NS",
			buildWidgetConstraints("v1", "CREATE")+`, validations: [{expression: "object.spec.size < 5"}]`, "validationActions: [Warn]"))
		Expect(runScan(buildWidget("filed", "size: 9"), "--live").Failures).To(ConsistOf(HaveField("Object.Name", "filed")))
		Expect(runScan("", "--live").Failures).To(ConsistOf(HaveField("Object.Name", "stored")))
	})

	DescribeTable("reports an object that it cannot evaluate as skipped", func(policySpec, reason string) {
		result := runScan(buildAdmissionPolicy("p", policySpec, "validationActions: [Deny]") + "---\n" + buildWidget("a", ""))
		Expect(result.Summary).To(Equal(audit.Summary{Skipped: 1}))
		Expect(result.Skipped[0].Reason).To(ContainSubstring(reason))
	},
		Entry("deletions", buildWidgetConstraints("v1", "DELETE")+", validations: [{expression: 'true'}]", "deletions"),
		Entry("a subresource", strings.Replace(buildWidgetConstraints("v1", "UPDATE"), "[widgets]", "[widgets/status, gadgets]", 1)+
			", validations: [{expression: 'true'}]", "subresources"),
		Entry("another version", buildWidgetConstraints("v2", "CREATE")+", validations: [{expression: 'true'}]", "example.com/v2"),
		Entry("an absent Namespace", strings.Replace(buildWidgetConstraints("v1", "CREATE"), "kubernetes.io/metadata.name", "team", 1)+
			", validations: [{expression: 'true'}]", "Namespace"),
		Entry("the user", buildWidgetConstraints("v1", "CREATE")+", validations: [{expression: 'has(request.userInfo.uid)'}]",
			"request.userInfo"),
	)

	DescribeTable("applies the match conditions", func(operations, condition string, expected audit.Summary) {
		Expect(runScan(buildAdmissionPolicy("p",
			buildWidgetConstraints("v1", operations)+`, matchConditions: [{name: c, expression: "`+condition+`"}],
			validations: [{expression: 'false'}]`, "validationActions: [Deny]") + "---\n" + buildWidget("a", "size: 1")).Summary).
			To(Equal(expected))
	},
		Entry("that require an update", "CREATE, UPDATE", "request.operation == 'UPDATE'", audit.Summary{Failed: 1, Denied: 1}),
		Entry("that require an old object", "'*'", "oldObject != null", audit.Summary{Failed: 1, Denied: 1}),
		Entry("that require a deletion", "'*'", "request.operation == 'DELETE'", audit.Summary{Skipped: 1}),
		Entry("that require another object", "'*'", "object.spec.size > 1", audit.Summary{}),
		Entry("that require another object, and no deletion", "'*'", "request.operation != 'DELETE' && object.spec.size > 1",
			audit.Summary{}),
	)

	DescribeTable("exits 2 on invalid input", func(policySpec, bindingSpec, cause string) {
		output, code := runAdmissionCommand(buildAdmissionPolicy("p", buildWidgetConstraints("v1", "CREATE")+", "+policySpec, bindingSpec))
		Expect(code).To(Equal(2))
		Expect(output).To(And(ContainSubstring("input.yaml"), ContainSubstring(cause)))
	},
		Entry("a misspelled field", "validation: [{expression: 'true'}]", "validationActions: [Deny]", `unknown field "spec.validation"`),
		Entry("invalid CEL", "validations: [{expression: 'objet.a'}]", "validationActions: [Deny]", "undeclared reference to 'objet'"),
		Entry("a misspelled action", "validations: [{expression: 'true'}]", "validationActions: [deny]", `not "deny"`),
	)

	It("prints no Secret data", func() {
		output, code := runAdmissionCommand(buildAdmissionPolicy("p",
			`matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]},
			validations: [{expression: 'false', messageExpression: 'string(object.data.k)'},
				{expression: 'object.data[object.data.k] == ""'}]`, "validationActions: [Deny]") +
			"---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {k: hunter2}")
		Expect(code).To(Equal(1))
		Expect(output).To(And(ContainSubstring("validation 1"), Not(ContainSubstring("aHVudGVy"))))
	})
})
