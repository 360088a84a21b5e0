package remediate

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
)

// NeedsInventoryScan reports whether the policy must be evaluated before it is pruned without having run in this process.
// The status does not distinguish required objects from selected ones, and may not verify every entry of the Secret.
func (r *Remediator) NeedsInventoryScan(ctx context.Context) bool {
	if !r.isPruningEnabled() || r.inventory.Load(ctx) != nil {
		return false
	}
	return r.policy.Spec.PruneObjectBehavior == v1.DeleteAll || r.inventory.hasUnverifiedEntries()
}

// NewInventoryScanner returns a remediator that writes nothing, and adds the required objects in related to the inventory.
// It verifies the entries of required objects, and revokes that for objects that are only selected.
func (r *Remediator) NewInventoryScanner(related []v1.RelatedObject) evaluate.Remediator {
	s := inventoryScanner{inventory: r.inventory, rule: r.newPruneRule(), related: sets.New[ID](), required: sets.New[ID]()}
	for _, entry := range related {
		s.related.Insert(GetRelatedObjectID(entry))
	}
	return s
}

type inventoryScanner struct {
	inventory         *Inventory
	rule              pruneRule
	related, required sets.Set[ID]
}

func (s inventoryScanner) Forget(*evaluate.Target) {}

func (s inventoryScanner) Apply(_ context.Context, t *evaluate.Template, targets []*evaluate.Target) []evaluate.Outcome {
	for _, target := range targets {
		finding := target.Finding()
		id := NewID(t, finding.Key)
		entry := s.inventory.entries[id]
		if finding.Required {
			s.required.Insert(id)
		} else if entry != nil && entry.createdUID == "" && finding.State != evaluate.Skipped && !s.required.Has(id) {
			entry.unverified = true
			delete(s.inventory.evidence.adoptedUIDs, id)
		}
		if entry != nil || s.related.Has(id) {
			s.inventory.recordObservation(t, &evaluate.Result{Finding: finding})
		}
		if entry = s.inventory.entries[id]; entry != nil && finding.Live != nil && s.rule.isNewerThanPrune(*entry, finding.Live) {
			entry.unprotectedVersion = "" // Pruning must read the object and apply the rule.
		}
	}
	return nil
}
