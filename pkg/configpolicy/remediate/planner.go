package remediate

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
)

// plannedUID is the createdUID of a planned object to which no server assigned one.
const plannedUID types.UID = "planned"

// Planner is the evaluate.Remediator of a dry run. It sends the agent's writes and prunes to a simulated
// objects.Writer. Unlike the agent, it does not save the inventory or throttle writes.
type Planner struct {
	remediator *Remediator
	// lastWrites holds the result of each target's last create or update.
	lastWrites map[*evaluate.Target]*evaluate.Result
}

// NewPlanner returns a Planner whose inventory is imported from status, which is that of the installed policy.
// policy must have the installed policy's namespace and UID. The stores in cluster are only read, and are nil offline.
func NewPlanner(cluster *Cluster, writer objects.Writer, policy *v1.ConfigurationPolicy, status v1.ConfigurationPolicyStatus) *Planner {
	r := New(cluster, policy)
	r.executor = executor{writer: writer, disableRetries: true}
	r.inventory.RestoreStatus(status)
	return &Planner{remediator: r, lastWrites: map[*evaluate.Target]*evaluate.Result{}}
}

// LoadInventory reads the installed policy's inventory. If that requires
// an evaluation of the installed policy, it returns the remediator for that evaluation.
func (p *Planner) LoadInventory(ctx context.Context, related []v1.RelatedObject) (evaluate.Remediator, error) {
	r := p.remediator
	r.inventory.loaded = r.cluster.Records == nil
	if r.NeedsInventoryScan(ctx) {
		return r.NewInventoryScanner(related), nil
	}
	return nil, r.inventory.Load(ctx)
}

// SetGate sets the gate that decides each write, at the time of Cluster.Clock.
func (p *Planner) SetGate(g *gate.Gate) { p.remediator.SetGate(func() *gate.Gate { return g }) }

// Forget implements evaluate.Remediator.
func (p *Planner) Forget(target *evaluate.Target) {
	p.remediator.Forget(target)
	delete(p.lastWrites, target)
}

// Apply implements evaluate.Remediator.
func (p *Planner) Apply(ctx context.Context, t *evaluate.Template, targets []*evaluate.Target) []evaluate.Outcome {
	r, operations := p.remediator, newOperations(t, targets)
	r.recordInventorySize()
	var writes []*operation
	for _, op := range operations {
		p.cancelRepeatedWrite(op)
		r.inventory.recordObservation(t, op.buildResult())
		r.checkPolicyConflicts(ctx, t, op)
	}
	r.limitDeletions(ctx, t, operations)
	r.cancelGatedWrites(ctx, operations)
	for _, op := range operations {
		if op.hasWrite() {
			writes = append(writes, op)
		}
	}
	workerpool.ForEach(ctx, writes, func(op *operation) {
		if op.write.Action == evaluate.Patch {
			// A simulated writer stores WriteRequest.Expected, which must therefore be the server's response.
			op.dryRunUpdate(ctx)
		}
		op.outcome = r.executor.executeWrite(ctx, op)
	})
	r.recordDeletions(ctx, writes)
	for _, op := range writes {
		p.recordOutcome(t, op)
	}
	return collectOutcomes(operations)
}

// cancelRepeatedWrite cancels a write to the object that the last write with the
// same definition stored, because the remaining differences are server-side normalization.
func (p *Planner) cancelRepeatedWrite(op *operation) {
	last := p.lastWrites[op.target]
	if op.hasWrite() && last != nil && last.Outcome().Written == op.finding.Live && last.Definition == op.finding.Definition {
		op.finding = op.finding.WithNoOpUpdate()
		op.write = evaluate.PlannedWrite{}
	}
}

// recordOutcome records op's write, and adds a created object to the inventory.
func (p *Planner) recordOutcome(t *evaluate.Template, op *operation) {
	if op.outcome.Written == nil {
		return
	}
	result, inventory := op.buildResult(), p.remediator.inventory
	p.lastWrites[op.target] = result
	p.remediator.recordLiveUID(op.target, op.outcome.Written)
	if op.write.Action == evaluate.Create || op.write.Action == evaluate.Recreate && inventory.CreatedUID(op.id) != "" {
		inventory.recordObservation(t, result)
		inventory.getOrCreateEntry(op.id, t.APIVersion).createdUID = cmp.Or(op.outcome.Written.UID, plannedUID)
	}
}

// PruneStaleEntries prunes as FinishRun does after e.Run. reader must include the planned writes. The results are not redacted.
func (p *Planner) PruneStaleEntries(ctx context.Context, e *evaluate.Evaluation, reader objects.Reader) []*PruneResult {
	r := p.remediator
	r.SyncClaims(e)
	defer r.finishDeletions(e)
	if !r.isPruningEnabled() || e.HasErrors() {
		return nil
	}
	simulated := r.newPruner()
	simulated.getObject = reader.Get
	simulated.alwaysRead = true
	if r.cluster.Objects == nil {
		simulated.resolveKind = reader.Resolve
	}
	return r.pruneWithinLimits(ctx, e, simulated, r.inventory.collectStaleEntries(e))
}

// GetDeletionStatus returns what the policy would report about its deletion limits after PruneStaleEntries.
func (p *Planner) GetDeletionStatus() DeletionStatus {
	status, _ := p.remediator.GetDeletionStatus()
	return status
}
