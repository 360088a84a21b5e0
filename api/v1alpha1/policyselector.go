package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PolicySelector selects ConfigurationPolicies and OperatorPolicies. A policy must match every field that is set.
type PolicySelector struct {
	// Names lists policy names, which may contain the wildcards *, ? and [a-z]. One of them must match.
	//
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	Names []string `json:"names,omitempty"`

	// Namespaces lists the namespaces of the policies, not of their objects, with the same wildcards. One of them must match.
	//
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	Namespaces []string `json:"namespaces,omitempty"`

	// MatchLabels lists labels that the policy must have.
	MatchLabels map[string]string `json:"matchLabels,omitempty"`

	// MatchExpressions lists requirements that the policy's labels must meet.
	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions,omitempty"`
}

// IsEmpty reports whether no field is set, so that the selector selects every policy.
func (s *PolicySelector) IsEmpty() bool {
	return len(s.Names)+len(s.Namespaces)+len(s.MatchLabels)+len(s.MatchExpressions) == 0
}
