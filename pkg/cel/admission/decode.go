package admission

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// DecodeDefinition decodes a policy and applies the server's defaults. It rejects invalid fields that would make the
// policy match or deny nothing.
func DecodeDefinition(object *objects.Object) (*Definition, error) {
	definition := new(Definition)
	if err := decodeObject(object, definition); err != nil {
		return nil, err
	}
	spec := &definition.Spec
	if spec.MatchConstraints == nil || len(spec.MatchConstraints.ResourceRules) == 0 {
		return nil, errors.New("spec.matchConstraints.resourceRules is required")
	}
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		return nil, errors.New("spec.validations or spec.auditAnnotations is required")
	}
	spec.FailurePolicy = cmp.Or(spec.FailurePolicy, new(registration.Fail))
	errs := []error{
		completeMatchResources("spec.matchConstraints", spec.MatchConstraints),
		validateEnum("spec.failurePolicy", *spec.FailurePolicy, registration.Fail, registration.Ignore),
	}
	for i, validation := range spec.Validations {
		if validation.Reason != nil && getStatusCode(*validation.Reason) == 0 {
			errs = append(errs, fmt.Errorf("spec.validations[%d].reason %q is not supported", i, *validation.Reason))
		}
	}
	return definition, errors.Join(errs...)
}

// DecodeBinding decodes and validates a binding, and applies the server's defaults.
func DecodeBinding(object *objects.Object) (*Binding, error) {
	binding := new(Binding)
	if err := decodeObject(object, binding); err != nil {
		return nil, err
	}
	spec := &binding.Spec
	if spec.PolicyName == "" || len(spec.ValidationActions) == 0 {
		return nil, errors.New("spec.policyName and spec.validationActions are required")
	}
	errs := []error{completeMatchResources("spec.matchResources", spec.MatchResources)}
	for _, action := range spec.ValidationActions {
		errs = append(errs, validateEnum("spec.validationActions", action, registration.Deny, registration.Warn, registration.Audit))
	}
	if ref := spec.ParamRef; ref != nil {
		if (ref.Name == "") == (ref.Selector == nil) {
			errs = append(errs, errors.New("spec.paramRef needs exactly one of name and selector"))
		}
		ref.ParameterNotFoundAction = cmp.Or(ref.ParameterNotFoundAction, new(registration.DenyAction))
		errs = append(errs, validateEnum("spec.paramRef.parameterNotFoundAction", *ref.ParameterNotFoundAction, registration.AllowAction,
			registration.DenyAction))
	}
	return binding, errors.Join(errs...)
}

// decodeObject rejects unknown fields, unless object came from an API server, which may be newer than this binary.
func decodeObject(object *objects.Object, target any) error {
	return runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Content(), target, object.ResourceVersion == "")
}

func completeMatchResources(field string, match *registration.MatchResources) error {
	if match == nil {
		return nil
	}
	match.MatchPolicy = cmp.Or(match.MatchPolicy, new(registration.Equivalent))
	errs := []error{validateEnum(field+".matchPolicy", *match.MatchPolicy, registration.Equivalent, registration.Exact)}
	for _, selector := range []**metav1.LabelSelector{&match.NamespaceSelector, &match.ObjectSelector} {
		*selector = cmp.Or(*selector, &metav1.LabelSelector{})
		if _, err := metav1.LabelSelectorAsSelector(*selector); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", field, err))
		}
	}
	for _, rule := range slices.Concat(match.ResourceRules, match.ExcludeResourceRules) {
		if min(len(rule.APIGroups), len(rule.APIVersions), len(rule.Resources), len(rule.Operations)) == 0 {
			errs = append(errs, fmt.Errorf("%s: a rule needs apiGroups, apiVersions, resources and operations", field))
		}
		for _, operation := range rule.Operations {
			errs = append(errs, validateEnum(field+": an operation", operation,
				registration.Create, registration.Update, registration.Delete, registration.Connect, registration.OperationAll))
		}
		if rule.Scope != nil {
			errs = append(errs, validateEnum(field+": a scope", *rule.Scope, registration.AllScopes, registration.ClusterScope,
				registration.NamespacedScope))
		}
	}
	return errors.Join(errs...)
}

func validateEnum[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s must be one of %q, not %q", field, allowed, value)
}
