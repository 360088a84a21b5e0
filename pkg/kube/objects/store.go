package objects

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

// Timing holds the Store's intervals and timeouts.
type Timing struct {
	// PollInterval is the time between reads of a scope that cannot be watched.
	PollInterval time.Duration
	// ErrorGracePeriod is how long a watch may fail with a transient error before its views are notified.
	ErrorGracePeriod time.Duration
	// IdleTimeout is how long a watch stays open after its last listener is removed.
	IdleTimeout time.Duration
	// PrefetchTTL is how long a collection watch keeps the content of objects that no view has read.
	PrefetchTTL time.Duration
	// Clock defaults to the real clock. Its AfterFunc must run each callback in a goroutine of its own.
	Clock clock.WithDelayedExecution
}

// Store is the Source for a live cluster, and the client that writes to it.
//
// A listener records that one view has read one scope. The listeners of a scope
// share a subscription. Each subscription is served by one informer, which fills
// an objectTable by watching or polling. A resourceCache holds the subscriptions
// and informers of one Resource.
type Store struct {
	ctx       context.Context
	client    client
	timing    Timing
	clock     clock.WithDelayedExecution
	discovery *discovery

	// mu guards all caches, subscriptions, informers and views. No request is sent while it is held.
	mu        sync.Mutex
	caches    map[Resource]*resourceCache
	listeners map[listenerKey]*listener
	sequence  sequenceNumber
	// listOnlyGroups holds the API groups whose server cannot stream a watch's initial state.
	listOnlyGroups sets.Set[string]
	// directlyAccessed holds the kinds of which an object was written or fetched.
	directlyAccessed sets.Set[schema.GroupKind]
}

// sequenceNumber orders the operations of a Store, such as a write and the start of a list.
type sequenceNumber uint64

// NewStore returns a Store that sends no request until the first read, and stops when ctx is canceled.
// Its requests share one rate limiter if config.QPS is positive, and have none otherwise.
func NewStore(ctx context.Context, config *rest.Config) (*Store, error) {
	return NewStoreWithTiming(ctx, config, Timing{
		PollInterval: 10 * time.Second, ErrorGracePeriod: 15 * time.Second, IdleTimeout: 2 * time.Second, PrefetchTTL: 30 * time.Second,
	})
}

// NewStoreWithTiming is NewStore with a custom Timing.
func NewStoreWithTiming(ctx context.Context, config *rest.Config, timing Timing) (*Store, error) {
	c, err := newClient(config)
	if err != nil {
		return nil, fmt.Errorf("creating the API client: %w", err)
	}
	if timing.Clock == nil {
		timing.Clock = clock.RealClock{}
	}
	ctx = WithoutLogging(ctx)
	return &Store{
		ctx: ctx, client: c, timing: timing, clock: timing.Clock, discovery: newDiscovery(ctx, c, timing.Clock),
		caches: map[Resource]*resourceCache{}, listeners: map[listenerKey]*listener{}, listOnlyGroups: sets.Set[string]{},
		directlyAccessed: sets.Set[schema.GroupKind]{},
	}, nil
}

// View implements Source.
func (s *Store) View(onChange func(Change)) View { return s.newView(onChange) }

func (s *Store) newView(onChange func(Change)) *view {
	if onChange == nil {
		onChange = func(Change) {}
	}
	return &view{store: s, onChange: onChange}
}

// StartWatches implements Source.
func (s *Store) StartWatches() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rc := range s.caches {
		if rc.hasUnassigned {
			rc.assignInformers()
		}
	}
}

// Resolve returns the Resource that serves kind, or an apierror.UnknownKindError.
func (s *Store) Resolve(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	return s.discovery.resolve(ctx, kind)
}

// REST returns the underlying client, which has no base path. Pass its requests a context from WithoutLogging.
func (s *Store) REST() rest.Interface { return s.client.rest }

// Stats describes the size of a Store.
type Stats struct {
	// Watches counts the scopes that are watched or polled.
	Watches int
	// Objects counts the objects whose content is cached.
	Objects int
}

// Stats returns the current watch and object counts.
func (s *Store) Stats() (stats Stats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rc := range s.caches {
		stats.Watches += len(rc.informers)
		for _, inf := range rc.informers {
			for o := range inf.table.iterateScope(scope{}) {
				if !o.isStub() {
					stats.Objects++
				}
			}
		}
	}
	return stats
}

func (s *Store) incrementSequence() sequenceNumber {
	s.sequence++
	return s.sequence
}

// withLock calls fn with s.mu held.
func (s *Store) withLock(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}
