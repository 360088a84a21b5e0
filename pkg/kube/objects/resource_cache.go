package objects

import (
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
)

const (
	// rejectionTTL is how long a scope whose watch was rejected is excluded from selectWatchScopes.
	rejectionTTL = 10 * time.Minute
	// readRetryDelay is the delay before a view is notified to retry a read that failed while its informer was ready.
	readRetryDelay = 5 * time.Second
)

// resourceCache assigns the subscriptions of one Resource to informers.
type resourceCache struct {
	store         *Store
	resource      Resource
	subscriptions map[scope]*subscription
	informers     map[scope]*informer

	selected       sets.Set[scope]
	overWatchLimit bool
	hasUnassigned  bool                    // a subscription has no informer
	needsRebalance bool                    // a listener was removed, or a wider watch may be allowed
	migrating      sets.Set[*subscription] // subscriptions whose nextInformer is not ready
	rejectedUntil  map[scope]time.Time     // when each rejection expires

	tombstones map[objectIdentity]tombstone

	stateChanged chan struct{} // closed to unblock waiting reads
	gcTimer      clock.Timer
	gcDeadline   time.Time
}

// subscription is a scope that at least one view has read.
type subscription struct {
	cache *resourceCache
	scope scope
	// informer serves the subscription; nextInformer replaces it once ready.
	informer, nextInformer *informer
	firstListener          *listener
}

func (s *Store) ensureResourceCache(resource Resource) *resourceCache {
	rc := s.caches[resource]
	if rc == nil {
		rc = &resourceCache{
			store: s, resource: resource, subscriptions: map[scope]*subscription{}, informers: map[scope]*informer{},
			migrating: sets.Set[*subscription]{}, rejectedUntil: map[scope]time.Time{}, tombstones: map[objectIdentity]tombstone{},
		}
		s.caches[resource] = rc
	}
	return rc
}

// ensureSubscription returns the subscription for s. A new one is assigned to an existing informer if one covers s.
func (rc *resourceCache) ensureSubscription(s scope) *subscription {
	sub := rc.subscriptions[s]
	if sub == nil {
		sub = &subscription{cache: rc, scope: s}
		rc.subscriptions[s] = sub
		if inf := rc.findSelectedInformer(s); inf != nil {
			assignInformer(&sub.informer, inf)
		} else {
			rc.hasUnassigned = true
		}
	}
	return sub
}

func (rc *resourceCache) removeSubscription(sub *subscription) {
	assignInformer(&sub.informer, nil)
	assignInformer(&sub.nextInformer, nil)
	delete(rc.subscriptions, sub.scope)
	rc.migrating.Delete(sub)
}

// assignInformer sets *field to inf, which may be nil, and updates both reference counts.
func assignInformer(field **informer, inf *informer) {
	if *field != nil {
		(*field).refCount--
	}
	*field = inf
	if inf != nil {
		inf.refCount++
	}
}

func (rc *resourceCache) findSelectedInformer(s scope) *informer {
	if servingScope := findServingScope(s, rc.selected.Has, rc.isRejected); rc.selected.Has(servingScope) {
		return rc.informers[servingScope]
	}
	return nil
}

// isRejected reports whether s cannot be watched. That is true for every scope of an unwatchable
// kind, because an aggregated API may return different objects for a wider list.
func (rc *resourceCache) isRejected(s scope) bool {
	if inf := rc.informers[s]; !rc.resource.Watchable || inf != nil && inf.watchRejected {
		return true
	}
	until, found := rc.rejectedUntil[s]
	return found && rc.store.clock.Now().Before(until)
}

// findCoveringInformers yields the informers whose scope contains key.
func (rc *resourceCache) findCoveringInformers(key Key) iter.Seq[*informer] {
	return func(yield func(*informer) bool) {
		for s := range iterateEnclosingScopes(key) {
			if inf := rc.informers[s]; inf != nil && !yield(inf) {
				return
			}
		}
	}
}

// assignInformers selects the informers for all subscriptions, starts missing ones and closes unused ones.
func (rc *resourceCache) assignInformers() {
	limit := maxWatchCount
	if rc.overWatchLimit {
		limit = narrowingWatchCount
	}
	now := rc.store.clock.Now()
	maps.DeleteFunc(rc.rejectedUntil, func(_ scope, until time.Time) bool { return now.After(until) })
	subscribed := slices.AppendSeq(make([]scope, 0, len(rc.subscriptions)), maps.Keys(rc.subscriptions))
	rc.selected, rc.overWatchLimit = selectWatchScopes(subscribed, limit, rc.isRejected)
	for s := range rc.selected {
		if rc.informers[s] == nil {
			rc.informers[s] = rc.startInformer(s)
		}
	}
	rc.hasUnassigned = false
	clear(rc.migrating)
	for _, sub := range rc.subscriptions {
		switch inf := rc.findSelectedInformer(sub.scope); sub.informer {
		case nil, inf:
			assignInformer(&sub.informer, inf)
			assignInformer(&sub.nextInformer, nil)
		default:
			assignInformer(&sub.nextInformer, inf)
			rc.migrating.Insert(sub)
		}
	}
	rc.migrateSubscriptions()
	for _, inf := range rc.informers {
		rc.closeIfUnused(inf)
	}
}

// migrateSubscriptions switches each subscription whose nextInformer is ready, or whose wider informer was rejected.
func (rc *resourceCache) migrateSubscriptions() {
	for sub := range rc.migrating {
		if from := sub.informer; sub.nextInformer.isReady() || from.watchRejected && from.scope != sub.scope {
			sub.switchInformer()
			rc.migrating.Delete(sub)
			rc.closeIfUnused(from)
		}
	}
	rc.unblockReaders()
}

// switchInformer moves the subscription to nextInformer, and notifies its listeners of any difference.
func (sub *subscription) switchInformer() {
	from, to := sub.informer, sub.nextInformer
	if from.isReady() && to.isReady() {
		to.mergeNewerState(from, sub.scope)
	}
	assignInformer(&sub.informer, to)
	assignInformer(&sub.nextInformer, nil)
	switch {
	case to.errorReported:
		sub.notifyError(sub.cache.store.incrementSequence())
	case !to.isReady():
		for l := range sub.iterateListeners() {
			l.recoveryPending = l.recoveryPending || from.synced
		}
	default:
		if from.synced {
			for old, current := range diffTables(from.table, to.table, sub.scope) {
				sub.notifyChange(old, current, sub.cache.store.incrementSequence())
			}
		}
		sub.notifyRecovery(sub.cache.store.incrementSequence())
	}
}

func (rc *resourceCache) closeIfUnused(inf *informer) {
	if inf.refCount == 0 && !rc.selected.Has(inf.scope) {
		inf.close()
		delete(rc.informers, inf.scope)
	}
}

func (rc *resourceCache) unblockReaders() {
	if rc.stateChanged != nil {
		close(rc.stateChanged)
		rc.stateChanged = nil
	}
}

// scheduleRebalance makes collectGarbage reassign informers and evict content after Timing.IdleTimeout.
func (rc *resourceCache) scheduleRebalance() {
	rc.needsRebalance = true
	rc.scheduleGC(rc.store.timing.IdleTimeout)
}

func (rc *resourceCache) scheduleGC(delay time.Duration) {
	deadline := rc.store.clock.Now().Add(delay)
	if rc.gcTimer != nil {
		if !deadline.Before(rc.gcDeadline) {
			return
		}
		rc.gcTimer.Stop()
	}
	rc.gcDeadline = deadline
	rc.gcTimer = rc.store.clock.AfterFunc(delay, func() { rc.store.withLock(rc.collectGarbage) })
}

// collectGarbage releases unused informers, content and tombstones. It is scheduled only while one of them can expire.
func (rc *resourceCache) collectGarbage() {
	rc.gcTimer = nil
	if rc.store.ctx.Err() != nil || rc.store.caches[rc.resource] != rc {
		return
	}
	if rc.needsRebalance {
		rc.assignInformers()
	}
	if len(rc.subscriptions) == 0 && len(rc.informers) == 0 {
		delete(rc.store.caches, rc.resource)
		return
	}
	for _, inf := range rc.informers {
		inf.evictUnusedContent(rc.needsRebalance)
		if inf.readRetryDue && inf.isReady() {
			inf.notifyRecovery()
		}
	}
	rc.needsRebalance = false
	rc.expireTombstones()
}
