package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

// OperatorPolicy specifies that an operator must or must not be installed through the
// Operator Lifecycle Manager (OLM), and which of its versions are allowed.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="policy.open-cluster-management.io/policy-type=template"
// +kubebuilder:printcolumn:name="Compliance state",type=string,JSONPath=".status.compliant"
// +kubebuilder:printcolumn:name="Remediation",type=string,JSONPath=".spec.remediationAction"
// +kubebuilder:printcolumn:name="Violations",type=integer,JSONPath=".status.violations"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type OperatorPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   OperatorPolicySpec   `json:"spec,omitzero"`
	Status OperatorPolicyStatus `json:"status,omitzero"`
}

// OperatorPolicySpec describes one operator. Its subscription, operatorGroup and versions may contain Go templates.
type OperatorPolicySpec struct {
	// RemediationAction is inform to report differences, or enforce to repair them too.
	//
	// +kubebuilder:default=inform
	// +required
	RemediationAction v1.RemediationAction `json:"remediationAction"`

	// Severity is a label of the policy's metric. It has no other effect.
	Severity v1.Severity `json:"severity,omitempty"`

	// ComplianceType specifies whether the operator must be installed or must be absent.
	ComplianceType ComplianceType `json:"complianceType"`

	// Subscription contains name, which is the name of both the package and the Subscription, and optionally
	// namespace, channel, source, sourceNamespace, startingCSV and config.
	//
	// +kubebuilder:pruning:PreserveUnknownFields
	Subscription runtime.RawExtension `json:"subscription"`

	// OperatorGroup contains name, and optionally namespace and the fields of an OperatorGroup's spec. If it is unset,
	// any OperatorGroup in the namespace is compliant, and one that targets all namespaces is created if there is none.
	//
	// +kubebuilder:pruning:PreserveUnknownFields
	OperatorGroup *runtime.RawExtension `json:"operatorGroup,omitempty"`

	// Versions lists the allowed ClusterServiceVersion names. An entry may contain several,
	// separated by commas. An empty list allows all versions.
	Versions []string `json:"versions,omitempty"`

	// UpgradeApproval specifies whether an enforcing policy approves upgrades to the allowed versions.
	// The first installation is approved with either value.
	UpgradeApproval UpgradeApproval `json:"upgradeApproval"`

	// RemovalBehavior specifies which objects a mustnothave policy deletes.
	//
	// +kubebuilder:default={}
	RemovalBehavior RemovalBehavior `json:"removalBehavior,omitzero"`

	// ComplianceConfig specifies which conditions make the policy NonCompliant. They are reported in either case.
	//
	// +kubebuilder:default={}
	ComplianceConfig ComplianceConfig `json:"complianceConfig,omitzero"`
}

// ComplianceType specifies whether the operator must be installed or must be absent.
//
// +kubebuilder:validation:Enum=musthave;mustnothave
type ComplianceType string

// The values of ComplianceType.
const (
	MustHave    ComplianceType = "musthave"
	MustNotHave ComplianceType = "mustnothave"
)

// UpgradeApproval specifies whether upgrades are approved.
//
// +kubebuilder:validation:Enum=None;Automatic
type UpgradeApproval string

// The values of UpgradeApproval.
const (
	ApproveNone      UpgradeApproval = "None"
	ApproveAutomatic UpgradeApproval = "Automatic"
)

// RemovalAction specifies whether a mustnothave policy deletes the objects of one kind.
type RemovalAction string

// The values of RemovalAction.
const (
	Keep           RemovalAction = "Keep"
	Delete         RemovalAction = "Delete"
	DeleteIfUnused RemovalAction = "DeleteIfUnused"
)

// RemovalBehavior has one RemovalAction for each kind that can be deleted.
type RemovalBehavior struct {
	// OperatorGroups is DeleteIfUnused to delete the policy's OperatorGroup unless a Subscription remains in its namespace.
	//
	// +kubebuilder:default=DeleteIfUnused
	// +kubebuilder:validation:Enum=Keep;DeleteIfUnused
	OperatorGroups RemovalAction `json:"operatorGroups,omitempty"`

	// +kubebuilder:default=Delete
	// +kubebuilder:validation:Enum=Keep;Delete
	Subscriptions RemovalAction `json:"subscriptions,omitempty"`

	// +kubebuilder:default=Delete
	// +kubebuilder:validation:Enum=Keep;Delete
	ClusterServiceVersions RemovalAction `json:"clusterServiceVersions,omitempty"`

	// CustomResourceDefinitions is Delete to delete the operator's CRDs, which deletes every object of their kinds.
	//
	// +kubebuilder:default=Keep
	// +kubebuilder:validation:Enum=Keep;Delete
	CustomResourceDefinitions RemovalAction `json:"customResourceDefinitions,omitempty"`
}

// ComplianceImpact is the compliance state that a condition causes.
//
// +kubebuilder:validation:Enum=Compliant;NonCompliant
type ComplianceImpact string

// The values of ComplianceImpact.
const (
	ImpactCompliant    ComplianceImpact = "Compliant"
	ImpactNonCompliant ComplianceImpact = "NonCompliant"
)

// ComplianceConfig has one ComplianceImpact for each condition whose effect on compliance is configurable.
type ComplianceConfig struct {
	// CatalogSourceUnhealthy applies while the CatalogSource is missing or not ready.
	//
	// +kubebuilder:default=Compliant
	CatalogSourceUnhealthy ComplianceImpact `json:"catalogSourceUnhealthy,omitempty"`

	// DeploymentsUnavailable applies while a Deployment of the operator is missing or has unavailable replicas.
	//
	// +kubebuilder:default=NonCompliant
	DeploymentsUnavailable ComplianceImpact `json:"deploymentsUnavailable,omitempty"`

	// UpgradesAvailable applies while an InstallPlan waits for approval.
	//
	// +kubebuilder:default=Compliant
	UpgradesAvailable ComplianceImpact `json:"upgradesAvailable,omitempty"`

	// DeprecationsPresent applies while the package, the channel or the installed bundle is deprecated.
	//
	// +kubebuilder:default=Compliant
	DeprecationsPresent ComplianceImpact `json:"deprecationsPresent,omitempty"`

	// MinorChannelUpgradeAvailable applies while the package has a channel for a later minor version.
	//
	// +kubebuilder:default=Compliant
	MinorChannelUpgradeAvailable ComplianceImpact `json:"minorChannelUpgradeAvailable,omitempty"`
}

// OperatorPolicyStatus is the result of the latest evaluation.
type OperatorPolicyStatus struct {
	// Compliant is the compliance state of the whole policy.
	Compliant v1.ComplianceState `json:"compliant,omitempty"`

	// Violations counts the conditions that make the policy NonCompliant.
	Violations *int `json:"violations,omitempty"`

	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has the Compliant condition, and one entry for each part of the installation.
	//
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// RelatedObjects lists the objects that the conditions refer to.
	RelatedObjects []RelatedObject `json:"relatedObjects,omitempty"`

	// ResolvedSubscriptionLabel is the Subscription's name.namespace, truncated as in OLM's labels.
	ResolvedSubscriptionLabel string `json:"resolvedSubscriptionLabel,omitempty"`

	// OverlappingPolicies lists, as name.namespace, the enforcing policies for this Subscription if there are several.
	OverlappingPolicies []string `json:"overlappingPolicies,omitempty"`

	// SubscriptionInterventionTime is when the agent will update the Subscription to refer to
	// an existing ClusterServiceVersion that it does not reference, unless OLM recovers first.
	SubscriptionInterventionTime *metav1.Time `json:"subscriptionInterventionTime,omitempty"`

	// History holds the latest compliance messages, newest first.
	History []v1.HistoryEntry `json:"history,omitempty"`

	// EventsPendingSince is set while the API server rejects compliance Events.
	// History entries from that time onward have not been sent as Events.
	EventsPendingSince *v1.Timestamp `json:"eventsPendingSince,omitempty"`
}

// RelatedObject is the evaluation result of one object, which may not exist.
type RelatedObject struct {
	Object     v1.ObjectReference `json:"object,omitzero"`
	Compliant  string             `json:"compliant,omitempty"`
	Reason     string             `json:"reason,omitempty"`
	Properties ObjectProperties   `json:"properties,omitzero"`
}

// ObjectProperties describes an object that exists.
type ObjectProperties struct {
	// CreatedByPolicy indicates that this policy created the object.
	CreatedByPolicy bool `json:"createdByPolicy,omitempty"`
	// UID is the object's metadata.uid.
	UID string `json:"uid,omitempty"`
}
