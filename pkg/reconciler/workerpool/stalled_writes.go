package workerpool

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// stallTimeout is far above the latency of a healthy write, and far below the 10 s default timeout of a webhook.
	stallTimeout = 1500 * time.Millisecond
	// detachedWritesPerWorker bounds the writes of detached jobs, so that an overloaded server does not receive an unbounded number.
	detachedWritesPerWorker = 4
)

// writeMonitor tracks, by kind, the writes that have had no response within stallTimeout.
type writeMonitor struct {
	maxDetachedWrites int64

	mu    sync.Mutex
	kinds map[schema.GroupKind]*kindWrites
}

type kindWrites struct {
	stalledCount   atomic.Int64
	detachedWrites *semaphore.Weighted
}

func (m *writeMonitor) getKindWrites(kind schema.GroupKind) *kindWrites {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kinds == nil {
		m.kinds = map[schema.GroupKind]*kindWrites{}
	}
	if m.kinds[kind] == nil {
		m.kinds[kind] = &kindWrites{detachedWrites: semaphore.NewWeighted(m.maxDetachedWrites)}
	}
	return m.kinds[kind]
}

// monitorWrite implements objects.WriteInterceptor. It detaches the job when the write stalls,
// or immediately if another write of the same kind is stalled.
func (j *job) monitorWrite(ctx context.Context, kind schema.GroupKind, send func()) {
	writes := j.pool.writes.getKindWrites(kind)
	if writes.stalledCount.Load() > 0 {
		j.detach()
		// If ctx is canceled, send returns that error without a request.
		if writes.detachedWrites.Acquire(ctx, 1) == nil {
			defer writes.detachedWrites.Release(1)
		}
	}

	detached := make(chan struct{})
	timer := time.AfterFunc(stallTimeout, func() {
		writes.stalledCount.Add(1)
		j.detach()
		close(detached)
	})
	defer func() {
		if !timer.Stop() {
			<-detached
			writes.stalledCount.Add(-1)
		}
	}()
	send()
}
