// Package compliance builds and delivers the compliance Events, history and status of a policy of any kind. Delivery
// is asynchronous, so that no repair waits for it: first the Events, in order, then the status.
package compliance

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

const (
	// flushTimeout bounds how long delivery continues during shutdown.
	flushTimeout = 2 * time.Second
	// A write to a policy larger than largePolicyBytes takes the API server 100 ms or more. Such writes are serialized
	// to leave capacity for repairs; a queue that finds one in progress retries after largeWriteRetryDelay.
	largePolicyBytes     = 100 << 10
	largeWriteRetryDelay = 25 * time.Millisecond
)

var (
	retryBackoff = backoff.Exponential{Initial: 100 * time.Millisecond, Max: 10 * time.Second}

	errLargeWriteInProgress = errors.New("another large status is being written")
)

// Client writes to the cluster that stores the policies. *objects.Store implements it.
type Client interface {
	PostEvent(ctx context.Context, event objects.Event) error
	Fetch(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error)
	PatchStatus(
		ctx context.Context, resource objects.Resource, object *objects.Object,
		changes objects.StatusFields, options objects.StatusOptions,
	) (*objects.Object, error)
}

// Publisher delivers every PolicyQueue with a fixed number of workers. At most one worker processes a queue at a time.
type Publisher struct {
	client      Client
	metrics     *metrics.Recorder
	host        string
	workerCount int
	queue       workqueue.TypedRateLimitingInterface[deliverer]
	// largeWrite is held while a large status is being written.
	largeWrite sync.Mutex
	// queuedEvents and activeQueueCount are totals over all policy queues.
	queuedEvents, activeQueueCount atomic.Int64
}

type deliverer interface {
	deliver(ctx context.Context) error
}

// NewPublisher returns a publisher that writes through client. It implements manager.Runnable.
func NewPublisher(client Client, recorder *metrics.Recorder, workerCount int) *Publisher {
	host, _ := os.Hostname()
	p := &Publisher{
		client: client, metrics: recorder, host: host, workerCount: workerCount,
		queue: workqueue.NewTypedRateLimitingQueue(retryBackoff.NewRateLimiter[deliverer]()),
	}
	recorder.ObserveEventQueue(func() int { return int(p.queuedEvents.Load()) })
	return p
}

// Start delivers until ctx is canceled, and then for up to flushTimeout while any queue is not drained.
func (p *Publisher) Start(ctx context.Context) error {
	deliveryCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	for range p.workerCount {
		workers.Go(func() { p.runWorker(deliveryCtx) })
	}
	<-ctx.Done()
	_ = wait.PollUntilContextTimeout(deliveryCtx, 20*time.Millisecond, flushTimeout, false,
		func(context.Context) (bool, error) { return p.activeQueueCount.Load() == 0, nil })
	cancel()
	p.queue.ShutDown()
	workers.Wait()
	return nil
}

func (p *Publisher) runWorker(ctx context.Context) {
	for {
		if !p.processNextItem(ctx) {
			return
		}
	}
}

func (p *Publisher) processNextItem(ctx context.Context) bool {
	policyQueue, shutdown := p.queue.Get()
	if shutdown || ctx.Err() != nil {
		return false
	}
	defer p.queue.Done(policyQueue)
	err := policyQueue.deliver(ctx)
	switch {
	case errors.Is(err, errLargeWriteInProgress):
		p.queue.AddAfter(policyQueue, largeWriteRetryDelay)
	case err != nil:
		p.queue.AddRateLimited(policyQueue)
	default:
		p.queue.Forget(policyQueue)
	}
	return true
}
