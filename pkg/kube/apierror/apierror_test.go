package apierror

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var pods = schema.GroupResource{Resource: "pods"}

func TestPredicates(t *testing.T) {
	predicates := map[string]func(error) bool{
		"UnknownKind": IsUnknownKind, "NotServed": IsNotServed, "ReadRejected": IsReadRejected,
		"PermanentReadFailure": IsPermanentReadFailure, "WriteConflict": IsWriteConflict, "StaleWrite": IsStaleWrite,
		"Timeout": IsTimeout, "WriteRejected": IsWriteRejected, "NotPersisted": IsNotPersisted,
	}
	const rejected = "ReadRejected PermanentReadFailure WriteRejected NotPersisted"
	for _, testCase := range []struct {
		err      error
		expected string
	}{
		{nil, ""},
		{io.ErrUnexpectedEOF, ""},
		{UnknownKindError{}, "UnknownKind NotServed PermanentReadFailure"},
		{apierrors.NewNotFound(pods, "a"), "NotServed PermanentReadFailure StaleWrite NotPersisted"},
		{apierrors.NewForbidden(pods, "a", errors.New("denied")), rejected},
		{apierrors.NewMethodNotSupported(pods, "watch"), rejected},
		{apierrors.NewBadRequest("malformed"), rejected},
		{apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "a", nil), "WriteRejected NotPersisted"},
		{apierrors.NewConflict(pods, "a", errors.New("modified")), "WriteConflict StaleWrite NotPersisted"},
		{apierrors.NewAlreadyExists(pods, "a"), "WriteConflict StaleWrite NotPersisted"},
		{apierrors.NewTooManyRequests("overloaded", 1), "NotPersisted"},
		{apierrors.NewServiceUnavailable("restarting"), ""},
		{apierrors.NewTimeoutError("slow", 1), "Timeout"},
		{apierrors.NewServerTimeout(pods, "create", 1), "Timeout"},
		{apierrors.NewInternalError(errors.New("webhook failed")), "WriteRejected"},
	} {
		var actual []string
		for name, predicate := range predicates {
			if predicate(fmt.Errorf("wrapped: %w", testCase.err)) {
				actual = append(actual, name)
			}
		}
		NewWithT(t).Expect(actual).To(ConsistOf(strings.Fields(testCase.expected)), "%v", testCase.err)
	}
}

func TestStatusDetails(t *testing.T) {
	g := NewWithT(t)
	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "a", field.ErrorList{field.Required(field.NewPath("spec"), "")})

	g.Expect(GetMissingName(apierrors.NewNotFound(pods, "a"))).To(Equal("a"))
	g.Expect(GetMissingName(apierrors.NewNotFound(pods, ""))).To(BeEmpty())
	g.Expect(GetMissingName(invalid)).To(BeEmpty())
	g.Expect(GetCauses(invalid)).To(ConsistOf(HaveField("Field", "spec")))
	g.Expect(GetCauses(io.EOF)).To(BeEmpty())
}
