// Package apierror classifies the errors of Kubernetes API requests by what the caller should do next.
//
// NotFound has a different meaning for each kind of request, so every predicate states whether it includes it.
package apierror

import (
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// UnknownKindError means that discovery succeeded and the cluster does not serve a kind.
// A failed discovery request is a different error.
type UnknownKindError struct{ schema.GroupVersionKind }

func (e UnknownKindError) Error() string {
	return fmt.Sprintf("the kind %s is not served in API version %s", e.Kind, e.GroupVersion())
}

// IsUnknownKind reports whether err wraps an UnknownKindError.
func IsUnknownKind(err error) bool {
	_, found := errors.AsType[UnknownKindError](err)
	return found
}

// IsNotServed reports whether a list or watch failed because the cluster does not serve the kind.
// It includes NotFound, which for a collection refers to the resource path.
func IsNotServed(err error) bool {
	return IsUnknownKind(err) || apierrors.IsNotFound(err)
}

// IsReadRejected reports whether the server denied a read, so that only a different request can succeed.
// It excludes NotFound.
func IsReadRejected(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsBadRequest(err)
}

// IsPermanentReadFailure reports whether a failed read is the server's definite response rather than an outage.
// It includes NotFound.
func IsPermanentReadFailure(err error) bool {
	return IsReadRejected(err) || IsNotServed(err)
}

// IsWriteConflict reports whether another client created or updated the object first. It excludes NotFound.
func IsWriteConflict(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// IsStaleWrite reports whether a write failed because the object was created, updated or deleted after it was read.
// It includes NotFound.
func IsStaleWrite(err error) bool {
	return IsWriteConflict(err) || apierrors.IsNotFound(err)
}

// IsTimeout reports whether the server responded that it could not complete the request in time.
func IsTimeout(err error) bool {
	return apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// IsWriteRejected reports whether the server rejected a write for a reason other than a stale read, overload or a timeout.
// It excludes NotFound.
func IsWriteRejected(err error) bool {
	isTransient := IsTimeout(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err)
	return getStatus(err) != nil && !IsStaleWrite(err) && !isTransient
}

// IsNotPersisted reports whether err proves that a write had no effect. After a 5xx status or a lost
// response the write may have been stored. It includes NotFound.
func IsNotPersisted(err error) bool {
	status := getStatus(err)
	return status != nil && status.Code < http.StatusInternalServerError
}

// GetMissingName returns the name of the object that a NotFound error refers to.
// It is empty for any other error, and for the 404 of a resource path that is not served.
func GetMissingName(err error) string {
	status := getStatus(err)
	if !apierrors.IsNotFound(err) || status == nil || status.Details == nil {
		return ""
	}
	return status.Details.Name
}

// GetCauses returns the field errors in err's status, if any.
func GetCauses(err error) []metav1.StatusCause {
	status := getStatus(err)
	if status == nil || status.Details == nil {
		return nil
	}
	return status.Details.Causes
}

// getStatus returns nil unless err wraps a response from the API server.
func getStatus(err error) *metav1.Status {
	statusError, found := errors.AsType[*apierrors.StatusError](err)
	if !found {
		return nil
	}
	return &statusError.ErrStatus
}
