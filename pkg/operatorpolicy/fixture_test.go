package operatorpolicy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"sigs.k8s.io/yaml"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

const (
	absentObject        = "gone"
	operatorLabelYAML   = `labels: {operators.coreos.com/op.ns: ""}`
	managedMetadataYAML = `labels: {` + v1beta1.ManagedMetadataKey + `: ""}, annotations: {` + v1beta1.ManagedMetadataKey + `: policies.p}`
)

// fixture holds merge patches to a healthy installation of the package op, and to the policy that enforces it. A key
// with the suffix + adds a patched copy of an object.
type fixture map[string]string

func newHealthyFixture() fixture {
	return fixture{
		"policy": `metadata: {name: p, namespace: policies, generation: 1}, spec: {remediationAction: enforce, complianceType: musthave,
			upgradeApproval: None, subscription: {name: op, namespace: ns}}`,
		"Namespace":     `metadata: {name: ns}`,
		"OperatorGroup": `metadata: {name: ns-x, generateName: ns-, namespace: ns}, spec: {}`,
		"Subscription": `metadata: {name: op, namespace: ns, ` + managedMetadataYAML +
			`}, status: {currentCSV: op.v1, installedCSV: op.v1},
			spec: {name: op, channel: stable-1.2, source: cat, sourceNamespace: olm, installPlanApproval: Manual}`,
		"InstallPlan": `metadata: {name: plan, namespace: ns}, spec: {generation: 1, clusterServiceVersionNames: [op.v1]},
			status: {phase: Complete}`,
		"ClusterServiceVersion": `metadata: {name: op.v1, namespace: ns, ` + operatorLabelYAML +
			`}, spec: {install: {spec: {deployments: [{name: op}]}}},
			status: {phase: Succeeded, reason: InstallSucceeded, message: fine}`,
		"CustomResourceDefinition": `metadata: {name: operands.example.com, ` + operatorLabelYAML + `}`,
		"Deployment":               `metadata: {name: op, namespace: ns}`,
		"CatalogSource":            `metadata: {name: cat, namespace: olm}, status: {connectionState: {lastObservedState: READY}}`,
		"PackageManifest": `metadata: {name: op, namespace: default},
			status: {packageName: op, catalogSource: cat, catalogSourceNamespace: olm,
			defaultChannel: stable-1.2, channels: [{name: stable-1.2, entries: [{name: op.v1}]}]}`,
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func mergeLayers(layers ...string) []byte {
	document := []byte("{}")
	for _, layer := range layers {
		document = must(jsonpatch.MergePatch(document, must(yaml.YAMLToJSON([]byte("{"+layer+"}")))))
	}
	return document
}

func (fx fixture) withOverlay(overlay fixture) fixture {
	merged := maps.Clone(fx)
	for key, patch := range overlay {
		if merged[key] == absentObject {
			continue
		}
		if merged[key] != "" && patch != absentObject {
			// Merging two patches would drop their nulls, so both are kept as layers.
			patch = merged[key] + "\x00" + patch
		}
		merged[key] = patch
	}
	return merged
}

// buildDocuments returns the JSON of the object for key and of its copy.
func (fx fixture) buildDocuments(key string) (documents [][]byte) {
	for _, name := range []string{key, key + "+"} {
		if patch, exists := fx[name]; patch != absentObject && (exists || name == key) {
			documents = append(documents, mergeLayers(slices.Concat([]string{newHealthyFixture()[key], "metadata: {uid: uid-" + name + "}"},
				strings.Split(patch, "\x00"))...))
		}
	}
	return documents
}

func (fx fixture) buildCluster() Cluster {
	var merged []*objects.Object
	for _, kind := range Resources() {
		for _, text := range fx.buildDocuments(kind.Kind) {
			merged = append(merged, must(objects.Parse(kind.GroupVersionKind, text)))
		}
	}
	return Cluster{Objects: objects.NewSnapshot(Resources(), merged), DefaultNamespace: fx["flag"]}
}

func (fx fixture) compilePolicies() (policies []*Policy) {
	for _, text := range fx.buildDocuments("policy") {
		source := new(v1beta1.OperatorPolicy)
		policies = append(policies, Compile(must(source, yaml.Unmarshal(text, source)), render.NewEngine(nil), nil))
	}
	return policies
}

func (fx fixture) previewPolicy(t *testing.T) PlanResult {
	t.Helper()
	f := new(Planner).Preview(t.Context(), fx.buildCluster(), fx.compilePolicies()...)[0]
	if violations := metav1validation.ValidateConditions(f.Status.Conditions, nil); len(violations) > 0 {
		t.Errorf("the API server would reject the status: %v", violations)
	}
	return f
}

func (fx fixture) makeDecision(t *testing.T, recorder *StatusRecorder, now time.Time) *Decision {
	cluster := fx.buildCluster()
	desired := fx.compilePolicies()[0].Render(t.Context(), cluster.Objects).ApplyDefaults(t.Context(), cluster, recorder.Status)
	return desired.Decide(t.Context(), cluster, &ClaimIndex{}, recorder.Status, now)
}

// enforcePolicy evaluates the policy with writes that succeed. A deleted object that has finalizers remains.
func (fx fixture) enforcePolicy(t *testing.T, recorder *StatusRecorder, now time.Time) (*Decision, RecordResult) {
	decision := fx.makeDecision(t, recorder, now)
	return decision, recorder.Record(decision, func(a Action) (*objects.Object, error) {
		switch {
		case a.Verb != Delete:
			return objects.Parse(a.Resource.GroupVersionKind,
				mergeLayers(newHealthyFixture()[a.Resource.Kind], "metadata: {uid: uid-"+a.Resource.Kind+"}"))
		case len(a.Live.Finalizers()) > 0:
			return a.Live, nil
		}
		return nil, nil
	})
}

func newRecorder() *StatusRecorder { return &StatusRecorder{Status: &v1beta1.OperatorPolicyStatus{}} }

func formatCondition(status *v1beta1.OperatorPolicyStatus, conditionType string) string {
	c := meta.FindStatusCondition(status.Conditions, conditionType)
	if c == nil {
		return ""
	}
	return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
}

func formatRelated(status *v1beta1.OperatorPolicyStatus, kind string) string {
	var merged []string
	for _, r := range status.RelatedObjects {
		if r.Object.Kind == kind {
			merged = append(merged, fmt.Sprintf("%s %s: %s", r.Object.Metadata.Name, r.Compliant, r.Reason))
		}
	}
	return strings.Join(merged, "; ")
}

func formatActions(actions []Action) string {
	var merged []string
	for _, a := range actions {
		merged = append(merged, string(a.Verb)+" "+a.Resource.Kind)
	}
	return joinWithCommas(merged)
}

func expectEqual[T comparable](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s:\n  actual %v\nexpected %v", description, actual, expected)
	}
}

func newSpecPatch(fields string) fixture { return fixture{"policy": "spec: {" + fields + "}"} }
