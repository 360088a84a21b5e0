package objects

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

const (
	discoveryTimeout         = 5 * time.Second
	discoveryHitTTL          = 10 * time.Minute
	discoveryMissTTL         = time.Second
	maxDiscoveryPollInterval = 8 * time.Second
	// crdEstablishDelay is approximately how long the server takes to serve a new CRD.
	crdEstablishDelay = 100 * time.Millisecond
)

// discovery resolves kinds one API version at a time, so that a broken API affects no other.
type discovery struct {
	ctx          context.Context
	client       client
	clock        clock.WithDelayedExecution
	requestGroup singleflight.Group

	mu      sync.Mutex
	results map[schema.GroupVersion]*discoveryResult
	pollers map[schema.GroupVersion]*discoveryPoller
}

// discoveryResult is the cached discovery response for one API version.
type discoveryResult struct {
	resources map[string]Resource // by kind
	err       error
	// hitExpiry applies to the kinds in resources, and missExpiry to all others.
	hitExpiry, missExpiry time.Time
}

// discoveryPoller polls an API version for the views that could not resolve one of its kinds.
type discoveryPoller struct {
	waiters   map[kindWaiter]bool // true if the view received an UnknownKindError, false if discovery failed
	timer     clock.Timer
	backoff   backoff.Exponential
	pollCount int // since backoff was set
}

func (p *discoveryPoller) resetBackoff(initialDelay time.Duration) {
	p.backoff = backoff.Exponential{Initial: initialDelay, Max: maxDiscoveryPollInterval}
	p.pollCount = 0
}

func (p *discoveryPoller) computeNextDelay() time.Duration {
	p.pollCount++
	return p.backoff.Delay(p.pollCount)
}

type kindWaiter struct {
	view *view
	kind string
}

func newDiscovery(ctx context.Context, c client, timeSource clock.WithDelayedExecution) *discovery {
	return &discovery{
		ctx: ctx, client: c, clock: timeSource,
		results: map[schema.GroupVersion]*discoveryResult{}, pollers: map[schema.GroupVersion]*discoveryPoller{},
	}
}

func (r *discoveryResult) findResource(kind schema.GroupVersionKind) (Resource, error) {
	if resource, served := r.resources[kind.Kind]; served {
		return resource, nil
	}
	if r.err != nil {
		return Resource{}, r.err
	}
	return Resource{}, apierror.UnknownKindError{GroupVersionKind: kind}
}

func isValidKind(kind schema.GroupVersionKind) bool {
	return kind.Kind != "" && kind.Version != "" && isAddressable(kind.Group, kind.Version)
}

func (d *discovery) resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	if !isValidKind(kind) {
		return Resource{}, apierror.UnknownKindError{GroupVersionKind: kind}
	}
	if c := d.getCachedResult(kind); c != nil {
		return c.findResource(kind)
	}
	select {
	case result := <-d.refresh(kind.GroupVersion()):
		return result.Val.(*discoveryResult).findResource(kind)
	case <-ctx.Done():
		return Resource{}, ctx.Err()
	}
}

func (d *discovery) getCachedResult(kind schema.GroupVersionKind) *discoveryResult {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.results[kind.GroupVersion()]
	if c == nil {
		return nil
	}
	expiry := c.missExpiry
	if _, served := c.resources[kind.Kind]; served {
		expiry = c.hitExpiry
	}
	if d.clock.Now().After(expiry) {
		return nil
	}
	return c
}

func (d *discovery) refresh(version schema.GroupVersion) <-chan singleflight.Result {
	return d.requestGroup.DoChan(version.String(), func() (any, error) {
		start := d.clock.Now()
		resources, err := d.fetchResources(version)
		now := d.clock.Now()
		c := &discoveryResult{resources, err, now.Add(discoveryHitTTL), now.Add(discoveryMissTTL)}

		d.mu.Lock()
		defer d.mu.Unlock()
		if err != nil {
			// Cache the error longer after a slow request, so that an unresponsive API does not block most calls.
			c.missExpiry = c.missExpiry.Add(2 * min(now.Sub(start), discoveryTimeout))
			if old := d.results[version]; old != nil {
				c.resources = old.resources // A read detects it if one of these is no longer served.
			}
		}
		for other, old := range d.results {
			if len(old.resources) == 0 && now.After(old.missExpiry) {
				delete(d.results, other)
			}
		}
		d.results[version] = c
		d.notifyWaiters(version, c)
		return c, nil
	})
}

func (d *discovery) fetchResources(version schema.GroupVersion) (map[string]Resource, error) {
	discovered, err := d.client.discoverResources(d.ctx, version)
	if err != nil {
		return nil, err
	}
	// If several resources have the same kind, prefer the one with the most verbs, which is the one that stores it.
	slices.SortStableFunc(discovered, func(a, b DiscoveredResource) int { return len(a.Verbs) - len(b.Verbs) })
	resources := make(map[string]Resource, len(discovered))
	for _, entry := range discovered {
		resources[entry.Kind] = entry.Resource
	}
	return resources, nil
}

// notifyWaiters notifies each waiting view for which Resolve now has a different result.
func (d *discovery) notifyWaiters(version schema.GroupVersion, c *discoveryResult) {
	poller := d.pollers[version]
	if poller == nil {
		return
	}
	for w, notifiedUnserved := range poller.waiters {
		if resource, served := c.resources[w.kind]; served {
			d.removeWaiterLocked(version, w)
			w.view.onChange(Change{Resource: resource})
		} else if c.err == nil && !notifiedUnserved {
			poller.waiters[w] = true
			w.view.onChange(Change{Resource: Resource{GroupVersionKind: version.WithKind(w.kind)}})
		}
	}
}

// addWaiter polls discovery, and notifies v when kind is served.
func (d *discovery) addWaiter(v *view, kind schema.GroupVersionKind, notifiedUnserved bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	version := kind.GroupVersion()
	poller := d.pollers[version]
	if poller == nil {
		poller = &discoveryPoller{waiters: map[kindWaiter]bool{}}
		poller.resetBackoff(discoveryMissTTL)
		poller.timer = d.clock.AfterFunc(poller.computeNextDelay(), func() { d.poll(version, poller) })
		d.pollers[version] = poller
	}
	poller.waiters[kindWaiter{v, kind.Kind}] = notifiedUnserved
}

func (d *discovery) poll(version schema.GroupVersion, poller *discoveryPoller) {
	<-d.refresh(version)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pollers[version] == poller && d.ctx.Err() == nil {
		poller.timer.Reset(poller.computeNextDelay())
	}
}

// removeWaiter reverses addWaiter.
func (d *discovery) removeWaiter(v *view, kind schema.GroupVersionKind) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.removeWaiterLocked(kind.GroupVersion(), kindWaiter{v, kind.Kind})
}

func (d *discovery) removeWaiterLocked(version schema.GroupVersion, w kindWaiter) {
	if poller := d.pollers[version]; poller != nil {
		delete(poller.waiters, w)
		if len(poller.waiters) == 0 {
			poller.timer.Stop()
			delete(d.pollers, version)
		}
	}
}

// invalidate removes the cached result for version.
func (d *discovery) invalidate(version schema.GroupVersion) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.results, version)
}

// invalidateMisses expires the cached misses, and resets the poll delays to crdEstablishDelay.
func (d *discovery) invalidateMisses() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.results {
		c.missExpiry = time.Time{}
	}
	for _, poller := range d.pollers {
		poller.resetBackoff(crdEstablishDelay)
		poller.timer.Reset(poller.computeNextDelay())
	}
}
