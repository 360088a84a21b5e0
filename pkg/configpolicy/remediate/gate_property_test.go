package remediate

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clocktesting "k8s.io/utils/clock/testing"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1alpha1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

var simulatedResource = objects.NewResource("v1", "ConfigMap", "configmaps", true)

// simulation enforces one policy on ConfigMaps in memory. It is the objects.Writer of its Planner.
type simulation struct {
	t       *testing.T
	clock   *clocktesting.FakeClock
	engine  *render.Engine
	policy  *v1.ConfigurationPolicy
	gate    *gate.Gate
	planner *Planner

	mu           sync.Mutex
	stored       map[string]*objects.Object
	deletedNames sets.Set[string]
}

// newSimulation returns a cluster with selectedCount labeled objects, and ownedCount objects that the policy has created.
func newSimulation(t *testing.T, ownedCount, selectedCount int) *simulation {
	s := &simulation{
		t: t, clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)), engine: render.NewEngine(nil),
		policy: newSimulatedPolicy(0, ownedCount), stored: map[string]*objects.Object{}, deletedNames: sets.New[string](),
	}
	for i := range selectedCount {
		s.storeObject(fmt.Sprint("selected-", i), map[string]any{"obsolete": "yes"})
	}
	s.restart()
	s.runEvaluation()
	return s
}

// newSimulatedPolicy requires the objects owned-<first> to owned-<end - 1>.
func newSimulatedPolicy(first, end int) *v1.ConfigurationPolicy {
	policy := &v1.ConfigurationPolicy{Namespace: "policies", Name: "p", UID: "uid"}
	policy.Spec.RemediationAction, policy.Spec.PruneObjectBehavior = v1.Enforce, v1.DeleteIfCreated
	for i := first; i < end; i++ {
		appendSimulatedTemplate(policy, v1.MustHave, fmt.Sprintf(`"name": "owned-%d", `, i))
	}
	return policy
}

func appendSimulatedTemplate(policy *v1.ConfigurationPolicy, complianceType v1.ComplianceType, nameField string) *v1.ObjectTemplate {
	definition := `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {` + nameField + `"namespace": "ns"}}`
	templates := &policy.Spec.ObjectTemplates
	*templates = append(*templates, v1.ObjectTemplate{
		ComplianceType: complianceType, ObjectDefinition: runtime.RawExtension{Raw: []byte(definition)},
	})
	return &(*templates)[len(*templates)-1]
}

func (s *simulation) requireNoError(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *simulation) storeObject(name string, labels map[string]any) *objects.Object {
	object, err := objects.FromContent(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{
		"namespace": "ns", "name": name, "uid": "uid-" + name, "resourceVersion": "1", "labels": labels,
	}})
	s.requireNoError(err)
	s.stored[name] = object
	return object
}

// Write implements objects.Writer. It fails the test if the object is exempt or the policy's writes are deferred.
func (s *simulation) Write(_ context.Context, request objects.WriteRequest) (*objects.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, now := request.Key.Name, s.clock.Now()
	if s.gate.DeferralAt(now).IsDeferred() || s.gate.FindExemption(gate.NewObject(request.Resource, request.Key), now) != nil {
		s.t.Errorf("%s %s was sent although the gate forbids it", request.Verb, name)
	}
	if request.Verb != objects.VerbDelete {
		return s.storeObject(name, map[string]any{}), nil
	}
	delete(s.stored, name)
	s.deletedNames.Insert(name)
	return nil, nil
}

// restart discards all state in memory. It restores the inventory and the blocked set as the agent would have stored them.
func (s *simulation) restart() {
	previous := s.planner
	s.planner = NewPlanner(&Cluster{Clock: s.clock}, s, s.policy, v1.ConfigurationPolicyStatus{})
	if previous == nil {
		return
	}
	entries, inventory := previous.remediator.inventory.entries, s.planner.remediator.inventory
	compressed, err := encodeInventory(entries)
	s.requireNoError(err)
	stored, err := decodeInventory(base64.StdEncoding.EncodeToString(compressed))
	s.requireNoError(err)
	createdUIDs := map[ID]types.UID{}
	for id, entry := range entries {
		createdUIDs[id] = entry.createdUID
	}
	inventory.storedDigest = computeDigest(createdUIDs)
	inventory.mergeStoredObjects(stored)
	if blocked := previous.GetDeletionStatus().Blocked; len(blocked.Deletions) > 0 {
		r := s.planner.remediator
		r.RestoreBlockedDigest(blocked.Digest, s.policy.Generation)
		r.limiter.restoreRecord(deletionRecord{InventorySize: previous.remediator.limiter.inventorySize, Blocked: blocked.Deletions})
	}
}

func (s *simulation) takeSnapshot() *objects.Snapshot {
	return objects.NewSnapshot([]objects.Resource{simulatedResource, objects.Namespaces}, slices.Collect(maps.Values(s.stored)))
}

func (s *simulation) runEvaluation() {
	s.planner.remediator.Reset(s.policy)
	s.planner.SetGate(s.gate)
	source := s.takeSnapshot()
	e := evaluate.New(&evaluate.Cluster{Objects: source, Keys: source, Engine: s.engine}, s.policy, evaluate.Options{Remediator: s.planner})
	defer e.Close()
	e.SetExemptions(s.gate.ExemptionsAt(s.clock.Now()))
	e.Run(s.t.Context(), evaluate.RunOptions{})
	if e.HasErrors() {
		s.t.Fatal("the evaluation has errors")
	}
	s.planner.PruneStaleEntries(s.t.Context(), e, s.takeSnapshot())
}

// generateGate returns a gate with up to two exemptions and one window, which end within three minutes of now.
func generateGate(random *rand.Rand, now time.Time) *gate.Gate {
	selector := v1alpha1.PolicySelector{Names: []string{"p"}}
	generateEnd := func() metav1.Time { return metav1.NewTime(now.Add(time.Duration(1+random.IntN(180)) * time.Second)) }
	patterns := [][]string{{"*"}, {"owned-*"}, {"selected-*"}, {"*-?"}, {"*-?", "*-1?"}, {"*-[1-4]?"}, {"*[02468]"}, {"*-3"}}
	var exemptions []*gate.Exemption
	for i := range random.IntN(3) {
		spec := &v1alpha1.PolicyExemptionSpec{PolicySelector: selector, ExpiresAt: generateEnd(), Reason: "test"}
		for _, name := range patterns[random.IntN(len(patterns))] {
			spec.Objects = append(spec.Objects, v1alpha1.ObjectPattern{Name: &name})
		}
		exemptions = append(exemptions, gate.CompileExemption(fmt.Sprint(i), spec))
	}
	var windows []*gate.Window
	if random.IntN(3) == 0 {
		spec := &v1alpha1.EnforcementWindowSpec{Type: v1alpha1.Deny, PolicySelector: selector, End: new(generateEnd())}
		if random.IntN(2) == 0 {
			spec.Type = v1alpha1.Allow
		}
		windows = append(windows, gate.CompileWindow("w", spec))
	}
	return gate.NewSnapshot(windows, exemptions, nil).ForPolicy(gate.Policy{Name: "p"}, now)
}

// The counts range below and above the default deletion limits, so that an exemption could shrink a blocked set into an allowed one.
func TestGateAndRestartsCauseNoAdditionalDeletion(t *testing.T) {
	const seedCount, stepCount = 100, 5
	var deletedTotal, keptTotal int
	for seed := range uint64(seedCount) {
		random := rand.New(rand.NewPCG(seed, 0))
		ownedCount, selectedCount := 18+random.IntN(7), random.IntN(2)*(45+random.IntN(12))
		staleCount := min(ownedCount/2-2+random.IntN(6), ownedCount)
		edited := newSimulatedPolicy(staleCount, ownedCount+random.IntN(6))
		appendSimulatedTemplate(edited, v1.MustNotHave, "").ObjectSelector = &metav1.LabelSelector{
			MatchLabels: map[string]string{"obsolete": "yes"},
		}
		baseline, gated := newSimulation(t, ownedCount, selectedCount), newSimulation(t, ownedCount, selectedCount)
		baseline.policy, gated.policy = edited, edited
		baseline.runEvaluation()

		for step := range stepCount {
			if step == 0 || random.IntN(2) == 0 {
				gated.gate = generateGate(random, gated.clock.Now())
			}
			if random.IntN(3) == 0 {
				gated.restart()
			}
			gated.runEvaluation()
			if extra := gated.deletedNames.Difference(baseline.deletedNames); len(extra) > 0 {
				t.Fatalf("seed %d, step %d: deleted %v, which remain without windows and exemptions", seed, step, sets.List(extra))
			}
			gated.clock.Step(time.Duration(random.IntN(120)) * time.Second)
		}
		gated.gate = nil
		gated.clock.Step(time.Hour)
		gated.runEvaluation()
		if !gated.deletedNames.Equal(baseline.deletedNames) {
			t.Fatalf("seed %d: deleted %v in the end, expected %v", seed, sets.List(gated.deletedNames), sets.List(baseline.deletedNames))
		}
		deletedTotal += len(baseline.deletedNames)
		keptTotal += staleCount + selectedCount - len(baseline.deletedNames)
	}
	if deletedTotal == 0 || keptTotal == 0 {
		t.Errorf("%d deletions were sent and %d were blocked, expected some of each", deletedTotal, keptTotal)
	}
}
