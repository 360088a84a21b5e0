package hubtemplates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	strictjson "sigs.k8s.io/json"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/labelselector"
)

// getSelectingSpec returns the part of definition that may have a ConfigurationPolicy's selectors, or nil.
func (t *Template) getSelectingSpec(definition map[string]any) map[string]any {
	if t.root == nil {
		return definition
	}
	if definition["kind"] != v1.ConfigurationPolicyKind.Kind {
		return nil
	}
	spec, _ := definition["spec"].(map[string]any)
	return spec
}

// listNamespaceFilters returns the fields of spec's namespaceSelector that have a value and restrict the selection.
func listNamespaceFilters(spec map[string]any) []string {
	selector, _ := spec["namespaceSelector"].(map[string]any)
	fields := []string{"include", "matchLabels", "matchExpressions"}
	return slices.DeleteFunc(fields, func(field string) bool { return selector[field] == nil })
}

// checkSelectors rejects a rendered spec in which a null widens a selector. namespaceFilters is listNamespaceFilters of the source.
func checkSelectors(spec map[string]any, namespaceFilters []string) error {
	selector, _ := spec["namespaceSelector"].(map[string]any)
	for _, field := range namespaceFilters {
		if value, present := selector[field]; present && value == nil {
			return fmt.Errorf("namespaceSelector.%s has no value after its hub template was resolved", field)
		}
	}
	items, _ := spec["object-templates"].([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		if err := labelselector.CheckNullFields("objectSelector", fields["objectSelector"]); err != nil {
			return err
		}
	}
	return nil
}

// DecodeSpec decodes resolved into spec. No schema has validated the templates' output, so a field that they added must be known.
// An unknown field of stored, the unresolved spec, is ignored, because the CRD may be newer. The error has no secret values.
func DecodeSpec[Spec any](resolved Result, stored []byte, spec *Spec) error {
	err := json.Unmarshal(resolved.Spec, spec)
	if err == nil && !bytes.Equal(resolved.Spec, stored) {
		err = findAddedUnknownField[Spec](resolved.Spec, stored)
	}
	if err != nil {
		return errors.New(resolved.Secrets.RedactText(err.Error()))
	}
	return nil
}

func findAddedUnknownField[Spec any](resolved, stored []byte) error {
	fieldErrs, err := strictjson.UnmarshalStrict(resolved, new(Spec))
	if len(fieldErrs) == 0 {
		return err
	}
	storedErrs, _ := strictjson.UnmarshalStrict(stored, new(Spec)) // If stored cannot be decoded, it permits no unknown field.
	for _, fieldErr := range fieldErrs {
		if !slices.ContainsFunc(storedErrs, func(storedErr error) bool { return storedErr.Error() == fieldErr.Error() }) {
			return fmt.Errorf("the spec is invalid after its hub templates were resolved: %w", fieldErr)
		}
	}
	return nil
}
