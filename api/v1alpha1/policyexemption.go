package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PolicyExemption exempts objects from policies until it expires. An exempt object is not a violation, and is not written.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Expires at",type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name="Error",type=string,JSONPath=`.status.message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PolicyExemption struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec PolicyExemptionSpec `json:"spec"`
	// +optional
	Status PolicyExemptionStatus `json:"status,omitzero"`
}

// PolicyExemptionSpec specifies which objects are exempt from which policies, until when, and why.
type PolicyExemptionSpec struct {
	// PolicySelector selects the policies. It must not be empty.
	//
	// +kubebuilder:validation:XValidation:rule="has(self.names) && size(self.names) > 0 || has(self.namespaces) && size(self.namespaces) > 0 || has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="policySelector must not be empty"
	PolicySelector PolicySelector `json:"policySelector"`

	// Objects selects the exempt objects: one item must match. If it is omitted, all objects of the policies are exempt.
	//
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	Objects []ObjectPattern `json:"objects,omitempty"`

	// ExpiresAt is when the exemption ends.
	ExpiresAt metav1.Time `json:"expiresAt"`

	// Reason documents why the exemption exists.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Reason string `json:"reason"`
}

// ObjectPattern selects objects. Each field may contain the wildcards *, ? and [a-z]. An omitted field matches all objects.
type ObjectPattern struct {
	// APIGroup matches the object's API group. "" is the core group.
	//
	// +kubebuilder:validation:MaxLength=253
	APIGroup *string `json:"apiGroup,omitempty"`

	// Kind matches the object's kind.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Kind *string `json:"kind,omitempty"`

	// Namespace matches the object's namespace. "" matches cluster-scoped objects.
	//
	// +kubebuilder:validation:MaxLength=253
	Namespace *string `json:"namespace,omitempty"`

	// Name matches the object's name.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name *string `json:"name,omitempty"`
}

// PolicyExemptionStatus is the state of an exemption as the agent applies it.
type PolicyExemptionStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// State is Active, Expired or Invalid. An invalid exemption exempts nothing.
	State State `json:"state,omitempty"`

	// Message explains why the exemption is invalid.
	Message string `json:"message,omitempty"`
}
