package compliance

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

const (
	// Component is the source component that hubs expect in compliance Events.
	Component = "configuration-policy-controller"

	// MaxNoteBytes and maxShortFieldBytes are the API server's limits on an events.k8s.io Event.
	MaxNoteBytes       = 1024
	maxShortFieldBytes = 128
)

// Subject identifies the policy that Events refer to.
type Subject struct {
	Policy corev1.ObjectReference
	// Parent is the policy's first owner, if it has one.
	Parent *corev1.ObjectReference
}

// NewSubject returns the Subject for a policy of any kind.
func NewSubject(typeMeta metav1.TypeMeta, meta metav1.ObjectMeta) Subject {
	s := Subject{Policy: corev1.ObjectReference{
		APIVersion: typeMeta.APIVersion, Kind: typeMeta.Kind, Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID,
	}}
	if len(meta.OwnerReferences) > 0 {
		ownerRef := meta.OwnerReferences[0]
		s.Parent = &corev1.ObjectReference{
			APIVersion: ownerRef.APIVersion, Kind: ownerRef.Kind, Namespace: meta.Namespace, Name: ownerRef.Name, UID: ownerRef.UID,
		}
	}
	return s
}

// ParentName returns the owner's name, or "" if the policy has no owner.
func (s Subject) ParentName() string {
	if s.Parent == nil {
		return ""
	}
	return s.Parent.Name
}

// ParentUID returns the owner's UID, or "" if the policy has no owner.
func (s Subject) ParentUID() string {
	if s.Parent == nil {
		return ""
	}
	return string(s.Parent.UID)
}

func newEventMeta(involved corev1.ObjectReference, timestamp time.Time) metav1.ObjectMeta {
	suffix := fmt.Sprintf(".%x", timestamp.UnixNano())
	name := strings.TrimRight(involved.Name[:min(len(involved.Name), validation.DNS1123SubdomainMaxLength-len(suffix))], ".-")
	return metav1.ObjectMeta{Namespace: involved.Namespace, Name: name + suffix}
}

func selectEventType(normal bool) string {
	if normal {
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

// NewComplianceEvent returns the Event that a hub's add-on forwards, or nil if the policy has no parent. The Event's
// name is derived from r's timestamp, so creating it is idempotent.
func (s Subject) NewComplianceEvent(r Report, host string) *corev1.Event {
	if s.Parent == nil {
		return nil
	}
	timestamp := metav1.NewTime(r.LastTimestamp.Time)
	return &corev1.Event{
		APIVersion: "v1", Kind: "Event", ObjectMeta: newEventMeta(*s.Parent, timestamp.Time),
		InvolvedObject: *s.Parent, Related: &s.Policy,
		Reason: "policy: " + s.Policy.Namespace + "/" + s.Policy.Name, Action: "ComplianceStateUpdate",
		Message: r.Message, Type: selectEventType(r.State() == v1.Compliant),
		Source: corev1.EventSource{Component: Component, Host: host}, ReportingController: Component, ReportingInstance: host,
		FirstTimestamp: timestamp, LastTimestamp: timestamp, Count: 1,
	}
}

// NewPolicyEvents returns the Events on the policy itself for the reports of one status write: a PolicyInfo for each
// report that has Info, and a PolicyUpdate for the last report.
func (s Subject) NewPolicyEvents(reports []Report, host string) (events []*eventsv1.Event) {
	addEvent := func(timestamp time.Time, reason, action, note string, normal bool) {
		events = append(events, &eventsv1.Event{
			APIVersion: eventsv1.SchemeGroupVersion.String(), Kind: "Event",
			ObjectMeta: newEventMeta(s.Policy, timestamp),
			EventTime:  metav1.NewMicroTime(timestamp), Regarding: s.Policy,
			Reason: reason, Action: Truncate(action, maxShortFieldBytes), Note: Truncate(note, MaxNoteBytes),
			Type:                selectEventType(normal),
			ReportingController: Component, ReportingInstance: Truncate(Component+"-"+host, maxShortFieldBytes),
		})
	}
	// The nanosecond offsets keep Event names unique when a policy has the same name as its parent.
	for i, r := range reports {
		if r.Info != "" {
			addEvent(r.LastTimestamp.Add(1), "PolicyInfo", "policy: "+s.Policy.Name, r.Info, r.InfoNormal)
		}
		if r.Summary != "" && i == len(reports)-1 {
			addEvent(r.LastTimestamp.Add(2), "PolicyUpdate", "Policy status updated", r.Summary, r.State() != v1.NonCompliant)
		}
	}
	return events
}
