package remediate

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// maxPublishedSets is how many earlier versions of a changing blocked set can still be approved.
const maxPublishedSets = 8

// plannedDeletion is a deletion that has not been sent.
type plannedDeletion struct {
	object gate.Object
	BlockedDeletion
}

// deletionLimiter holds one policy's state for the deletion limits. It does no I/O.
type deletionLimiter struct {
	generation int64
	// limitValue and approval are the values of the policy's annotations.
	limitValue, approval string
	limit                gate.DeletionLimit
	limitErr             error

	// planned holds the deletes and recreates that are blocked or exempt, or that a later template of the current Run will send.
	planned map[*evaluate.Target]plannedDeletion
	// isDecided means that deletesBlocked is the current Run's decision for planned.
	isDecided, deletesBlocked bool
	recent                    map[gate.Object]gate.RecentDeletion
	// inventorySize is the size of the inventory before the creates that accompany a prune, or 0 if that is unknown.
	inventorySize int
	// pruneView subscribes to the objects of a blocked prune.
	pruneView objects.View

	blocked map[types.UID]BlockedDeletion
	// blockAll means that an earlier process blocked a set whose members are unknown.
	blockAll bool
	// published holds the latest versions of blocked, oldest first.
	published []BlockedSet
	approved  sets.Set[types.UID]
	// approvedUIDs is the part of approved that has the digest approval.
	approvedUIDs []types.UID

	deletionRecordState
	recentDeletionsState
}

// setPolicy discards the state of the previous evaluation. A new generation or limit also has its deletions decided again.
func (l *deletionLimiter) setPolicy(policy *v1.ConfigurationPolicy) {
	limitValue := policy.Annotations[v1.MaxDeletionsAnnotation]
	if policy.Generation != l.generation || limitValue != l.limitValue {
		l.blocked = nil
		l.blockAll = false
	}
	l.generation = policy.Generation
	l.limitValue = limitValue
	l.limit, l.limitErr = gate.ParseDeletionLimit(limitValue)
	l.planned = nil
	l.closePruneView()

	if approval := policy.Annotations[v1.ApprovedDeletionsAnnotation]; approval != l.approval {
		l.approval = approval
		l.approvedUIDs = nil
	}
	if !gate.IsApprovalSet(l.approval) {
		l.approved = nil
	}
	for _, set := range l.published {
		l.applyApproval(set.listUIDs())
	}
}

// applyApproval approves uids if the policy's annotation has their digest, and reports whether it did so for the first time.
func (l *deletionLimiter) applyApproval(uids []types.UID) bool {
	if !gate.IsApprovalSet(l.approval) || l.approvedUIDs != nil || len(uids) == 0 || gate.ComputeApprovalDigest(uids) != l.approval {
		return false
	}
	l.approvedUIDs = uids
	l.approved = sets.New(uids...).Union(l.approved)
	for _, uid := range uids {
		delete(l.blocked, uid)
	}
	return true
}

func (l *deletionLimiter) closePruneView() {
	if l.pruneView != nil {
		l.pruneView.Close()
		l.pruneView = nil
	}
}

// requiresApproval reports whether those of planned that are not approved are blocked. inventorySize applies to prunes.
func (l *deletionLimiter) requiresApproval(planned []plannedDeletion, isPrune bool, inventorySize int, now time.Time) bool {
	set := gate.DeletionSet{IsPrune: isPrune, Planned: make([]gate.Deletion, len(planned)), Recent: l.recent, InventorySize: inventorySize}
	for i, d := range planned {
		_, wasBlocked := l.blocked[d.UID]
		set.Planned[i] = gate.Deletion{
			Object: d.object, Approved: l.approved.Has(d.UID), WasBlocked: wasBlocked || l.blockAll, HasMetadata: d.HasMetadata,
		}
	}
	return l.limit.RequiresApproval(set, now)
}

// blockUnlessApproved adds d, of a set that requires approval, to blocked. It reports whether it did.
func (l *deletionLimiter) blockUnlessApproved(d plannedDeletion) bool {
	if l.approved.Has(d.UID) {
		return false
	}
	if l.blocked == nil {
		l.blocked = map[types.UID]BlockedDeletion{}
	}
	l.blocked[d.UID] = d.BlockedDeletion
	return true
}

// removeBlocked removes from blocked either the prunes, or the deletes and recreates.
func (l *deletionLimiter) removeBlocked(isPrune bool) {
	maps.DeleteFunc(l.blocked, func(_ types.UID, d BlockedDeletion) bool { return d.isPrune() == isPrune })
}

func (l *deletionLimiter) recordDeletion(id ID, isPrune bool, now time.Time) {
	if l.limit.IsUnlimited() {
		return
	}
	if l.recent == nil {
		l.recent = map[gate.Object]gate.RecentDeletion{}
	}
	l.recent[id.toGateObject()] = gate.RecentDeletion{Time: now, IsPrune: isPrune}
}

func (l *deletionLimiter) removeExpired(now time.Time) {
	maps.DeleteFunc(l.recent, func(_ gate.Object, d gate.RecentDeletion) bool { return d.IsExpired(now) })
	if len(l.recent) == 0 {
		l.recent = nil
	}
	maps.DeleteFunc(l.stored, func(_ gate.Object, d gate.RecentDeletion) bool { return d.IsExpired(now) })
}

// buildBlockedSet returns blocked without the exempt objects, which are no violation.
func (l *deletionLimiter) buildBlockedSet() BlockedSet {
	if len(l.blocked) == 0 {
		return BlockedSet{}
	}
	return newBlockedSet(slices.DeleteFunc(slices.Collect(maps.Values(l.blocked)), func(d BlockedDeletion) bool { return d.isExempt }))
}

// publishSet returns the result of buildBlockedSet, and keeps it for a later approval.
func (l *deletionLimiter) publishSet() BlockedSet {
	set := l.buildBlockedSet()
	if len(set.Deletions) == 0 {
		l.published = nil
		return BlockedSet{}
	}
	l.published = append(slices.DeleteFunc(l.published, func(other BlockedSet) bool { return other.Digest == set.Digest }), set)
	l.published = slices.Delete(l.published, 0, max(0, len(l.published)-maxPublishedSets))
	return set
}
