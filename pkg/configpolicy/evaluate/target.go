package evaluate

import (
	"cmp"
	"context"
	"sync/atomic"

	"k8s.io/utils/ptr"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// targetOrigin is how a template addresses an object.
type targetOrigin uint8

const (
	byName targetOrigin = iota
	bySelector
	// byMatch is the only object that matches an unnamed template, or an exempt one under mustnothave. It is never enforced.
	byMatch
)

// Target is one object that a template addresses. It exists until the template stops addressing the object.
type Target struct {
	scope *scope
	// key has no namespace if only the rendered definition provides it.
	key    objects.Key
	origin targetOrigin
	// view is set for a byName target. Other targets use listedObject, from the scope's list.
	view         objects.View
	listedObject *objects.Object
	renderCache  *renderCache

	result *Result
	// write is the write for result, until the Remediator has received it. It is nil if none is planned.
	write   *PlannedWrite
	evalErr *EvaluationError
	// lastUpdate is the result of the last update, to distinguish the written version from new drift.
	lastUpdate  *Result
	invalidated atomic.Bool
	closed      bool
}

func newTarget(s *scope, key objects.Key, origin targetOrigin) *Target {
	t := s.template
	target := &Target{scope: s, key: key, origin: origin}
	if origin == byName {
		target.view = t.evaluation.objects.View(func(change objects.Change) {
			t.evaluation.markDirty(func() {
				target.markDirty()
				t.dirty.resolve = t.dirty.resolve || change.Key == objects.Key{}
			})
		})
	}
	if t.rendersPerObject() {
		target.renderCache = &renderCache{invalidate: target.markDirty}
	}
	return target
}

// Finding returns the latest comparison result.
func (target *Target) Finding() *Finding { return target.result.Finding }

// PlannedWrite returns the write that Finding requires. It is valid only during Remediator.Apply.
func (target *Target) PlannedWrite() PlannedWrite { return ptr.Deref(target.write, PlannedWrite{}) }

// IsEnforced reports whether the policy may write to the object.
func (target *Target) IsEnforced() bool {
	t := target.scope.template
	return (target.origin == byName || target.origin == bySelector && t.Spec.ObjectSelector != nil) && t.evaluation.isEnforcing()
}

// Invalidate makes the next Run evaluate the object again. It is safe for concurrent use.
func (target *Target) Invalidate() {
	target.invalidated.Store(true)
	target.scope.template.evaluation.markDirty(target.markDirty)
}

// IsOutdated reports whether definition, which the target was evaluated with, has been
// or is about to be rendered again. It is safe for concurrent use.
func (target *Target) IsOutdated(definition *compare.Definition) bool {
	t := target.scope.template
	if source := &t.evaluation.source; source.stale.Load() || source.loading.Load() {
		return true
	}
	r := cmp.Or(target.renderCache, target.scope.renderCache, &t.sharedRender)
	return t.goTemplate != nil && (!r.valid.Load() || r.current.Load() != definition)
}

func (target *Target) markDirty() { setMember(&target.scope.template.dirty.targets, target, true) }

func (target *Target) close() {
	target.closed = true
	target.renderCache.close()
	if target.view != nil {
		target.view.Close()
	}
}

// evaluateCached evaluates the cached version of the object.
func (target *Target) evaluateCached(ctx context.Context) {
	if target.origin != byName {
		target.evaluate(ctx, func(objects.Key) (*objects.Object, error) { return target.listedObject, nil })
		return
	}
	target.evaluate(ctx, func(key objects.Key) (*objects.Object, error) {
		return target.view.Get(ctx, target.scope.template.Resource, key)
	})
	target.view.ReleaseUnused()
}

// evaluateUncached fetches the object from the API server and evaluates it, after a write found the cache stale.
func (target *Target) evaluateUncached(ctx context.Context) {
	t := target.scope.template
	target.invalidated.Store(true)
	live, err := t.evaluation.cluster.Server.Fetch(ctx, t.Resource, target.result.Key)
	if err == nil && target.origin != byName && filterBySelector(live, t.selector) == nil {
		// The object was deleted or no longer matches the selector. The next scope scan removes the target.
		target.result = nil
		return
	}
	target.evaluate(ctx, func(objects.Key) (*objects.Object, error) { return live, err })
}

// evaluate renders the definition and compares the object with it. If neither has changed, it keeps the previous result.
func (target *Target) evaluate(ctx context.Context, read func(objects.Key) (*objects.Object, error)) {
	t, previous := target.scope.template, target.result
	invalidated := target.invalidated.Swap(false)
	target.result, target.evalErr = nil, nil

	r, err := target.renderDefinition(ctx, read)
	input := &Finding{
		Key: target.key, Definition: r.definition, Required: target.origin == byName && !t.IsMustNotHave(),
		secrets: redact.Union(t.secrets, r.secrets),
	}
	if err == nil && !r.skipped {
		input.Key, target.evalErr = t.resolveObjectKey(r, target.key)
		if target.evalErr != nil {
			return
		}
		if target.origin == bySelector && input.Key != target.key {
			return // The rendered definition names a different namespace than the selected object's.
		}
		input.Live, err = read(input.Key)
		target.addTaint(input, r.secrets)
		input.taintFlags = t.getTaintFlags(input.Key)
	}

	input.Exemption = t.findExemption(input.Key)

	var finding *Finding
	var write PlannedWrite
	switch {
	case err != nil:
		finding = input.withError(ReadFailed, err)
	case r.skipped:
		finding = input.withState(Skipped)
	case !invalidated && previous.isReusableFor(input):
		target.result = previous
		return
	default:
		finding, write = target.compareObject(ctx, input)
	}
	target.result = &Result{Finding: finding}
	target.write = nil
	if write.Action != NoAction {
		target.write = new(write)
	}
}

func (target *Target) renderDefinition(ctx context.Context, read func(objects.Key) (*objects.Object, error)) (renderResult, error) {
	if target.renderCache == nil {
		return target.scope.renderDefinition(ctx, target.key.Name), nil
	}
	t, key := target.scope.template, target.key
	var live *objects.Object
	// With a templated namespace and a literal name, the object is not known until after rendering.
	if t.goTemplate.Dependencies().Object && (target.origin != byName || !t.templatedNamespace) {
		var err error
		live, err = read(key)
		if err != nil {
			return renderResult{}, err
		}
	}
	return target.renderCache.get(ctx, t, render.Target{
		Name: key.Name, HasName: true, Namespace: key.Namespace, HasNamespace: key.Namespace != "",
	}, live), nil
}
