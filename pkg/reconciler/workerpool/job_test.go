package workerpool

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// measureSlotWait returns how long a new job waits for a slot, in the fake time of a synctest bubble.
func measureSlotWait(t *testing.T, pool *Pool) time.Duration {
	synctest.Wait()
	start := time.Now()
	pool.RunWithSlot(t.Context(), func(context.Context) {})
	return time.Since(start)
}

func TestJobWithManySmallBatchesYields(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(1, 0)
		var jobs sync.WaitGroup
		defer jobs.Wait()
		jobs.Go(func() {
			pool.RunWithSlot(t.Context(), func(ctx context.Context) {
				for range 100 {
					ForEach(ctx, []time.Duration{timeSlice / 10}, time.Sleep)
				}
			})
		})
		NewWithT(t).Expect(measureSlotWait(t, pool)).To(Equal(timeSlice))
	})
}

func TestStalledWritesReleaseThePoolAndAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobCount, slotCount, extraWorkerCount = 60, 2, 3
		g, pool, respond := NewWithT(t), NewPool(slotCount, extraWorkerCount), make(chan struct{})
		var sentCount, detachCount atomic.Int64
		var jobs sync.WaitGroup
		for range jobCount {
			jobs.Go(func() {
				ctx := WithDetachHandler(t.Context(), sync.OnceFunc(func() { detachCount.Add(1) }))
				pool.RunWithSlot(ctx, func(ctx context.Context) {
					ForEach(ctx, make([]int, 10), func(int) {
						ctx.Value(jobKey{}).(*job).monitorWrite(ctx, schema.GroupKind{Kind: "Widget"}, func() {
							sentCount.Add(1)
							<-respond
						})
					})
				})
			})
		}

		g.Expect(measureSlotWait(t, pool)).To(Equal(stallTimeout))
		synctest.Wait()
		g.Expect(detachCount.Load()).To(BeEquivalentTo(jobCount))
		g.Expect(sentCount.Load()).To(BeEquivalentTo((1 + detachedWritesPerWorker) * (slotCount + extraWorkerCount)))

		close(respond)
		jobs.Wait()
		g.Expect(sentCount.Load()).To(BeEquivalentTo(jobCount * 10))
		g.Expect(pool.slots.TryAcquire(slotCount) && pool.extraWorkers.TryAcquire(extraWorkerCount)).To(BeTrue())
	})
}
