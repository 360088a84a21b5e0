package evaluate

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// MayDelete reports whether t can plan a delete or a recreate.
func (t *Template) MayDelete() bool {
	return t.IsMustNotHave() || allowsRecreate(t.Spec.RecreateOption)
}

// HasUnknownDeletes reports whether an error may hide an object that t would delete or recreate. A failed write does not.
func (t *Template) HasUnknownDeletes() bool {
	if !t.MayDelete() {
		return false
	}
	for target := range t.failedTargets {
		if target.result != nil && target.Finding().State.IsError() {
			return true
		}
	}
	return !t.HasCompleteTargetSet()
}

// EvaluateUpcomingDeletes evaluates the changed targets of the templates after t that MayDelete, and yields them with their
// planned writes. It remediates nothing: the current Run does that when it reaches each template.
func (t *Template) EvaluateUpcomingDeletes(ctx context.Context) iter.Seq2[*Template, *Target] {
	return func(yield func(*Template, *Target) bool) {
		for _, laterTemplate := range t.evaluation.templates[t.Index+1:] {
			if !laterTemplate.MayDelete() {
				continue
			}
			laterTemplate.evaluateInAdvance(ctx)
			for target := range laterTemplate.unremediated {
				if !yield(laterTemplate, target) {
					return
				}
			}
		}
	}
}

// evaluateInAdvance evaluates the dirty targets and leaves them dirty, so that run sees the writes of the templates before t.
func (t *Template) evaluateInAdvance(ctx context.Context) {
	e := t.evaluation
	dirty := t.takeDirtySet(ctx, e.runOptions)
	t.scanScopes(ctx, &dirty)
	targets := slices.DeleteFunc(slices.Collect(maps.Keys(dirty.targets)), func(target *Target) bool { return target.closed })

	t.isEvaluatingInAdvance = true
	t.evaluateTargets(ctx, targets, func(target *Target) { target.evaluateCached(ctx) })
	t.isEvaluatingInAdvance = false

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, target := range targets {
		target.markDirty()
	}
}

// NewView returns a view whose changes make another Run due. The caller must close it.
func (e *Evaluation) NewView() objects.View {
	return e.objects.View(func(objects.Change) { e.RequestRun() })
}

// RequestRun makes another Run due, without invalidating any result.
func (e *Evaluation) RequestRun() { e.markDirty(func() {}) }
