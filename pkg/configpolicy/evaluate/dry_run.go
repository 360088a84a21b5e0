package evaluate

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// DryRunUpdate sends finding.Proposed as a dry-run update, unless finding.DryRunDone is set. It returns
// the finding according to the server, and the action that is still required in place of action.
func (target *Target) DryRunUpdate(ctx context.Context, finding *Finding, action Action) (*Finding, Action) {
	if finding.DryRunDone {
		return finding, action
	}
	t, next := target.scope.template, *finding
	server := t.evaluation.cluster.Server
	next.DryRunDone = true
	if server != nil {
		response, err := server.Update(ctx, t.Resource, next.Key, next.Proposed.Content(), objects.WriteOptions{DryRun: true})
		if apierrors.IsConflict(err) && !next.writesNull {
			if patched, patchErr := t.dryRunWithoutLock(ctx, &next); patchErr == nil {
				response, err = patched, nil
			}
		}
		if err != nil {
			return target.handleDryRunError(ctx, next, err)
		}
		next.Proposed = objects.NewDelta(next.Live, response)
	}
	live, updated := next.Live.Content(), next.Proposed.Content()
	if !compare.HasChanged(live, updated) {
		return finding.WithNoOpUpdate(), NoAction
	}
	if server != nil {
		differences := detachDifferences(compare.ListDifferences(live, updated, next.schema), finding.Differences)
		next.Differences = slices.Concat(differences, finding.filterStatusDifferences())
	}
	return &next, action
}

func (target *Target) handleDryRunError(ctx context.Context, f Finding, err error) (*Finding, Action) {
	t := target.scope.template
	switch {
	case strings.Contains(err.Error(), "strict decoding error:"):
		f.Proposed = nil
		return f.withError(UnknownField, err), NoAction
	case apierrors.IsConflict(err):
		f.DryRunDone = false
		return f.withError(DryRunFailed, err), NoAction
	case apierrors.IsInvalid(err) && !target.IsEnforced():
		return &f, NoAction
	case apierrors.IsInvalid(err):
		state := decideInvalidUpdate(t.Spec.RecreateOption, err, func() error { return t.dryRunCreate(ctx, &f) })
		if state.IsError() {
			return f.withError(state, err), NoAction
		}
		return &f, Recreate
	case (apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)) && !target.IsEnforced():
		// An inform policy needs no write permission, so fall back to the local comparison.
		if f.OnlyAddsZeros() && f.Definition.Matches(f.Live.Content(), f.schema) {
			f = *f.WithNoOpUpdate()
			f.DryRunDone = false
		}
		return &f, NoAction
	}
	f.Proposed = nil
	f.differedBeforeError = true
	if apierrors.IsNotFound(err) {
		return f.withError(NotFoundOnUpdate, err), NoAction
	}
	return f.withError(DryRunFailed, err), NoAction
}

// dryRunCreate returns the error from a dry-run create of the object that would replace f.Live.
func (t *Template) dryRunCreate(ctx context.Context, f *Finding) error {
	_, err := t.evaluation.cluster.Server.Create(ctx, t.Resource, f.Key.Namespace, f.BuildManifest(), objects.WriteOptions{DryRun: true})
	return err
}
