package gatewatch

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	initialStatusBackoff = 50 * time.Millisecond
	maxStatusBackoff     = time.Minute
)

func buildWindowStatus(window *gate.Window, generation int64, now time.Time) (any, bool) {
	status := window.StatusAt(now)
	status.ObservedGeneration = generation
	return status, window.Err != nil
}

func buildExemptionStatus(exemption *gate.Exemption, generation int64, now time.Time) (any, bool) {
	status := exemption.StatusAt(now)
	status.ObservedGeneration = generation
	return status, exemption.Err != nil
}

type statusKey struct {
	resource objects.Resource
	name     string
}

// statusWrite is the desired status of one object.
type statusWrite struct {
	key statusKey
	// object is nil if it was deleted.
	object *objects.Object
	status any
	// isNew is false if only the stored object has changed. Overwriting another agent's status is subject to backoff.
	isNew bool
}

// statusWriter writes statuses in the background, so that a slow or failing write delays no transition.
type statusWriter struct {
	store *objects.Store
	log   logr.Logger
	queue workqueue.TypedRateLimitingInterface[statusKey]
	// pending maps a statusKey to its latest *statusPatch.
	pending sync.Map
}

type statusPatch struct {
	object  *objects.Object
	changes objects.StatusFields
}

func newStatusWriter(store *objects.Store, log logr.Logger) *statusWriter {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[statusKey](initialStatusBackoff, maxStatusBackoff)
	return &statusWriter{store: store, log: log, queue: workqueue.NewTypedRateLimitingQueue(limiter)}
}

// submit replaces the pending write of the same object. It sends no request if the stored status is the desired one.
func (s *statusWriter) submit(write statusWrite) {
	if write.isNew {
		s.queue.Forget(write.key)
	}
	var changes objects.StatusFields
	if write.object != nil {
		changes, _ = objects.DiffStatus(write.object, write.status) // The API types always encode.
	}
	if len(changes) == 0 {
		s.pending.Delete(write.key)
		return
	}
	s.pending.Store(write.key, &statusPatch{object: write.object, changes: changes})
	if write.isNew {
		s.queue.Add(write.key)
	} else {
		s.queue.AddRateLimited(write.key)
	}
}

func (s *statusWriter) run(ctx context.Context) {
	context.AfterFunc(ctx, s.queue.ShutDown)
	for {
		key, isShutDown := s.queue.Get()
		if isShutDown || ctx.Err() != nil {
			return
		}
		if patch, isPending := s.pending.Load(key); isPending {
			s.sendPatch(ctx, key, patch.(*statusPatch))
		}
		s.queue.Done(key)
	}
}

func (s *statusWriter) sendPatch(ctx context.Context, key statusKey, patch *statusPatch) {
	_, err := s.store.PatchStatus(ctx, key.resource, patch.object, patch.changes, objects.StatusOptions{})
	switch {
	case err == nil || apierror.IsStaleWrite(err): // The watch delivers a newer object, which is submitted again.
		s.pending.CompareAndDelete(key, patch)
	case ctx.Err() == nil:
		if s.queue.NumRequeues(key) == 0 {
			s.log.Error(err, "Could not write the status; retrying", "kind", key.resource.Kind, "name", key.name)
		}
		s.queue.AddRateLimited(key)
	}
}
