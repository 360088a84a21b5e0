package v1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Policy distributes policy templates from a hub to its managed clusters. A user creates the root policy, and
// the hub creates a replica of it in the namespace of each cluster that it is bound to.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=policies,shortName=plc
// +kubebuilder:printcolumn:name="Remediation action",type=string,JSONPath=`.spec.remediationAction`
// +kubebuilder:printcolumn:name="Compliance state",type=string,JSONPath=`.status.compliant`
// +kubebuilder:printcolumn:name="Compliant",type=integer,JSONPath=`.status.summary.compliant`
// +kubebuilder:printcolumn:name="Noncompliant",type=integer,JSONPath=`.status.summary.noncompliant`
// +kubebuilder:printcolumn:name="Enforcing",type=integer,JSONPath=`.status.summary.enforcing`
// +kubebuilder:printcolumn:name="Clusters",type=integer,JSONPath=`.status.summary.clusters`
// +kubebuilder:printcolumn:name="Error",type=string,JSONPath=`.status.error`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Policy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   PolicySpec   `json:"spec"`
	Status PolicyStatus `json:"status,omitempty"`
}

// RemediationAction specifies whether violations are only reported or also repaired.
type RemediationAction string

// IsEnforce reports whether a is "enforce", ignoring case.
func (a RemediationAction) IsEnforce() bool { return strings.EqualFold(string(a), "enforce") }

// ComplianceState is the compliance of a policy or a template. It is empty if the state is unknown.
//
// +kubebuilder:validation:Enum=Compliant;Pending;NonCompliant
type ComplianceState string

// The nonempty values of ComplianceState.
const (
	Compliant    ComplianceState = "Compliant"
	Pending      ComplianceState = "Pending"
	NonCompliant ComplianceState = "NonCompliant"
)

// PolicySpec specifies the templates to distribute.
type PolicySpec struct {
	// Disabled removes the policy from every cluster.
	Disabled bool `json:"disabled"`
	// CopyPolicyMetadata, when false, copies to replicas only the labels and annotations that start with
	// policy.open-cluster-management.io/. The default is true.
	CopyPolicyMetadata *bool `json:"copyPolicyMetadata,omitempty"`
	// RemediationAction, if set, overrides the remediationAction of each template.
	// +kubebuilder:validation:Enum=Inform;inform;Enforce;enforce
	RemediationAction RemediationAction `json:"remediationAction,omitempty"`
	// PolicyTemplates are the objects to create on each cluster, such as ConfigurationPolicies.
	PolicyTemplates []PolicyTemplate `json:"policy-templates"`
	// Dependencies must all be satisfied before any template is applied.
	Dependencies []Dependency `json:"dependencies,omitempty"`
	// HubTemplateOptions adjusts how hub templates are resolved.
	HubTemplateOptions *HubTemplateOptions `json:"hubTemplateOptions,omitempty"`
}

// PolicyTemplate is one object to create on each cluster.
type PolicyTemplate struct {
	// ObjectDefinition is the object.
	// +kubebuilder:pruning:PreserveUnknownFields
	ObjectDefinition runtime.RawExtension `json:"objectDefinition"`
	// ExtraDependencies must be satisfied, in addition to the policy's dependencies, before this template is applied.
	ExtraDependencies []Dependency `json:"extraDependencies,omitempty"`
	// IgnorePending counts the template as Compliant while it waits for its dependencies.
	IgnorePending bool `json:"ignorePending,omitempty"`
}

// Dependency is an object on the managed cluster, and the state that it must be in.
type Dependency struct {
	// APIVersion is the API version of the object.
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is the kind of the object.
	Kind string `json:"kind,omitempty"`
	// Name is the name of the object.
	Name string `json:"name"`
	// Namespace, for a Policy or PolicySet, is its namespace on the hub and defaults to this policy's.
	Namespace string `json:"namespace,omitempty"`
	// Compliance is the state to wait for.
	Compliance ComplianceState `json:"compliance"`
}

// HubTemplateOptions adjusts how hub templates are resolved.
type HubTemplateOptions struct {
	// ServiceAccountName is the service account, in the policy's namespace, that lookups use. If it is unset,
	// lookups can read only that namespace and the target cluster's ManagedCluster.
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
}

// PolicyStatus is the status of a root policy or a replica. A replica sets details, and a root sets the other lists.
type PolicyStatus struct {
	// Compliant is the worst state of the clusters, or of the templates.
	Compliant ComplianceState `json:"compliant,omitempty"`
	// Summary counts a root's clusters.
	Summary *Summary `json:"summary,omitempty"`
	// Error is the reason that a root cannot be propagated.
	Error string `json:"error,omitempty"`
	// Placement lists the bindings of a root.
	Placement []Placement `json:"placement,omitempty"`
	// Status lists the clusters that should have a replica of a root.
	Status []ClusterStatus `json:"status,omitempty"`
	// Details has an entry for each template of a replica.
	Details []TemplateDetails `json:"details,omitempty"`
}

// Summary counts a root's clusters.
type Summary struct {
	// Clusters is the number of clusters that should have a replica.
	Clusters int32 `json:"clusters"`
	// Compliant is the number of clusters that report Compliant.
	Compliant int32 `json:"compliant"`
	// NonCompliant is the number of clusters that report NonCompliant.
	NonCompliant int32 `json:"noncompliant"`
	// Enforcing is the number of clusters whose replica has remediationAction enforce.
	Enforcing int32 `json:"enforcing"`
}

// BoundPlacement is a binding and the placement that it refers to.
type BoundPlacement struct {
	// PlacementBinding names the binding.
	PlacementBinding string `json:"placementBinding,omitempty"`
	// Placement names the binding's Placement, if that exists.
	Placement string `json:"placement,omitempty"`
	// PlacementRule names the binding's PlacementRule, if that exists.
	PlacementRule string `json:"placementRule,omitempty"`
}

// Placement is one binding of a root, either direct or through a PolicySet.
type Placement struct {
	BoundPlacement `json:",inline"`
	// PolicySet names the set through which the binding applies to the policy.
	PolicySet string `json:"policySet,omitempty"`
	// Exclusions are the clusters that the set excludes for the policy.
	Exclusions []ExcludedCluster `json:"exclusions,omitempty"`
}

// ExcludedCluster is a cluster that a PolicySet excludes.
type ExcludedCluster struct {
	// ClusterName names the cluster.
	ClusterName string `json:"clusterName"`
}

// ClusterStatus is the state of a root on one cluster.
type ClusterStatus struct {
	// ClusterName names the cluster.
	ClusterName string `json:"clustername,omitempty"`
	// ClusterNamespace is the namespace of the replica.
	ClusterNamespace string `json:"clusternamespace,omitempty"`
	// Compliant is the replica's state.
	Compliant ComplianceState `json:"compliant,omitempty"`
	// RemainingBindings lists the other bindings that select a cluster that a PolicySet excludes.
	RemainingBindings []RemainingBinding `json:"remainingBindings,omitempty"`
}

// RemainingBinding is a binding that selects a cluster despite a PolicySet's exclusion.
type RemainingBinding struct {
	// PlacementBinding names the binding.
	PlacementBinding string `json:"placementBinding"`
}

// TemplateDetails is the state of one template on one cluster.
type TemplateDetails struct {
	// TemplateMeta names the template.
	// +kubebuilder:pruning:PreserveUnknownFields
	TemplateMeta TemplateMeta `json:"templateMeta,omitempty"`
	// Compliant is the state in the newest message.
	Compliant ComplianceState `json:"compliant,omitempty"`
	// History holds the latest messages, newest first.
	History []HistoryEntry `json:"history,omitempty"`
}

// TemplateMeta names a template.
type TemplateMeta struct {
	// Name is the name of the template's object.
	Name string `json:"name,omitempty"`
}

// HistoryEntry is one compliance message.
type HistoryEntry struct {
	// LastTimestamp is the time at which the message was reported.
	// +nullable
	LastTimestamp metav1.Time `json:"lastTimestamp,omitempty"`
	// Message is the compliance message, which starts with the compliance state.
	Message string `json:"message,omitempty"`
	// EventName is the name of the Event that contained the message.
	EventName string `json:"eventName,omitempty"`
}
