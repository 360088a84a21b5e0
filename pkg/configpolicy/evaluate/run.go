package evaluate

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
)

// maxAttempts limits how many times one Run evaluates an object whose writes conflict.
const maxAttempts = 8

// run updates the results of one template, and reports whether it evaluated any object.
func (t *Template) run(ctx context.Context, options RunOptions) bool {
	t.latest = nil
	dirty := t.takeDirtySet(ctx, options)
	t.scanScopes(ctx, &dirty)

	targets := slices.DeleteFunc(slices.Collect(maps.Keys(dirty.targets)), func(target *Target) bool { return target.closed })
	slices.SortFunc(targets, func(a, b *Target) int { return compareKeys(a.key, b.key) })
	t.evaluateTargets(ctx, targets, func(target *Target) { target.evaluateCached(ctx) })
	for range maxAttempts - 1 {
		targets = slices.DeleteFunc(targets, func(target *Target) bool { return target.result == nil || !target.result.isStale() })
		if len(targets) == 0 {
			break
		}
		t.evaluateTargets(ctx, targets, func(target *Target) { target.evaluateUncached(ctx) })
	}
	for _, target := range targets {
		if target.result != nil && target.result.isStale() {
			target.result = target.result.withoutConflict() // The target stays in failedTargets, so it is retried.
		}
	}
	t.latest = slices.DeleteFunc(t.latest, (*Result).isStale)
	return len(t.latest) > 0
}

// takeDirtySet resolves the kind and namespaces again if necessary, and returns and clears the dirty scopes and targets.
func (t *Template) takeDirtySet(ctx context.Context, options RunOptions) dirtySet {
	e := t.evaluation
	e.mu.Lock()
	needsResolve, allDirty := t.dirty.resolve, t.dirty.allDirty
	t.dirty.resolve, t.dirty.allDirty = false, false
	e.mu.Unlock()

	failing := t.resolveErr != nil || len(t.evalErrs)+len(t.failedScopes)+len(t.failedTargets) > 0
	if needsResolve {
		t.schema, t.schemaLoaded = nil, false
	}
	scopesOutdated := needsResolve || !t.resolved || t.namespaceRevision != e.namespaces.revision
	if scopesOutdated || t.resolveErr != nil && allDirty || failing && options.Retry {
		t.syncScopes(ctx)
	}

	e.mu.Lock()
	dirty := dirtySet{scopes: t.dirty.scopes, targets: t.dirty.targets}
	t.dirty.scopes, t.dirty.targets = nil, nil
	e.mu.Unlock()

	volatile := options.Poll && t.goTemplate != nil && t.goTemplate.Dependencies().Volatile
	rerender := volatile || options.Retry && len(t.evalErrs) > 0
	if rerender {
		t.sharedRender.valid.Store(false)
	}
	if allDirty || needsResolve || rerender {
		for _, s := range t.scopes {
			s.invalidate(rerender, needsResolve)
			setMember(&dirty.scopes, s, true)
		}
	}
	if options.Retry {
		for s := range t.failedScopes {
			setMember(&dirty.scopes, s, true)
		}
		for target := range t.failedTargets {
			setMember(&dirty.targets, target, true)
		}
	}
	return dirty
}

// scanScopes updates the targets of each dirty scope, and adds those that need evaluation to dirty.targets.
func (t *Template) scanScopes(ctx context.Context, dirty *dirtySet) {
	var scans []*scopeScan
	for s := range dirty.scopes {
		if t.scopes[s.namespace] == s {
			scans = append(scans, &scopeScan{scope: s, previousResult: s.result})
		}
	}
	workerpool.ForEach(ctx, scans, func(s *scopeScan) { s.run(ctx) })
	for _, s := range scans {
		for _, target := range s.removedTargets {
			t.removeTarget(target)
		}
		for _, target := range s.dirtyTargets {
			setMember(&dirty.targets, target, true)
		}
		t.setEvaluationError(objects.Key{Namespace: s.namespace}, s.evalErr)
		setMember(&t.failedScopes, s.scope, s.result != nil && s.result.State().IsError())
		if !s.result.hasSameReport(s.previousResult) {
			t.incrementTargetSetRevision()
		}
	}
}

// evaluateTargets calls evaluate for each target, and then remediates them unless the template has an EvaluationError.
func (t *Template) evaluateTargets(ctx context.Context, targets []*Target, evaluate func(*Target)) {
	previousResults := make(map[*Target]*Result, len(targets))
	for _, target := range targets {
		previousResults[target] = target.result
	}
	workerpool.ForEach(ctx, targets, evaluate)
	for _, target := range targets {
		t.setEvaluationError(target.key, target.evalErr)
		if target.result != previousResults[target] {
			setMember(&t.unremediated, target, target.result != nil)
		}
	}

	if len(t.evalErrs) == 0 && len(t.unremediated) > 0 && !t.isEvaluatingInAdvance {
		evaluated := slices.SortedFunc(maps.Keys(t.unremediated), func(a, b *Target) int { return compareKeys(a.key, b.key) })
		t.unremediated = nil
		t.remediateTargets(ctx, evaluated)
		t.applyRules(ctx, evaluated)
		for _, target := range evaluated {
			t.latest = append(t.latest, target.result)
			target.recordWrite(ctx)
			if _, found := previousResults[target]; !found {
				previousResults[target] = nil
			}
		}
	}
	for target, previous := range previousResults {
		result := target.result
		setMember(&t.failedTargets, target, result != nil && result.hasFailed())
		switch {
		case result.hasSameReport(previous):
		case result == nil || previous == nil || result.Key != previous.Key || result.State() == Skipped || previous.State() == Skipped:
			t.incrementTargetSetRevision()
		default:
			t.incrementRevision()
		}
	}
}

// remediateTargets passes targets to the Remediator, if there is one, and adds its outcomes to their results.
func (t *Template) remediateTargets(ctx context.Context, targets []*Target) {
	remediator := t.evaluation.options.Remediator
	if remediator == nil {
		return
	}
	t.saveTaints(ctx, targets)
	for i, outcome := range remediator.Apply(ctx, t, targets) {
		targets[i].result = NewResult(targets[i].Finding(), outcome)
	}
}

// recordWrite stores the result of an update, and subscribes to the namespace if a create failed because of it.
func (target *Target) recordWrite(ctx context.Context) {
	result := target.result
	target.write = nil
	if result.Outcome().Written != nil && result.Live != nil {
		target.lastUpdate = result
	}
	if result.State() != CreateFailed || result.Key.Namespace == "" {
		return
	}
	if err := result.Err(); apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		// The response is unused: the read subscribes the target to changes of the namespace.
		_, _ = target.view.Get(ctx, objects.Namespaces, objects.Key{Name: result.Key.Namespace})
	}
}
