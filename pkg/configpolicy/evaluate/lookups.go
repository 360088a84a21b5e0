package evaluate

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// lookupSet holds the keys that one rendering looked up, by kind. An empty name or namespace is a wildcard.
// Label selectors are ignored, because a write can change an object's labels.
type lookupSet map[schema.GroupKind]sets.Set[objects.Key]

// recordLookups wraps reader to record its reads in *destination. Only prevention uses them, so other policies get reader itself.
func (e *Evaluation) recordLookups(reader objects.Reader, destination *lookupSet) objects.Reader {
	if e.policy.Spec.Prevent == "" {
		return reader
	}
	*destination = lookupSet{}
	return lookupRecorder{reader, *destination}
}

// lookupRecorder belongs to one rendering, and is not safe for concurrent use.
type lookupRecorder struct {
	objects.Reader
	lookups lookupSet
}

func (r lookupRecorder) recordLookup(resource objects.Resource, key objects.Key) {
	keys := r.lookups[resource.GroupKind()]
	setMember(&keys, key, true)
	r.lookups[resource.GroupKind()] = keys
}

func (r lookupRecorder) Get(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	r.recordLookup(resource, key)
	return r.Reader.Get(ctx, resource, key)
}

func (r lookupRecorder) List(
	ctx context.Context, resource objects.Resource, namespace string, selector labels.Selector,
) ([]*objects.Object, error) {
	r.recordLookup(resource, objects.Key{Namespace: namespace})
	return r.Reader.List(ctx, resource, namespace, selector)
}

// overlapsConstraint reports whether a lookup could return an object that constraint applies to, outside the exempt namespaces.
func (l lookupSet) overlapsConstraint(constraint Constraint, isExempt func(namespace string) bool) bool {
	overlaps := func(a, b string) bool { return a == "" || b == "" || a == b }
	for key := range l[constraint.Resource.GroupKind()] {
		if !overlaps(key.Name, constraint.Key.Name) || !overlaps(key.Namespace, constraint.Key.Namespace) {
			continue
		}
		// A namespace's labels can change at any time, so only its name can exclude it.
		if key.Namespace == "" || !isExempt(key.Namespace) && (constraint.Namespaces == nil || allowsName(constraint.Namespaces, key.Namespace)) {
			return true
		}
	}
	return false
}
