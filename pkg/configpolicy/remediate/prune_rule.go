package remediate

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// pruneDecision is what pruning does with the object of a stale inventory entry.
type pruneDecision uint8

const (
	// pruneSkip means that the object does not exist, or that the policy must not delete it.
	pruneSkip pruneDecision = iota
	// pruneWait means that the object is already terminating.
	pruneWait
	pruneDelete
	// pruneUnverified means that only the Secret records that the policy addressed the object.
	pruneUnverified
)

// pruneRule decides which objects a pruning policy deletes. Its methods are pure.
type pruneRule struct {
	behavior v1.PruneObjectBehavior
	// fieldManager is the field manager of the policy's creates.
	fieldManager string
	// redactedUIDs holds the objects that the stored status lists without their names.
	redactedUIDs sets.Set[types.UID]
	// policyDeletionTime is zero unless the policy is being deleted.
	policyDeletionTime time.Time
}

func (rule pruneRule) isDeleteAll() bool { return rule.behavior == v1.DeleteAll }

// isCandidate reports whether the rule can apply to entry, regardless of the live object.
func (rule pruneRule) isCandidate(entry inventoryEntry) bool {
	return rule.isDeleteAll() || entry.createdUID != "" || !entry.pendingSince.IsZero()
}

// getKnownUID returns the UID to delete if entry is sufficient to decide, and "" if the live object must be read.
func (rule pruneRule) getKnownUID(entry inventoryEntry) types.UID {
	switch {
	case entry.deleting || entry.unverified || !entry.pendingSince.IsZero() || entry.withheldUID != "":
		return ""
	case rule.isDeleteAll():
		return entry.observedUID
	}
	return entry.createdUID
}

// decidePrune returns the decision for entry, given the live object with its name, which is nil if there is none.
func (rule pruneRule) decidePrune(entry inventoryEntry, live *objects.Object) pruneDecision {
	switch {
	case live == nil || gate.IsDeletionProtected(live):
		return pruneSkip
	case (!rule.isDeleteAll() || rule.isNewerThanPrune(entry, live)) && !rule.isOwned(entry, live):
		return pruneSkip
	case entry.unverified && !hasManager(live, rule.fieldManager) && !rule.redactedUIDs.Has(live.UID):
		return pruneUnverified
	case entry.deleting && live.UID != entry.observedUID:
		// The pruned object was deleted, and another client has reused its name.
		return pruneSkip
	case live.Deleting:
		return pruneWait
	}
	return pruneDelete
}

// isNewerThanPrune reports whether live was created after its prune became due, so that the policy never required it.
func (rule pruneRule) isNewerThanPrune(entry inventoryEntry, live *objects.Object) bool {
	if entry.withheldUID != "" && live.UID != "" {
		return live.UID != entry.withheldUID
	}
	// A deleted policy does not save its inventory, so it has no withheldUID after a restart.
	return !rule.policyDeletionTime.IsZero() &&
		live.Field("metadata.creationTimestamp").Time().After(rule.policyDeletionTime.Add(clockSkew))
}

// isOwned reports whether the policy created live. An object from a file has no UID, and matches any createdUID.
func (rule pruneRule) isOwned(entry inventoryEntry, live *objects.Object) bool {
	hasCreatedUID := entry.createdUID != "" && (live.UID == "" || live.UID == entry.createdUID)
	return hasCreatedUID || entry.isPendingCreateResult(live, rule.fieldManager)
}
