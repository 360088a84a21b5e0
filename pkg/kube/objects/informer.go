package objects

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

const (
	// pollsPerWatch is the number of polls before a rejected watch is retried.
	pollsPerWatch = 6
	// minDelayPerInformer limits the poll and retry rate of a kind that has more than maxWatchCount informers.
	minDelayPerInformer = 25 * time.Millisecond
	// backoffResetDuration is how long syncUntilError must run for the backoff to be reset.
	backoffResetDuration = 10 * time.Second
)

var retryBackoff = backoff.Exponential{Initial: 50 * time.Millisecond, Max: 4 * time.Second}

// informer keeps the objectTable of one scope up to date, by watching or else by polling.
// Store.mu guards all fields except the first group.
type informer struct {
	store    *Store
	cache    *resourceCache
	resource Resource
	scope    scope
	ctx      context.Context
	cancel   context.CancelFunc
	// retryAt is when the server's last Retry-After ends.
	retryAt atomic.Pointer[time.Time]
	// lacksReplay selects watchWithoutReplay.
	lacksReplay atomic.Bool

	waitStart       time.Time // when reads began to wait for a sync
	refCount        int       // subscriptions that have it as informer or nextInformer
	table           objectTable
	resourceVersion string // of the last list or watch event
	assumedVersions map[Key]assumedVersion
	listSequence    sequenceNumber // when the latest list request started

	prefetchBytes    int // remaining budget for content that has no listener
	prefetchDeadline time.Time
	getCount         int // stubs fetched with a GET since the last list

	fromWatchCache bool               // the table was listed from the server's watch cache
	relist         context.CancelFunc // cancels the watch that followed that list; nil once called

	synced        bool
	watchRejected bool  // the server rejected the watch
	err           error // the last sync error, or nil
	errorReported bool  // the listeners were notified of err
	graceTimer    clock.Timer
	lastOutage    time.Time
	readRetryDue  bool
}

func (rc *resourceCache) newInformer(s scope) *informer {
	inf := &informer{
		store: rc.store, cache: rc, resource: rc.resource, scope: s,
		waitStart: rc.store.clock.Now(), table: objectTable{}, assumedVersions: map[Key]assumedVersion{},
	}
	inf.ctx, inf.cancel = context.WithCancel(context.WithValue(rc.store.ctx, informerContextKey{}, inf))
	inf.lacksReplay.Store(rc.resource.Group == openShiftProjectGroup)
	return inf
}

func (rc *resourceCache) startInformer(s scope) *informer {
	inf := rc.newInformer(s)
	go inf.run()
	return inf
}

func (inf *informer) close() {
	inf.cancel()
	inf.stopGraceTimer()
}

// withLockIfOpen calls fn with Store.mu held, unless the informer is closed.
func (inf *informer) withLockIfOpen(fn func()) {
	inf.store.withLock(func() {
		if inf.ctx.Err() == nil {
			fn()
		}
	})
}

func (inf *informer) isReady() bool { return inf.synced && inf.err == nil }

// getWaitTimeout returns how much longer a read may wait for the informer to be ready, and the error to return afterwards.
func (inf *informer) getWaitTimeout(readStart time.Time) (time.Duration, error) {
	now := inf.store.clock.Now()
	switch {
	case inf.errorReported:
		return 0, inf.err
	case inf.err != nil:
		return readStart.Add(recoveryTimeout).Sub(now), inf.err
	}
	return inf.waitStart.Add(syncTimeout).Sub(now), fmt.Errorf("timed out waiting for the server to list %s", inf.resource.Plural)
}

func (inf *informer) run() {
	attemptCount := 0
	for inf.ctx.Err() == nil {
		start := inf.store.clock.Now()
		err := inf.syncUntilError()
		if err != nil {
			err = inf.diagnoseNotFound(err)
			inf.withLockIfOpen(func() { inf.recordError(err) })
		}
		if inf.store.clock.Since(start) > backoffResetDuration {
			attemptCount = 0
		}
		attemptCount++
		inf.sleep(retryBackoff.Delay(attemptCount), err != nil)
	}
}

// syncUntilError watches or polls the scope, and returns when it must be listed again.
func (inf *informer) syncUntilError() error {
	if inf.resource.Watchable {
		err := inf.watch()
		if !apierror.IsReadRejected(err) {
			return err
		}
		recorded := false
		inf.withLockIfOpen(func() { recorded = inf.recordRejection() })
		if !recorded || inf.ctx.Err() != nil {
			return nil
		}
	}
	for range pollsPerWatch {
		if err := inf.poll(); err != nil {
			return err
		}
		inf.sleep(wait.Jitter(inf.store.timing.PollInterval, 0.1), true)
	}
	return nil
}

func (inf *informer) sleep(delay time.Duration, throttled bool) {
	if throttled {
		inf.withLockIfOpen(func() {
			if informerCount := len(inf.cache.informers); informerCount > maxWatchCount {
				delay = max(delay, wait.Jitter(time.Duration(informerCount)*minDelayPerInformer, 0.5))
			}
		})
	}
	select {
	case <-inf.store.clock.After(delay):
	case <-inf.ctx.Done():
	}
}

func (inf *informer) poll() error {
	if !inf.resource.isSingleObject(inf.scope) {
		allObjects, version, _, err := inf.list(false)
		if err == nil {
			inf.withLockIfOpen(func() { inf.replaceTable(allObjects, version) })
		}
		return err
	}
	inf.waitForRetryAfter(inf.ctx)
	inf.withLockIfOpen(inf.markListStart)
	o, err := inf.store.client.get(inf.ctx, inf.resource, inf.scope)
	if o != nil {
		inf.withLockIfOpen(func() { inf.replaceTable([]*Object{o}, "") })
	} else if err == nil {
		inf.withLockIfOpen(func() { inf.replaceTable(nil, "") })
	}
	return err
}

// list returns the objects in the scope. If watched is true, a list of several pages may use the server's watch cache.
func (inf *informer) list(watched bool) (allObjects []*Object, version string, cached bool, err error) {
	inf.waitForRetryAfter(inf.ctx)
	inf.withLockIfOpen(inf.markListStart)
	var cachedObjects []*Object
	var cachedVersion string
	version, err = inf.store.client.list(inf.ctx, inf.resource, inf.scope, nil, func(o *Object) {
		inf.withLockIfOpen(func() { allObjects = append(allObjects, inf.stubIfUnused(o)) })
	}, func(first listPage) bool {
		inf.withLockIfOpen(func() { cached = watched && inf.canStartFromWatchCache() })
		if cached {
			cachedObjects, cachedVersion, cached = inf.listFromWatchCache(allObjects, first)
		}
		return cached
	})
	if cached {
		return cachedObjects, cachedVersion, !isVersionAtLeast(cachedVersion, version), nil
	}
	return allObjects, version, false, err
}

// markListStart records the sequence number of a list request that is about to be sent.
func (inf *informer) markListStart() {
	inf.listSequence = inf.store.incrementSequence()
	if !inf.synced {
		inf.resetPrefetchBudget()
	}
}

func (inf *informer) servesOnlyOwnScope() bool {
	sub := inf.cache.subscriptions[inf.scope]
	return inf.refCount == 1 && sub != nil && (sub.informer == inf || sub.nextInformer == inf)
}

// iterateServedSubscriptions yields the subscriptions that read from this informer.
func (inf *informer) iterateServedSubscriptions() iter.Seq[*subscription] {
	return func(yield func(*subscription) bool) {
		subscriptions := inf.cache.subscriptions
		if inf.servesOnlyOwnScope() {
			subscriptions = map[scope]*subscription{inf.scope: subscriptions[inf.scope]}
		}
		for _, sub := range subscriptions {
			if sub.informer == inf && !yield(sub) {
				return
			}
		}
	}
}
