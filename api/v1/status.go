package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ComplianceState is the result of evaluating a policy, a template or an object.
//
// +kubebuilder:validation:Enum=Compliant;Pending;NonCompliant;Terminating
type ComplianceState string

// The values of ComplianceState.
const (
	Compliant    ComplianceState = "Compliant"
	NonCompliant ComplianceState = "NonCompliant"
	Pending      ComplianceState = "Pending"
	Terminating  ComplianceState = "Terminating"
)

// ToComplianceState returns Compliant if compliant is true, and NonCompliant otherwise.
func ToComplianceState(compliant bool) ComplianceState {
	if compliant {
		return Compliant
	}
	return NonCompliant
}

// ConfigurationPolicyStatus is the result of the latest evaluation.
type ConfigurationPolicyStatus struct {
	// Compliant is the compliance state of the whole policy.
	Compliant ComplianceState `json:"compliant,omitempty"`

	// Violations counts the noncompliant objects, and the templates that could
	// not be evaluated. It is exact even if relatedObjects is truncated.
	Violations *int `json:"violations,omitempty"`

	// Conditions holds the Compliant condition.
	//
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// CompliancyDetails has one entry for each object template, in order.
	CompliancyDetails []TemplateStatus `json:"compliancyDetails,omitempty"`

	// Prevention has one entry for each object template of a policy with spec.prevent.
	Prevention []PreventionStatus `json:"prevention,omitempty"`

	// LastEvaluated is the time, in RFC 3339, of the latest evaluation that was polled or changed something.
	LastEvaluated string `json:"lastEvaluated,omitempty"`

	// LastEvaluatedGeneration is the generation that this status describes.
	LastEvaluatedGeneration int64 `json:"lastEvaluatedGeneration,omitempty"`

	// RelatedObjects lists the objects that the policy selects.
	RelatedObjects []RelatedObject `json:"relatedObjects,omitempty"`

	// RelatedObjectsOmitted counts the objects omitted from relatedObjects to keep
	// the status within the size limit. Compliant objects are omitted first.
	RelatedObjectsOmitted int `json:"relatedObjectsOmitted,omitempty"`

	// History holds the latest compliance messages, newest first.
	History []HistoryEntry `json:"history,omitempty"`

	// EventsPendingSince is set while the API server rejects compliance Events.
	// History entries from that time onward have not been sent as Events.
	EventsPendingSince *Timestamp `json:"eventsPendingSince,omitempty"`
}

// TemplateStatus is the evaluation result of one object template.
type TemplateStatus struct {
	Compliant ComplianceState `json:"Compliant,omitempty"`

	// Validity may hold a digest of the inventory.
	//
	// +optional
	Validity Validity `json:"Validity"`

	// Conditions has exactly one entry.
	Conditions []TemplateCondition `json:"conditions,omitempty"`
}

// Validity is empty, except that the first template's Reason may hold the digest that docs/pruning.md describes.
type Validity struct {
	Valid  *bool  `json:"valid,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// TemplateCondition holds the reason for a template's compliance state.
type TemplateCondition struct {
	// Type is violation or notification.
	Type               string      `json:"type"`
	Status             string      `json:"status,omitempty"`
	LastTransitionTime metav1.Time `json:"lastTransitionTime,omitzero"`
	Reason             string      `json:"reason,omitempty"`
	Message            string      `json:"message,omitempty"`
}

// RelatedObject is the evaluation result of one object, which may not exist.
type RelatedObject struct {
	Object     ObjectReference   `json:"object,omitzero"`
	Compliant  string            `json:"compliant,omitempty"`
	Reason     string            `json:"reason,omitempty"`
	Properties *ObjectProperties `json:"properties,omitempty"`

	// Differences lists the first few fields that make the object noncompliant.
	Differences []Difference `json:"differences,omitempty"`
}

// ObjectReference identifies an object.
type ObjectReference struct {
	APIVersion string     `json:"apiVersion,omitempty"`
	Kind       string     `json:"kind,omitempty"`
	Metadata   ObjectName `json:"metadata,omitzero"`
}

// ObjectName is the name and, for a namespaced kind, the namespace of an object.
type ObjectName struct {
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// ObjectProperties describes an object that exists.
type ObjectProperties struct {
	// CreatedByPolicy indicates whether this policy created the object.
	CreatedByPolicy *bool `json:"createdByPolicy,omitempty"`
	// UID is the object's metadata.uid.
	UID string `json:"uid,omitempty"`
	// Diff is a unified diff from the live object to the desired object.
	Diff string `json:"diff,omitempty"`
	// MatchesAfterDryRun indicates that the object matches the definition after the API server's defaulting in a dry run.
	MatchesAfterDryRun bool `json:"matchesAfterDryRun,omitempty"`
}

// Difference is one field whose live value differs from its desired value.
type Difference struct {
	// Path is the path of the field.
	Path string `json:"path"`
	// Desired is the definition's value as JSON, or <absent>. It is omitted if the object's diff is redacted.
	Desired string `json:"wanted,omitempty"`
	// Actual is the live object's value as JSON, or <absent>. It is omitted if the object's diff is redacted.
	Actual string `json:"found,omitempty"`
	// LastWriter is the field manager that last wrote the field, if the API server recorded one.
	LastWriter string `json:"lastWriter,omitempty"`
}

// HistoryEntry is one compliance message.
type HistoryEntry struct {
	LastTimestamp Timestamp `json:"lastTimestamp,omitzero"`
	Message       string    `json:"message,omitempty"`
}
