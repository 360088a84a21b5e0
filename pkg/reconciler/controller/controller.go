// Package controller configures controller-runtime's typed controller for objects.Key, with a priority queue.
//
// Changes have the default priority. Resyncs and timers have low priority, so that a repair does not wait behind them.
package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

const (
	initialBackoff = 20 * time.Millisecond
	// conflictRetryDelay is a fallback: a watch usually enqueues the key for the newer version sooner.
	conflictRetryDelay = 250 * time.Millisecond
)

type (
	// Queue is the work queue that a Source receives.
	Queue = workqueue.TypedRateLimitingInterface[objects.Key]
	// Source adds keys to a controller's Queue.
	Source = source.TypedSource[objects.Key]
	// SourceFunc adapts a function to Source.
	SourceFunc = source.TypedFunc[objects.Key]
)

// ReconcileFunc reconciles one key and returns the delay until its next reconcile, or 0 to wait for a change.
// The queue holds one entry per key, so each call cancels the delay that an earlier call returned.
type ReconcileFunc func(context.Context, objects.Key) (time.Duration, error)

// Reconcile implements reconcile.TypedReconciler. It retries a write conflict without logging or counting an error.
func (f ReconcileFunc) Reconcile(ctx context.Context, key objects.Key) (reconcile.Result, error) {
	requeueAfter, err := f(ctx, key)
	switch {
	case ctx.Err() != nil:
		return reconcile.Result{}, nil
	case apierror.IsWriteConflict(err):
		return reconcile.Result{RequeueAfter: conflictRetryDelay}, nil
	case err != nil:
		return reconcile.Result{}, fmt.Errorf("%s: %w", key, err)
	}
	return reconcile.Result{RequeueAfter: requeueAfter, Priority: new(handler.LowPriority)}, nil
}

// WithoutRequeue adapts a function that needs no timer to ReconcileFunc.
func WithoutRequeue(reconcileKey func(context.Context, objects.Key) error) ReconcileFunc {
	return func(ctx context.Context, key objects.Key) (time.Duration, error) { return 0, reconcileKey(ctx, key) }
}

// DelayUntil returns a ReconcileFunc's delay until the earliest of deadlines, ignoring zero times.
// It is 0 only if all are zero: a deadline in the past yields one millisecond.
func DelayUntil(clock clock.PassiveClock, deadlines ...time.Time) time.Duration {
	now := clock.Now()
	var shortest time.Duration
	for _, deadline := range deadlines {
		if deadline.IsZero() {
			continue
		}
		delay := max(deadline.Sub(now), time.Millisecond)
		if shortest == 0 || delay < shortest {
			shortest = delay
		}
	}
	return shortest
}

// AddLowPriority adds keys to queue behind every change. A key that is already queued keeps its higher priority.
func AddLowPriority(queue Queue, keys ...objects.Key) {
	// Register passes a priority queue to every Source.
	queue.(priorityqueue.PriorityQueue[objects.Key]).AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, keys...)
}

// Controller accepts keys before the manager starts it, so that controllers can enqueue work for one another.
type Controller struct {
	name             string
	queue            priorityqueue.PriorityQueue[objects.Key]
	spareWorkerCount int
}

// New returns a controller that retries a failed reconcile with exponential backoff up to maxBackoff.
func New(name string, maxBackoff time.Duration) Controller {
	queue := priorityqueue.New(name, func(options *priorityqueue.Opts[objects.Key]) {
		options.RateLimiter = backoff.Exponential{Initial: initialBackoff, Max: maxBackoff}.NewRateLimiter[objects.Key]()
	})
	return Controller{name: name, queue: queue}
}

// Add enqueues key. It replaces a pending AddAfter for the same key.
func (c Controller) Add(key objects.Key) { c.queue.Add(key) }

// AddAfter enqueues key after delay, unless it is already queued for an earlier time.
func (c Controller) AddAfter(key objects.Key, delay time.Duration) { c.queue.AddAfter(key, delay) }

// Register adds the controller to mgr, which runs it with workerCount workers while this process is the leader.
func (c Controller) Register(mgr manager.Manager, workerCount int, reconcileKey ReconcileFunc, sources ...Source) error {
	log := mgr.GetLogger().WithName(c.name)
	queue := c.queue
	if c.spareWorkerCount > 0 {
		limited := limitedQueue{c.queue, make(chan struct{}, workerCount)}
		queue = limited
		reconcileKey = limited.releasePermitAfter(reconcileKey)
	}
	typed, err := controller.NewTyped(c.name, mgr, controller.TypedOptions[objects.Key]{
		Reconciler:              reconcileKey,
		MaxConcurrentReconciles: workerCount + c.spareWorkerCount,
		NewQueue:                func(string, workqueue.TypedRateLimiter[objects.Key]) Queue { return queue },
		LogConstructor:          func(*objects.Key) logr.Logger { return log },
	})
	if err != nil {
		return err
	}
	for _, eventSource := range sources {
		if err := typed.Watch(eventSource); err != nil {
			return err
		}
	}
	return nil
}
