package remediate

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	// registrationTimeout bounds how long writes wait for one policy to register its claims after the agent starts.
	registrationTimeout = 30 * time.Second
	// editTimeout bounds how long pruning waits for a new or edited policy, to which an object may have been moved.
	editTimeout = 5 * time.Second
)

// claimHolder is one policy's identity in the claimIndex, for all its generations.
type claimHolder struct {
	// retained holds the claims that have no target.
	retained map[ID][]*claim
	// enqueue requests a reconcile of the policy.
	enqueue func()
	// deadline ends any wait for the policy. For a pending one it is zero until a write waits. claimIndex.mu guards it.
	deadline time.Time
}

// StoredClaim is a claim that is derived from a stored status. It applies until its policy evaluates without errors.
type StoredClaim struct {
	ID
	MustNotHave bool
	// Template is the index of the claiming template, if the status shows it.
	Template int
	// ConflictingField, if set, is a field about which another policy is known to conflict.
	ConflictingField string
}

// RestoreClaims adds the claims of an enforcing policy that has no Remediator yet. If enqueue is not nil, writes that
// might conflict with the policy wait until it has registered its actual claims, and call enqueue to request that.
func (c *Cluster) RestoreClaims(policy objects.Key, stored []StoredClaim, enqueue func()) {
	index, holder := &c.claims, &claimHolder{enqueue: enqueue}
	for _, s := range stored {
		index.addRetainedClaim(&claim{
			id: s.ID, target: noTarget{}, holder: holder, mustNotHave: s.MustNotHave, required: !s.MustNotHave,
			owner: evaluate.ConflictingOwner{Name: formatPolicyName(policy), Template: s.Template}, conflictingField: s.ConflictingField,
		})
	}
	index.mu.Lock()
	defer index.mu.Unlock()
	if index.restored == nil {
		index.restored, index.pending = map[objects.Key]*claimHolder{}, sets.New[*claimHolder]()
	}
	index.restored[policy] = holder
	if enqueue != nil {
		index.pending.Insert(holder)
	}
}

// DiscardRestoredClaims reverts RestoreClaims for a policy that was deleted before it had a Remediator.
func (c *Cluster) DiscardRestoredClaims(policy objects.Key) {
	c.claims.releaseHolder(c.claims.takeHolder(policy))
}

// takeHolder returns the holder that RestoreClaims created for policy, or a new one. The caller becomes its owner.
func (index *claimIndex) takeHolder(policy objects.Key) *claimHolder {
	index.mu.Lock()
	defer index.mu.Unlock()
	holder := index.restored[policy]
	if holder == nil {
		return &claimHolder{}
	}
	delete(index.restored, policy)
	return holder
}

func (index *claimIndex) isPending(holder *claimHolder) bool {
	index.mu.Lock()
	defer index.mu.Unlock()
	return index.pending.Has(holder)
}

func (index *claimIndex) markRegistered(holder *claimHolder) {
	index.mu.Lock()
	defer index.mu.Unlock()
	index.pending.Delete(holder)
	index.edited.Delete(holder)
}

func (index *claimIndex) markEdited(holder *claimHolder, now time.Time) {
	index.mu.Lock()
	defer index.mu.Unlock()
	if index.edited == nil {
		index.edited = sets.New[*claimHolder]()
	}
	if !index.pending.Has(holder) {
		holder.deadline = now.Add(editTimeout)
		index.edited.Insert(holder)
	}
}

func (index *claimIndex) listEditedHolders(now time.Time) []*claimHolder {
	index.mu.Lock()
	defer index.mu.Unlock()
	return slices.DeleteFunc(index.edited.UnsortedList(), func(holder *claimHolder) bool { return !now.Before(holder.deadline) })
}

// requestRegistration returns the pending holders, other than own, that a write to id must wait for, and enqueues them.
// A delete waits for all of them, because a stored status may be truncated, redacted or outdated.
func (index *claimIndex) requestRegistration(own *claimHolder, id ID, isDelete bool, now time.Time) []*claimHolder {
	index.mu.Lock()
	defer index.mu.Unlock()
	var holders []*claimHolder
	if isDelete {
		holders = index.pending.UnsortedList()
	} else {
		for _, c := range index.claims[id.Key] {
			if c.id == id && index.pending.Has(c.holder) {
				holders = append(holders, c.holder)
			}
		}
	}
	return slices.DeleteFunc(holders, func(holder *claimHolder) bool {
		if holder != own && holder.deadline.IsZero() {
			holder.deadline = now.Add(registrationTimeout)
			holder.enqueue()
		}
		return holder == own || !now.Before(holder.deadline)
	})
}

// isAwaited reports whether a wait for holder continues at now.
func (index *claimIndex) isAwaited(holder *claimHolder, now time.Time) bool {
	index.mu.Lock()
	defer index.mu.Unlock()
	return (index.pending.Has(holder) || index.edited.Has(holder)) && now.Before(holder.deadline)
}

// NeedsClaimScan reports whether another policy has requested this one's claims, which ScanClaims registers.
func (r *Remediator) NeedsClaimScan() bool {
	index := &r.cluster.claims
	index.mu.Lock()
	defer index.mu.Unlock()
	return index.pending.Has(r.holder) && !r.holder.deadline.IsZero()
}

// mustWaitForClaims reports whether a write to id must wait for other policies to register their claims.
func (r *Remediator) mustWaitForClaims(id ID, isDelete bool) bool {
	if isDelete && r.deleteDeferred {
		return true
	}
	holders := r.cluster.claims.requestRegistration(r.holder, id, isDelete, r.clock.Now())
	r.awaitedHolders = append(r.awaitedHolders, holders...)
	r.deleteDeferred = r.deleteDeferred || isDelete && len(holders) > 0
	return len(holders) > 0
}

// mustWaitForEdits reports whether a prune must wait for new or edited policies. It waits once, so that it cannot starve.
func (r *Remediator) mustWaitForEdits() bool {
	if !r.waitedForEdits {
		r.awaitedHolders = append(r.awaitedHolders, r.cluster.claims.listEditedHolders(r.clock.Now())...)
	}
	r.waitedForEdits = r.IsWaitingForClaims()
	return r.waitedForEdits
}

// deferWrite cancels op's write, until ResumeDeferredWrites, if it must wait for claims. It reports whether it did.
func (r *Remediator) deferWrite(op *operation) bool {
	if !op.hasWrite() || !r.mustWaitForClaims(op.id, op.write.Action == evaluate.Delete) {
		return false
	}
	op.write = evaluate.PlannedWrite{}
	r.deferred.Insert(op.target)
	return true
}

// IsWaitingForClaims reports whether a write or a prune is deferred. The caller must then poll ResumeDeferredWrites.
func (r *Remediator) IsWaitingForClaims() bool { return len(r.awaitedHolders) > 0 }

// HasDeferredWrites reports whether some results are provisional, because their writes are deferred.
func (r *Remediator) HasDeferredWrites() bool { return len(r.deferred) > 0 }

// ResumeDeferredWrites reports whether the wait for claims has just ended. The caller must then call FinishRun,
// after another Run if there were deferred writes.
func (r *Remediator) ResumeDeferredWrites() bool {
	if len(r.awaitedHolders) == 0 {
		return false
	}
	now := r.clock.Now()
	r.awaitedHolders = slices.DeleteFunc(r.awaitedHolders, func(holder *claimHolder) bool { return !r.cluster.claims.isAwaited(holder, now) })
	if len(r.awaitedHolders) > 0 {
		return false
	}
	for target := range r.deferred {
		target.Invalidate()
	}
	r.clearDeferredWrites()
	return true
}

func (r *Remediator) clearDeferredWrites() {
	r.awaitedHolders = nil
	r.deferred = sets.New[*evaluate.Target]()
	r.deleteDeferred = false
}
