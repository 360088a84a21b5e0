// Package remediate executes the writes that an evaluation plans: create, patch, recreate and delete. It keeps
// each policy's inventory, prunes stale objects, and blocks or throttles writes that conflict with other writers.
package remediate

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// Cluster holds the state and dependencies that the remediators of all policies share.
type Cluster struct {
	// Objects is the store of the managed objects, and Records is the store of the policies and their inventories.
	Objects, Records *objects.Store
	Metrics          *metrics.Recorder
	// Taints may be nil.
	Taints *taint.Registry
	// Clock defaults to the real clock.
	Clock clock.WithDelayedExecution
	// PersistsDeletions stores each policy's recent deletions in Records, so that they count toward its limits after a restart.
	PersistsDeletions bool

	claims claimIndex
}

// Remediator is the evaluate.Remediator of one policy, for all its generations.
type Remediator struct {
	cluster   *Cluster
	clock     clock.WithDelayedExecution
	executor  executor
	policy    *v1.ConfigurationPolicy
	inventory *Inventory

	// getGate is nil if no window or exemption can apply.
	getGate func() *gate.Gate
	gated   gatedWrites
	limiter deletionLimiter

	holder *claimHolder
	// isScanning makes Apply register claims and do nothing else.
	isScanning bool
	// awaitedHolders holds the policies that must register their claims before the writes of deferred, or a prune, are sent.
	awaitedHolders []*claimHolder
	deferred       sets.Set[*evaluate.Target]
	deleteDeferred bool
	waitedForEdits bool

	claims        map[*evaluate.Target]*claim
	writeTrackers map[*evaluate.Target]*writeTracker
	// conflicted holds the targets whose state is PolicyConflict or WriteConflict.
	conflicted sets.Set[*evaluate.Target]
	recreates  *recreateStore

	hasWritten           bool
	upcomingCreatesAdded bool
	// saveErr is the error from saving pending creates since BeginRun. The save is not repeated for each template.
	saveErr error
	// written holds the objects written since the last call to DetectRepeatedWrite, and previouslyWritten those before that call.
	written, previouslyWritten sets.Set[ID]
	changeTime                 time.Time
	// prunedRevision identifies the target set for which pruning is complete. It is 0 while stale entries may exist.
	prunedRevision uint64
}

// New returns the remediator of policy.
func New(cluster *Cluster, policy *v1.ConfigurationPolicy) *Remediator {
	r := &Remediator{
		cluster: cluster, clock: cluster.Clock, executor: executor{writer: cluster.Objects},
		inventory: newInventory(cluster.Records, policy), recreates: newRecreateStore(cluster.Records, policy),
	}
	if r.clock == nil {
		r.clock = clock.RealClock{}
	}
	r.limiter.startTime = r.clock.Now()
	r.holder = cluster.claims.takeHolder(objects.Key{Namespace: policy.Namespace, Name: policy.Name})
	r.resetState(policy)
	return r
}

// Reset switches to another generation of the policy. It keeps the inventory and removes all conflicts.
// If policy enforces, the claims remain until SyncClaims finds them obsolete.
func (r *Remediator) Reset(policy *v1.ConfigurationPolicy) {
	for target := range r.claims {
		r.Forget(target)
	}
	if !policy.Spec.RemediationAction.IsEnforce() {
		r.cluster.claims.releaseHolder(r.holder)
	} else if policy.Generation != r.policy.Generation && policy.DeletionTimestamp == nil {
		r.cluster.claims.markEdited(r.holder, r.clock.Now())
	}
	r.resetState(policy)
}

func (r *Remediator) resetState(policy *v1.ConfigurationPolicy) {
	r.clearDeferredWrites()
	r.policy = policy
	r.prunedRevision = 0
	r.limiter.setPolicy(policy)
	r.gated = gatedWrites{targets: map[*evaluate.Target]gate.Deferral{}}
	r.claims = map[*evaluate.Target]*claim{}
	r.writeTrackers = map[*evaluate.Target]*writeTracker{}
	r.conflicted = sets.New[*evaluate.Target]()
}

// Inventory returns the policy's inventory.
func (r *Remediator) Inventory() *Inventory { return r.inventory }

// ConflictCount returns the number of objects with a policy conflict or a write conflict.
func (r *Remediator) ConflictCount() int { return len(r.conflicted) }

// BeginRun must be called before each Evaluation.Run. changeTime is when the change that triggered the run was received.
func (r *Remediator) BeginRun(changeTime time.Time) {
	r.hasWritten = false
	r.upcomingCreatesAdded = false
	r.saveErr = nil
	r.changeTime = changeTime
	r.limiter.isDecided = false
	r.recordInventorySize()
}

// HasWritten reports whether an object was written since BeginRun.
func (r *Remediator) HasWritten() bool { return r.hasWritten }

// DetectRepeatedWrite must be called after each evaluation; selfTriggered means that it triggered another one.
// It reports whether this evaluation and the previous one both did so, and both wrote the same object.
func (r *Remediator) DetectRepeatedWrite(selfTriggered bool) bool {
	written, previous := r.written, r.previouslyWritten
	if !selfTriggered {
		written = nil
	}
	r.written, r.previouslyWritten = nil, written
	for id := range written {
		if previous.Has(id) {
			return true
		}
	}
	return false
}

// Forget implements evaluate.Remediator.
func (r *Remediator) Forget(target *evaluate.Target) {
	if c := r.claims[target]; c != nil {
		r.retainClaim(c)
	}
	r.deferred.Delete(target)
	delete(r.gated.targets, target)
	delete(r.limiter.planned, target)
	delete(r.claims, target)
	r.removeWriteTracker(target)
	r.conflicted.Delete(target)
}

// Apply implements evaluate.Remediator.
func (r *Remediator) Apply(ctx context.Context, t *evaluate.Template, targets []*evaluate.Target) []evaluate.Outcome {
	operations := newOperations(t, targets)
	if r.isScanning {
		for _, op := range operations {
			r.registerClaim(t, op)
		}
		return nil
	}
	var writes []*operation
	for _, op := range operations {
		r.inventory.recordObservation(t, op.buildResult())
		r.checkPolicyConflicts(ctx, t, op)
	}
	r.limitDeletions(ctx, t, operations)
	r.cancelGatedWrites(ctx, operations)
	for _, op := range operations {
		r.throttleWrite(op)
		if op.hasWrite() {
			writes = append(writes, op)
			r.addPendingCreate(t, op)
		}
	}

	r.savePendingCreates(ctx, t, writes)
	r.saveDeletes(ctx, writes)
	r.executeWrites(ctx, t, writes)
	r.recordDeletions(ctx, writes)

	for _, op := range writes {
		r.recordOutcome(t, op)
	}
	for _, op := range operations {
		r.recordGateDecision(op)
		r.reportActiveConflict(op)
	}
	return collectOutcomes(operations)
}

// addPendingCreate records, before the request is sent, a create whose result the policy will own.
func (r *Remediator) addPendingCreate(t *evaluate.Template, op *operation) {
	createsNew := op.write.Action == evaluate.Create && !r.recreates.isAdopted(op.id)
	recreatesOwned := op.write.Action == evaluate.Recreate && r.inventory.CreatedUID(op.id) == op.finding.Live.UID
	if createsNew || recreatesOwned {
		r.inventory.addPendingCreate(op.id, t.APIVersion, r.clock.Now())
	}
}

// savePendingCreates persists new pending creates, and sets the fieldManager and inventoryErr of writes.
func (r *Remediator) savePendingCreates(ctx context.Context, t *evaluate.Template, writes []*operation) {
	var err error
	if r.inventory.unsavedPendingCreate {
		if r.saveErr == nil {
			r.addUpcomingCreates(ctx, t)
			r.saveErr = r.saveInventory(ctx)
		}
		err = r.saveErr
		if errors.Is(err, errInventoryFull) {
			r.inventory.revertPendingCreates()
		}
	}
	for _, op := range writes {
		op.inventoryErr = err
		if r.inventory.hasPendingCreate(op.id) && r.policy.Spec.PruneObjectBehavior.ShouldPrune() {
			op.fieldManager = r.inventory.formatFieldManager()
		}
	}
}

// addUpcomingCreates records the creates of later templates once per run, so that the Secret is not rewritten for each template.
func (r *Remediator) addUpcomingCreates(ctx context.Context, t *evaluate.Template) {
	if r.upcomingCreatesAdded || !r.isPruningEnabled() {
		return
	}
	r.upcomingCreatesAdded = true
	for laterTemplate, key := range t.FindUpcomingCreates(ctx) {
		if id := NewID(laterTemplate, key); !r.inventory.hasPendingCreate(id) && !r.recreates.isAdopted(id) {
			r.inventory.addPendingCreate(id, laterTemplate.APIVersion, r.clock.Now())
			r.inventory.entries[id].createNotSent = true
		}
	}
}

// saveInventory persists the inventory, if the policy prunes.
func (r *Remediator) saveInventory(ctx context.Context) error {
	spec := &r.policy.Spec
	if spec.PruneObjectBehavior.ShouldPrune() && (spec.RemediationAction.IsEnforce() || r.inventory.exists()) {
		return r.inventory.save(ctx)
	}
	r.inventory.unsavedCreates = nil
	return nil
}

// recordOutcome updates the inventory, the write history and the metrics after op's write.
func (r *Remediator) recordOutcome(t *evaluate.Template, op *operation) {
	r.inventory.recordObservation(t, op.buildResult())
	if !op.outcome.HasChangedObject() {
		return
	}

	r.hasWritten = true
	r.recordLiveUID(op.target, op.outcome.Written)
	if r.written == nil {
		r.written = sets.New[ID]()
	}
	r.written.Insert(op.id)
	r.trackWrite(op.target)
	if op.outcome.State == evaluate.Deleted && op.hasSelector {
		r.removeClaim(op.target) // The selected object no longer exists, so its claim is obsolete.
		r.Forget(op.target)
	}
	r.cluster.Metrics.RecordRepair(r.clock.Since(r.changeTime))
}

// reportActiveConflict keeps an object NonCompliant during a conflict, even while it matches the definition.
func (r *Remediator) reportActiveConflict(op *operation) {
	if op.buildResult().State().IsCompliant() {
		owner, isBlocking := r.cluster.claims.findBlockedOwner(r.claims[op.target])
		switch tracker := r.writeTrackers[op.target]; {
		case isBlocking:
			op.reportConflict(evaluate.PolicyConflict, owner)
		case tracker != nil && tracker.history.isConflictActive():
			op.reportConflict(evaluate.WriteConflict, tracker.history.manager)
		}
	}
	if op.outcome.State == evaluate.PolicyConflict || op.outcome.State == evaluate.WriteConflict {
		r.conflicted.Insert(op.target)
	} else {
		r.conflicted.Delete(op.target)
	}
}
