package evaluate

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

func TestDecideInvalidUpdate(t *testing.T) {
	newInvalidError := func(detail string) error {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Job"}, "a", field.ErrorList{field.Invalid(field.NewPath("spec"), "x", detail)})
	}
	immutable, tooLong := newInvalidError("field is immutable"), newInvalidError("too long")
	denied := newInvalidError("ValidatingAdmissionPolicy 'p' denied request")
	deniedImmutable := newInvalidError("ValidatingAdmissionPolicy 'p' denied request: spec is immutable")
	oversized := apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "a", field.ErrorList{field.TooLong(field.NewPath("data"), "", 1)})
	exists := apierrors.NewAlreadyExists(schema.GroupResource{Resource: "jobs"}, "a")
	for name, test := range map[string]struct {
		option               v1.RecreateOption
		updateErr, createErr error
		expected             State
		expectedDryRun       bool
	}{
		"option unset":                    {"", immutable, exists, ImmutableField, false},
		"None":                            {v1.RecreateNone, immutable, exists, ImmutableField, false},
		"Always":                          {v1.RecreateAlways, tooLong, tooLong, Differs, false},
		"immutable field":                 {v1.RecreateIfRequired, immutable, exists, Differs, true},
		"object deleted concurrently":     {v1.RecreateIfRequired, immutable, nil, Differs, true},
		"create has the same cause":       {v1.RecreateIfRequired, tooLong, tooLong, UpdateFailed, true},
		"create has a different cause":    {v1.RecreateIfRequired, immutable, tooLong, Differs, true},
		"create fails for another reason": {v1.RecreateIfRequired, immutable, errors.New("timeout"), UpdateFailed, true},
		"merged object is too large":      {v1.RecreateIfRequired, oversized, exists, UpdateFailed, false},
		"admission policy":                {v1.RecreateIfRequired, denied, exists, UpdateFailed, false},
		"admission policy, immutability":  {v1.RecreateIfRequired, deniedImmutable, exists, Differs, true},
	} {
		t.Run(name, func(t *testing.T) {
			sentDryRun := false
			actual := decideInvalidUpdate(test.option, test.updateErr, func() error {
				sentDryRun = true
				return test.createErr
			})
			if actual != test.expected || sentDryRun != test.expectedDryRun {
				t.Errorf("state %d and dry run %t, expected %d and %t", actual, sentDryRun, test.expected, test.expectedDryRun)
			}
		})
	}
}
