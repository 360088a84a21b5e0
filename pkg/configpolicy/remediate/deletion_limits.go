package remediate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// isDeletion reports whether action deletes the object of f. The recreate of a terminating object only waits and creates.
func isDeletion(action evaluate.Action, f *evaluate.Finding) bool {
	return (action == evaluate.Delete || action == evaluate.Recreate) && !f.Live.Deleting
}

// getDeletionUID returns the UID of live. An object from a file has none, and gets one from id.
func getDeletionUID(id ID, live *objects.Object) types.UID {
	if live.UID == "" {
		return types.UID(id.GroupKind.String() + "/" + id.Key.String())
	}
	return types.UID(strings.Clone(string(live.UID))) // The UID shares the memory of the whole object.
}

func newPlannedDeletion(t *evaluate.Template, f *evaluate.Finding, action evaluate.Action) plannedDeletion {
	id, shownKey := NewID(t, f.Key), t.RedactKey(f, f.Key)
	d := plannedDeletion{id.toGateObject(), BlockedDeletion{
		Action: action.String(), APIVersion: t.APIVersion, Kind: id.Kind, Namespace: shownKey.Namespace, Name: shownKey.Name,
		UID: getDeletionUID(id, f.Live), isExempt: f.Exemption != nil,
	}}
	if t.IsMustNotHave() && !t.HasSelector() && d.object.IsCritical() {
		metadata, _ := f.Definition.Content()["metadata"].(map[string]any)
		labels, _ := metadata["labels"].(map[string]any)
		annotations, _ := metadata["annotations"].(map[string]any)
		d.HasMetadata = len(labels)+len(annotations) > 0
	}
	return d
}

// limitDeletions cancels the deletes and recreates of protected objects, and marks those that require approval for the gate.
// The first one of a Run is decided together with those of all later templates.
func (r *Remediator) limitDeletions(ctx context.Context, t *evaluate.Template, operations []*operation) {
	l := &r.limiter
	var deletions []*operation
	hasUndecided := false
	for _, op := range operations {
		if isDeletion(op.write.Action, op.finding) && gate.IsDeletionProtected(op.finding.Live) {
			op.write = evaluate.PlannedWrite{}
			op.outcome.State = evaluate.DeletionProtected
		}
		if !isDeletion(op.write.Action, op.finding) || l.limit.IsUnlimited() {
			delete(l.planned, op.target)
			continue
		}
		d := newPlannedDeletion(t, op.finding, op.write.Action)
		hasUndecided = hasUndecided || !l.isDecided || l.planned[op.target] != d
		if l.planned == nil {
			l.planned = map[*evaluate.Target]plannedDeletion{}
		}
		l.planned[op.target] = d
		deletions = append(deletions, op)
	}
	if hasUndecided {
		if err := r.loadRecentDeletions(ctx); err != nil {
			failDeletions(deletions, err)
			return
		}
		if !l.isDecided {
			r.addUpcomingDeletions(ctx, t)
		}
		l.isDecided = true
		l.deletesBlocked = l.requiresApproval(slices.Collect(maps.Values(l.planned)), false, 0, r.clock.Now())
	}
	for _, op := range deletions {
		op.exceedsDeletionLimit = l.deletesBlocked && l.blockUnlessApproved(l.planned[op.target])
		if !op.exceedsDeletionLimit && op.finding.Exemption == nil { // An exemption must not allow other deletions.
			delete(l.planned, op.target)
		}
	}
}

// addUpcomingDeletions adds the deletes and recreates of the templates after t to the planned ones.
func (r *Remediator) addUpcomingDeletions(ctx context.Context, t *evaluate.Template) {
	for laterTemplate, target := range t.EvaluateUpcomingDeletes(ctx) {
		f, action := target.Finding(), target.PlannedWrite().Action
		if isDeletion(action, f) && !gate.IsDeletionProtected(f.Live) {
			r.limiter.planned[target] = newPlannedDeletion(laterTemplate, f, action)
		} else {
			delete(r.limiter.planned, target)
		}
	}
}

// recordDeletions counts the deletes and recreates among writes that the server accepted.
func (r *Remediator) recordDeletions(ctx context.Context, writes []*operation) {
	var deleted []gate.Object
	for _, op := range writes {
		if op.outcome.DeleteAccepted {
			r.limiter.recordDeletion(op.id, false, r.clock.Now())
			deleted = append(deleted, op.id.toGateObject())
		}
	}
	r.saveRecentDeletions(ctx, deleted, false) // The requests may have taken longer than deletionTimeMargin.
}

// recordInventorySize stores the size of the inventory, unless that is known. It must precede the creates of a Run.
func (r *Remediator) recordInventorySize() {
	r.limiter.inventorySize = cmp.Or(r.limiter.inventorySize, len(r.inventory.entries))
}

// pruneWithinLimits prunes those of stale that do not require approval, and leaves the others in the inventory.
// It reads the objects only if the limit would be exceeded should they all exist.
func (r *Remediator) pruneWithinLimits(ctx context.Context, e *evaluate.Evaluation, p pruner, stale []ID) []*PruneResult {
	l, now := &r.limiter, r.clock.Now()
	inventorySize := min(cmp.Or(l.inventorySize, len(r.inventory.entries)), len(r.inventory.entries))
	var candidates []ID
	var planned []plannedDeletion
	for _, id := range stale {
		if r.isPruningEnabled() && p.rule.isCandidate(*r.inventory.entries[id]) && !p.claims.isRequired(id, "") {
			candidates = append(candidates, id)
			inventorySize = min(inventorySize, cmp.Or(r.inventory.entries[id].blockedInventorySize, inventorySize))
			planned = append(planned, plannedDeletion{object: id.toGateObject()})
		}
	}

	if len(candidates) > 0 {
		if err := r.loadRecentDeletions(ctx); err != nil {
			return []*PruneResult{r.newCountFailure(p, candidates[0], err)}
		}
	}

	isBlocked := false
	if len(candidates) > 0 && (len(l.blocked) > 0 || l.requiresApproval(planned, true, inventorySize, now)) {
		if l.pruneView == nil {
			l.pruneView = e.NewView()
		}
		existing, missingCount, failure := r.readPruneCandidates(ctx, p, candidates)
		if failure != nil {
			return []*PruneResult{failure}
		}
		isBlocked = l.requiresApproval(slices.Collect(maps.Values(existing)), true, inventorySize-missingCount, now)
		l.removeBlocked(true)
		p.blocked = sets.New[ID]()
		candidates = slices.Collect(maps.Keys(existing))
		for id, d := range existing {
			if isBlocked && l.blockUnlessApproved(d) {
				p.blocked.Insert(id)
				if d.isExempt {
					r.inventory.setBlockedInventorySize(r.inventory.entries[id], inventorySize)
				}
			}
		}
	}
	if !isBlocked {
		l.removeBlocked(true)
		l.closePruneView()
	}

	var batch, pruned []gate.Object
	for _, id := range candidates {
		if !r.inventory.entries[id].deleting && p.checkGate(&PruneResult{ID: id}) {
			batch = append(batch, id.toGateObject())
		}
	}
	r.saveRecentDeletions(ctx, batch, true)
	results := r.pruneEntries(ctx, p, stale, false)
	for _, result := range results {
		if result.DeleteSent && result.Err == nil {
			l.recordDeletion(result.ID, true, r.clock.Now())
			pruned = append(pruned, result.toGateObject())
		}
	}
	r.saveRecentDeletions(ctx, pruned, true) // The requests may have taken longer than deletionTimeMargin.
	if !isBlocked {
		l.inventorySize = len(r.inventory.entries)
	}
	return results
}

func (r *Remediator) isNameRedacted(p pruner, id ID) bool {
	return r.inventory.entries[id].redacted || p.hasSecretName(id)
}

func (r *Remediator) newCountFailure(p pruner, id ID, err error) *PruneResult {
	return &PruneResult{ID: id, Redacted: r.isNameRedacted(p, id), Err: fmt.Errorf("counting the objects to prune: %w", err)}
}

// readPruneCandidates returns those of ids that pruning would delete, and the number that are missing or terminating.
// failure is the first entry that could not be read.
func (r *Remediator) readPruneCandidates(
	ctx context.Context, p pruner, ids []ID,
) (existing map[ID]plannedDeletion, missingCount int, failure *PruneResult) {
	view := r.limiter.pruneView
	defer view.ReleaseUnused()
	resources := map[ID]objects.Resource{}
	for _, id := range ids {
		resource, isServed, err := p.resolveEntry(ctx, id, r.inventory.entries[id])
		if err != nil {
			return nil, 0, r.newCountFailure(p, id, err)
		}
		if isServed {
			resources[id] = resource
			view.RegisterKeys(resource, id.Key)
		}
	}

	existing = map[ID]plannedDeletion{}
	for _, id := range ids {
		var live *objects.Object
		if resource, isServed := resources[id]; isServed {
			var err error
			if live, err = view.Get(ctx, resource, id.Key); err != nil {
				return nil, 0, r.newCountFailure(p, id, err)
			}
		}
		entry := r.inventory.entries[id]
		switch {
		case live == nil || live.Deleting:
			missingCount++
		case p.rule.decidePrune(*entry, live) == pruneDelete && !p.claims.isRequired(id, live.UID):
			entry.observedUID = live.UID
			entry.recordVersion(live)
			shownKey := id.Key
			if r.isNameRedacted(p, id) {
				shownKey = objects.Key{Name: redact.Placeholder}
			}
			existing[id] = plannedDeletion{id.toGateObject(), BlockedDeletion{
				Action: pruneAction, APIVersion: entry.apiVersion, Kind: id.Kind, Namespace: shownKey.Namespace, Name: shownKey.Name,
				UID: getDeletionUID(id, live), isExempt: r.decideWrite(gate.Request{Object: id.toGateObject()}).Result == gate.Exempt,
			}}
		}
	}
	return existing, missingCount, nil
}

// finishDeletions ends the decision for the latest Run of e, and removes what e no longer deletes from the blocked set.
func (r *Remediator) finishDeletions(e *evaluate.Evaluation) {
	l := &r.limiter
	l.isDecided = false
	l.removeExpired(r.clock.Now())
	if len(l.blocked) == 0 && len(l.planned) == 0 && !l.blockAll {
		return
	}
	isComplete := e.EvaluationError() == nil && !r.IsWaitingForClaims() &&
		!slices.ContainsFunc(e.Templates(), (*evaluate.Template).HasUnknownDeletes)

	isBlocked := l.requiresApproval(slices.Collect(maps.Values(l.planned)), false, 0, r.clock.Now())
	if isComplete {
		l.removeBlocked(false)
		l.blockAll = l.blockAll && e.HasErrors()
	}
	for target, d := range l.planned {
		if (!isBlocked || !l.blockUnlessApproved(d)) && !d.isExempt {
			delete(l.planned, target) // It was upcoming, and an error in its template prevented it.
		}
	}

	// The annotation may have the digest of a set that this process has not published before.
	if gate.IsApprovalSet(l.approval) && l.applyApproval(l.buildBlockedSet().listUIDs()) {
		for target := range l.planned {
			target.Invalidate()
		}
		e.RequestRun()
	}
}

// DeletionStatus is a policy's reported state for its deletion limits.
type DeletionStatus struct {
	Blocked BlockedSet
	// LimitErr is set if the annotation of an enforcing policy is invalid.
	LimitErr error
}

// GetDeletionStatus returns the status after FinishRun. isKnown is false while the stored status still applies.
func (r *Remediator) GetDeletionStatus() (status DeletionStatus, isKnown bool) {
	l := &r.limiter
	if r.policy.Spec.RemediationAction.IsEnforce() {
		status = DeletionStatus{Blocked: l.publishSet(), LimitErr: l.limitErr}
	}
	return status, len(l.blocked) > 0 || !l.blockAll && !l.needsRecord()
}
