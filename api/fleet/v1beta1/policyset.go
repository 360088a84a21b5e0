// Package v1beta1 defines the PolicySet API.
//
// +groupName=policy.open-cluster-management.io
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
)

// PolicySet groups Policies of its namespace, so that they can be bound together.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=policysets,shortName=plcset
// +kubebuilder:printcolumn:name="Compliance state",type=string,JSONPath=`.status.compliant`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type PolicySet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   PolicySetSpec   `json:"spec"`
	Status PolicySetStatus `json:"status,omitempty"`
}

// PolicySetSpec lists the members.
type PolicySetSpec struct {
	// Description is free-form text, which the hub does not interpret.
	Description string `json:"description,omitempty"`
	// Policies names the members.
	// +kubebuilder:validation:items:MinLength=1
	Policies []string `json:"policies"`
	// Exclusions exclude members from some of the clusters that the set is bound to.
	Exclusions []Exclusion `json:"exclusions,omitempty"`
}

// Exclusion excludes one member from some clusters. Other bindings may still select those clusters for it.
type Exclusion struct {
	// PolicyName names the member.
	// +kubebuilder:validation:MinLength=1
	PolicyName string `json:"policyName"`
	// ClusterNames names the clusters.
	ClusterNames []string `json:"clusterNames"`
	// Reason is free-form text, which the hub does not interpret.
	Reason string `json:"reason,omitempty"`
}

// PolicySetStatus aggregates the status of the members.
type PolicySetStatus struct {
	// Compliant is the worst state of the enabled members on the set's clusters.
	Compliant fleetv1.ComplianceState `json:"compliant,omitempty"`
	// Placement lists the set's bindings.
	Placement []fleetv1.BoundPlacement `json:"placement,omitempty"`
	// Exclusions lists the excluded clusters of each member.
	Exclusions []ExclusionStatus `json:"exclusions,omitempty"`
	// StatusMessage lists the members that are pending, disabled or missing, or that have not reported a state.
	StatusMessage string `json:"statusMessage,omitempty"`
}

// ExclusionStatus lists the excluded clusters of one member.
type ExclusionStatus struct {
	// PolicyName names the member.
	PolicyName string `json:"policyName"`
	// Clusters names the clusters.
	Clusters []string `json:"clusters,omitempty"`
}
