package evaluation

import (
	"context"
	"fmt"
	"math/rand/v2"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/test/testenv"
)

// policyTemplates covers every addressing mode of a template.
var policyTemplates = []string{`
  object-templates:
  - {complianceType: musthave, objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: a}}}
  - {complianceType: mustnothave, objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}}
  - {complianceType: musthave, objectDefinition: {apiVersion: v1, kind: ConfigMap, data: {v: b}}}
  - {complianceType: mustnothave, objectDefinition: {apiVersion: v1, kind: ConfigMap, data: {v: c}}}
  - {complianceType: musthave, objectSelector: {matchLabels: {l: a}}, objectDefinition: {apiVersion: v1, kind: ConfigMap, data: {v: a}}}
  - {complianceType: mustnothave, objectSelector: {matchLabels: {l: b}},
     objectDefinition: {apiVersion: v1, kind: ConfigMap, data: {v: a}}}`, `
  object-templates:
  - complianceType: musthave
    objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ fromConfigMap "n0" "a" "v" }}'}}
  - complianceType: musthave
    objectDefinition: {apiVersion: v1, kind: ConfigMap,
      metadata: {name: c, namespace: 'n{{ len (lookup "v1" "ConfigMap" "n1" "").items }}'}}
  - complianceType: musthave
    objectDefinition: {apiVersion: v1, kind: ConfigMap,
      data: {v: '{{ dig "data" "v" "a" (lookup "v1" "ConfigMap" .ObjectNamespace "b") }}'}}
  - complianceType: musthave
    objectSelector: {}
    objectDefinition: {apiVersion: v1, kind: ConfigMap, data: {v: '{{ skipObject (eq .Object.data.v "c") }}{{ .ObjectName }}'}}
  - complianceType: mustnothave
    objectSelector: {matchLabels: {l: a}}
    objectDefinition: {apiVersion: v1, kind: ConfigMap, data: {v: '{{ fromConfigMap "n2" "c" "v" }}'}}`, `
  object-templates-raw: |
    {{ range (lookup "v1" "ConfigMap" "n0" "" "l!=c").items }}
    - {complianceType: musthave,
       objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .metadata.name }} }, data: {v: {{ .data.v }} }}}
    {{ end }}`,
}

var configMaps = objects.NewResource("v1", "ConfigMap", "configmaps", true)

// incrementalReporter reports a policy as the agent does: it runs only after a change, and observes only new revisions.
type incrementalReporter struct {
	evaluation       *evaluate.Evaluation
	reporter         *report.Reporter
	observedRevision uint64
}

func newIncrementalReporter(source objects.Source, policy *v1.ConfigurationPolicy) *incrementalReporter {
	engine := render.NewEngine(nil)
	f := &incrementalReporter{reporter: report.New(v1.ConfigurationPolicyStatus{})}
	f.evaluation = evaluate.New(&evaluate.Cluster{Objects: source, Keys: source, Engine: engine}, policy, evaluate.Options{})
	f.reporter.SetPolicy(policy, report.Options{Engine: engine, MaxBytes: report.Unlimited})
	return f
}

func (r *incrementalReporter) getResults(ctx context.Context) (lines []string) {
	if r.evaluation.HasPendingChanges() {
		r.evaluation.Run(ctx, evaluate.RunOptions{})
	}
	if revision := r.evaluation.Revision() + 1; revision != r.observedRevision {
		r.observedRevision = revision
		r.reporter.Observe(ctx, r.evaluation)
	}
	status := r.reporter.Status()
	for _, detail := range status.CompliancyDetails {
		lines = append(lines, detail.Conditions[0].Message)
	}
	if r.evaluation.EvaluationError() == nil {
		related, err := yaml.Marshal(status.RelatedObjects)
		Expect(err).NotTo(HaveOccurred())
		lines = append(lines, string(related))
	}
	return lines
}

var _ = It("produces the same results incrementally as a full evaluation, after random changes", func(ctx context.Context) {
	random := rand.New(rand.NewPCG(1, 2))
	pickLetter := func() string { return string(rune('a' + random.IntN(3))) }
	for i := range 4 {
		cluster.EnsureNamespace(fmt.Sprint("n", i))
	}
	var policies []*v1.ConfigurationPolicy
	var reporters []*incrementalReporter
	for _, templates := range policyTemplates {
		policy := new(v1.ConfigurationPolicy)
		document := "spec:\n  remediationAction: inform\n  namespaceSelector: {matchLabels: {in: a}}" + templates
		Expect(yaml.UnmarshalStrict([]byte(document), policy)).To(Succeed())
		policies, reporters = append(policies, policy), append(reporters, newIncrementalReporter(store, policy))
	}

	distinctResults := sets.New[string]()
	for range 150 {
		for range 1 + random.IntN(3) {
			ref := testenv.NewCoreRef("ConfigMap", fmt.Sprint("n", random.IntN(4)), pickLetter())
			switch choice := random.IntN(10); {
			case choice < 2:
				cluster.Patch(testenv.NewCoreRef("Namespace", "", ref.Namespace), "metadata: {labels: {in: "+min(pickLetter(), pickLetter())+"}}")
			case choice < 4 && cluster.Get(ref) != nil:
				cluster.Delete(ref)
			default:
				cluster.ApplyIn(ref.Namespace, fmt.Sprintf(
					"{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {l: %s}}, data: {v: %s}}",
					ref.Name, pickLetter(), pickLetter()))
			}
		}
		var allObjects []*objects.Object
		for _, kind := range []string{"Namespace", "ConfigMap"} {
			for _, item := range cluster.List(testenv.NewCoreRef(kind, "", "")) {
				object, err := objects.FromContent(item.Object)
				Expect(err).NotTo(HaveOccurred())
				allObjects = append(allObjects, object)
			}
		}
		snapshot := objects.NewSnapshot([]objects.Resource{objects.Namespaces, configMaps}, allObjects)
		for i, policy := range policies {
			expected := newIncrementalReporter(snapshot, policy).getResults(ctx)
			Eventually(reporters[i].getResults).WithArguments(ctx).Should(Equal(expected))
			distinctResults.Insert(fmt.Sprint(expected))
		}
	}
	Expect(len(distinctResults)).To(BeNumerically(">", 150), "the random changes produced too few distinct results")
})
