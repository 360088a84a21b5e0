package store_test

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

func getCPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on invalid arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func getHeapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // A sync.Pool is emptied after two collections.
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkStore reads 10,000 objects, then opens a view on each.
func BenchmarkStore(b *testing.B) {
	const objectCount = 10_000
	g, server := NewWithT(b), testenv.StartCluster(b)
	newStore := func(ctx context.Context) *objects.Store {
		store, err := objects.NewStore(ctx, server.Config)
		g.Expect(err).NotTo(HaveOccurred())
		return store
	}
	writer, writes := newStore(b.Context()), errgroup.Group{}
	writes.SetLimit(16)
	for i := range objectCount {
		writes.Go(func() error {
			_, err := writer.Create(ctx, configMaps, "default", newConfigMap(fmt.Sprint("item-", i), "value"), writeOptions)
			return err
		})
	}
	g.Expect(writes.Wait()).To(Succeed())

	for b.Loop() {
		storeCtx, stop := context.WithCancel(ctx)
		store, initialHeapBytes, start := newStore(storeCtx), getHeapBytes(), getCPUTime()
		items, err := store.View(nil).List(ctx, configMaps, "default", nil)
		b.ReportMetric((getCPUTime()-start).Seconds()*1000, "list-cpu-ms")
		g.Expect(len(items), err).To(Equal(objectCount))
		listedHeapBytes := getHeapBytes()
		b.ReportMetric((listedHeapBytes-initialHeapBytes)/objectCount, "B/object")

		start = getCPUTime()
		for _, o := range items {
			if _, err := store.View(nil).Get(ctx, configMaps, o.Key); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric((getCPUTime()-start).Seconds()*1e6/objectCount, "cpu-µs/view")
		b.ReportMetric((getHeapBytes()-listedHeapBytes)/objectCount, "B/view")
		runtime.KeepAlive(items)
		stop()
	}
}
