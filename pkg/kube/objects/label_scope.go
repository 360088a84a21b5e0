package objects

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
)

// LabelScope is an index key for the objects of a namespace that have a label with a value.
// An empty Namespace means all namespaces, and an empty Label means any labels.
type LabelScope struct{ Namespace, Label, Value string }

// FindSelectorScopes returns disjoint scopes that together contain every object of namespace that selector matches.
func FindSelectorScopes(namespace string, selector labels.Selector) []LabelScope {
	var requirements labels.Requirements
	if selector != nil {
		requirements, _ = selector.Requirements()
	}
	for _, requirement := range requirements {
		operator := requirement.Operator()
		if operator != selection.Equals && operator != selection.DoubleEquals && operator != selection.In {
			continue
		}
		var scopes []LabelScope
		for value := range requirement.Values() {
			scopes = append(scopes, LabelScope{namespace, requirement.Key(), value})
		}
		return scopes
	}
	return []LabelScope{{Namespace: namespace}}
}

// ListObjectScopes returns the scopes that contain any of the versions of an object in namespace. A version may be nil.
func ListObjectScopes(namespace string, versions ...*Object) sets.Set[LabelScope] {
	scopes := sets.New(LabelScope{}, LabelScope{Namespace: namespace})
	for _, version := range versions {
		if version == nil {
			continue
		}
		for label, value := range version.Labels() {
			scopes.Insert(LabelScope{"", label, value}, LabelScope{namespace, label, value})
		}
	}
	return scopes
}

func (t objectTable) buildLabelIndex() map[LabelScope][]*Object {
	index := map[LabelScope][]*Object{}
	for o := range t.iterateScope(Key{}) {
		for labelScope := range ListObjectScopes(o.Namespace, o) {
			index[labelScope] = append(index[labelScope], o)
		}
	}
	return index
}
