package evaluate

import (
	"context"
	"maps"
	"slices"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// scope holds the targets of one template in one namespace.
type scope struct {
	template *Template
	// namespace is empty for a cluster-scoped kind, and if only the rendered definition provides it.
	namespace   string
	renderCache *renderCache
	inputs      *ruleInputs
	targets     targetMap
	// result is set if one result applies to the whole scope rather than to one target.
	result *Result

	// The remaining fields are for scopes that list objects: those with an objectSelector or without a name.
	view    objects.View
	changes changeSet
	// listState is nil if the template has a literal name. A policy can have hundreds of thousands of such scopes.
	*listState
}

// listState is the result of a scope's last list.
type listState struct {
	listedNamespace string
	// matchedDefinition is the definition that matched and hasObjects were computed with.
	matchedDefinition *compare.Definition
	matched           map[objects.Key]*objects.Object
	hasObjects        bool
}

func newScope(t *Template, namespace string) *scope {
	s := &scope{template: t, namespace: namespace, changes: changeSet{allDirty: true}}
	if t.Name == "" {
		s.listState = &listState{}
	}
	s.inputs = newRuleInputs(s)
	if t.rendersPerNamespace() && !t.rendersPerObject() {
		s.renderCache = &renderCache{invalidate: s.markAllDirty}
	}
	namespaceKnown := namespace != "" || !t.Resource.Namespaced
	switch {
	case t.Name != "":
		target := s.getOrCreateTarget(objects.Key{Namespace: namespace, Name: t.Name}, byName)
		if namespaceKnown {
			target.view.RegisterKeys(t.Resource, target.key)
		}
	case namespaceKnown && t.selector == nil && t.goTemplate == nil:
		s.getListView().RegisterKeys(t.Resource, objects.Key{Namespace: namespace})
	}
	t.evaluation.mu.Lock()
	setMember(&t.dirty.scopes, s, true)
	t.evaluation.mu.Unlock()
	return s
}

// markAllDirty must be called with Evaluation.mu held.
func (s *scope) markAllDirty() {
	s.changes.add(objects.Key{})
	setMember(&s.template.dirty.scopes, s, true)
}

// invalidate makes the next scan process every object. rerender discards cached renderings, and reevaluate cached results.
func (s *scope) invalidate(rerender, reevaluate bool) {
	e := s.template.evaluation
	e.mu.Lock()
	s.changes.add(objects.Key{})
	e.mu.Unlock()
	if rerender && s.renderCache != nil {
		s.renderCache.valid.Store(false)
	}
	for target := range s.targets.values() {
		if rerender && target.renderCache != nil {
			target.renderCache.valid.Store(false)
		}
		if reevaluate {
			target.invalidated.Store(true)
		}
	}
}

func (s *scope) getListView() objects.View {
	if s.view == nil {
		t := s.template
		s.view = t.evaluation.objects.View(func(change objects.Change) {
			t.evaluation.markDirty(func() {
				s.changes.add(change.Key)
				setMember(&t.dirty.scopes, s, true)
				t.dirty.resolve = t.dirty.resolve || change.Key == objects.Key{}
			})
		})
	}
	return s.view
}

func (s *scope) close() {
	s.renderCache.close()
	s.inputs.close()
	s.closeListView()
}

func (s *scope) closeListView() {
	if s.view != nil {
		s.view.Close()
	}
	s.view = nil
	if s.listState != nil {
		s.matchedDefinition, s.matched = nil, nil
	}
}

// renderDefinition returns the definition that the scope's objects share.
func (s *scope) renderDefinition(ctx context.Context, name string) renderResult {
	t := s.template
	r := s.renderCache
	if r == nil {
		r = &t.sharedRender
	}
	return r.get(ctx, t, render.Target{
		Name: name, HasName: t.Name != "" || t.selector != nil, Namespace: s.namespace, HasNamespace: s.namespace != "",
	}, nil)
}

func (s *scope) getOrCreateTarget(key objects.Key, origin targetOrigin) *Target {
	target := s.targets.get(key)
	if target == nil {
		target = newTarget(s, key, origin)
		s.targets.insert(target)
	}
	return target
}

// scopeScan updates the targets of one scope. Scans run in parallel, so each modifies only its own scope.
type scopeScan struct {
	*scope
	previousResult               *Result
	evalErr                      *EvaluationError
	dirtyTargets, removedTargets []*Target
}

func (s *scopeScan) run(ctx context.Context) {
	t := s.template
	s.inputs.refresh(s.scope)
	changes := t.evaluation.takeChanges(&s.changes)
	changes.allDirty = changes.allDirty || s.view == nil || s.result != nil && s.result.State().IsError()
	s.result = nil
	key := objects.Key{Namespace: s.namespace}

	switch {
	case t.Name != "":
		s.dirtyTargets = slices.Collect(s.targets.values())
		return
	case t.selector != nil && (s.namespace != "" || !t.Resource.Namespaced || t.rendersPerObject()):
		s.selectObjects(ctx, changes, s.namespace, nil)
		return
	}

	r := s.renderDefinition(ctx, "")
	if r.skipped {
		s.result = &Result{Finding: &Finding{Key: key, State: Skipped}}
	} else {
		key, s.evalErr = t.resolveObjectKey(r, key)
	}
	switch {
	case r.skipped || s.evalErr != nil:
		s.closeListView()
		s.retainTargets(nil)
	case t.selector != nil:
		s.selectObjects(ctx, changes, key.Namespace, r.secrets)
	case key.Name != "":
		s.closeListView()
		s.retainSingleTarget(key, byName)
	case t.rules != nil:
		s.retainTargets(func(target *Target) bool { return target.origin == bySelector })
		s.selectObjects(ctx, changes, key.Namespace, r.secrets)
	default:
		s.matchObjects(ctx, changes, key.Namespace, r)
	}
}

// retainTargets removes every target for which keep returns false. A nil keep removes all targets.
func (s *scopeScan) retainTargets(keep func(*Target) bool) {
	for target := range s.targets.values() {
		if keep == nil || !keep(target) {
			s.removeTarget(target.key)
		}
	}
}

func (s *scopeScan) retainSingleTarget(key objects.Key, origin targetOrigin) *Target {
	s.retainTargets(func(target *Target) bool { return target.key == key && target.origin == origin })
	target := s.getOrCreateTarget(key, origin)
	s.dirtyTargets = append(s.dirtyTargets, target)
	return target
}

func (s *scopeScan) removeTarget(key objects.Key) {
	if target := s.targets.get(key); target != nil {
		s.targets.remove(target)
		s.removedTargets = append(s.removedTargets, target)
	}
}

// selectObjects creates a target for each object that matches the objectSelector.
func (s *scopeScan) selectObjects(ctx context.Context, changes changeSet, namespace string, secrets *redact.Set) {
	t := s.template
	changes.allDirty = changes.allDirty || namespace != s.listedNamespace || t.evalErrs[objects.Key{Namespace: s.namespace}] != nil
	s.listedNamespace = namespace
	changed, err := changes.readObjects(ctx, s.getListView(), t.Resource, namespace, t.selector)
	if err != nil {
		s.evalErr = newRedactedError(SelectionFailed, err, redact.Union(t.secrets, secrets))
		s.retainTargets(nil)
		return
	}
	if changes.allDirty {
		for target := range s.targets.values() {
			target.listedObject = nil
		}
	}
	for _, change := range changed {
		if change.object == nil {
			s.removeTarget(change.key)
			continue
		}
		target := s.getOrCreateTarget(change.key, bySelector)
		target.listedObject = change.object
		s.dirtyTargets = append(s.dirtyTargets, target)
	}
	if changes.allDirty {
		s.retainTargets(func(target *Target) bool { return target.listedObject != nil })
	}
}

// matchObjects evaluates a template without a name, by finding the objects that match its definition.
func (s *scopeScan) matchObjects(ctx context.Context, changes changeSet, namespace string, r renderResult) {
	t := s.template
	changes.allDirty = changes.allDirty || namespace != s.listedNamespace || r.definition != s.matchedDefinition
	s.listedNamespace, s.matchedDefinition = namespace, r.definition
	f := &Finding{Key: objects.Key{Namespace: namespace}, Definition: r.definition, secrets: r.secrets}

	metadataErr := r.definition.ValidateRequiredMetadata()
	if t.IsMustNotHave() {
		metadataErr = r.definition.ValidateMetadata()
	}
	switch err := s.updateMatches(ctx, changes); {
	case metadataErr != nil:
		// An invalid definition matches nothing, which would make a mustnothave Compliant.
		f = f.withError(ComparisonFailed, metadataErr)
	case err != nil:
		f = f.withError(ReadFailed, err)
	case len(s.matched) == 1 && !t.IsMustNotHave():
		for key, object := range s.matched {
			s.retainSingleTarget(key, byMatch).listedObject = object
		}
		return
	case len(s.matched) > 0 && t.IsMustNotHave():
		if nonExempt := s.splitExemptMatches(); len(nonExempt) > 0 {
			f.State, f.Matched = Present, sortByKey(nonExempt)
			s.result = &Result{Finding: f}
		}
		return
	case len(s.matched) > 0:
		f.State, f.Matched = Matches, sortByKey(s.matched)
	case t.IsMustNotHave():
		f.State = Absent
	case s.hasObjects:
		f.State = Differs
	default:
		f.State = Missing
	}
	if f.State == Differs || f.State == Missing {
		f.Exemption = t.findExemption(f.Key) // Only a pattern for every name matches the empty one.
	}
	s.retainTargets(nil)
	s.result = &Result{Finding: f}
}

func sortByKey(byKey map[objects.Key]*objects.Object) []*objects.Object {
	return slices.SortedFunc(maps.Values(byKey), func(a, b *objects.Object) int { return compareKeys(a.Key, b.Key) })
}

func (s *scopeScan) updateMatches(ctx context.Context, changes changeSet) error {
	t := s.template
	changed, err := changes.readObjects(ctx, s.getListView(), t.Resource, s.listedNamespace, nil)
	if err != nil {
		return err
	}
	schema, err := t.getSchema(ctx, s.matchedDefinition)
	if err != nil {
		return err
	}
	if changes.allDirty {
		s.matched, s.hasObjects = map[objects.Key]*objects.Object{}, false
	}
	fields, shape, removed := s.matchedDefinition.Fields(), t.getMatchedKeys(s.matchedDefinition), false
	for _, change := range changed {
		if change.object != nil && s.matchedDefinition.Matches(change.object.ProjectByShape(fields, shape), schema) {
			s.matched[change.key] = change.object
		} else {
			delete(s.matched, change.key)
		}
		s.hasObjects, removed = s.hasObjects || change.object != nil, removed || change.object == nil
	}
	if removed && len(s.matched) == 0 && !t.IsMustNotHave() {
		remaining, err := s.view.List(ctx, t.Resource, s.listedNamespace, nil)
		s.hasObjects = len(remaining) > 0
		return err
	}
	return nil
}
