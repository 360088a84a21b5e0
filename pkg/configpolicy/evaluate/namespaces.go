package evaluate

import (
	"context"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// namespaceSelection tracks the namespaces that match a policy's namespaceSelector.
type namespaceSelection struct {
	evaluation      *Evaluation
	spec            v1.NamespaceSelector
	labels          labels.Selector
	dropTerminating bool
	invalid         bool
	view            objects.View

	names    sets.Set[string]
	err      error
	revision uint64

	changes changeSet
}

func newNamespaceSelection(e *Evaluation) *namespaceSelection {
	spec := e.policy.Spec.NamespaceSelector
	s := &namespaceSelection{evaluation: e, spec: spec, changes: changeSet{allDirty: true}}
	s.view = e.objects.View(s.handleChange)
	s.dropTerminating = spec.TerminatingInclusion == "Never" ||
		spec.TerminatingInclusion != "IfMatch" && e.cluster.DropTerminatingNamespaces
	s.labels, s.err = compileNamespaceSelector(spec)
	s.invalid = s.err != nil
	return s
}

func compileNamespaceSelector(spec v1.NamespaceSelector) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(
		&metav1.LabelSelector{MatchLabels: spec.MatchLabels, MatchExpressions: spec.MatchExpressions})
	if err != nil {
		return nil, fmt.Errorf("error parsing namespace LabelSelector: %w", err)
	}
	for i, pattern := range slices.Concat(spec.Include, spec.Exclude) {
		if _, err := path.Match(pattern, ""); err != nil {
			list := "include"
			if i >= len(spec.Include) {
				list = "exclude"
			}
			return nil, fmt.Errorf("error parsing '%s' pattern '%s': %w", list, pattern, err)
		}
	}
	return selector, nil
}

func (s *namespaceSelection) handleChange(change objects.Change) {
	s.evaluation.markDirty(func() { s.changes.add(change.Key) })
}

func (s *namespaceSelection) isSelected(namespace *objects.Object) bool {
	return namespace != nil && (!namespace.Deleting || !s.dropTerminating) && allowsName(&s.spec, namespace.Name)
}

func allowsName(selector *v1.NamespaceSelector, name string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	return (len(selector.Include) == 0 || slices.ContainsFunc(selector.Include, matches)) && !slices.ContainsFunc(selector.Exclude, matches)
}

func (s *namespaceSelection) refresh(ctx context.Context) {
	if s.invalid || s.spec.IsEmpty() {
		return
	}
	changes := s.evaluation.takeChanges(&s.changes)
	if changes.isEmpty() {
		return
	}
	changes.allDirty = changes.allDirty || s.err != nil
	changed, err := changes.readObjects(ctx, s.view, objects.Namespaces, "", s.labels)
	if err != nil || s.err != nil {
		s.revision++
	}
	s.err = err
	if err != nil {
		return
	}
	previousNames := s.names
	if changes.allDirty {
		s.names = make(sets.Set[string], len(changed))
	}
	selectionChanged := false
	for _, change := range changed {
		wasSelected := s.names.Has(change.key.Name)
		isSelected := s.isSelected(change.object)
		if isSelected {
			s.names.Insert(change.key.Name)
		} else {
			s.names.Delete(change.key.Name)
		}
		selectionChanged = selectionChanged || isSelected != wasSelected
	}
	if changes.allDirty {
		selectionChanged = !previousNames.Equal(s.names)
	}
	if selectionChanged {
		s.revision++
	}
}
