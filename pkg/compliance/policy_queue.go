package compliance

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
)

const (
	// maxQueuedEvents bounds one policy's undelivered Events. Beyond it, the oldest are dropped.
	maxQueuedEvents = 1000
	// eventBatchSize bounds the Events sent per delivery, so that a backlog delays neither the status nor other policies.
	eventBatchSize = 16
	// deletedPolicyRetryTimeout is how long the Events of a deleted policy are retried.
	deletedPolicyRetryTimeout = 5 * time.Minute
)

// QueueConfig identifies the policy that a PolicyQueue delivers for.
type QueueConfig struct {
	Resource objects.Resource
	Key      objects.Key
	// GetPolicy returns the stored policy, or nil if it has been deleted or replaced by another with the same name.
	GetPolicy func(ctx context.Context) (*objects.Object, error)
	// StoresField, if set, reports whether the installed CRD has the top-level status field.
	StoresField func(field string) bool
	// OnStatusDelivered, if set, is called when IsStatusDelivered becomes true.
	OnStatusDelivered func()
	Metrics           *metrics.Policy
	Log               logr.Logger
}

// Update is the outcome of one evaluation. S is the type of the status.
type Update[S any] struct {
	Subject Subject
	Reports []Report
	// Status is nil if no status write is required. The caller must not modify it after Submit.
	Status *S
	// WriteTimestamp forces a write of lastEvaluated even if no other field has changed.
	WriteTimestamp bool
}

// PolicyQueue delivers the updates of one policy. It never merges or reorders Events, and writes only the latest pending status.
type PolicyQueue[S any] struct {
	publisher *Publisher
	config    QueueConfig

	mu           sync.Mutex
	pending      Update[S]
	events       []queuedEvent
	isDelivering bool
	closedAt     time.Time
	// statusPending is true from Submit until the status is stored, including while it is being written.
	statusPending bool

	lastWrittenVersion atomic.Value

	// stored is accessed only by the worker that is running deliver.
	stored storedStatus
}

type queuedEvent struct {
	*corev1.Event
	timestamp v1.Timestamp
}

// NewPolicyQueue returns an empty queue. The publisher references it only while it has updates to deliver.
func NewPolicyQueue[S any](publisher *Publisher, config QueueConfig) *PolicyQueue[S] {
	return &PolicyQueue[S]{publisher: publisher, config: config}
}

// Submit enqueues update without blocking.
func (q *PolicyQueue[S]) Submit(update Update[S]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range update.Reports {
		if event := update.Subject.NewComplianceEvent(r, q.publisher.host); event != nil {
			q.events = append(q.events, queuedEvent{event, r.LastTimestamp})
			q.publisher.queuedEvents.Add(1)
		}
	}
	q.dropOldestEvents(len(q.events) - maxQueuedEvents)
	q.pending = mergeUpdates(q.pending, update)
	q.statusPending = q.statusPending || update.Status != nil
	if !q.isDelivering {
		q.isDelivering = true
		q.publisher.activeQueueCount.Add(1)
	}
	q.publisher.queue.Add(q)
}

func mergeUpdates[S any](older, newer Update[S]) Update[S] {
	if newer.Status == nil {
		newer.Status = older.Status
	}
	reports := slices.Concat(older.Reports, newer.Reports)
	newer.Reports = reports[max(0, len(reports)-HistoryLength):]
	newer.WriteTimestamp = newer.WriteTimestamp || older.WriteTimestamp
	return newer
}

func (q *PolicyQueue[S]) dropOldestEvents(count int) {
	for range count {
		q.events = q.events[1:]
		q.publisher.queuedEvents.Add(-1)
		q.publisher.metrics.RecordDroppedEvent()
	}
}

// IsStatusDelivered reports whether the latest submitted status has been stored. Events may still be queued.
func (q *PolicyQueue[S]) IsStatusDelivered() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.statusPending
}

// IsLastWrite reports whether policy has the resourceVersion that this queue's last status write returned.
func (q *PolicyQueue[S]) IsLastWrite(policy *objects.Object) bool {
	return q.lastWrittenVersion.Load() == policy.ResourceVersion
}

// Close records that the policy has been deleted. Its queued Events are still delivered.
func (q *PolicyQueue[S]) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closedAt = time.Now()
}

// deliver sends Events before the status, so that a crash between the two duplicates an Event instead of losing it.
func (q *PolicyQueue[S]) deliver(ctx context.Context) error {
	update, events := q.takeBatch()
	sentCount, eventErr := q.sendEvents(ctx, events)
	pendingSince := q.removeSentEvents(events[:sentCount])
	if eventErr == nil && sentCount < eventBatchSize {
		// Any queued Event arrived during this delivery, so the status being written has no history entry for it.
		pendingSince = nil
	}

	written, statusErr := q.writeStatus(ctx, update, pendingSince)
	if written {
		for _, event := range update.Subject.NewPolicyEvents(update.Reports, q.publisher.host) {
			// These Events duplicate the status, so a failure is not retried.
			_ = q.publisher.client.PostEvent(ctx, event)
		}
	}

	err := cmp.Or(eventErr, statusErr)
	if q.finishDelivery(update, statusErr, err) && q.config.OnStatusDelivered != nil {
		q.config.OnStatusDelivered()
	}
	return err
}

// takeBatch returns and clears the pending update. It also returns the oldest Events, which stay queued until they are sent.
func (q *PolicyQueue[S]) takeBatch() (Update[S], []queuedEvent) {
	q.mu.Lock()
	defer q.mu.Unlock()
	update := q.pending
	q.pending = Update[S]{Subject: update.Subject}
	return update, slices.Clone(q.events[:min(len(q.events), eventBatchSize)])
}

// removeSentEvents dequeues sent, and returns the timestamp of the oldest remaining Event, or nil if there is none.
func (q *PolicyQueue[S]) removeSentEvents(sent []queuedEvent) *v1.Timestamp {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, event := range sent {
		// Submit may have dropped the Event concurrently.
		if len(q.events) > 0 && q.events[0].Event == event.Event {
			q.events = q.events[1:]
			q.publisher.queuedEvents.Add(-1)
		}
	}
	if len(q.events) == 0 {
		return nil
	}
	return new(q.events[0].timestamp)
}

func (q *PolicyQueue[S]) sendEvents(ctx context.Context, events []queuedEvent) (sentCount int, err error) {
	for _, event := range events {
		if err := q.publisher.client.PostEvent(ctx, event.Event); err != nil && !apierrors.IsAlreadyExists(err) {
			return sentCount, err
		}
		sentCount++
	}
	return sentCount, nil
}

// finishDelivery restores update if its status write failed, and reports whether an open queue has just delivered its status.
func (q *PolicyQueue[S]) finishDelivery(update Update[S], statusErr, err error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	isOpen := q.closedAt.IsZero()
	if err != nil && isOpen && !errors.Is(err, context.Canceled) && !errors.Is(err, errLargeWriteInProgress) {
		q.config.Metrics.RecordSystemError(update.Subject.ParentName(), "status-update-failed")
		q.config.Log.Error(err, "Could not publish the policy's compliance; retrying")
	}
	retryStatus := statusErr != nil && isOpen
	if retryStatus {
		q.pending = mergeUpdates(update, q.pending)
	}
	statusDelivered := isOpen && q.statusPending && q.pending.Status == nil
	q.statusPending = q.pending.Status != nil
	if err != nil && !isOpen && time.Since(q.closedAt) > deletedPolicyRetryTimeout {
		q.dropOldestEvents(len(q.events))
	}
	if len(q.events) > 0 || q.pending.Status != nil || retryStatus {
		// After an error, the publisher requeues q with a delay.
		if err == nil {
			q.publisher.queue.Add(q)
		}
	} else if q.isDelivering {
		q.isDelivering = false
		q.events = nil
		q.publisher.activeQueueCount.Add(-1)
	}
	return statusDelivered
}
