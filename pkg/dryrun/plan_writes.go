package dryrun

import (
	"cmp"
	"context"
	"strings"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
)

// plannedStep is a target's planned write, and the Step that describes it if the write is executed.
type plannedStep struct {
	Step
	// index is the target's index in the arguments of Apply.
	index    int
	executed bool
}

// Forget implements evaluate.Remediator.
func (p *planner) Forget(target *evaluate.Target) {
	p.simulator.Forget(target)
	delete(p.withheldWrites, target)
}

// Apply implements evaluate.Remediator. It adds a step to the plan for each write that the overlay accepts.
func (p *planner) Apply(ctx context.Context, t *evaluate.Template, targets []*evaluate.Target) []evaluate.Outcome {
	var steps []*plannedStep
	for i, target := range targets {
		delete(p.withheldWrites, target)
		if action, f := target.PlannedWrite().Action, target.Finding(); action != evaluate.NoAction {
			// Confirmed must be computed first, because a create makes canDryRun false for its object.
			step := Step{Action: action.String(), Ref: newRef(t, f), Confirmed: p.overlay.canDryRun(t.Resource, f.Key)}
			steps = append(steps, &plannedStep{Step: step, index: i})
		}
	}
	outcomes := p.simulator.Apply(ctx, t, targets)
	workerpool.ForEach(ctx, steps, func(step *plannedStep) {
		outcome := outcomes[step.index]
		step.executed = outcome.Written != nil || outcome.DeleteAccepted
		if step.executed || outcome.Gate.Result != gate.Allowed {
			p.addDiff(&step.Step, t, cmp.Or(outcome.RevisedFinding, targets[step.index].Finding()))
		}
	})
	for _, step := range steps {
		if step.executed {
			p.recordStep(step.Step)
		} else if decision := outcomes[step.index].Gate; decision.Result != gate.Allowed {
			p.withheldWrites[targets[step.index]] = step.withDecision(decision)
		}
	}
	return outcomes
}

// addDiff sets step.Differences and, if the values may be shown, step.Diff.
func (p *planner) addDiff(step *Step, t *evaluate.Template, f *evaluate.Finding) {
	if f.Proposed == nil {
		return
	}
	showValues := p.canShowValues(t, f)
	step.Differences = report.FormatDifferences(f, showValues, compare.MaxDifferences)
	if !showValues {
		return
	}
	diff := report.FormatDiff(f)
	if !p.FullDiffs {
		diff = report.TruncateDiff(diff)
	}
	step.Diff = strings.TrimRight(diff, " \n")
}
