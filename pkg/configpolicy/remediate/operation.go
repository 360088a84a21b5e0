package remediate

import (
	"context"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// operation is the state of one target during Apply. The checks before a write may revise finding and cancel write.
type operation struct {
	target      *evaluate.Target
	id          ID
	resource    objects.Resource
	hasSelector bool

	finding *evaluate.Finding
	write   evaluate.PlannedWrite
	outcome evaluate.Outcome
	// decision is the latest response of the gate for write.
	decision gate.Decision
	// exceedsDeletionLimit means that write belongs to a set that requires approval.
	exceedsDeletionLimit bool

	// fieldManager, if set, overrides the default field manager of a create.
	fieldManager string
	// inventoryErr is the error from saving the pending creates. It prevents a create.
	inventoryErr error
}

func newOperations(t *evaluate.Template, targets []*evaluate.Target) []*operation {
	operations := make([]*operation, len(targets))
	for i, target := range targets {
		finding := target.Finding()
		operations[i] = &operation{
			target: target, id: NewID(t, finding.Key), resource: t.Resource, hasSelector: t.HasSelector(),
			finding: finding, write: target.PlannedWrite(),
		}
	}
	return operations
}

func (op *operation) hasWrite() bool { return op.write.Action != evaluate.NoAction }

func (op *operation) buildResult() *evaluate.Result {
	return evaluate.NewResult(op.finding, op.outcome)
}

// dryRunUpdate revises the finding with a dry run, and cancels a write that would fail or have no effect.
func (op *operation) dryRunUpdate(ctx context.Context) {
	op.finding, op.write.Action = op.target.DryRunUpdate(ctx, op.finding, op.write.Action)
}

// reportConflict cancels the write, and sets the outcome's state to PolicyConflict or WriteConflict.
func (op *operation) reportConflict(state evaluate.State, owner evaluate.ConflictingOwner) {
	op.write = evaluate.PlannedWrite{}
	op.outcome.State = state
	op.outcome.ConflictingOwner = owner
	op.outcome.InitialState = evaluate.Unknown
}

func collectOutcomes(operations []*operation) []evaluate.Outcome {
	outcomes := make([]evaluate.Outcome, len(operations))
	for i, op := range operations {
		outcomes[i] = op.outcome
		if op.outcome.RevisedFinding == nil && op.finding != op.target.Finding() {
			outcomes[i].RevisedFinding = op.finding
		}
	}
	return outcomes
}
