package hub

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	component         = "policy-propagator"
	propagationReason = "PolicyPropagation"
	// eventBurst is the burst size of client-go's rate limit on Events of one type for one object.
	eventBurst = 25
)

// eventRecorder records informational Events, which client-go may aggregate or drop.
type eventRecorder struct {
	// perCluster and perObject have separate rate limits, so that a large rollout does not suppress the infrequent Events.
	perCluster, perObject record.EventRecorder
}

func newEventRecorder(ctx context.Context, config *rest.Config) (*eventRecorder, error) {
	client, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating the Event client: %w", err)
	}
	newRecorder := func() record.EventRecorder {
		broadcaster := record.NewBroadcaster(record.WithContext(ctx))
		broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.Events("")})
		return broadcaster.NewRecorder(nil, corev1.EventSource{Component: component}) // An ObjectReference needs no scheme.
	}
	return &eventRecorder{newRecorder(), newRecorder()}, nil
}

func newObjectReference(object *objects.Object) *corev1.ObjectReference {
	apiVersion, kind := object.GroupVersionKind().ToAPIVersionAndKind()
	return &corev1.ObjectReference{
		APIVersion: strings.Clone(apiVersion), Kind: strings.Clone(kind), Namespace: object.Namespace, Name: object.Name, UID: object.UID,
	}
}

// reportValidationError returns the value for object's status.error, and records a Warning Event if that value has changed.
func (e *eventRecorder) reportValidationError(object *objects.Object, validationErr error) string {
	if validationErr == nil {
		return ""
	}
	if validationErr.Error() != object.Field("status.error").Str {
		e.perObject.Eventf(newObjectReference(object), corev1.EventTypeWarning, propagationReason,
			"%s %s is ignored: %v", object.GroupVersionKind().Kind, object.Key, validationErr)
	}
	return validationErr.Error()
}

// rootEventRecorder records the Events of one root. Its limiters discard early the Events that client-go would drop.
type rootEventRecorder struct {
	*eventRecorder
	root                          *corev1.ObjectReference
	key                           objects.Key
	normalLimiter, warningLimiter *rate.Limiter
}

func (e *eventRecorder) newRootRecorder(root *objects.Object) *rootEventRecorder {
	return &rootEventRecorder{e, newObjectReference(root), root.Key, rate.NewLimiter(1, eventBurst), rate.NewLimiter(1, eventBurst)}
}

func (r *rootEventRecorder) recordPolicyDisabled() {
	r.perObject.Eventf(r.root, corev1.EventTypeNormal, propagationReason, "Policy %s was disabled", r.key)
}

func (r *rootEventRecorder) recordWrite(cluster string, created bool) {
	verb := "updated for"
	if created {
		verb = "propagated to"
	}
	if r.normalLimiter.Allow() {
		r.perCluster.Eventf(r.root, corev1.EventTypeNormal, propagationReason, "Policy %s was %s cluster %s", r.key, verb, cluster)
	}
}

func (r *rootEventRecorder) recordTemplateFailure(cluster string, err error) {
	r.recordFailure("resolve templates", cluster, err)
}

func (r *rootEventRecorder) recordWriteFailure(cluster string, err error) {
	r.recordFailure("write the replica", cluster, err)
}

func (r *rootEventRecorder) recordFailure(operation, cluster string, err error) {
	if r.warningLimiter.Allow() {
		r.perCluster.Eventf(r.root, corev1.EventTypeWarning, propagationReason, "Failed to %s for cluster %s: %v", operation, cluster, err)
	}
}
