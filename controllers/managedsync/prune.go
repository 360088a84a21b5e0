package managedsync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// templateCRDs selects the CRDs of the supported template kinds, other than Gatekeeper's.
var templateCRDs = labels.SelectorFromValidatedSet(labels.Set{fleetv1.PolicyTypeLabel: "template"})

// pruneObjects deletes the Policy's objects that are not in desired, and removes the finalizer once no cluster-scoped object remains.
func (rec *reconciliation) pruneObjects(ctx context.Context, desired []templatesync.Template) error {
	if rec.policy.Deleting && !rec.hasFinalizer() {
		return nil
	}
	kinds, err := rec.listTemplateKinds(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, kind := range kinds {
		if err := rec.pruneKind(ctx, kind, desired); !apierror.IsUnknownKind(err) {
			failures = append(failures, err)
		}
	}
	if !rec.needsFinalizer {
		failures = append(failures, rec.setFinalizer(ctx, false))
	}
	return errors.Join(failures...)
}

func (rec *reconciliation) pruneKind(ctx context.Context, kind schema.GroupVersionKind, desired []templatesync.Template) (err error) {
	resource, err := rec.view.Resolve(ctx, kind)
	defer func() {
		rec.needsFinalizer = rec.needsFinalizer || err != nil && !apierror.IsUnknownKind(err) && !resource.Namespaced
	}()
	// Namespaced objects are garbage collected with their Policy. Cluster-scoped objects are only created after the finalizer is set.
	if err != nil || resource.Namespaced && rec.policy.Deleting || !resource.Namespaced && !rec.hasFinalizer() {
		return err
	}
	selector := labels.SelectorFromValidatedSet(labels.Set{fleetv1.PolicyLabel: rec.policy.Name})
	labeled, err := rec.view.List(ctx, resource, rec.policy.Namespace, selector)
	if apierrors.IsForbidden(err) && (resource.Namespaced || !rec.mayUseKind(kind.GroupKind())) {
		return nil // A third-party kind that sync may not list. A template of that kind reports the error itself.
	}
	if err != nil {
		return fmt.Errorf("listing %s to prune: %w", resource.Plural, err)
	}
	// A template with a hub template error may have an unresolved name.
	orphanManaged := slices.ContainsFunc(desired, func(t templatesync.Template) bool { return t.HubError != "" })
	for _, object := range labeled {
		if templatesync.GetOwnerName(object) != rec.policy.Name {
			continue
		}
		// The deletion of the object triggers another reconcile.
		rec.needsFinalizer = rec.needsFinalizer || !resource.Namespaced
		if !slices.ContainsFunc(desired, func(t templatesync.Template) bool { return t.MayMatch(kind.GroupKind(), object.Name) }) {
			err = errors.Join(err, rec.deleteTemplateObject(ctx, resource, object, orphanManaged))
		}
	}
	return err
}

// mayUseKind reports whether the Policy may have created objects of kind, even if sync is now forbidden to list them.
func (rec *reconciliation) mayUseKind(kind schema.GroupKind) bool {
	templates, _ := templatesync.ParseTemplates(rec.policy)
	hasKind := func(t templatesync.Template) bool { return t.Kind.GroupKind() == kind }
	return templatesync.IsGatekeeper(kind) || slices.ContainsFunc(templates, hasKind)
}

// listTemplateKinds returns the kinds of which the Policy may own objects.
func (rec *reconciliation) listTemplateKinds(ctx context.Context) (kinds []schema.GroupVersionKind, err error) {
	crds, err := rec.view.List(ctx, objects.CRDs, "", templateCRDs)
	if err != nil {
		return nil, fmt.Errorf("listing the template CRDs: %w", err)
	}
	for _, crd := range crds {
		kinds = append(kinds, schema.GroupVersionKind{
			Group:   crd.Field("spec.group").Str,
			Version: crd.Field("spec.versions.#(served==true).name").Str,
			Kind:    crd.Field("spec.names.kind").Str,
		})
	}
	if !rec.gatekeeperEnabled || !rec.hasFinalizer() {
		return kinds, nil
	}
	// Removing a constraint from the Policy increments the Policy's generation, and so does deleting the Policy.
	if rec.constraintKindsGeneration != rec.policy.Generation {
		resources, err := rec.local.ListResources(ctx, templatesync.Constraints)
		if err != nil {
			return nil, err
		}
		rec.constraintKinds = nil
		for _, resource := range resources {
			rec.constraintKinds = append(rec.constraintKinds, resource.GroupVersionKind)
		}
		rec.constraintKindsGeneration = rec.policy.Generation
	}
	return append(append(kinds, rec.constraintKinds...), templatesync.ConstraintTemplates), nil
}

func (rec *reconciliation) hasFinalizer() bool {
	return slices.Contains(rec.policy.Finalizers(), fleetv1.CleanupFinalizer)
}

func (rec *reconciliation) setFinalizer(ctx context.Context, present bool) error {
	patched, err := rec.local.SetFinalizer(ctx, propagation.Policies, rec.policy, fleetv1.CleanupFinalizer, present, lenientWrite)
	if err != nil {
		return fmt.Errorf("updating the Policy's finalizer: %w", err)
	}
	rec.policy = patched
	return nil
}
