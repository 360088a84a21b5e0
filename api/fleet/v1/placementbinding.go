package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PlacementBinding binds Policies and PolicySets to the clusters that a placement selects. The subjects
// and the placement must be in the binding's namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=placementbindings,shortName=pb
// +kubebuilder:printcolumn:name="Placement",type=string,JSONPath=`.placementRef.name`
// +kubebuilder:printcolumn:name="Override",type=string,JSONPath=`.bindingOverrides.remediationAction`
// +kubebuilder:printcolumn:name="Filter",type=string,JSONPath=`.subFilter`
// +kubebuilder:printcolumn:name="Error",type=string,JSONPath=`.status.error`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PlacementBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// PlacementRef refers to the placement that selects the clusters.
	PlacementRef PlacementRef `json:"placementRef"`
	// Subjects are the Policies and PolicySets to bind.
	// +kubebuilder:validation:MinItems=1
	Subjects []Subject `json:"subjects"`
	// BindingOverrides overrides fields of the replicas for the selected clusters.
	BindingOverrides BindingOverrides `json:"bindingOverrides,omitempty"`
	// SubFilter, when restricted, limits the binding to clusters that another binding selects for the policy.
	// +kubebuilder:validation:Enum=restricted
	SubFilter string `json:"subFilter,omitempty"`

	Status PlacementBindingStatus `json:"status,omitempty"`
}

// Restricted is the only valid nonempty value of SubFilter.
const Restricted = "restricted"

// PlacementRef names a Placement or a PlacementRule.
type PlacementRef struct {
	// APIGroup must be the API group of the kind.
	// +kubebuilder:validation:Enum=apps.open-cluster-management.io;cluster.open-cluster-management.io
	APIGroup string `json:"apiGroup"`
	// Kind is Placement or PlacementRule.
	// +kubebuilder:validation:Enum=PlacementRule;Placement
	Kind string `json:"kind"`
	// Name is the name of the placement.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// Subject names a Policy or a PolicySet.
type Subject struct {
	// APIGroup is policy.open-cluster-management.io.
	// +kubebuilder:validation:Enum=policy.open-cluster-management.io
	APIGroup string `json:"apiGroup"`
	// Kind is Policy or PolicySet.
	// +kubebuilder:validation:Enum=Policy;PolicySet
	Kind string `json:"kind"`
	// Name is the name of the subject.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// BindingOverrides overrides fields of the replicas for the clusters that a binding selects.
type BindingOverrides struct {
	// RemediationAction enforces the policy on those clusters, regardless of its own remediationAction.
	// +kubebuilder:validation:Enum=Enforce;enforce
	RemediationAction RemediationAction `json:"remediationAction,omitempty"`
}

// PlacementBindingStatus is empty while the binding is valid.
type PlacementBindingStatus struct {
	// Error is the reason that the binding is ignored.
	Error string `json:"error,omitempty"`
}
