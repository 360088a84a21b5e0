package v1

import (
	"fmt"
	"strconv"
)

const (
	// DefaultAnnotationValue makes a control annotation equivalent to an absent one. A hub's add-on never removes an annotation.
	DefaultAnnotationValue = "default"
	// PreventAnnotation is the form of spec.prevent for a CRD that lacks that field.
	PreventAnnotation = Group + "/prevent"
)

// TemplatesDisabled reports whether annotations disable Go templates and decryption.
func TemplatesDisabled(annotations map[string]string) bool {
	disabled, _ := strconv.ParseBool(annotations[DisableTemplatesAnnotation])
	return disabled
}

// ParsePreventAnnotation returns the action for a value of PreventAnnotation, or "" if value is empty or DefaultAnnotationValue.
// specAction is the policy's spec.prevent, which excludes the annotation.
func ParsePreventAnnotation(value string, specAction PreventAction) (PreventAction, error) {
	switch action := PreventAction(value); {
	case value == "" || value == DefaultAnnotationValue:
		return "", nil
	case action != PreventDeny && action != PreventWarn && action != PreventAudit:
		return "", fmt.Errorf("the annotation %s must be Deny, Warn, Audit or default, not %.40q", PreventAnnotation, value)
	case specAction != "":
		return "", fmt.Errorf("spec.prevent and the annotation %s must not both be set", PreventAnnotation)
	default:
		return action, nil
	}
}

// The directives, which are annotations in an objectDefinition. They are never written to the cluster.
const (
	// IgnoreFieldsAnnotation lists the paths that are not compared, one per line.
	IgnoreFieldsAnnotation = Group + "/ignore-fields"
	// RemoveFieldsAnnotation lists the paths that must be absent.
	RemoveFieldsAnnotation = Group + "/remove-fields"
	// ReplaceFieldsAnnotation lists the paths that must equal the definition's value.
	ReplaceFieldsAnnotation = Group + "/replace-fields"
	// ValidationsAnnotation is the form of an object template's validations, as YAML, for a CRD that lacks that field.
	ValidationsAnnotation = Group + "/validations"
)
