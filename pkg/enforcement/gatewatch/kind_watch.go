package gatewatch

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// control is a compiled window or exemption.
type control interface {
	Selects(policy gate.Policy) bool
	NextChange(now time.Time) time.Time
}

// statusBuilder returns the status of compiled at now, and whether it is invalid.
type statusBuilder[T control] func(compiled T, generation int64, now time.Time) (status any, isInvalid bool)

type entry[T control] struct {
	object     *objects.Object
	compiled   T
	nextChange time.Time
	isInvalid  bool
}

// kindWatch holds the objects of one kind. Only its own goroutine modifies it.
type kindWatch[T control] struct {
	resource    objects.Resource
	decode      func(*objects.Object) T
	buildStatus statusBuilder[T]
	view        objects.View
	changed     chan struct{}

	entries map[string]entry[T]
	readErr error
	hasRead bool
}

func newKindWatch[T control](
	source objects.Source, resource objects.Resource, decode func(*objects.Object) T, buildStatus statusBuilder[T],
) *kindWatch[T] {
	k := &kindWatch[T]{resource: resource, decode: decode, buildStatus: buildStatus, changed: make(chan struct{}, 1)}
	k.view = source.View(func(objects.Change) {
		select {
		case k.changed <- struct{}{}:
		default:
		}
	})
	return k
}

// listObjects returns no objects and no error if the kind is not served.
func (k *kindWatch[T]) listObjects(ctx context.Context) ([]*objects.Object, error) {
	defer k.view.ReleaseUnused()
	// The CRD's watch reports a later installation without a request. A list or discovery would have to be polled.
	crd, err := k.view.Get(ctx, objects.CRDs, objects.Key{Name: k.resource.Plural + "." + k.resource.Group})
	switch {
	case err != nil:
		if _, err := k.view.Resolve(ctx, k.resource.GroupVersionKind); apierror.IsUnknownKind(err) {
			return nil, nil
		}
	case !isVersionServed(crd, k.resource.Version):
		return nil, nil
	}
	items, err := k.view.List(ctx, k.resource, "", nil)
	// A new CRD is established shortly before it is served. But objects that existed cannot have been removed while their CRD remains.
	contradictsCRD := crd != nil && !crd.Deleting && len(k.entries) > 0
	if apierror.IsNotServed(err) && !contradictsCRD {
		return nil, nil
	}
	return items, err
}

// isVersionServed reports whether crd, which may be nil, is established and serves version.
func isVersionServed(crd *objects.Object, version string) bool {
	return crd != nil && crd.Field(`status.conditions.#(type=="Established").status`).Str == "True" &&
		crd.Field(`spec.versions.#(name=="`+version+`").served`).Bool()
}

// kindUpdate is the difference between a kindWatch and the result of a read.
type kindUpdate[T control] struct {
	entries      map[string]entry[T]
	readErr      error
	errorChanged bool
	// changed holds the old and the new version of each control that was added, edited or deleted, or had a transition.
	changed      []T
	statusWrites []statusWrite
	invalidCount int
	nextChange   time.Time
}

// computeUpdate compiles only the objects whose spec has changed. After a failed read it keeps the previous objects,
// so that exempt objects do not become violations.
func (k *kindWatch[T]) computeUpdate(items []*objects.Object, err error, now time.Time) kindUpdate[T] {
	update := kindUpdate[T]{entries: make(map[string]entry[T], len(items))}
	if err != nil {
		update.readErr = k.summarizeError(err)
		for _, previous := range k.entries {
			items = append(items, previous.object)
		}
	}
	update.errorChanged = fmt.Sprint(update.readErr) != fmt.Sprint(k.readErr)
	for _, object := range items {
		current := k.updateEntry(&update, object, now)
		update.entries[object.Name] = current
		update.nextChange = gate.SelectEarlier(update.nextChange, current.nextChange)
		if current.isInvalid {
			update.invalidCount++
		}
	}
	for name, previous := range k.entries {
		if _, exists := update.entries[name]; !exists {
			update.changed = append(update.changed, previous.compiled)
			update.statusWrites = append(update.statusWrites, statusWrite{key: statusKey{k.resource, name}, isNew: true})
		}
	}
	return update
}

// updateEntry returns the entry of object at now, and adds its changes to update.
func (k *kindWatch[T]) updateEntry(update *kindUpdate[T], object *objects.Object, now time.Time) entry[T] {
	current, existed := k.entries[object.Name]
	isEdited := !existed || current.object.UID != object.UID || current.object.Generation != object.Generation
	if isEdited {
		if existed {
			update.changed = append(update.changed, current.compiled)
		}
		current.compiled = k.decode(object)
	}
	hasChanged := isEdited || !current.nextChange.IsZero() && !now.Before(current.nextChange)
	if hasChanged {
		update.changed = append(update.changed, current.compiled)
		current.nextChange = current.compiled.NextChange(now)
	}
	if hasChanged || current.object != object {
		write := statusWrite{key: statusKey{k.resource, object.Name}, object: object, isNew: hasChanged}
		write.status, current.isInvalid = k.buildStatus(current.compiled, object.Generation, now)
		update.statusWrites = append(update.statusWrites, write)
	}
	current.object = object
	return current
}

// summarizeError returns a short and stable error for compliance messages. The log has the original one.
func (k *kindWatch[T]) summarizeError(err error) error {
	if reason := apierrors.ReasonForError(err); reason != "" {
		return fmt.Errorf("%ss cannot be read (%s)", k.resource.Kind, reason)
	}
	return fmt.Errorf("%ss cannot be read", k.resource.Kind)
}

func (k *kindWatch[T]) apply(update kindUpdate[T]) {
	k.entries, k.readErr, k.hasRead = update.entries, update.readErr, true
}

func (k *kindWatch[T]) listControls() []T {
	controls := make([]T, 0, len(k.entries))
	for _, current := range k.entries {
		controls = append(controls, current.compiled)
	}
	return controls
}
