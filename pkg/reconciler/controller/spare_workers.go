package controller

import (
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
)

// WithSpareWorkers returns a controller that replaces a worker whose workerpool job has detached, up to count workers.
// Otherwise policies blocked by one unresponsive webhook would occupy every worker.
func (c Controller) WithSpareWorkers(count int) Controller {
	c.spareWorkerCount = count
	return c
}

// limitedQueue keeps keys in the queue, where their priority applies, while all permits are taken.
type limitedQueue struct {
	priorityqueue.PriorityQueue[objects.Key]
	permits chan struct{}
}

// GetWithPriority takes a permit, which the function from releasePermitAfter releases.
func (q limitedQueue) GetWithPriority() (key objects.Key, priority int, shutdown bool) {
	q.permits <- struct{}{}
	key, priority, shutdown = q.PriorityQueue.GetWithPriority()
	if shutdown {
		<-q.permits
	}
	return key, priority, shutdown
}

// releasePermitAfter wraps reconcileKey so that it releases its permit when it returns or its job detaches.
func (q limitedQueue) releasePermitAfter(reconcileKey ReconcileFunc) ReconcileFunc {
	return func(ctx context.Context, key objects.Key) (time.Duration, error) {
		releasePermit := sync.OnceFunc(func() { <-q.permits })
		defer releasePermit()
		return reconcileKey(workerpool.WithDetachHandler(ctx, releasePermit), key)
	}
}
