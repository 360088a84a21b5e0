package dryrun

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

var dryRun = objects.WriteOptions{DryRun: true}

// Write implements objects.Writer. It validates a create or delete with a dry run if the server can do that,
// and stores the result in the overlay. For an update or patch it stores request.Expected, which must be set.
func (s *overlayStore) Write(ctx context.Context, request objects.WriteRequest) (*objects.Object, error) {
	var result *objects.Object
	var err error
	switch request.Verb {
	case objects.VerbCreate:
		result, err = s.simulateCreate(ctx, request)
	case objects.VerbUpdate, objects.VerbPatch:
		result = copyWithDeleting(request.Expected, request.Live.Deleting)
	case objects.VerbDelete:
		result, err = s.simulateDelete(ctx, request.Resource, request.Live)
	default:
		err = fmt.Errorf("unsupported verb %q for %s %s", request.Verb, request.Resource.Kind, request.Key)
	}
	if err != nil || request.Options.DryRun {
		return result, err
	}
	return s.recordWrite(request.Resource, request.Key, request.Live, result, request.Verb == objects.VerbCreate), nil
}

// simulateCreate returns the object that request would create. The server may still have an object with that name, which
// an earlier step deletes. It checks the name last, so its AlreadyExists means that all other validation passed.
func (s *overlayStore) simulateCreate(ctx context.Context, request objects.WriteRequest) (*objects.Object, error) {
	resource := request.Resource
	if existing, _ := s.getWritten(resource, request.Key); existing != nil && existing.Deleting {
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{Group: resource.Group, Resource: resource.Plural}, request.Key.Name)
	}
	created, err := s.Create(ctx, resource, request.Key.Namespace, request.Content, dryRun)
	if !apierrors.IsAlreadyExists(err) {
		return created, err
	}
	created, err = objects.FromContent(request.Content)
	if err != nil {
		return nil, err
	}
	return manifests.ToStoredForm(created, resource)
}

// simulateDelete returns a terminating copy of live if a finalizer or grace period would keep it, and otherwise nil.
func (s *overlayStore) simulateDelete(ctx context.Context, resource objects.Resource, live *objects.Object) (*objects.Object, error) {
	delayed := len(live.Finalizers()) > 0
	if s.canDryRun(resource, live.Key) {
		remaining, err := s.live.Delete(ctx, resource, live.Key, metav1.Preconditions{UID: &live.UID}, dryRun)
		if err != nil {
			return nil, err
		}
		delayed = remaining != nil
	}
	if !delayed {
		return nil, nil
	}
	return copyWithDeleting(live, true), nil
}

// copyWithDeleting sets Object.Deleting but not metadata.deletionTimestamp, which the server would reject in a dry-run update.
func copyWithDeleting(o *objects.Object, deleting bool) *objects.Object {
	result := *o
	result.Deleting = deleting
	return &result
}

// Create implements evaluate.Server.
func (s *overlayStore) Create(
	ctx context.Context, resource objects.Resource, namespace string, content map[string]any, _ objects.WriteOptions,
) (*objects.Object, error) {
	o, err := objects.FromContent(content)
	if err != nil {
		return nil, err
	}
	namespaceObject, written := s.getWritten(objects.Namespaces, objects.Key{Name: namespace})
	if written && (namespaceObject == nil || namespaceObject.Deleting) {
		return nil, fmt.Errorf("an earlier step deletes the namespace %s", namespace)
	}
	if s.canDryRun(resource, o.Key) {
		return s.live.Create(ctx, resource, namespace, content, dryRun)
	}
	if o.Name == "" {
		o.Name = o.Field("metadata.generateName").Str
	}
	return manifests.ToStoredForm(o, resource)
}

// Update implements evaluate.Server.
func (s *overlayStore) Update(
	ctx context.Context, resource objects.Resource, key objects.Key, content map[string]any, _ objects.WriteOptions,
) (*objects.Object, error) {
	if !s.canDryRun(resource, key) {
		return objects.FromContent(content)
	}
	return s.live.Update(ctx, resource, key, content, dryRun)
}

// Patch implements evaluate.Server. It is called only after the API server returned Conflict for Update.
func (s *overlayStore) Patch(
	ctx context.Context, resource objects.Resource, key objects.Key, mergePatch []byte, _ objects.WriteOptions,
) (*objects.Object, error) {
	return s.live.Patch(ctx, resource, key, mergePatch, dryRun)
}

// Fetch implements evaluate.Server.
func (s *overlayStore) Fetch(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	if o, written := s.getWritten(resource, key); written || s.live == nil {
		return o, nil
	}
	return s.live.Fetch(ctx, resource, key)
}
