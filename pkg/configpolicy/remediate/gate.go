package remediate

import (
	"context"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
)

// gatedWrites records the writes that the gate has deferred, so that they can be planned again when its decision changes.
type gatedWrites struct {
	targets map[*evaluate.Target]gate.Deferral
	// pruneCount is the number of inventory entries whose pruning was deferred by pruneDeferral.
	pruneCount    int
	pruneDeferral gate.Deferral
}

// SetGate sets the function that returns the policy's current gate. It is called before each write, from any goroutine.
func (r *Remediator) SetGate(getGate func() *gate.Gate) { r.getGate = getGate }

// decideWrite is safe for concurrent use.
func (r *Remediator) decideWrite(request gate.Request) gate.Decision {
	var current *gate.Gate
	if r.getGate != nil {
		current = r.getGate()
	}
	return current.Decide(request, r.clock.Now())
}

func (r *Remediator) decideOperation(op *operation) gate.Decision {
	originalIsDeleted := op.write.Action == evaluate.Create || op.write.Action == evaluate.Recreate && op.finding.Live.Deleting
	request := gate.Request{
		Object: op.id.toGateObject(), CompletesRecreate: originalIsDeleted && r.recreates.pending[op.id] != nil,
		ExceedsDeletionLimit: op.exceedsDeletionLimit,
	}
	if exemption := op.finding.Exemption; exemption != nil && !request.CompletesRecreate {
		// The write has skipped the conflict checks, so it must not be sent even if the exemption has just ended.
		return gate.Decision{Result: gate.Exempt, Exemption: exemption}
	}
	return r.decideWrite(request)
}

func (id ID) toGateObject() gate.Object {
	return gate.Object{Group: id.Group, Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}
}

// cancelGatedWrites cancels the writes that the gate does not allow, before the inventory records any of them.
func (r *Remediator) cancelGatedWrites(ctx context.Context, operations []*operation) {
	var gated []*operation
	for _, op := range operations {
		if op.hasWrite() && !r.checkGate(op) {
			gated = append(gated, op)
		}
	}
	workerpool.ForEach(ctx, gated, func(op *operation) { op.cancelGatedWrite(ctx) })
}

// checkGate stores the gate's current decision in op, and reports whether the write is allowed.
func (r *Remediator) checkGate(op *operation) bool {
	op.decision = r.decideOperation(op)
	return op.decision.Result == gate.Allowed
}

// cancelGatedWrite leaves the finding as an inform policy would report it, with the deferral if a write is still required.
func (op *operation) cancelGatedWrite(ctx context.Context) {
	if op.write.Action == evaluate.Patch {
		op.dryRunUpdate(ctx) // Server-side defaulting may remove the difference.
	}
	if op.hasWrite() {
		op.outcome.Gate = op.decision
		op.outcome.Deferral = op.decision.Deferral.String()
	}
	op.write = evaluate.PlannedWrite{}
}

// executeIfAllowed checks the gate immediately before it calls execute, because a window can close during Apply.
func (r *Remediator) executeIfAllowed(ctx context.Context, op *operation, execute func(context.Context, *operation) evaluate.Outcome) {
	if r.checkGate(op) {
		op.outcome = execute(ctx, op)
	} else {
		op.cancelGatedWrite(ctx)
	}
}

// recordGateDecision updates r.gated after op has been executed or canceled.
func (r *Remediator) recordGateDecision(op *operation) {
	delete(r.gated.targets, op.target)
	switch result := op.outcome.Gate.Result; {
	case result == gate.Allowed:
		return
	case result == gate.Deferred:
		r.gated.targets[op.target] = op.decision.Deferral
	case result == gate.Exempt && op.finding.Exemption == nil:
		op.target.Invalidate() // The exemption is newer than the finding, and may end before the next evaluation.
	}
	if entry := r.inventory.entries[op.id]; entry != nil && r.inventory.hasPendingCreate(op.id) {
		entry.createNotSent = true // An object that appears with this name was created by another client.
	}
}

// recordDeferredPrunes updates r.gated, and reports whether the gate has deferred any of results.
func (r *Remediator) recordDeferredPrunes(results []*PruneResult) (isIncomplete bool) {
	r.gated.pruneCount = 0
	for _, result := range results {
		isIncomplete = isIncomplete || result.Decision.Result != gate.Allowed
		if result.Decision.Result == gate.Deferred {
			r.gated.pruneCount++
			r.gated.pruneDeferral = result.Decision.Deferral
		}
	}
	return isIncomplete
}

// CountGatedWrites returns the number of writes and prunes that the gate has deferred.
func (r *Remediator) CountGatedWrites() int { return len(r.gated.targets) + r.gated.pruneCount }

// ResumeGatedWrites invalidates each target whose write was deferred for another reason than current, which may be the
// zero Deferral. It reports whether there was such a target or prune, in which case the policy must be evaluated again.
func (r *Remediator) ResumeGatedWrites(current gate.Deferral) (resumed bool) {
	for target, deferral := range r.gated.targets {
		if deferral != current {
			delete(r.gated.targets, target)
			target.Invalidate()
			resumed = true
		}
	}
	if r.gated.pruneCount > 0 && r.gated.pruneDeferral != current {
		r.gated.pruneCount = 0
		resumed = true
	}
	return resumed
}

// mustReadFirst reports whether the object of id is read before the gate is checked, so that a missing object is not deferred,
// and so that DeleteAll can record which object it would have deleted.
func (p pruner) mustReadFirst(id ID, entry *inventoryEntry) bool {
	if p.alwaysRead || p.decideWrite == nil {
		return p.alwaysRead
	}
	result := p.decideWrite(gate.Request{Object: id.toGateObject()}).Result
	return p.readsExempt && result == gate.Exempt || result != gate.Allowed && p.rule.isDeleteAll() && entry.withheldUID == ""
}

// checkGate stores the gate's current decision in result, and reports whether the delete is allowed.
func (p pruner) checkGate(result *PruneResult) bool {
	if p.decideWrite != nil {
		result.Decision = p.decideWrite(gate.Request{Object: result.toGateObject(), ExceedsDeletionLimit: p.blocked.Has(result.ID)})
	}
	result.Pending = result.Decision.Result != gate.Allowed
	return !result.Pending
}
