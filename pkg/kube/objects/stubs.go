package objects

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

const (
	// maxPrefetchBytes is how much content without a listener an informer keeps for
	// Timing.PrefetchTTL after a list, because more reads usually follow.
	maxPrefetchBytes = 4 << 20
	// listItemsPerGet is the approximate number of list items that cost as much as one GET.
	listItemsPerGet = 20
	// maxGetsBeforeList is the number of GETs that are always preferred to a list.
	maxGetsBeforeList = 8
)

// stubIfUnused returns o, or its stub if it has no listener and exceeds the prefetch budget.
func (inf *informer) stubIfUnused(o *Object) *Object {
	if o.isStub() || inf.needsContent(o) {
		return o
	}
	if o.Size() <= inf.prefetchBytes {
		inf.prefetchBytes -= o.Size()
		return o
	}
	return o.toStub()
}

// needsContent is also true for an object without a resourceVersion, because only its content shows a change.
func (inf *informer) needsContent(o *Object) bool {
	return inf.resource.isSingleObject(inf.scope) || o.ResourceVersion == "" || inf.cache.hasListenerFor(o)
}

// resetPrefetchBudget resets prefetchBytes and prefetchDeadline.
func (inf *informer) resetPrefetchBudget() {
	if !inf.resource.isSingleObject(inf.scope) {
		inf.prefetchBytes = maxPrefetchBytes
		inf.prefetchDeadline = inf.store.clock.Now().Add(inf.store.timing.PrefetchTTL)
		inf.cache.scheduleGC(inf.store.timing.PrefetchTTL)
	}
}

// evictUnusedContent replaces objects that have no listener with stubs: at prefetchDeadline, and later if listenersRemoved.
func (inf *informer) evictUnusedContent(listenersRemoved bool) {
	if remaining := inf.prefetchDeadline.Sub(inf.store.clock.Now()); remaining > 0 {
		inf.cache.scheduleGC(remaining)
		return
	}
	if inf.prefetchDeadline.IsZero() && !listenersRemoved {
		return
	}
	inf.prefetchBytes, inf.prefetchDeadline = 0, time.Time{}
	for o := range inf.table.iterateScope(scope{}) {
		if !o.isStub() && !inf.needsContent(o) {
			inf.table.put(o.toStub())
		}
	}
}

// fetchStubContent caches the content of the stubs in found, with GETs or, if canList is true, a list.
func (s *Store) fetchStubContent(
	ctx context.Context, sub *subscription, readScope scope, selector labels.Selector, found []*Object, canList bool,
) error {
	rc := sub.cache
	stubs := slices.DeleteFunc(found, func(o *Object) bool { return !o.isStub() })
	var requestSequence sequenceNumber
	useList := len(stubs) > maxGetsBeforeList
	s.withLock(func() {
		requestSequence = s.incrementSequence()
		// Once the GETs have cost as much as a list of the informer's scope, list it: more reads are likely.
		if inf := sub.informer; inf != nil && !useList {
			inf.getCount += len(stubs)
			if inf.getCount > maxGetsBeforeList && inf.getCount*listItemsPerGet > inf.table.countObjects() {
				useList, readScope, selector, inf.getCount = true, inf.scope, nil, 0
				inf.resetPrefetchBudget()
			}
		}
	})
	if useList && canList {
		_, err := s.client.list(ctx, rc.resource, readScope, selector, func(o *Object) {
			s.withLock(func() { rc.applyResponse(o, requestSequence) })
		}, nil)
		if !apierror.IsReadRejected(err) {
			return err
		}
	}
	for _, stub := range stubs {
		if _, err := s.Fetch(ctx, rc.resource, stub.Key); err != nil {
			return err
		}
	}
	return nil
}
