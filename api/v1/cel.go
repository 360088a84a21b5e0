package v1

import "slices"

// Validation is a rule that every object of a template must pass: a CEL expression or an existing admission policy.
type Validation struct {
	// Expression is a CEL expression over object and namespaceObject that must evaluate to true.
	Expression string `json:"expression,omitempty"`
	// Message is reported when the expression is false.
	Message string `json:"message,omitempty"`
	// MessageExpression is a CEL expression that returns the message. It is ignored if the object's diff is redacted.
	MessageExpression string `json:"messageExpression,omitempty"`
	// Binding is the name of a ValidatingAdmissionPolicyBinding to evaluate instead of the other fields.
	Binding string `json:"binding,omitempty"`
}

// PreventAction is the API server's response to a write that would violate the policy.
//
// +kubebuilder:validation:Enum=Deny;Warn;Audit
type PreventAction string

// The values of PreventAction, which match the validationActions of a ValidatingAdmissionPolicyBinding.
const (
	PreventDeny  PreventAction = "Deny"
	PreventWarn  PreventAction = "Warn"
	PreventAudit PreventAction = "Audit"
)

// PreventionState indicates how much of an object template the API server checks.
//
// +kubebuilder:validation:Enum=Active;Partial;Unsupported;Error
type PreventionState string

// The values of PreventionState.
const (
	PreventionActive      PreventionState = "Active"
	PreventionPartial     PreventionState = "Partial"
	PreventionUnsupported PreventionState = "Unsupported"
	PreventionError       PreventionState = "Error"
)

// PreventionStatus describes the admission policy of one object template.
type PreventionStatus struct {
	// Template is the index of the object template.
	Template int `json:"template"`
	// Name is the name of the ValidatingAdmissionPolicy and of its binding.
	Name string `json:"name,omitempty"`
	// Action is the action in effect, if any. Deny acts as Warn unless remediationAction is enforce.
	Action PreventAction   `json:"action,omitempty"`
	State  PreventionState `json:"state"`
	// Message lists the parts of the template that are not checked, with the reason.
	Message string `json:"message,omitempty"`
}

// HasAdmissionPolicy reports whether any entry of status.prevention has an admission policy installed.
func HasAdmissionPolicy(entries []PreventionStatus) bool {
	return slices.ContainsFunc(entries, func(entry PreventionStatus) bool { return entry.Action != "" })
}
