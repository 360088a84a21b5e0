package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// EnforcementWindow restricts when the policies that it selects may write. They are still evaluated and reported.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="Active",type=boolean,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name="Next transition",type=string,JSONPath=`.status.nextTransition`
// +kubebuilder:printcolumn:name="Error",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type EnforcementWindow struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec EnforcementWindowSpec `json:"spec"`
	// +optional
	Status EnforcementWindowStatus `json:"status,omitzero"`
}

// WindowType specifies whether a window allows or denies writes while it is active.
//
// +kubebuilder:validation:Enum=Allow;Deny
type WindowType string

// The values of WindowType.
const (
	Allow WindowType = "Allow"
	Deny  WindowType = "Deny"
)

// EnforcementWindowSpec specifies when a window is active and which policies it applies to.
type EnforcementWindowSpec struct {
	// Type is Allow or Deny. A policy writes only if no Deny window that selects it is active and,
	// if any Allow window selects it, one of those is active.
	Type WindowType `json:"type"`

	// PolicySelector selects the policies. {} selects all of them.
	PolicySelector PolicySelector `json:"policySelector"`

	// Schedule makes the window recur. Without it, the window is active from start to end.
	Schedule *Schedule `json:"schedule,omitempty"`

	// Start is the time before which the window is never active.
	Start *metav1.Time `json:"start,omitempty"`

	// End is the time from which the window is never active.
	End *metav1.Time `json:"end,omitempty"`

	// AllowManualChanges makes "prevent: Deny" act as Warn while this Deny window is active.
	AllowManualChanges bool `json:"allowManualChanges,omitempty"`

	// Reason documents why the window exists.
	//
	// +kubebuilder:validation:MaxLength=1024
	Reason string `json:"reason,omitempty"`
}

// Schedule defines the recurring periods in which a window is active.
type Schedule struct {
	// Cron specifies the start of each period in five fields: minute, hour, day of month, month and day of week.
	//
	// +kubebuilder:validation:MaxLength=512
	Cron string `json:"cron"`

	// Duration is the length of each period, such as 90m or 3h.
	//
	// +kubebuilder:validation:MaxLength=64
	Duration string `json:"duration"`

	// TimeZone is the IANA time zone of cron, such as Europe/Berlin. The default is UTC.
	//
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}

// State summarizes a window or an exemption.
type State string

// The values of State.
const (
	StateActive   State = "Active"
	StateInactive State = "Inactive"
	StateExpired  State = "Expired"
	StateInvalid  State = "Invalid"
)

// EnforcementWindowStatus is the state of a window as the agent applies it.
type EnforcementWindowStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// State is Active, Inactive or Invalid. An invalid window blocks the policies that it selects.
	State State `json:"state,omitempty"`

	// Active indicates that the state is Active.
	//
	// +optional
	Active bool `json:"active"`

	// NextTransition is when the window next becomes active or inactive.
	NextTransition *metav1.Time `json:"nextTransition,omitempty"`

	// Message explains why the window is invalid.
	Message string `json:"message,omitempty"`
}
