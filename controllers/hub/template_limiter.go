package hub

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// maxSlotsPerRoot is the number of replica workers that may resolve one root's templates concurrently.
const maxSlotsPerRoot = replicaWorkers / 4

// templateLimiter prevents a root with slow hub templates from occupying every replica worker. A replica
// without a slot waits outside the work queue, so it does not delay the replicas of other roots.
type templateLimiter struct {
	enqueueReplica func(objects.Key)

	mu     sync.Mutex
	byRoot map[objects.Key]*rootSlots
}

type rootSlots struct {
	inUse int
	// waitQueue holds the cluster names in waiting, in FIFO order.
	waitQueue []string
	waiting   sets.Set[string]
}

func newTemplateLimiter(enqueueReplica func(objects.Key)) *templateLimiter {
	return &templateLimiter{enqueueReplica: enqueueReplica, byRoot: map[objects.Key]*rootSlots{}}
}

// tryAcquireSlot reports whether root's replica on cluster acquired a slot. If not, it is enqueued when a slot is free.
func (t *templateLimiter) tryAcquireSlot(root objects.Key, cluster string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	slots := t.byRoot[root]
	if slots == nil {
		slots = &rootSlots{waiting: sets.Set[string]{}}
		t.byRoot[root] = slots
	}
	if slots.inUse < maxSlotsPerRoot {
		slots.inUse++
		return true
	}
	if !slots.waiting.Has(cluster) {
		slots.waiting.Insert(cluster)
		slots.waitQueue = append(slots.waitQueue, cluster)
	}
	return false
}

func (t *templateLimiter) releaseSlot(root objects.Key) {
	t.mu.Lock()
	t.byRoot[root].inUse--
	t.mu.Unlock()
	t.enqueueNextWaiter(root)
}

// enqueueNextWaiter enqueues root's first waiting replica if a slot is free. Call it after every replica
// reconcile, because the previously enqueued replica may not have acquired a slot.
func (t *templateLimiter) enqueueNextWaiter(root objects.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch slots := t.byRoot[root]; {
	case slots == nil || slots.inUse == maxSlotsPerRoot:
	case len(slots.waitQueue) > 0:
		t.enqueueReplica(propagation.BuildReplicaKey(root, slots.waitQueue[0]))
		slots.waiting.Delete(slots.waitQueue[0])
		slots.waitQueue = slots.waitQueue[1:]
	case slots.inUse == 0:
		delete(t.byRoot, root)
	}
}
