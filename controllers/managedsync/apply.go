package managedsync

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// appliedVersion identifies a combination of desired object, live object generation and CRD resourceVersion.
type appliedVersion struct {
	desiredHash [sha256.Size]byte
	uid         types.UID
	generation  int64
	crdVersion  string
}

func (t *template) computeVersion(desired *templatesync.DesiredObject) appliedVersion {
	encoded, _ := json.Marshal(desired.Object) // Marshal cannot fail: the object was decoded from JSON.
	v := appliedVersion{desiredHash: sha256.Sum256(encoded)}
	if t.object != nil {
		v.uid, v.generation = t.object.UID, t.object.Generation
	}
	if t.crd != nil {
		v.crdVersion = t.crd.ResourceVersion
	}
	return v
}

// matchesDesired reports whether t.object needs no update. It accepts the result of the last write, including webhook mutations.
func (t *template) matchesDesired(desired *templatesync.DesiredObject) bool {
	if t.object == nil || !desired.MatchesMetadata(t.object) {
		return false
	}
	return t.computeVersion(desired) == t.accepted || desired.MatchesBody(t.object, t.crd)
}

// rejection records a rejected write. Its backoff prevents the resulting Event and status update from triggering an immediate retry.
type rejection struct {
	version appliedVersion
	message string
	invalid bool
	retry   retrySchedule
}

// applyTemplate creates or updates the object of t, unless it already matches the desired object.
func (rec *reconciliation) applyTemplate(ctx context.Context, t *template) error {
	desired, err := t.BuildDesiredObject(rec.policy, t.resource.Namespaced)
	if err != nil {
		return err
	}
	if !t.resource.Namespaced {
		// The finalizer is set before the object is created, because a cluster-scoped object is not garbage collected with the Policy.
		rec.needsFinalizer = true
		if err := rec.setFinalizer(ctx, true); err != nil {
			return err
		}
	}
	current := t.computeVersion(desired)
	if t.matchesDesired(desired) {
		t.accepted, t.applied, t.rejection = current, true, rejection{}
		return nil
	}
	if t.rejection.version != current {
		t.rejection = rejection{version: current}
	}
	if t.rejection.retry.isDue(rec.clock.Now()) {
		if err := rec.writeObject(ctx, t, desired); err != nil || t.applied {
			return err
		}
	}
	t.setError("", t.rejection.message)
	rec.requeueAt(t.rejection.retry.nextAttempt)
	if !t.rejection.invalid {
		return nil // disableEnforcement would be rejected too.
	}
	t.userErrorType = formatError
	return rec.countSystemError(t.Name, patchError, rec.disableEnforcement(ctx, t, desired))
}

// disableEnforcement updates only the action of t.object, if it enforces and desired does not. It is used when the
// template cannot be applied, because the hub already counts the cluster as informing.
func (rec *reconciliation) disableEnforcement(ctx context.Context, t *template, desired *templatesync.DesiredObject) error {
	if t.object == nil || t.object.Deleting {
		return nil
	}
	update := desired.BuildInformUpdate(t.object)
	if update == nil {
		return nil
	}
	written, err := rec.local.Update(ctx, t.resource, t.object.Key, update, strictWrite)
	if err != nil {
		return fmt.Errorf("disabling enforcement of %s: %w", t.Name, err)
	}
	t.object = written
	return nil
}

// writeObject creates or updates the object of t. It sets t.applied, updates t.rejection, or returns a transient error.
func (rec *reconciliation) writeObject(ctx context.Context, t *template, desired *templatesync.DesiredObject) (err error) {
	var written *objects.Object
	errorType, messagePrefix := createError, "Failed to create policy template: "
	if t.object == nil {
		written, err = rec.local.Create(ctx, t.resource, desired.GetNamespace(), desired.Object, strictWrite)
	} else {
		errorType, messagePrefix = patchError, "Failed to update policy template "+t.Name+": "
		written, err = rec.local.Update(ctx, t.resource, t.object.Key, desired.BuildUpdate(t.object), strictWrite)
	}
	if err == nil {
		t.updated = t.object != nil && (t.updated || written.Generation != t.object.Generation)
		t.object, t.applied, t.rejection = written, true, rejection{}
		t.accepted = t.computeVersion(desired)
		return nil
	}
	err = rec.countSystemError(t.Name, errorType, err)
	if !apierror.IsWriteRejected(err) {
		return err
	}
	r, invalid := &t.rejection, apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	// The server lists validation errors in a nondeterministic order, so the first message is kept.
	if !invalid || !r.invalid {
		r.message = messagePrefix + err.Error()
	}
	r.invalid = invalid
	r.retry.recordAttempt(rec.clock.Now())
	return nil
}
