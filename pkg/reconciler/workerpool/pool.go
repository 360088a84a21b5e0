// Package workerpool limits how much work runs concurrently, so that neither a large policy nor
// a policy that waits for an unresponsive webhook can starve the others.
package workerpool

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// maxInlineItems is the largest item count that ForEach processes without starting goroutines.
const maxInlineItems = 2

// Pool grants slots in FIFO order, and provides extra workers to slot holders that process many items.
type Pool struct {
	slots, extraWorkers *semaphore.Weighted
	maxExtraWorkers     int
	writes              writeMonitor
}

// NewPool returns a pool with the given number of slots, and of extra workers shared by all slots.
func NewPool(slots, extraWorkers int) *Pool {
	return &Pool{
		slots:           semaphore.NewWeighted(int64(slots)),
		extraWorkers:    semaphore.NewWeighted(int64(extraWorkers)),
		maxExtraWorkers: extraWorkers,
		writes:          writeMonitor{maxDetachedWrites: int64(detachedWritesPerWorker * (slots + extraWorkers))},
	}
}

// RunWithSlot acquires a slot, calls fn and releases the slot. It returns without calling fn if ctx is canceled first.
func (p *Pool) RunWithSlot(ctx context.Context, fn func(context.Context)) {
	j := &job{pool: p}
	j.onDetach, _ = ctx.Value(detachHandlerKey{}).(func())
	if j.acquireSlot(ctx) != nil {
		return
	}
	defer j.releaseAll()
	fn(objects.WithWriteInterceptor(context.WithValue(ctx, jobKey{}, j), j.monitorWrite))
}

// ForEach calls process for every item: in parallel if ctx comes from RunWithSlot, otherwise sequentially. Calls must
// not be nested. A panic in a parallel call is raised again in the caller's goroutine as a *PanicError.
func ForEach[T any](ctx context.Context, items []T, process func(T)) {
	j, _ := ctx.Value(jobKey{}).(*job)
	if j == nil || len(items) <= maxInlineItems {
		for _, item := range items {
			j.yieldIfExpired(ctx)
			process(item)
		}
		return
	}
	var nextIndex atomic.Int64
	var panicErr atomic.Pointer[PanicError]
	for int(nextIndex.Load()) < len(items) {
		j.yieldIfExpired(ctx)
		j.runParallel(len(items)-int(nextIndex.Load()), func() {
			defer func() {
				if value := recover(); value != nil {
					panicErr.Store(NewPanicError(value))
				}
			}()
			for panicErr.Load() == nil && !j.isExpired() {
				i := int(nextIndex.Add(1)) - 1
				if i >= len(items) {
					return
				}
				process(items[i])
			}
		})
		if p := panicErr.Load(); p != nil {
			panic(p)
		}
	}
}

// runParallel calls fn on this goroutine and on up to itemCount-1 idle extra workers, and waits for all calls to return.
func (j *job) runParallel(itemCount int, fn func()) {
	var workers sync.WaitGroup
	for range min(j.pool.maxExtraWorkers, itemCount-1) {
		if !j.tryAcquireExtraWorker() {
			break
		}
		workers.Go(func() {
			defer j.releaseExtraWorker()
			fn()
		})
	}
	fn()
	workers.Wait()
}
