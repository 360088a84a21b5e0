package objects

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

// Snapshot is a Source, and a Reader, over objects that never change.
type Snapshot struct {
	resources map[schema.GroupVersionKind]Resource
	tables    map[schema.GroupKind]objectTable
	// labelIndexes are built on first use.
	labelIndexes map[schema.GroupKind]func() map[LabelScope][]*Object
}

// NewSnapshot serves the given kinds and objects. Of two objects with the same kind
// and key, the later one is kept. As on a cluster, an object is found through every
// version of its kind, but it is not converted.
func NewSnapshot(resources []Resource, items []*Object) *Snapshot {
	s := &Snapshot{map[schema.GroupVersionKind]Resource{}, map[schema.GroupKind]objectTable{}, map[schema.GroupKind]func() map[LabelScope][]*Object{}}
	clusterScoped := map[schema.GroupKind]bool{}
	for _, resource := range resources {
		s.resources[resource.GroupVersionKind] = resource
		clusterScoped[resource.GroupKind()] = !resource.Namespaced
	}
	for _, o := range items {
		kind := o.GroupVersionKind().GroupKind()
		if clusterScoped[kind] && o.Namespace != "" {
			clusterScopedCopy := *o
			clusterScopedCopy.Namespace = ""
			o = &clusterScopedCopy
		}
		if s.tables[kind] == nil {
			s.tables[kind] = objectTable{}
			s.labelIndexes[kind] = sync.OnceValue(s.tables[kind].buildLabelIndex)
		}
		s.tables[kind].put(o)
	}
	return s
}

// Resolve implements Reader.
func (s *Snapshot) Resolve(_ context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resource, served := s.resources[kind]
	if !served {
		return Resource{}, apierror.UnknownKindError{GroupVersionKind: kind}
	}
	return resource, nil
}

// Get implements Reader.
func (s *Snapshot) Get(_ context.Context, resource Resource, key Key) (*Object, error) {
	return s.tables[resource.GroupKind()].get(resource.normalizeKey(key)), nil
}

// List implements Reader.
func (s *Snapshot) List(_ context.Context, resource Resource, namespace string, selector labels.Selector) ([]*Object, error) {
	var found []*Object
	kind, listScope := resource.GroupKind(), resource.normalizeKey(Key{Namespace: namespace})
	if getIndex := s.labelIndexes[kind]; getIndex != nil {
		for _, labelScope := range FindSelectorScopes(listScope.Namespace, selector) {
			if labelScope.Label == "" {
				found = slices.AppendSeq(found, s.tables[kind].iterateScope(listScope))
			} else {
				found = append(found, getIndex()[labelScope]...)
			}
		}
	}
	found = slices.DeleteFunc(found, func(o *Object) bool { return !o.matchesSelector(selector) })
	sortByKey(found)
	return found, nil
}

// View implements Source. The callback is never called.
func (s *Snapshot) View(func(Change)) View { return staticView{s} }

// StartWatches implements Source.
func (s *Snapshot) StartWatches() {}

// NewStaticView returns a View of r, whose objects must never change.
func NewStaticView(r Reader) View { return staticView{r} }

type staticView struct{ Reader }

func (staticView) RegisterKeys(Resource, ...Key) {}
func (staticView) ReleaseUnused()                {}
func (staticView) Close()                        {}
