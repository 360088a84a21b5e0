package prevent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// installTranslation writes the admission policy and its binding, and returns the server's type checking warnings. If
// a write fails, it deletes the template's stored objects that are outdated.
func (r *PolicyReconciler) installTranslation(ctx context.Context, name string, translation *Translation,
	action v1.PreventAction,
) (warnings []string, err error) {
	desired := buildBindingSpec(name, action)
	definition, binding := new(admission.Definition), new(admission.Binding)
	steps := []func() error{
		func() error {
			return r.applyObject(ctx, admission.Policies, name, definition, &definition.Spec, translation.Spec)
		},
		func() error { return r.applyObject(ctx, admission.Bindings, name, binding, &binding.Spec, desired) },
	}
	// Order the writes so that the new policy never denies under the old binding, nor the old policy under the new binding.
	if stored, _ := r.getActiveAction(ctx, name); stored == v1.PreventDeny && action != v1.PreventDeny {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			if removeErr := r.removeOutdated(ctx, name, translation.Spec, desired); removeErr != nil && ctx.Err() == nil {
				r.installer.Log.Error(removeErr, "Could not remove an outdated admission policy; retrying", "name", name)
			}
			return nil, err
		}
	}
	if status := definition.Status; status.TypeChecking != nil && status.ObservedGeneration == definition.Generation {
		for _, warning := range status.TypeChecking.ExpressionWarnings {
			warnings = append(warnings, warning.FieldRef+": "+getFirstLine(warning.Warning))
		}
	}
	return warnings, nil
}

func buildBindingSpec(name string, action v1.PreventAction) registration.ValidatingAdmissionPolicyBindingSpec {
	return registration.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name, ValidationActions: []registration.ValidationAction{registration.ValidationAction(action)},
	}
}

// removeOutdated deletes the objects that could not be updated, because they may deny writes that the audit now accepts.
func (r *PolicyReconciler) removeOutdated(ctx context.Context, name string, policy registration.ValidatingAdmissionPolicySpec,
	binding registration.ValidatingAdmissionPolicyBindingSpec,
) error {
	stored, err := r.view.Get(ctx, admission.Policies, objects.Key{Name: name})
	if err != nil {
		return err
	}
	isUpToDate := stored != nil && (r.isFromNewerVersion(stored) || hasSpec(stored, policy))
	return r.installer.deleteObjects(ctx, r.view, r.buildLabels().AsSelector(), func(o *objects.Object) (bool, error) {
		return o.Name != name || r.isFromNewerVersion(o) || isUpToDate && (o.UID == stored.UID || hasSpec(o, binding)), nil
	})
}

func hasSpec[S any](o *objects.Object, desired S) bool {
	var stored S
	return json.Unmarshal([]byte(o.Field("spec").Raw), &stored) == nil && equality.Semantic.DeepEqual(stored, desired)
}

// applyObject creates or updates an object with the desired spec and the agent's metadata. It decodes the stored
// object into typed, whose spec field is *spec.
func (r *PolicyReconciler) applyObject[T, S any, P interface {
	*T
	metav1.Object
	runtime.Object
}](ctx context.Context, resource objects.Resource, name string, typed P, spec *S, desired S) error {
	store, key := r.installer.Store, objects.Key{Name: name}
	read := r.view.Get
	return retry.OnError(retry.DefaultRetry, apierror.IsWriteConflict, func() error {
		live, err := read(ctx, resource, key)
		read = store.Fetch // A retry bypasses the cache.
		*typed = *new(T)
		if err != nil {
			return err
		}
		if live != nil {
			if owner := live.Labels()[installationLabel]; owner != "" && owner != r.installer.computeID() {
				return fmt.Errorf("the %s %s belongs to another installation of the agent", resource.Kind, name)
			}
			if err := live.Decode(typed); err != nil || r.isFromNewerVersion(live) {
				return err
			}
		}
		before := typed.DeepCopyObject()
		*spec = desired
		r.setMetadata(typed, name)
		if equality.Semantic.DeepEqual(before, typed) {
			return nil
		}
		typed.GetObjectKind().SetGroupVersionKind(resource.GroupVersionKind)
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		if err != nil {
			return err
		}
		if live == nil {
			live, err = store.Create(ctx, resource, "", content, objects.WriteOptions{})
		} else {
			live, err = store.Update(ctx, resource, key, content, objects.WriteOptions{})
		}
		if err != nil {
			return err
		}
		*typed = *new(T)
		return live.Decode(typed)
	})
}

func (r *PolicyReconciler) setMetadata(object metav1.Object, name string) {
	object.SetName(name)
	object.SetLabels(labels.Merge(object.GetLabels(), r.buildLabels()))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{
		policyAnnotation: r.key.String(), generationAnnotation: r.formatGeneration(),
		translatorAnnotation: strconv.Itoa(translatorVersion),
	}))
	if r.owners != nil {
		object.SetOwnerReferences(r.owners)
	}
}
