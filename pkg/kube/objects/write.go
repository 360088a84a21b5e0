package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

// FieldManager is the agent's field manager name.
const FieldManager = "policy-agent"

// WriteOptions configures a write. The zero value is a persisted, strictly validated write by FieldManager.
type WriteOptions struct {
	DryRun       bool
	FieldManager string
	// Subresource applies to Update and Patch.
	Subresource string
	// IgnoreUnknownFields makes the server drop unknown fields instead of rejecting them.
	IgnoreUnknownFields bool
}

// Fetch reads an object from the server and updates the cache with the response. It returns nil if the object is absent.
func (s *Store) Fetch(ctx context.Context, resource Resource, key Key) (*Object, error) {
	key = resource.normalizeKey(key)
	if err := resource.validateKey(key); err != nil || !isAddressable(key.Namespace, key.Name) {
		return nil, err
	}
	call := s.beginRequest(resource, key)
	o, err := s.client.get(ctx, resource, key)
	switch {
	case err != nil:
		err = call.recordError(err)
	case o == nil:
		call.recordAbsence()
	default:
		call.recordObject(o)
	}
	return o, err
}

// Create creates an object. Like every write except a dry run, it updates the
// cache and notifies the affected views before it returns.
func (s *Store) Create(
	ctx context.Context, resource Resource, namespace string, content map[string]any, options WriteOptions,
) (*Object, error) {
	if resource.Namespaced && namespace == "" {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the %s has no namespace", resource.Kind))
	}
	options.Subresource = ""
	return s.writeContent(ctx, s.client.rest.Post(), resource, Key{Namespace: namespace}, content, options)
}

// Update replaces an object.
func (s *Store) Update(ctx context.Context, resource Resource, key Key, content map[string]any, options WriteOptions) (*Object, error) {
	if err := resource.validateKey(key); err != nil {
		return nil, err
	}
	return s.writeContent(ctx, s.client.rest.Put(), resource, key, content, options)
}

// Patch applies a JSON merge patch.
func (s *Store) Patch(ctx context.Context, resource Resource, key Key, mergePatch []byte, options WriteOptions) (*Object, error) {
	if err := resource.validateKey(key); err != nil {
		return nil, err
	}
	return s.sendWrite(ctx, s.client.rest.Patch(types.MergePatchType).Body(mergePatch), resource, key, options)
}

// PatchWithOptimisticLock applies changes as a merge patch. It returns a Conflict error if object.ResourceVersion is stale.
func (s *Store) PatchWithOptimisticLock(
	ctx context.Context, resource Resource, object *Object, changes map[string]any, options WriteOptions,
) (*Object, error) {
	patch, metadata := map[string]any{}, map[string]any{}
	changedMetadata, _ := changes["metadata"].(map[string]any)
	maps.Copy(patch, changes)
	maps.Copy(metadata, changedMetadata)
	patch["metadata"], metadata["resourceVersion"] = metadata, object.ResourceVersion
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return s.Patch(ctx, resource, object.Key, body, options)
}

// SetFinalizer adds the finalizer name if present is true, and otherwise removes it. It sends no request if nothing changes.
func (s *Store) SetFinalizer(
	ctx context.Context, resource Resource, object *Object, name string, present bool, options WriteOptions,
) (*Object, error) {
	finalizers := object.Finalizers()
	if slices.Contains(finalizers, name) == present {
		return object, nil
	}
	if present {
		finalizers = append(finalizers, name)
	} else {
		finalizers = slices.DeleteFunc(finalizers, func(other string) bool { return other == name })
	}
	return s.PatchWithOptimisticLock(ctx, resource, object, map[string]any{"metadata": map[string]any{"finalizers": finalizers}}, options)
}

func (s *Store) writeContent(
	ctx context.Context, request *rest.Request, resource Resource, key Key, content map[string]any, options WriteOptions,
) (*Object, error) {
	if err := setBody(request, content); err != nil {
		return nil, err
	}
	return s.sendWrite(ctx, request, resource, key, options)
}

func setBody(request *rest.Request, content any) error {
	body, err := json.Marshal(content)
	request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	return err
}

func (s *Store) sendWrite(ctx context.Context, request *rest.Request, resource Resource, key Key, options WriteOptions) (*Object, error) {
	validation := metav1.FieldValidationStrict
	if options.IgnoreUnknownFields {
		validation = metav1.FieldValidationIgnore
	}
	request.Param("fieldValidation", validation).Param("fieldManager", cmp.Or(options.FieldManager, FieldManager))
	if options.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	call := s.beginRequest(resource, resource.normalizeKey(key))
	o, err := call.send(ctx, request, options.Subresource)
	if err != nil || options.DryRun || o.GroupVersionKind() != resource.GroupVersionKind {
		return o, err
	}
	if o.Deleting && !isDeletionPending(o) {
		call.recordDeletion(o.UID) // The write removed the last finalizer.
	} else {
		call.recordObject(o)
	}
	if resource.Group == "apiextensions.k8s.io" {
		s.discovery.invalidateMisses()
	}
	return o, nil
}

// Delete deletes the object that has preconditions.UID, which is required.
// remaining is the object if a finalizer or a grace period delays its deletion.
func (s *Store) Delete(
	ctx context.Context, resource Resource, key Key, preconditions metav1.Preconditions, options WriteOptions,
) (remaining *Object, err error) {
	if preconditions.UID == nil || *preconditions.UID == "" {
		return nil, fmt.Errorf("cannot delete %s %s without a UID precondition", resource.Kind, key)
	}
	if err := resource.validateKey(key); err != nil {
		return nil, err
	}
	body := metav1.DeleteOptions{
		APIVersion: "v1", Kind: "DeleteOptions", Preconditions: &preconditions,
		// The default for a Job or a ReplicationController is to orphan its Pods.
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	if options.DryRun {
		body.DryRun = []string{metav1.DryRunAll}
	}
	request := s.client.rest.Delete()
	if err := setBody(request, body); err != nil {
		return nil, err
	}
	call := s.beginRequest(resource, resource.normalizeKey(key))
	response, err := call.send(ctx, request, "")
	switch {
	case err != nil:
		return nil, err
	case isDeletionPending(response):
		if !options.DryRun {
			call.recordObject(response)
		}
		return response, nil
	case options.DryRun:
		return nil, nil
	case response.UID == *preconditions.UID || response.Field("details.uid").Str == string(*preconditions.UID):
		call.recordDeletion(*preconditions.UID)
		return nil, nil
	}
	// An aggregated API may report success for a deletion that has only begun.
	remaining, err = s.Fetch(ctx, resource, key)
	if remaining != nil && remaining.UID != *preconditions.UID {
		return nil, nil
	}
	return remaining, err
}

// isDeletionPending reports whether a finalizer or a grace period delays the deletion of o.
func isDeletionPending(o *Object) bool {
	return o.Deleting && (len(o.Finalizers()) > 0 ||
		o.Field("metadata.deletionGracePeriodSeconds").Int() > 0 ||
		o.Field("spec.finalizers.#").Int() > 0) // Namespace finalizers
}

// objectRequest is a request for one object, whose response updates the cache.
type objectRequest struct {
	store           *Store
	resource        Resource
	key             Key
	requestSequence sequenceNumber
	cachedUIDs      []types.UID // the UIDs cached under key when the request started
}

func (s *Store) beginRequest(resource Resource, key Key) objectRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.directlyAccessed.Insert(resource.GroupKind())
	c := objectRequest{store: s, resource: resource, key: key, requestSequence: s.incrementSequence()}
	if rc := s.caches[resource]; rc != nil {
		for inf := range rc.findCoveringInformers(key) {
			if o := inf.table.get(key); o != nil {
				c.cachedUIDs = append(c.cachedUIDs, o.UID)
			}
		}
	}
	return c
}

func (r objectRequest) send(ctx context.Context, request *rest.Request, subresource string) (*Object, error) {
	if !isAddressable(r.key.Namespace, r.key.Name, subresource) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf(
			`invalid name or namespace in %q: neither may be "." or "..", or contain "/" or "%%"`, r.key))
	}
	var body []byte
	var err error
	interceptWrite(ctx, r.resource.GroupKind(), func() {
		body, err = sendRequest(ctx, setRequestPath(request, r.resource, r.key, subresource), requestTimeout)
	})
	if err != nil {
		// For a custom resource, a missing subresource returns the same NotFound as a missing object.
		if subresource == "" {
			err = r.recordError(err)
		}
		return nil, err
	}
	return Parse(r.resource.GroupVersionKind, body)
}

// recordError updates the cache after a NotFound error. If the resource's path is not found, the object may
// still exist, so the returned error keeps the text but does not satisfy apierrors.IsNotFound.
func (r objectRequest) recordError(err error) error {
	notFound, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || !apierrors.IsNotFound(err) {
		return err
	}
	switch apierror.GetMissingName(err) {
	case "":
		r.store.discovery.invalidate(r.resource.GroupVersion())
		return apierrors.NewServiceUnavailable(notFound.Error())
	case r.key.Name:
		r.recordAbsence()
	}
	return err
}

// recordAbsence adds tombstones only for cachedUIDs: an object cached since then may be newer than the response.
func (r objectRequest) recordAbsence() {
	for _, uid := range r.cachedUIDs {
		r.recordDeletion(uid)
	}
}

func (r objectRequest) recordDeletion(uid types.UID) {
	r.updateCache(func(rc *resourceCache) { rc.addTombstone(r.key, uid) })
}

func (r objectRequest) recordObject(o *Object) {
	r.updateCache(func(rc *resourceCache) { rc.applyResponse(o, r.requestSequence) })
}

func (r objectRequest) updateCache(fn func(*resourceCache)) {
	r.store.withLock(func() {
		if rc := r.store.caches[r.resource]; rc != nil {
			fn(rc)
		}
	})
}
