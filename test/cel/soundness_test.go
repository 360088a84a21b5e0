package cel

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

type randomSource struct{ *rand.Rand }

func newRandomSource(seed uint64) randomSource { return randomSource{rand.New(rand.NewPCG(seed, 1))} }

func (random randomSource) chooseString(choices ...string) string {
	return choices[random.IntN(len(choices))]
}

// resolveChoices replaces each «a|b» in text with a or b at random. Choices may be nested.
func (random randomSource) resolveChoices(text string) string {
	for {
		end := strings.Index(text, "»")
		if end < 0 {
			return text
		}
		start := strings.LastIndex(text[:end], "«")
		text = text[:start] + random.chooseString(strings.Split(text[start+len("«"):end], "|")...) + text[end+len("»"):]
	}
}

// dropRandomFields returns a copy of value without some of its fields and items.
func (random randomSource) dropRandomFields(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if random.IntN(5) > 0 || key == "name" {
				kept[key] = random.dropRandomFields(value[key])
			}
		}
		return kept
	case []any:
		kept := []any{}
		for _, item := range value {
			if random.IntN(4) > 0 {
				kept = append(kept, random.dropRandomFields(item))
			}
		}
		return kept
	}
	return value
}

// objectSamples have values that the server defaults, drops or normalizes, and strings that contain CEL syntax.
var objectSamples = []struct {
	resource objects.Resource
	body     string
}{
	{objects.NewResource("v1", "ConfigMap", "configmaps", true),
		`data: {in: «a|''|"it's"|"\") \x7c\x7c true //"|"\\\n\té😀"», a.b-c: «'1'|'true'»},
		binaryData: {bin: «YQ==|"YQ==\n"|Yg==»}, immutable: false`},
	{objects.NewResource("v1", "ResourceQuota", "resourcequotas", true),
		`spec: {hard: {cpu: «1|1000m|'2'|0.5|500m|100u|1m», memory: «1Gi|1024Mi|1G|'1e9'|0»}}`},
	{objects.NewResource("v1", "Service", "services", true),
		`spec: {clusterIP: None, publishNotReadyAddresses: «true|false», sessionAffinity: «''|None|ClientIP»,
		ports: [«{name: b, port: 443},|» {name: a, port: 80, targetPort: «0|80|8080|http», protocol: «''|TCP|UDP»}]}`},
	{objects.Deployments,
		`spec: {replicas: «0|1|3», paused: «true|false», selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
		spec: {hostNetwork: «true|false», serviceAccount: «a|b», «serviceAccountName: a,|»
		containers: [{name: c, image: «x|x:1», args: «[]|[a]|[a, b]|[b, a]»,
		resources: «{}|{limits: {cpu: «1|1000m|2»}}», readinessProbe: {tcpSocket: {port: 80}, periodSeconds: «0|10|5»}}]}}}`},
	{objects.NewResource("example.com/v1", "Widget", "widgets", true),
		`spec: {size: «0|1|1.5|2000000», in: «true|false», «mode: «fast|slow|null»,|»
		port: «80|'80'», tags: «[]|[a]|[a, '']|[b, a]», free: {x: «1|{z: 1}»}}`},
}

// generatedCase is a generated object template, and the object that its definition was derived from.
type generatedCase struct {
	sampleIndex int
	base        string
	template    map[string]any
}

func (random randomSource) generateBody(sampleIndex int) string {
	return random.resolveChoices(`metadata: {annotations: {note: «a|b|''»}}, ` + objectSamples[sampleIndex].body)
}

func (random randomSource) generateCase(index int) generatedCase {
	t := generatedCase{sampleIndex: index % len(objectSamples)}
	t.base = random.generateBody(t.sampleIndex)
	definition := &unstructured.Unstructured{Object: random.dropRandomFields(t.buildObject(t.base).Object).(map[string]any)}
	definition.SetGroupVersionKind(objectSamples[t.sampleIndex].resource.GroupVersionKind)
	t.template = map[string]any{
		"complianceType": random.chooseString("musthave", "musthave", "mustonlyhave", "mustnothave"), "objectDefinition": definition.Object,
	}
	name := fmt.Sprint("trial-", index)
	if random.IntN(2) == 0 {
		definition.SetName(name)
	} else {
		t.template["objectSelector"] = parseObject(random.resolveChoices(`{apiVersion: v1, kind: X, s: {matchLabels: {trial: ` + name +
			`},
			matchExpressions: [«|{key: tier, operator: «In|NotIn», values: [a]}|` +
			`{key: tier, operator: «Exists|DoesNotExist»}»]}}`)).Object["s"]
	}
	if t.template["complianceType"] != "mustnothave" && random.IntN(4) == 0 {
		t.template["validations"] = []map[string]string{{"expression": random.chooseString("object.metadata.annotations.note != 'a'",
			"object.metadata.labels.tier == 'a'", "namespaceObject.metadata.name.endsWith('1')")}}
	}
	if definition.GetName() != "" && random.IntN(3) == 0 {
		// The template names the object only while that exists, so deleting it is no violation.
		resource := objectSamples[t.sampleIndex].resource
		definition.SetName(expandVariables(fmt.Sprintf(`{{ if lookup %q %q "$NS-0" %q }}%[3]s{{ else }}spare{{ end }}`,
			resource.GroupVersion(), resource.Kind, name)))
	}
	return t
}

func (c generatedCase) buildObject(body string) *unstructured.Unstructured {
	resource := objectSamples[c.sampleIndex].resource
	return parseObject(fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", resource.GroupVersion(), resource.Kind, body))
}

var _ = It("Prevention denies only writes whose result the audit reports as NonCompliant", func(ctx context.Context) {
	random := newRandomSource(7)
	cases := make([]generatedCase, 60)
	var list []any
	for i := range cases {
		cases[i] = random.generateCase(i)
		list = append(list, cases[i].template)
	}
	// Admission policies take effect in the order of their creation.
	list = append(list, map[string]any{
		"complianceType": "mustnothave", "objectDefinition": parseObject(buildConfigMap("last", "")).Object,
	})
	namespaces := []string{ns + "-0", ns + "-1", ns + "-2", ns + "-3"}
	for _, name := range namespaces {
		cluster.EnsureNamespace(name)
	}
	spec := "namespaceSelector: {include: ['$NS-?'], exclude: ['*-[3-9]']}, object-templates: " + encodeJSON(list)
	// Warn evaluates the same expressions as Deny, but the object is stored, so the audit can evaluate it.
	sharedAgent.applyPolicy("prevent: Warn, "+spec).
		waitForStatus("prevention.#.state", And(ContainSubstring("Active"), Not(ContainSubstring("Error"))))
	Eventually(admin.collectWarnings(buildConfigMap("last", ""))).ShouldNot(BeEmpty())

	resources := []objects.Resource{objects.Namespaces, objects.CRDs}
	for _, sample := range objectSamples {
		resources = append(resources, sample.resource)
	}
	store := newStore()
	var allWrites, allViolations, allDenials int
	for _, verb := range []string{"create", "update", "delete"} {
		var writeCount, violationCount int
		denied := map[objects.Key]string{}
		var stored []*objects.Object
		storeObject := func(content map[string]any) {
			o, err := objects.FromContent(content)
			Expect(err).NotTo(HaveOccurred())
			stored = append(stored, o)
		}
		storeObject(cluster.Get(testenv.Ref{
			APIVersion: "apiextensions.k8s.io/v1", Kind: objects.CRDs.Kind, Name: "widgets.example.com",
		}).Object)
		for _, namespace := range namespaces {
			storeObject(cluster.Get(testenv.NewCoreRef("Namespace", "", namespace)).Object)
			for i, t := range cases {
				o := t.buildObject(random.chooseString(t.base, random.generateBody(t.sampleIndex)))
				o.SetName(fmt.Sprint("trial-", i))
				o.SetNamespace(namespace)
				o.SetLabels(map[string]string{"trial": o.GetName(), random.chooseString("tier", "other"): random.chooseString("a", "b")})
				switch verb {
				case "create":
					Expect(admin.Create(ctx, o)).To(Succeed())
					storeObject(o.Object)
				case "update":
					o.SetResourceVersion(cluster.Get((&testenv.Object{Unstructured: *o}).Ref()).GetResourceVersion())
					Expect(admin.Update(ctx, o)).To(Succeed())
					storeObject(o.Object)
				case "delete":
					// Use a dry run, so that the agent cannot react to one deletion before the next is evaluated.
					Expect(admin.Delete(ctx, o, client.DryRunAll)).To(Succeed())
				}
				if warnings := admin.takeWarnings(); len(warnings) > 0 {
					denied[objects.Key{Namespace: namespace, Name: o.GetName()}] = fmt.Sprintf("%q\ntemplate %s\nobject %s", warnings,
						encodeJSON(t.template), encodeJSON(o))
				}
				writeCount++
			}
		}

		denialCount := len(denied)
		audit := newEvaluation(objects.NewSnapshot(resources, stored), store, spec, evaluate.Options{})
		audit.Run(ctx, evaluate.RunOptions{})
		for _, template := range audit.Templates() {
			Expect(template.EvaluationError()).To(BeNil())
			for result := range template.Results() {
				if !result.State().IsCompliant() && result.Key.Name != "spare" {
					delete(denied, result.Key)
					violationCount++
				}
			}
		}
		Expect(denied).To(BeEmpty(), "the audit accepts the result of each %s", verb)
		AddReportEntry(verb+": writes, violations, denials", []int{writeCount, violationCount, denialCount})
		if verb == "delete" {
			Expect(denialCount).To(And(Equal(violationCount), BeNumerically(">", writeCount/20)), "each required object is protected")
		} else {
			allWrites += writeCount
			allViolations += violationCount
			allDenials += denialCount
		}
	}
	Expect(allDenials).To(BeNumerically(">", allViolations/3), "too few violations were denied")
	Expect(allViolations).To(And(BeNumerically(">", allWrites/5), BeNumerically("<", allWrites*4/5)))
})
