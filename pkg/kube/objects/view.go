package objects

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

const (
	// syncTimeout is how long after an informer's start reads wait for its first sync.
	syncTimeout = 20 * time.Second
	// recoveryTimeout is how long a read waits for an informer whose error is not reported yet.
	recoveryTimeout = 5 * time.Second
	// maxStubFetchRounds bounds the calls to fetchStubContent per read. Two suffice unless objects change concurrently.
	maxStubFetchRounds = 4
)

// view is the Store's View. Store.mu guards it.
type view struct {
	store     *Store
	onChange  func(Change)
	listeners []*listener
	// unresolved holds the kinds that Resolve failed for: true if requested since the last ReleaseUnused.
	unresolved   map[schema.GroupVersionKind]bool
	lastNotified sequenceNumber
	// allowsStaleReads permits reading a table that was listed from the server's watch cache.
	allowsStaleReads bool
}

func (v *view) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resource, err := v.store.Resolve(ctx, kind)
	if err != nil && isValidKind(kind) {
		v.store.withLock(func() {
			if v.unresolved == nil {
				v.unresolved = map[schema.GroupVersionKind]bool{}
			}
			v.unresolved[kind] = true
			v.store.discovery.addWaiter(v, kind, apierror.IsUnknownKind(err))
		})
	}
	return resource, err
}

func (v *view) Get(ctx context.Context, resource Resource, key Key) (*Object, error) {
	key = resource.normalizeKey(key)
	if err := resource.validateKey(key); err != nil {
		return nil, err
	}
	items, err := v.readScope(ctx, resource, key, nil)
	if len(items) == 0 {
		return nil, err
	}
	return items[0], nil
}

func (v *view) List(ctx context.Context, resource Resource, namespace string, selector labels.Selector) ([]*Object, error) {
	if selector != nil {
		if _, selectable := selector.Requirements(); !selectable {
			return nil, nil
		}
	}
	items, err := v.readScope(ctx, resource, resource.normalizeKey(scope{Namespace: namespace}), selector)
	sortByKey(items)
	return items, err
}

func (v *view) readScope(ctx context.Context, resource Resource, s scope, selector labels.Selector) ([]*Object, error) {
	if !isAddressable(s.Namespace, s.Name) {
		return nil, nil
	}
	for attempt := 0; ; attempt++ {
		l, items, err := v.readCached(ctx, resource, s, selector)
		if err != nil || !slices.ContainsFunc(items, (*Object).isStub) {
			return items, err
		}
		if attempt == maxStubFetchRounds {
			err = fmt.Errorf("the server's responses for %s are inconsistent with its watch", resource.Plural)
		} else {
			err = v.store.fetchStubContent(ctx, l.subscription, s, selector, items, attempt == 0)
		}
		if err != nil {
			v.store.withLock(l.scheduleReadRetry)
			return nil, err
		}
	}
}

// readCached adds a listener for s, waits until its informer is ready, and returns the matching objects, including stubs.
func (v *view) readCached(
	ctx context.Context, resource Resource, s scope, selector labels.Selector,
) (l *listener, items []*Object, err error) {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	start := v.store.clock.Now()
	for {
		if err := v.store.ctx.Err(); err != nil {
			return nil, nil, fmt.Errorf("the store has stopped: %w", err)
		}
		l = v.findCoveringListener(resource, s)
		if l == nil {
			l = v.addListener(resource, s, selector)
		}
		rc := l.subscription.cache
		if l.subscription.informer == nil {
			rc.assignInformers()
		}
		inf := l.subscription.informer
		if inf.prepareRead(v) {
			for o := range inf.table.iterateScope(s) {
				if o.matchesSelector(selector) {
					items = append(items, o)
				}
			}
			return l, items, nil
		}
		timeout, err := inf.getWaitTimeout(start)
		if ctx.Err() != nil {
			timeout, err = 0, ctx.Err()
		}
		if timeout <= 0 {
			l.recoveryPending = true
			return nil, nil, err
		}
		rc.waitForStateChange(ctx, timeout)
	}
}

// waitForStateChange releases Store.mu until an informer's state changes, timeout elapses or ctx is canceled.
func (rc *resourceCache) waitForStateChange(ctx context.Context, timeout time.Duration) {
	if rc.stateChanged == nil {
		rc.stateChanged = make(chan struct{})
	}
	stateChanged := rc.stateChanged
	rc.store.mu.Unlock()
	defer rc.store.mu.Lock()
	select {
	case <-stateChanged:
	case <-rc.store.clock.After(timeout):
	case <-ctx.Done():
	case <-rc.store.ctx.Done():
	}
}

// findCoveringListener returns a list listener of the view that will report the
// next change of key, and marks it as used. It returns nil if there is none.
func (v *view) findCoveringListener(resource Resource, key Key) *listener {
	rc := v.store.caches[resource]
	if rc == nil || key.Name == "" {
		return nil
	}
	for _, s := range []scope{{Namespace: key.Namespace}, {}} {
		l := v.store.listeners[listenerKey{v, rc.subscriptions[s]}]
		if l == nil || l.subscription.informer == nil || !l.subscription.informer.isReady() {
			continue
		}
		o := l.subscription.informer.table.get(key)
		for i, f := range l.filters {
			if f.text == "" || o.matchesSelector(f.selector) {
				l.used, l.filters[i].used = true, true
				return l
			}
		}
	}
	return nil
}

func (l *listener) scheduleReadRetry() {
	l.recoveryPending = true
	if inf := l.subscription.informer; inf != nil {
		inf.readRetryDue = true
		inf.cache.scheduleGC(readRetryDelay)
	}
}

func (v *view) RegisterKeys(resource Resource, keys ...Key) {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	for _, key := range keys {
		key = resource.normalizeKey(key)
		if (key.Name == "" || resource.isSingleObject(key)) && isAddressable(key.Namespace, key.Name) {
			v.addListener(resource, key, nil)
		}
	}
}

func (v *view) ReleaseUnused() {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	v.listeners = slices.DeleteFunc(v.listeners, (*listener).releaseIfUnused)
	for kind, used := range v.unresolved {
		v.unresolved[kind] = false
		if !used {
			delete(v.unresolved, kind)
			v.store.discovery.removeWaiter(v, kind)
		}
	}
}

func (v *view) Close() {
	v.store.mu.Lock()
	defer v.store.mu.Unlock()
	for _, l := range v.listeners {
		l.unregister()
	}
	for kind := range v.unresolved {
		v.store.discovery.removeWaiter(v, kind)
	}
	v.listeners, v.unresolved = nil, nil
}
