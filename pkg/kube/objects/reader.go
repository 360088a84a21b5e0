// Package objects reads Kubernetes objects, from a live cluster or from files,
// and notifies each reader when an object that it read has changed.
package objects

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is a kind together with its discovery information.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
	Watchable  bool
}

// Key names an object within its kind. Namespace is empty for a cluster-scoped kind.
type Key struct{ Namespace, Name string }

// String returns "namespace/name", or the name alone.
func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// Reader reads objects. An error always means "unknown", never "absent".
type Reader interface {
	// Resolve returns the Resource that serves kind, or an apierror.UnknownKindError.
	Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error)
	// Get returns nil for an object that is known to be absent.
	Get(ctx context.Context, resource Resource, key Key) (*Object, error)
	// List returns objects sorted by namespace and name. An empty namespace
	// means all of them, and a nil selector matches everything.
	List(ctx context.Context, resource Resource, namespace string, selector labels.Selector) ([]*Object, error)
}

// Change notifies a View that the result of one of its reads is out of date.
type Change struct {
	Resource Resource
	// Key is the object that was added, modified or deleted. It is zero if any read
	// of the kind may be affected, as when reads start to fail or recover.
	Key Key
}

// View is a Reader that records its reads, including misses and failed reads,
// and reports each Change that affects them. It is safe for concurrent use.
//
// A Get of an object that one of the view's Lists covers records nothing
// more, so a Get in response to a Change is cheap.
type View interface {
	Reader
	// RegisterKeys records future reads without blocking or sending a request, so that
	// the source can select one watch for many of them. A key without a name
	// registers an unfiltered List of its namespace.
	RegisterKeys(resource Resource, keys ...Key)
	// ReleaseUnused releases the keys that were not read or registered since the previous call.
	ReleaseUnused()
	// Close releases all keys. The view may be used again afterwards.
	Close()
}

// Source provides views of a set of objects.
type Source interface {
	// View returns a new view, which is cheap. onChange may be called from any goroutine,
	// possibly with the source's locks held: it must not block and must not call the source.
	View(onChange func(Change)) View
	// StartWatches starts the watches for all registered keys, and does not wait for them to sync.
	StartWatches()
}
