package evaluate

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

func allowsRecreate(option v1.RecreateOption) bool {
	return option == v1.RecreateIfRequired || option == v1.RecreateAlways
}

// decideInvalidUpdate returns Differs if an object whose update failed with the Invalid error updateErr must be recreated,
// and otherwise the error state to report. It calls dryRunCreate only if the decision depends on its result.
func decideInvalidUpdate(option v1.RecreateOption, updateErr error, dryRunCreate func() error) State {
	switch {
	case !allowsRecreate(option):
		return ImmutableField
	case option == v1.RecreateAlways:
		return Differs
	case isAdmissionPolicyDenial(updateErr):
		// Recreating would bypass an administrator's admission policy.
		return UpdateFailed
	case !exceedsSizeLimit(updateErr) && isSpecificToUpdate(updateErr, dryRunCreate()):
		return Differs
	}
	return UpdateFailed
}

// isAdmissionPolicyDenial reports whether a ValidatingAdmissionPolicy caused err, for a reason other than immutability.
func isAdmissionPolicyDenial(err error) bool {
	text := err.Error()
	return strings.Contains(text, "ValidatingAdmissionPolicy") && !strings.Contains(text, "immutable")
}

// exceedsSizeLimit reports whether err only reports that the merged object is too large. A replacement
// would fit by discarding the data that the definition omits.
func exceedsSizeLimit(err error) bool {
	causes := apierror.GetCauses(err)
	return len(causes) > 0 && !slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool {
		return cause.Type != metav1.CauseTypeTooLong && cause.Type != metav1.CauseTypeTooMany
	})
}

// isSpecificToUpdate reports whether a new object avoids a cause of updateErr. createErr is the result of a dry-run create
// of the definition. If that has other causes, the remediator reports them and keeps the original.
func isSpecificToUpdate(updateErr, createErr error) bool {
	if !apierrors.IsInvalid(createErr) {
		return createErr == nil || apierrors.IsAlreadyExists(createErr)
	}
	createCauses := apierror.GetCauses(createErr)
	return slices.ContainsFunc(apierror.GetCauses(updateErr), func(cause metav1.StatusCause) bool {
		return !slices.Contains(createCauses, cause)
	})
}
