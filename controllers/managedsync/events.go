package managedsync

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

var eventResource = objects.NewResource("v1", "Event", "events", true)

// eventIndex indexes the compliance Events of the namespace by Policy UID and template name.
type eventIndex struct {
	// loaded is closed after the first attempt to list the Events.
	loaded chan struct{}

	mu             sync.Mutex
	entries        map[subject]map[string]templatesync.Entry
	subjectByEvent map[string]subject
}

type subject struct {
	policy   types.UID
	template string
}

func newEventIndex() *eventIndex {
	return &eventIndex{
		loaded:         make(chan struct{}),
		entries:        map[subject]map[string]templatesync.Entry{},
		subjectByEvent: map[string]subject{},
	}
}

// recordEvent indexes event, or removes name if event is nil. It returns the name of the Policy to reconcile, if any.
func (index *eventIndex) recordEvent(name string, event *objects.Object) (policyName string) {
	index.mu.Lock()
	defer index.mu.Unlock()
	if previous, found := index.subjectByEvent[name]; found {
		delete(index.subjectByEvent, name)
		delete(index.entries[previous], name)
		if len(index.entries[previous]) == 0 {
			delete(index.entries, previous)
		}
	}
	if event == nil {
		return ""
	}
	template, entry := templatesync.ParseComplianceEvent(event)
	if template == "" {
		return ""
	}
	eventSubject := subject{types.UID(event.Field("involvedObject.uid").Str), template}
	if index.entries[eventSubject] == nil {
		index.entries[eventSubject] = map[string]templatesync.Entry{}
	}
	index.entries[eventSubject][name], index.subjectByEvent[name] = entry, eventSubject
	return event.Field("involvedObject.name").Str
}

func (index *eventIndex) listEntries(ctx context.Context, policy types.UID, template string) (entries []templatesync.Entry) {
	select {
	case <-index.loaded:
	case <-ctx.Done():
	}
	index.mu.Lock()
	defer index.mu.Unlock()
	for _, entry := range index.entries[subject{policy, template}] {
		entries = append(entries, entry)
	}
	return entries
}

// buildComplianceEvent returns an Event with a timestamp later than after, which clock skew can put in the future.
// A message that did not become the latest history entry would be sent on every reconcile.
func (rec *reconciliation) buildComplianceEvent(t *template, next compliance.Report, after time.Time) *corev1.Event {
	if !next.LastTimestamp.After(after) {
		if rec.lastAdjustedTimestamp.After(after) {
			after = rec.lastAdjustedTimestamp
		}
		next.LastTimestamp = v1.NewTimestamp(after.Add(time.Microsecond))
		rec.lastAdjustedTimestamp = next.LastTimestamp.Time
	}
	apiVersion, kind := t.Kind.ToAPIVersionAndKind()
	eventSubject := compliance.NewSubject(metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, metav1.ObjectMeta{
		Namespace: rec.policy.Namespace, Name: t.Name,
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: propagation.Policies.GroupVersion().String(), Kind: propagation.Policies.Kind,
			Name: rec.policy.Name, UID: rec.policy.UID,
		}},
	})
	host, _ := os.Hostname()
	event := eventSubject.NewComplianceEvent(next, host)
	event.Source.Component, event.ReportingController = Component, Component
	if t.object != nil {
		event.Related.UID = t.object.UID
	}
	if t.isClusterScoped() {
		event.Related.Namespace, event.Reason = "", strings.Replace(event.Reason, rec.policy.Namespace+"/", "", 1)
	}
	return event
}
