package workerpool

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/onsi/gomega"
)

func TestForEachVisitsEveryItemOnceWithinConcurrencyLimit(t *testing.T) {
	visits := make([]*atomic.Int32, 500)
	for i := range visits {
		visits[i] = new(atomic.Int32)
	}
	var running atomic.Int32
	NewPool(1, 3).RunWithSlot(t.Context(), func(ctx context.Context) {
		ForEach(ctx, visits, func(count *atomic.Int32) {
			if runningCount := running.Add(1); runningCount > 4 {
				t.Errorf("%d items ran concurrently, expected at most 4", runningCount)
			}
			count.Add(1)
			running.Add(-1)
		})
	})
	for i, count := range visits {
		if count.Load() != 1 {
			t.Errorf("item %d was visited %d times, expected 1", i, count.Load())
		}
	}
}

func TestLargeJobReleasesItsSlot(t *testing.T) {
	pool, started := NewPool(1, 0), make(chan struct{}, 1)
	var secondJobRan atomic.Bool
	go func() {
		<-started
		pool.RunWithSlot(t.Context(), func(context.Context) { secondJobRan.Store(true) })
	}()
	// The items have size zero. The first job ends, by panicking, only after the second job has acquired the only slot.
	defer func() { gomega.NewWithT(t).Expect(recover()).To(gomega.MatchError("panic of type string")) }()
	pool.RunWithSlot(t.Context(), func(ctx context.Context) {
		started <- struct{}{}
		ForEach(ctx, make([]struct{}, 1<<30), func(struct{}) {
			if secondJobRan.Load() {
				panic("a secret")
			}
		})
	})
}
