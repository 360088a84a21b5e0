package v1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ConfigurationPolicy specifies the objects that a cluster must have or must not have,
// and whether a difference is only reported or also repaired.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="policy.open-cluster-management.io/policy-type=template"
// +kubebuilder:printcolumn:name="Compliance state",type=string,JSONPath=".status.compliant"
// +kubebuilder:printcolumn:name="Remediation",type=string,JSONPath=".spec.remediationAction"
// +kubebuilder:printcolumn:name="Prevent",type=string,JSONPath=".spec.prevent"
// +kubebuilder:printcolumn:name="Violations",type=integer,JSONPath=".status.violations"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type ConfigurationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ConfigurationPolicySpec   `json:"spec"`
	Status ConfigurationPolicyStatus `json:"status,omitempty"`
}

// ConfigurationPolicySpec holds exactly one of object-templates and object-templates-raw.
//
// +kubebuilder:validation:XValidation:rule="has(self.object__dash__templates) != has(self.object__dash__templates__dash__raw)",message="exactly one of object-templates and object-templates-raw is required"
type ConfigurationPolicySpec struct {
	// RemediationAction is inform to report differences, or enforce to repair them too.
	//
	// +kubebuilder:default=inform
	// +required
	RemediationAction RemediationAction `json:"remediationAction"`

	// Prevent makes the API server deny, warn about or audit writes that would violate the policy.
	// Deny acts as Warn unless remediationAction is enforce. The agent must run with --enable-prevention.
	Prevent PreventAction `json:"prevent,omitempty"`

	// Severity is a label of the policy's metric. It has no other effect.
	Severity Severity `json:"severity,omitempty"`

	// PruneObjectBehavior selects the objects that an enforcing policy deletes when it no longer requires them.
	//
	// +kubebuilder:default=None
	PruneObjectBehavior PruneObjectBehavior `json:"pruneObjectBehavior,omitempty"`

	// EvaluationInterval specifies when the policy is evaluated again.
	EvaluationInterval EvaluationInterval `json:"evaluationInterval,omitzero"`

	// CustomMessage replaces the compliance message in the history and in Events.
	CustomMessage CustomMessage `json:"customMessage,omitzero"`

	// NamespaceSelector selects the namespaces for object definitions that have no namespace.
	NamespaceSelector NamespaceSelector `json:"namespaceSelector,omitzero"`

	// ObjectTemplates are evaluated in order.
	ObjectTemplates []ObjectTemplate `json:"object-templates,omitempty"`

	// ObjectTemplatesRaw is a Go template whose output is the YAML list of object templates.
	ObjectTemplatesRaw string `json:"object-templates-raw,omitempty"`
}

// RemediationAction specifies whether differences are repaired.
//
// +kubebuilder:validation:Enum=Inform;inform;Enforce;enforce
type RemediationAction string

// The values of RemediationAction, in lowercase.
const (
	Inform  RemediationAction = "inform"
	Enforce RemediationAction = "enforce"
)

// IsEnforce reports whether a is Enforce, ignoring case.
func (a RemediationAction) IsEnforce() bool { return strings.EqualFold(string(a), string(Enforce)) }

// Severity is the importance that the policy's author assigns to a violation.
//
// +kubebuilder:validation:Enum=low;Low;medium;Medium;high;High;critical;Critical
type Severity string

// PruneObjectBehavior selects the objects that are deleted when the policy no longer requires them.
//
// +kubebuilder:validation:Enum=DeleteAll;DeleteIfCreated;None
type PruneObjectBehavior string

// The values of PruneObjectBehavior that enable pruning.
const (
	DeleteAll       PruneObjectBehavior = "DeleteAll"
	DeleteIfCreated PruneObjectBehavior = "DeleteIfCreated"
)

// ShouldPrune reports whether b enables pruning.
func (b PruneObjectBehavior) ShouldPrune() bool { return b == DeleteAll || b == DeleteIfCreated }

// EvaluationInterval has one interval for each compliance state.
type EvaluationInterval struct {
	// Compliant applies while the policy is Compliant.
	Compliant Interval `json:"compliant,omitempty"`
	// NonCompliant applies in every other state.
	NonCompliant Interval `json:"noncompliant,omitempty"`
}

// SelectInterval returns the interval that applies while the policy is in state.
func (e EvaluationInterval) SelectInterval(state ComplianceState) Interval {
	if state == Compliant {
		return e.Compliant
	}
	return e.NonCompliant
}

// CustomMessage has one Go template for each compliance state. Each can read .DefaultMessage and .Policy.
type CustomMessage struct {
	// Compliant applies while the policy is Compliant.
	Compliant string `json:"compliant,omitempty"`
	// NonCompliant applies in every other state.
	NonCompliant string `json:"noncompliant,omitempty"`
}

// NamespaceSelector selects namespaces by label and by name. Without include,
// matchLabels or matchExpressions it selects none.
//
// +structType=atomic
type NamespaceSelector struct {
	// Include lists name patterns (*, ?, [a-z]), one of which must match.
	//
	// +kubebuilder:validation:items:MinLength=1
	Include []string `json:"include,omitempty"`
	// Exclude lists name patterns, none of which may match.
	//
	// +kubebuilder:validation:items:MinLength=1
	Exclude []string `json:"exclude,omitempty"`
	// MatchLabels must all be on the namespace. An empty map selects every namespace.
	MatchLabels map[string]string `json:"matchLabels,omitzero"`
	// MatchExpressions must all match the namespace's labels.
	//
	// +listType=atomic
	MatchExpressions []metav1.LabelSelectorRequirement `json:"matchExpressions,omitzero"`
	// TerminatingInclusion specifies whether namespaces that are being deleted are selected:
	// IfMatch, Never, or Default to use --default-terminating-namespace-inclusion.
	//
	// +kubebuilder:validation:Enum=IfMatch;Never;Default
	// +kubebuilder:default=Default
	TerminatingInclusion string `json:"terminatingInclusion,omitempty"`
}

// IsEmpty reports whether Include is empty and both MatchLabels and MatchExpressions are nil.
func (s NamespaceSelector) IsEmpty() bool {
	return len(s.Include) == 0 && s.MatchLabels == nil && s.MatchExpressions == nil
}

// ObjectTemplate selects objects and specifies their desired state.
//
// +kubebuilder:validation:XValidation:rule="!has(self.validations) || size(self.validations) == 0 || !(self.complianceType in ['MustNotHave', 'Mustnothave', 'mustnothave'])",message="validations are not allowed with mustnothave"
type ObjectTemplate struct {
	// ComplianceType is musthave (at least these fields), mustonlyhave (exactly these) or mustnothave.
	//
	// +kubebuilder:validation:Enum=MustHave;Musthave;musthave;MustOnlyHave;Mustonlyhave;mustonlyhave;MustNotHave;Mustnothave;mustnothave
	ComplianceType ComplianceType `json:"complianceType"`

	// MetadataComplianceType replaces complianceType for labels and annotations.
	//
	// +kubebuilder:validation:Enum=MustHave;Musthave;musthave;MustOnlyHave;Mustonlyhave;mustonlyhave
	MetadataComplianceType ComplianceType `json:"metadataComplianceType,omitempty"`

	// ObjectDefinition is the desired object, which may be partial.
	//
	// +kubebuilder:pruning:PreserveUnknownFields
	ObjectDefinition runtime.RawExtension `json:"objectDefinition"`

	// ObjectSelector selects existing objects by label, for a definition without a name.
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`

	// Validations are rules that every selected object must pass. They never cause a write.
	Validations []Validation `json:"validations,omitempty"`

	// RecordDiff specifies where the diff is recorded. If unset, it is recorded in the status unless it may be sensitive.
	RecordDiff RecordDiff `json:"recordDiff,omitempty"`

	// RecreateOption specifies when an enforcing policy deletes and creates an object instead of patching it.
	//
	// +kubebuilder:default=None
	RecreateOption RecreateOption `json:"recreateOption,omitempty"`
}

// ComplianceType is how a definition is compared with an object.
type ComplianceType string

// The values of ComplianceType, in canonical form.
const (
	MustHave     ComplianceType = "musthave"
	MustOnlyHave ComplianceType = "mustonlyhave"
	MustNotHave  ComplianceType = "mustnothave"
)

// Canonical returns t in lowercase, for comparison with the ComplianceType constants.
func (t ComplianceType) Canonical() ComplianceType { return ComplianceType(strings.ToLower(string(t))) }

// RecordDiff is the destination of a diff.
//
// +kubebuilder:validation:Enum=Log;InStatus;None
type RecordDiff string

// The values of RecordDiff.
const (
	RecordDiffLog      RecordDiff = "Log"
	RecordDiffInStatus RecordDiff = "InStatus"
	RecordDiffNone     RecordDiff = "None"
)

// RecreateOption specifies when an object is deleted and created again.
//
// +kubebuilder:validation:Enum=None;IfRequired;Always
type RecreateOption string

// The values of RecreateOption.
const (
	RecreateNone       RecreateOption = "None"
	RecreateIfRequired RecreateOption = "IfRequired"
	RecreateAlways     RecreateOption = "Always"
)
