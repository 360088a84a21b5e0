package managedsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// dependencyReadError identifies a dependency that could not be read.
type dependencyReadError struct {
	templatesync.Dependency
	cause error
}

// checkDependencies reads every dependency of t, so that all are watched. An unreadable dependency is unsatisfied.
// readErr is the error to report, as chosen by selectReadError.
func (rec *reconciliation) checkDependencies(
	ctx context.Context, t *template,
) (unsatisfied []templatesync.Dependency, readErr *dependencyReadError) {
	for _, d := range t.Dependencies {
		var object *objects.Object
		resource, err := rec.view.Resolve(ctx, d.Kind)
		if err == nil && d.Key.Name != "" {
			object, err = rec.view.Get(ctx, resource, d.Key)
		}
		switch {
		case apierror.IsUnknownKind(err):
			t.userErrorType, err = dependencyError, nil
		case err != nil:
			readErr = selectReadError(readErr, &dependencyReadError{d, err})
		}
		if err != nil || !d.IsSatisfiedBy(object) {
			unsatisfied = append(unsatisfied, d)
		}
	}
	return unsatisfied, readErr
}

// selectReadError returns next, unless only previous is Forbidden. A Forbidden error lasts until the user grants
// access, so a transient failure of another dependency must not replace it in the message. previous may be nil.
func selectReadError(previous, next *dependencyReadError) *dependencyReadError {
	if previous != nil && apierrors.IsForbidden(previous.cause) && !apierrors.IsForbidden(next.cause) {
		return previous
	}
	return next
}

// deferTemplate neither applies nor deletes a template with an unreadable dependency. It sets t.message so that the result
// of an earlier template version is not reported for this one. It always returns an error, so that the read is retried.
func (rec *reconciliation) deferTemplate(
	ctx context.Context, t *template, unsatisfied []templatesync.Dependency, readErr *dependencyReadError,
) error {
	description := fmt.Sprintf("the dependency %s %s", readErr.Kind.Kind, readErr.Key.Name)
	failure := fmt.Errorf("reading %s: %w", description, readErr.cause)
	desired, err := t.BuildDesiredObject(rec.policy, t.resource.Namespaced)
	switch {
	case err != nil:
		return errors.Join(failure, err)
	case t.object == nil && !t.IgnorePending:
		t.message = t.FormatPendingMessage(unsatisfied)
	case t.matchesDesired(desired):
	// The object keeps its compliance state, because a template error would delete its dependents.
	default:
		// The message has only the reason, because the error text varies between attempts and each new message creates an Event.
		reason := cmp.Or(apierrors.ReasonForError(readErr.cause), "no answer")
		t.setError(dependencyError, fmt.Sprintf("Failed to read %s: %s", description, reason))
	}
	return errors.Join(failure, rec.disableEnforcement(ctx, t, desired))
}
