package gate

import (
	"cmp"
	"errors"
	"fmt"

	"sigs.k8s.io/json"

	"github.com/policyagent/policy-agent/api/v1alpha1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// DecodeWindow decodes an EnforcementWindow strictly and compiles it. A decoding error makes the window invalid.
func DecodeWindow(object *objects.Object) *Window {
	var spec v1alpha1.EnforcementWindowSpec
	err := decodeField(object, "spec", &spec)
	// An error can end decoding before the selector, which determines the policies that the invalid window blocks.
	spec.PolicySelector = v1alpha1.PolicySelector{}
	selectorErr := decodeField(object, "spec.policySelector", &spec.PolicySelector)
	window := CompileWindow(object.Name, &spec)
	window.Err = cmp.Or(err, selectorErr, window.Err)
	return window
}

// DecodeExemption decodes a PolicyExemption strictly and compiles it. A decoding error makes the exemption invalid.
func DecodeExemption(object *objects.Object) *Exemption {
	var spec v1alpha1.PolicyExemptionSpec
	err := decodeField(object, "spec", &spec)
	exemption := CompileExemption(object.Name, &spec)
	exemption.Err = cmp.Or(err, exemption.Err)
	return exemption
}

func decodeField(object *objects.Object, field string, target any) error {
	value := object.Field(field)
	if !value.IsObject() {
		return errors.New(field + " is required, and must be an object")
	}
	strictErrors, err := json.UnmarshalStrict([]byte(value.Raw), target)
	if err = cmp.Or(err, cmp.Or(strictErrors...)); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}
