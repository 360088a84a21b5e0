package remediate

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
)

// collectStaleEntries returns the entries that no template of e addresses, sorted. It removes the
// entries that the policy now only selects, matches or forbids, so that those are never pruned.
func (inv *Inventory) collectStaleEntries(e *evaluate.Evaluation) []ID {
	if len(inv.entries) == 0 {
		return nil
	}
	stale := maps.Clone(inv.entries)
	var observedOnly []ID
	for _, t := range e.Templates() {
		for result := range t.Results() {
			switch {
			case result.State() == evaluate.Skipped:
			case result.Required:
				id := NewID(t, result.Key)
				if entry := stale[id]; entry != nil && entry.withheldUID != "" {
					entry.withheldUID = ""
					inv.unsaved = true
				}
				delete(stale, id)
			default:
				observedOnly = append(observedOnly, NewID(t, result.Key))
				for _, matched := range result.Matched {
					observedOnly = append(observedOnly, NewID(t, matched.Key))
				}
			}
		}
	}
	for _, id := range observedOnly {
		if stale[id] != nil {
			delete(stale, id)
			inv.removeEntry(id)
		}
	}
	inv.removeAliases(stale)
	return slices.SortedFunc(maps.Keys(stale), CompareIDs)
}

// removeAliases removes the stale entries whose UID is still required under another kind, such as a Project and its Namespace.
func (inv *Inventory) removeAliases(stale map[ID]*inventoryEntry) {
	if len(stale) == 0 {
		return
	}
	required := map[types.UID]*inventoryEntry{}
	for id, entry := range inv.entries {
		if stale[id] == nil && entry.observedUID != "" {
			required[entry.observedUID] = entry
		}
	}
	for id, entry := range stale {
		if alias := cmp.Or(required[entry.observedUID], required[entry.createdUID]); alias != nil {
			if !entry.unverified {
				alias.createdUID = cmp.Or(alias.createdUID, entry.createdUID)
			}
			delete(stale, id)
			inv.removeEntry(id)
		}
	}
}
