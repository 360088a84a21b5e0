// Package gatewatch watches the EnforcementWindows and PolicyExemptions of a live cluster. It keeps
// each policy's gate.Gate up to date, and writes the status of both kinds.
package gatewatch

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/api/v1alpha1"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
)

// maxTimerDelay bounds how late a transition is detected after the wall clock jumps, which timers do not follow.
const maxTimerDelay = time.Minute

// The API resources of the two kinds.
var (
	Windows = objects.Resource{
		GroupVersionKind: v1alpha1.EnforcementWindowKind, Plural: v1alpha1.EnforcementWindowPlural, Watchable: true,
	}
	Exemptions = objects.Resource{
		GroupVersionKind: v1alpha1.PolicyExemptionKind, Plural: v1alpha1.PolicyExemptionPlural, Watchable: true,
	}
)

// Watch is shared by the reconcilers of all policy kinds.
type Watch struct {
	clock      clock.Clock
	log        logr.Logger
	metrics    *metrics.Recorder
	statuses   *statusWriter
	windows    *kindWatch[*gate.Window]
	exemptions *kindWatch[*gate.Exemption]
	// loaded is closed when the first read of both kinds has succeeded or failed.
	loaded chan struct{}

	// mu guards the fields below, the fields that kindWatch.apply sets, and the policy of each Subscription.
	mu            sync.Mutex
	snapshot      *gate.Snapshot
	isLoaded      bool
	subscriptions sets.Set[*Subscription]
}

// New returns a Watch of the cluster that holds the managed objects. It sends no request until Start. recorder may be nil.
func New(store *objects.Store, timeSource clock.Clock, recorder *metrics.Recorder, log logr.Logger) *Watch {
	return &Watch{
		clock: timeSource, log: log, metrics: recorder, statuses: newStatusWriter(store, log),
		windows:    newKindWatch(store, Windows, gate.DecodeWindow, buildWindowStatus),
		exemptions: newKindWatch(store, Exemptions, gate.DecodeExemption, buildExemptionStatus),
		loaded:     make(chan struct{}), subscriptions: sets.New[*Subscription](),
	}
}

// Start implements manager.Runnable. It returns when ctx is canceled.
func (w *Watch) Start(ctx context.Context) error {
	var tasks sync.WaitGroup
	// Each kind has its own goroutine, so that a slow read of one does not delay a change of the other.
	tasks.Go(func() { runKindWatch(ctx, w, w.windows) })
	tasks.Go(func() { runKindWatch(ctx, w, w.exemptions) })
	tasks.Go(func() { w.statuses.run(ctx) })
	tasks.Wait()
	return nil
}

// runKindWatch reads the kind after each change and each transition, and applies the result.
func runKindWatch[T control](ctx context.Context, w *Watch, k *kindWatch[T]) {
	defer k.view.Close()
	for {
		items, err := k.listObjects(ctx)
		if ctx.Err() != nil {
			return
		}
		now := w.clock.Now()
		update := k.computeUpdate(items, err, now)
		if update.errorChanged && err != nil {
			w.log.Error(err, "Deferring all writes until the kind can be read", "kind", k.resource.Kind)
		}
		w.mu.Lock()
		k.apply(update)
		if update.errorChanged || len(update.changed) > 0 || !w.isLoaded {
			w.publishSnapshot(now, func(policy gate.Policy) bool {
				return update.errorChanged || slices.ContainsFunc(update.changed, func(c T) bool { return c.Selects(policy) })
			})
		}
		w.mu.Unlock()
		// A status is written only after its object has taken effect, so that a client can wait for observedGeneration.
		for _, write := range update.statusWrites {
			w.statuses.submit(write)
		}
		w.metrics.SetEnforcementControls(k.resource.Kind, update.invalidCount, err != nil)
		w.waitForChange(ctx, k.changed, update.nextChange)
	}
}

// waitForChange returns when changed receives, the clock reaches a non-zero deadline, or ctx is canceled.
func (w *Watch) waitForChange(ctx context.Context, changed <-chan struct{}, deadline time.Time) {
	var expired <-chan time.Time
	if !deadline.IsZero() {
		delay := deadline.Sub(w.clock.Now())
		if delay <= 0 {
			return
		}
		timer := w.clock.NewTimer(min(delay, maxTimerDelay))
		defer timer.Stop()
		expired = timer.C()
	}
	select {
	case <-changed:
	case <-expired:
	case <-ctx.Done():
	}
}

// publishSnapshot rebuilds the snapshot, and notifies the subscriptions for which isAffected returns true. w.mu must be held.
func (w *Watch) publishSnapshot(now time.Time, isAffected func(gate.Policy) bool) {
	if !w.windows.hasRead || !w.exemptions.hasRead {
		return
	}
	w.snapshot = gate.NewSnapshot(w.windows.listControls(), w.exemptions.listControls(), cmp.Or(w.windows.readErr, w.exemptions.readErr))
	if !w.isLoaded {
		w.isLoaded = true
		close(w.loaded)
	}
	for subscription := range w.subscriptions {
		if isAffected(subscription.policy) {
			subscription.gate.Store(w.snapshot.ForPolicy(subscription.policy, now))
			subscription.onChange()
		}
	}
}
