package render

import (
	"context"
	"runtime"
	"runtime/metrics"
)

const (
	// smallRenderingBytes is the amount that a rendering may allocate without largeRenderingLock.
	smallRenderingBytes = 4 << 20
	// heapCheckBytes is the minimum amount that a rendering allocates between two measurements of the heap.
	heapCheckBytes = 32 << 20

	// These are estimates of the memory that one element occupies.
	emptyMapBytes  = 336
	valueNodeBytes = 176
	yamlNodeBytes  = 256
	yamlEventBytes = 512
)

// largeRenderingLock lets one rendering at a time exceed smallRenderingBytes. That bounds the memory of the process, and
// no rendering fails because of another one's allocations. Waiters acquire it in FIFO order.
var largeRenderingLock = make(chan struct{}, 1)

func acquireLargeRenderingLock(ctx context.Context) error {
	select {
	case largeRenderingLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func releaseLargeRenderingLock() { <-largeRenderingLock }

// waitForMemory blocks until the rendering may allocate bytes more. The wait does not count toward maxTime.
func (b *budget) waitForMemory(bytes int) error {
	if b.holdsLock || b.allocatedBytes+int64(bytes) <= smallRenderingBytes {
		return nil
	}
	defer b.extendDeadline(b.clock.Now())
	err := acquireLargeRenderingLock(b.ctx)
	b.holdsLock = err == nil
	return err
}

func (b *budget) releaseMemory() {
	if b.holdsLock {
		b.holdsLock = false
		releaseLargeRenderingLock()
	}
}

// reserveMemory is called before an operation allocates bytes, even temporarily. It aborts if they exceed maxMemoryBytes.
func (b *budget) reserveMemory(bytes int) {
	if bytes > maxMemoryBytes {
		b.abort(newMemoryError())
	}
	if err := b.waitForMemory(bytes); err != nil {
		b.abort(err)
	}
}

// chargeAllocation limits the memory that a rendering retains. Building a list or string incrementally allocates much
// more than it retains, and only the garbage collector can distinguish the two. So the live heap is measured whenever
// the allocations since the last measurement could have exceeded maxMemoryBytes.
func (b *budget) chargeAllocation(bytes int) {
	b.reserveMemory(bytes)
	previousBytes := b.allocatedBytes
	b.allocatedBytes += int64(bytes)
	if b.allocatedBytes < b.nextHeapCheck {
		return
	}
	live := measureLiveHeap()
	if b.nextHeapCheck == heapCheckBytes {
		b.heapBase, b.nextHeapCheck = live, previousBytes+maxMemoryBytes
		return
	}
	retained := max(live-b.heapBase, 0)
	if retained > maxMemoryBytes {
		b.abort(newMemoryError())
	}
	b.nextHeapCheck = b.allocatedBytes + max(maxMemoryBytes-retained, heapCheckBytes/2)
}

// measureLiveHeap collects garbage first, because the last collection may have counted the previous rendering's values.
func measureLiveHeap() int64 {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func newMemoryError() error {
	return newLimitError("holds more than %d MiB of memory", maxMemoryBytes>>20)
}

var (
	anchorPattern = compileLazily(`&[\w-]`)
	aliasPattern  = compileLazily(`\*[\w-]`)
)

// estimateDecodingBytes returns the memory that decoding the YAML text may need.
func estimateDecodingBytes(text []byte) int {
	if aliasPattern().Match(text) && anchorPattern().Match(text) {
		return maxMemoryBytes
	}
	return multiplySaturating(countNodes(text), yamlNodeBytes)
}

// chargeLookupMemory charges bytes unless q is the first read of its objects. A different selector, or a namespace
// for a cluster-scoped kind, can return another copy of the same objects.
func (r *run) chargeLookupMemory(q query, namespaced bool, bytes int) {
	q.selector = ""
	if !namespaced {
		q.key.Namespace = ""
	}
	if r.readScopes[q] {
		r.chargeAllocation(min(bytes, maxMemoryBytes))
		return
	}
	if r.readScopes == nil {
		r.readScopes = map[query]bool{}
	}
	r.readScopes[q] = true
	r.heapBase += int64(bytes)
}
