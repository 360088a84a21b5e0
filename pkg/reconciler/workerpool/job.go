package workerpool

import (
	"context"
	"sync"
	"time"
)

// timeSlice is how long a job holds its slot before ForEach releases the slot and queues for a new one.
const timeSlice = 150 * time.Millisecond

type (
	jobKey           struct{}
	detachHandlerKey struct{}
)

// job is one call of RunWithSlot. A detached job holds nothing of the pool until its next item of ForEach.
type job struct {
	pool     *Pool
	onDetach func()

	mu sync.Mutex
	// deadline is the end of the time slice. It is zero while the job holds no slot.
	deadline         time.Time
	extraWorkerCount int64
}

// WithDetachHandler returns a context whose jobs call onDetach, possibly more than once, when they detach.
func WithDetachHandler(ctx context.Context, onDetach func()) context.Context {
	return context.WithValue(ctx, detachHandlerKey{}, onDetach)
}

func (j *job) detach() {
	j.releaseAll()
	if j.onDetach != nil {
		j.onDetach()
	}
}

func (j *job) acquireSlot(ctx context.Context) error {
	if err := j.pool.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.deadline.IsZero() {
		j.pool.slots.Release(1) // Another goroutine of the job acquired one first.
	}
	j.deadline = time.Now().Add(timeSlice)
	return nil
}

func (j *job) releaseAll() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.deadline.IsZero() {
		j.pool.slots.Release(1)
	}
	j.pool.extraWorkers.Release(j.extraWorkerCount)
	j.deadline = time.Time{}
	j.extraWorkerCount = 0
}

func (j *job) isExpired() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return !time.Now().Before(j.deadline)
}

// yieldIfExpired queues for a new slot if the time slice has ended or the job is detached. j may be nil.
func (j *job) yieldIfExpired(ctx context.Context) {
	if j == nil || !j.isExpired() {
		return
	}
	j.releaseAll()
	_ = j.acquireSlot(context.WithoutCancel(ctx)) // ForEach processes every item, even if ctx is canceled.
}

func (j *job) tryAcquireExtraWorker() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.deadline.IsZero() || !j.pool.extraWorkers.TryAcquire(1) {
		return false
	}
	j.extraWorkerCount++
	return true
}

func (j *job) releaseExtraWorker() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.extraWorkerCount > 0 {
		j.extraWorkerCount--
		j.pool.extraWorkers.Release(1)
	}
}
