package dryrun

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// overlayStore holds the writes planned so far and overlays them on a source, so that the
// consequences of a write are planned too. It sends only dry runs to the server.
type overlayStore struct {
	// live is nil offline.
	live *objects.Store

	mu sync.Mutex
	// written holds the planned objects: nil if deleted.
	written map[remediate.ID]*objects.Object
	// writtenByScope indexes written by every scope that an object has been in.
	writtenByScope map[listID]sets.Set[remediate.ID]
	// plannedCreates holds the objects that the plan creates or recreates, which the server does not have.
	plannedCreates sets.Set[remediate.ID]
	// plannedKinds are the kinds that planned CRDs would add.
	plannedKinds map[schema.GroupVersionKind]objects.Resource
	// readers are keyed by an object, or by a kind that was not served.
	readers map[remediate.ID]sets.Set[*overlayView]
	// listReaders are keyed by label too, so that a write notifies only the lists that it can affect.
	listReaders map[listID]sets.Set[*overlayView]
}

// listID identifies the objects that a list request can return.
type listID struct {
	kind  schema.GroupKind
	scope objects.LabelScope
}

func insertIntoIndex[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key] == nil {
		index[key] = sets.New[V]()
	}
	index[key].Insert(value)
}

func newOverlayStore(live *objects.Store) *overlayStore {
	return &overlayStore{
		live: live, written: map[remediate.ID]*objects.Object{}, plannedCreates: sets.New[remediate.ID](),
		writtenByScope: map[listID]sets.Set[remediate.ID]{}, listReaders: map[listID]sets.Set[*overlayView]{},
		plannedKinds: map[schema.GroupVersionKind]objects.Resource{}, readers: map[remediate.ID]sets.Set[*overlayView]{},
	}
}

func newObjectID(resource objects.Resource, key objects.Key) remediate.ID {
	if !resource.Namespaced {
		key.Namespace = ""
	}
	return remediate.ID{GroupKind: resource.GroupKind(), Key: key}
}

// newUnservedKindID returns the key in readers for a kind that is not served. "/" is not a valid object name.
func newUnservedKindID(kind schema.GroupKind) remediate.ID {
	return remediate.ID{GroupKind: kind, Name: "/"}
}

// recordWrite replaces previous with o, either of which may be nil, and notifies the views that read it. It returns the stored object.
func (s *overlayStore) recordWrite(resource objects.Resource, key objects.Key, previous, o *objects.Object, created bool) *objects.Object {
	o = s.assignResourceVersion(o)
	id, kind := newObjectID(resource, key), resource.GroupKind()
	s.mu.Lock()
	defer s.mu.Unlock()
	scopes := objects.ListObjectScopes(id.Namespace, previous, s.written[id], o)
	s.written[id] = o
	if created {
		s.plannedCreates.Insert(id)
	}

	notifyReaders := func(views sets.Set[*overlayView], change objects.Change) {
		for view := range views {
			if !view.closed {
				view.onChange(change)
			}
		}
	}
	change := objects.Change{Resource: resource, Key: id.Key}
	notifyReaders(s.readers[id], change)
	for scope := range scopes {
		insertIntoIndex(s.writtenByScope, listID{kind, scope}, id)
		notifyReaders(s.listReaders[listID{kind, scope}], change)
	}
	if o != nil && created && kind == objects.CRDs.GroupKind() {
		for _, defined := range manifests.ListCRDResources(o) {
			s.plannedKinds[defined.GroupVersionKind] = defined
			notifyReaders(s.readers[newUnservedKindID(defined.GroupKind())], objects.Change{Resource: defined})
		}
	}
	return o
}

// assignResourceVersion compensates for a dry run assigning no new resourceVersion. A patch needs
// one in the content, and Object.ResourceVersion must be empty so that no cached finding is reused.
func (s *overlayStore) assignResourceVersion(o *objects.Object) *objects.Object {
	if o == nil {
		return nil
	}
	stored := new(*o)
	if s.live != nil && o.Field("metadata.resourceVersion").Str == "" {
		content := o.Content()
		if metadata, isMap := content["metadata"].(map[string]any); isMap {
			metadata["resourceVersion"] = "0"
		}
		stored, _ = objects.FromContent(content) // It was decoded from JSON.
		stored.Deleting = o.Deleting
	}
	stored.ResourceVersion = ""
	return stored
}

func (s *overlayStore) isPlannedCreate(resource objects.Resource, key objects.Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plannedCreates.Has(newObjectID(resource, key))
}

// findPlannedKind returns the resource for a kind that the live cluster serves only after a planned CRD.
func (s *overlayStore) findPlannedKind(kind schema.GroupVersionKind) (objects.Resource, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	resource, planned := s.plannedKinds[kind]
	return resource, planned && s.live != nil
}

// canDryRun reports whether the server can validate a write: its kind, namespace and object depend on no planned create.
func (s *overlayStore) canDryRun(resource objects.Resource, key objects.Key) bool {
	_, newKind := s.findPlannedKind(resource.GroupVersionKind)
	newNamespace := s.isPlannedCreate(objects.Namespaces, objects.Key{Name: key.Namespace})
	return s.live != nil && !newKind && !newNamespace && !s.isPlannedCreate(resource, key)
}

func (s *overlayStore) getWritten(resource objects.Resource, key objects.Key) (o *objects.Object, written bool) {
	id := newObjectID(resource, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	o, written = s.written[id]
	return o, written
}

// wrapSource returns source with the planned writes applied.
func (s *overlayStore) wrapSource(source objects.Source) objects.Source {
	return overlaySource{source, s}
}

type overlaySource struct {
	objects.Source
	overlay *overlayStore
}

// View does not forward the changes of a live cluster: a plan describes one point in time.
func (s overlaySource) View(onChange func(objects.Change)) objects.View {
	return &overlayView{View: s.Source.View(nil), overlay: s.overlay, onChange: onChange}
}

type overlayView struct {
	objects.View
	overlay  *overlayStore
	onChange func(objects.Change)
	closed   bool // guarded by overlay.mu
}

func (v *overlayView) recordRead(id remediate.ID) {
	overlay := v.overlay
	overlay.mu.Lock()
	defer overlay.mu.Unlock()
	v.closed = v.onChange == nil
	insertIntoIndex(overlay.readers, id, v)
}

func (v *overlayView) Close() {
	v.View.Close()
	v.overlay.mu.Lock()
	defer v.overlay.mu.Unlock()
	v.closed = true
}

func (v *overlayView) RegisterKeys(resource objects.Resource, keys ...objects.Key) {
	if _, planned := v.overlay.findPlannedKind(resource.GroupVersionKind); !planned {
		v.View.RegisterKeys(resource, keys...)
	}
}

func (v *overlayView) Resolve(ctx context.Context, kind schema.GroupVersionKind) (objects.Resource, error) {
	if resource, planned := v.overlay.findPlannedKind(kind); planned {
		return resource, nil
	}
	resource, err := v.View.Resolve(ctx, kind)
	if apierror.IsUnknownKind(err) {
		v.recordRead(newUnservedKindID(kind.GroupKind()))
	}
	return resource, err
}

func (v *overlayView) Get(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	v.recordRead(newObjectID(resource, key))
	o, written := v.overlay.getWritten(resource, key)
	if _, planned := v.overlay.findPlannedKind(resource.GroupVersionKind); written || planned {
		return o, nil
	}
	return v.View.Get(ctx, resource, key)
}

func (v *overlayView) List(
	ctx context.Context, resource objects.Resource, namespace string, selector labels.Selector,
) (list []*objects.Object, err error) {
	overlay, kind := v.overlay, resource.GroupKind()
	if _, planned := overlay.findPlannedKind(resource.GroupVersionKind); !planned {
		list, err = v.View.List(ctx, resource, namespace, selector)
	}
	scopes := objects.FindSelectorScopes(newObjectID(resource, objects.Key{Namespace: namespace}).Namespace, selector)
	overlay.mu.Lock()
	defer overlay.mu.Unlock()
	v.closed = v.onChange == nil
	writtenIDs := sets.New[remediate.ID]()
	for _, scope := range scopes {
		insertIntoIndex(overlay.listReaders, listID{kind, scope}, v)
		maps.Copy(writtenIDs, overlay.writtenByScope[listID{kind, scope}])
	}
	if err != nil {
		return nil, err
	}
	list = slices.DeleteFunc(slices.Clone(list), func(o *objects.Object) bool {
		_, replaced := overlay.written[newObjectID(resource, o.Key)]
		return replaced
	})
	for id := range writtenIDs {
		if o := overlay.written[id]; o != nil && (selector == nil || selector.Matches(o.Labels())) {
			list = append(list, o)
		}
	}
	slices.SortFunc(list, func(a, b *objects.Object) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return list, nil
}
