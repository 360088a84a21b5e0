package evaluate

import (
	"context"
	"time"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// ComparisonObserver receives the duration of each comparison of an existing object.
type ComparisonObserver func(resource objects.Resource, key objects.Key, duration time.Duration)

// compareObject compares input.Live with input.Definition. It plans a write only if the target is enforced.
func (target *Target) compareObject(ctx context.Context, input *Finding) (finding *Finding, write PlannedWrite) {
	t := target.scope.template
	switch {
	case t.IsMustNotHave():
		finding, write = target.compareMustNotHave(ctx, input)
	case input.Live == nil:
		finding, write = input.withState(Missing), PlannedWrite{Action: Create}
	default:
		start := time.Now()
		finding, write = target.compareExisting(ctx, input)
		if observe := t.evaluation.options.OnCompare; observe != nil {
			observe(t.Resource, t.RedactKey(finding, finding.Key), time.Since(start))
		}
	}
	if !target.IsEnforced() {
		return finding, PlannedWrite{}
	}
	return finding, write
}

func (target *Target) compareMustNotHave(ctx context.Context, input *Finding) (*Finding, PlannedWrite) {
	if input.Live == nil {
		return input.withState(Absent), PlannedWrite{}
	}
	if target.origin == bySelector {
		if err := input.Definition.ValidateMetadata(); err != nil {
			return input.withError(ComparisonFailed, err), PlannedWrite{}
		}
		schema, err := target.scope.template.getSchema(ctx, input.Definition)
		if err != nil {
			return input.withError(ReadFailed, err), PlannedWrite{}
		}
		if !input.Definition.Matches(input.Live.Project(input.Definition.Fields()), schema) {
			return input.withState(NotMatched), PlannedWrite{}
		}
	}
	if input.Live.Deleting {
		return input.withState(Present), PlannedWrite{}
	}
	return input.withState(Present), PlannedWrite{Action: Delete}
}

func (target *Target) compareExisting(ctx context.Context, input *Finding) (*Finding, PlannedWrite) {
	t, live := target.scope.template, input.Live.Content()
	finding, comparison := t.compareDefinition(ctx, *input, live)
	if finding.State == Matches {
		target.lastUpdate = nil
	}
	if finding.State != Differs || !comparison.NeedsUpdate {
		return finding, PlannedWrite{}
	}

	// If the live object is the response to the last update with this definition, another update would loop indefinitely.
	last := target.lastUpdate
	isRepeatedWrite := last != nil && last.Definition == finding.Definition && isSameVersion(last.Outcome().Written, finding.Live)
	action := Patch
	if t.Spec.RecreateOption == v1.RecreateAlways {
		action = Recreate
	}
	if !comparison.Definite || !target.IsEnforced() || allowsRecreate(t.Spec.RecreateOption) || isRepeatedWrite {
		finding, action = target.DryRunUpdate(ctx, finding, action)
	}
	if isRepeatedWrite {
		return finding, PlannedWrite{}
	}
	target.lastUpdate = nil

	write := PlannedWrite{Action: action}
	switch {
	case action != Patch || !target.IsEnforced():
	case comparison.WritesNull:
		write.Replacement = comparison.Candidate
	case t.evaluation.cluster.Server != nil:
		patch, err := compare.MergePatch(live, comparison.Candidate)
		if err != nil {
			return finding.withError(ComparisonFailed, err), PlannedWrite{}
		}
		write.MergePatch = patch
	}
	return finding, write
}

// compareDefinition completes f by comparing live with f.Definition locally. It loads
// a custom kind's schema only if there is a difference, because that requires a CRD watch.
func (t *Template) compareDefinition(ctx context.Context, f Finding, live map[string]any) (*Finding, compare.Result) {
	f.schema = compare.GetBuiltinSchema(t.Resource.GroupVersionKind)
	comparison, err := f.Definition.Compare(live, f.schema)
	if err == nil && f.schema == nil && (comparison.NeedsUpdate || comparison.StatusDiffers) {
		f.schema, err = t.getSchema(ctx, f.Definition)
		if err != nil {
			return f.withError(ReadFailed, err), comparison
		}
		if f.schema != nil {
			comparison, err = f.Definition.Compare(live, f.schema)
		}
	}
	if err != nil {
		f.differedBeforeError = true
		return f.withError(ComparisonFailed, err), comparison
	}
	if !comparison.NeedsUpdate && !comparison.StatusDiffers {
		// Matching stringData against data is equivalent to the server's conversion.
		f.DryRunDone = comparison.ViaStringData
		return f.withState(Matches), comparison
	}
	f.StatusDiffers = comparison.StatusDiffers
	f.Differences = comparison.Differences
	f.writesNull = comparison.WritesNull
	proposed, err := objects.FromContent(comparison.Candidate)
	if err != nil {
		return f.withError(ComparisonFailed, err), comparison
	}
	f.Proposed = objects.NewDelta(f.Live, proposed)
	return f.withState(Differs), comparison
}
