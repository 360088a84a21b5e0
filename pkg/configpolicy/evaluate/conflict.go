package evaluate

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// dryRunWithoutLock replaces a dry-run update of f.Proposed that returned Conflict. It sends the changed fields as a dry-run patch
// without a resourceVersion, which cannot conflict, and returns f.Live with the server's values for those fields.
func (t *Template) dryRunWithoutLock(ctx context.Context, f *Finding) (*objects.Object, error) {
	live := f.Live.Content()
	body, err := compare.MergePatch(live, f.Proposed.Content())
	if err != nil {
		return nil, err
	}
	var patch map[string]any
	if err := utiljson.Unmarshal(body, &patch); err != nil {
		return nil, err
	}
	unstructured.RemoveNestedField(patch, "metadata", "resourceVersion")
	if body, err = json.Marshal(patch); err != nil {
		return nil, err
	}
	response, err := t.evaluation.cluster.Server.Patch(ctx, t.Resource, f.Key, body, objects.WriteOptions{DryRun: true})
	if err != nil {
		return nil, err
	}
	copyPatchedFields(live, response.Content(), patch)
	return objects.FromContent(live)
}

// copyPatchedFields copies the fields that patch sets or removes from source to destination.
func copyPatchedFields(destination, source, patch map[string]any) {
	for key, change := range patch {
		nestedPatch, isNested := change.(map[string]any)
		nestedDestination, destinationIsMap := destination[key].(map[string]any)
		nestedSource, sourceIsMap := source[key].(map[string]any)
		switch value, present := source[key]; {
		case isNested && destinationIsMap && sourceIsMap:
			copyPatchedFields(nestedDestination, nestedSource, nestedPatch)
		case present:
			destination[key] = value
		default:
			delete(destination, key)
		}
	}
}

// isInconclusive reports whether the comparison has no result because its dry run returned Conflict.
func (f *Finding) isInconclusive() bool {
	return f.State == DryRunFailed && apierrors.IsConflict(f.Err)
}

// withoutConflict returns r with the state that the comparison found in place of a Conflict error, which
// does not determine compliance. It returns r itself if there is no such error, or if only a dry run can decide.
func (r *Result) withoutConflict() *Result {
	next := *r
	next.outcome = &Outcome{Stale: true}
	switch {
	case apierrors.IsConflict(r.Outcome().Err):
		return &next
	case r.isInconclusive() && slices.ContainsFunc(r.Differences, func(d compare.Difference) bool { return d.Definite }):
		next.Finding = r.withState(Differs)
		return &next
	}
	return r
}

// HasConflicts reports whether the latest Run left an object to be evaluated again because every attempt returned Conflict.
func (e *Evaluation) HasConflicts() bool {
	for _, t := range e.templates {
		for target := range t.failedTargets {
			if target.result != nil && target.result.isStale() {
				return true
			}
		}
	}
	return false
}

// IsInconclusive reports whether the policy's compliance depends on a dry run that returned Conflict. It must then not be reported.
func (e *Evaluation) IsInconclusive() bool {
	if !e.HasConflicts() {
		return false
	}
	for _, t := range e.templates {
		if evalErr := t.EvaluationError(); evalErr != nil && evalErr.Reason != AllSkipped {
			return false
		}
		for result := range t.Results() {
			if !result.State().IsCompliant() && !result.isInconclusive() {
				return false
			}
		}
	}
	return true
}
