package managedsync

import (
	"context"
	"encoding/json/jsontext"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// template holds the state of one policy template during one reconcile.
type template struct {
	templatesync.Template
	*templateState
	// resource is zero until the kind is resolved.
	resource objects.Resource
	crd      *objects.Object
	// object is set if it exists and this Policy owns it. ownerConflict is set if it exists and this Policy does not.
	object        *objects.Object
	ownerConflict bool
	// applied is set if object matches the template.
	applied bool
	// message, if set, must become the latest history entry. userErrorType, if set, is its label in policy_user_errors_total.
	message, userErrorType string
}

// templateState is the state of a template that persists between reconciles.
type templateState struct {
	accepted  appliedVersion
	rejection rejection
	// updated is set once this process has updated the object.
	updated bool
	// event is the last generated Event. eventSent is set once the server has stored it.
	event     *corev1.Event
	eventSent bool
	// reevaluatedAfterEvent is the name of the Event that was the latest at the last reevaluation request.
	reevaluatedAfterEvent string
	reevaluationRetry     retrySchedule
}

func (t *template) isClusterScoped() bool {
	return templatesync.IsGatekeeper(t.Kind.GroupKind()) || t.resource.Plural != "" && !t.resource.Namespaced
}

func (t *template) setError(userErrorType, text string) {
	t.userErrorType, t.message = userErrorType, templatesync.FormatTemplateError(text)
}

// syncTemplate applies or deletes the object of t, and sets t.message to the message that the Policy's status must report.
// It returns an error if a read failed or a write should be retried.
func (rec *reconciliation) syncTemplate(ctx context.Context, t *template) error {
	err := rec.countSystemError(t.Name, getError, rec.loadTemplateObject(ctx, t))
	switch {
	case apierrors.IsForbidden(err):
		t.setError("", "Failed to get the object in the policy template: "+err.Error())
		return err
	case err != nil || t.message != "":
		return err
	}
	if t.HubError != "" {
		t.setError(formatError, t.HubError)
		return rec.deleteTemplateObject(ctx, t.resource, t.object, true)
	}

	unsatisfied, readErr := rec.checkDependencies(ctx, t)
	switch {
	case readErr != nil:
		return rec.countSystemError(t.Name, getError, rec.deferTemplate(ctx, t, unsatisfied, readErr))
	case len(unsatisfied) > 0:
		t.message = t.FormatPendingMessage(unsatisfied)
		return rec.deleteTemplateObject(ctx, t.resource, t.object, false)
	case t.object != nil && t.object.Deleting:
		return nil // It is recreated after the deletion completes.
	}
	return rec.applyTemplate(ctx, t)
}

// loadTemplateObject sets t.resource, t.crd and t.object, or sets a template error.
func (rec *reconciliation) loadTemplateObject(ctx context.Context, t *template) (err error) {
	isGatekeeper := templatesync.IsGatekeeper(t.Kind.GroupKind())
	switch {
	case t.ValidationError != "":
		t.setError(formatError, t.ValidationError)
		return nil
	case isGatekeeper && !rec.gatekeeperEnabled:
		t.setError(formatError, fmt.Sprintf("not syncing kind %s because the Gatekeeper integration is disabled", t.Kind))
		return nil
	}
	defer func() {
		if apierror.IsUnknownKind(err) {
			t.setError(crdError, t.FormatUnknownKind(apierror.UnknownKindError{GroupVersionKind: t.Kind}))
			err = nil
		}
	}()

	t.resource, err = rec.view.Resolve(ctx, t.Kind)
	if err != nil {
		return err
	}
	t.crd, err = rec.view.Get(ctx, objects.CRDs, objects.Key{Name: t.resource.Plural + "." + t.Kind.Group})
	if err != nil {
		return err
	}
	if !isGatekeeper && (t.crd == nil || !templateCRDs.Matches(t.crd.Labels())) {
		t.setError(formatError, "policy-template kind is not supported: "+t.Kind.String())
		return nil
	}
	object, err := rec.view.Get(ctx, t.resource, rec.local.newObjectKey(t.Name))
	if object == nil {
		return err
	}
	if owner := templatesync.GetOwnerName(object); owner != rec.policy.Name {
		t.ownerConflict = true
		t.setError(formatError, t.FormatOwnerConflict(owner))
		return nil
	}
	t.object = object
	rec.needsFinalizer = rec.needsFinalizer || !t.resource.Namespaced
	return nil
}

// deleteTemplateObject deletes object, which may be nil. If orphanManaged is set, the objects that it manages are not pruned.
func (rec *reconciliation) deleteTemplateObject(
	ctx context.Context, resource objects.Resource, object *objects.Object, orphanManaged bool,
) error {
	if object == nil || object.Deleting {
		return nil
	}
	name := object.Name
	isConfigurationPolicy := resource.GroupKind() == v1.ConfigurationPolicyKind.GroupKind()
	if orphanManaged && isConfigurationPolicy && object.Field("spec.pruneObjectBehavior").Str != "None" {
		patch := patchFields{"spec": patchFields{"pruneObjectBehavior": "None"}}
		patched, err := rec.local.PatchWithOptimisticLock(ctx, resource, object, patch, strictWrite)
		if err != nil {
			return rec.countSystemError(name, patchError, fmt.Errorf("disabling pruning of %s: %w", name, err))
		}
		object = patched
	}
	err := rec.local.deleteObject(ctx, resource, object)
	return rec.countSystemError(name, deleteError, err)
}

// requestReevaluation clears status.compliant of t.object after a template error or a pending dependency is resolved, so that
// its controller reports again. It repeats until the controller's report is the latest entry, which clock skew can delay.
// It backs off after each request, because the controller's Event can arrive after its status update.
func (rec *reconciliation) requestReevaluation(ctx context.Context, t *template, latest templatesync.Entry) error {
	if t.Kind.Group != fleetv1.Group || !templatesync.IsErrorOrPendingMessage(latest.Message) {
		return nil
	}
	isFirstRequest := t.reevaluatedAfterEvent != latest.EventName
	if isFirstRequest {
		t.reevaluationRetry = retrySchedule{}
	}
	switch reported := t.object.Field("status.compliant").Exists(); {
	case !reported && !isFirstRequest:
		return nil // The controller's report triggers the next reconcile.
	case !t.reevaluationRetry.isDue(rec.clock.Now()):
		rec.requeueAt(t.reevaluationRetry.nextAttempt)
		return nil
	case reported:
		changes := objects.StatusFields{"compliant": jsontext.Value("null")}
		if _, err := rec.local.PatchStatus(ctx, t.resource, t.object, changes, statusWrite); err != nil {
			return rec.countSystemError(t.Name, patchError, fmt.Errorf("clearing the status of %s: %w", t.Name, err))
		}
	}
	t.reevaluatedAfterEvent = latest.EventName
	t.reevaluationRetry.recordAttempt(rec.clock.Now())
	return nil
}
