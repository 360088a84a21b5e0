package backoff

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// NewRateLimiter returns a work queue rate limiter that delays each key by e.
func (e Exponential) NewRateLimiter[K comparable]() workqueue.TypedRateLimiter[K] {
	return &rateLimiter[K]{backoff: e, failureCounts: map[K]int{}}
}

type rateLimiter[K comparable] struct {
	backoff Exponential

	mu            sync.Mutex
	failureCounts map[K]int
}

func (r *rateLimiter[K]) When(key K) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failureCounts[key]++
	return r.backoff.Delay(r.failureCounts[key])
}

func (r *rateLimiter[K]) NumRequeues(key K) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failureCounts[key]
}

func (r *rateLimiter[K]) Forget(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.failureCounts, key)
}
