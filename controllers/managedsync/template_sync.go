package managedsync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

// templateSync applies the templates of each local Policy and aggregates their compliance into the Policy's status.
// One reconcile does both, so that a new message is compared with a history that contains all earlier messages.
type templateSync struct {
	clock             clock.PassiveClock
	local             namespacedClient
	gatekeeperEnabled bool
	counters          errorCounters
	log               logr.Logger
	watch             *policywatch.Watch
	events            *eventIndex
	states            policywatch.StateCache[policyState]
}

// policyState persists for the lifetime of a Policy. It only avoids requests, so losing it in a restart is safe.
type policyState struct {
	name      string
	view      objects.View
	templates map[string]*templateState
	// lastAdjustedTimestamp is the latest Event timestamp that was moved ahead of the local clock.
	lastAdjustedTimestamp time.Time
	// constraintKinds holds the kinds that were discovered at the Policy generation constraintKindsGeneration.
	constraintKinds           []schema.GroupVersionKind
	constraintKindsGeneration int64
}

// reconciliation holds the state of one reconcile of a Policy.
type reconciliation struct {
	*templateSync
	*policyState
	policy *objects.Object
	// needsFinalizer is set if the Policy owns, or may own, a cluster-scoped object.
	needsFinalizer bool
	requeueAfter   time.Duration
}

func setupTemplateSync(mgr manager.Manager, local namespacedClient, config Config) error {
	s := &templateSync{
		clock:             clock.RealClock{},
		local:             local,
		gatekeeperEnabled: config.Gatekeeper,
		counters:          newErrorCounters(config.Metrics),
		log:               mgr.GetLogger().WithName("template-sync"),
		events:            newEventIndex(),
	}
	s.states.Open, s.states.Close = s.newPolicyState, s.closePolicyState
	s.watch = policywatch.New(local.Store, propagation.Policies, []string{local.namespace}, s.log)
	if err := s.watch.AddReadinessCheck(mgr); err != nil {
		return err
	}
	return controller.New("template-sync", maxBackoff).Register(mgr, workers, s.reconcile, s.watch,
		controller.SourceFunc(func(ctx context.Context, _ controller.Queue) error {
			go newResourceWatcher(local, eventResource).run(ctx, s.log, func(key objects.Key, event *objects.Object) {
				if name := s.events.recordEvent(key.Name, event); name != "" {
					s.watch.Enqueue(local.newObjectKey(name))
				}
			}, sync.OnceFunc(func() { close(s.events.loaded) }))
			return nil
		}))
}

func (s *templateSync) reconcile(ctx context.Context, key objects.Key) (time.Duration, error) {
	policy, err := s.watch.Get(ctx, key)
	if err != nil {
		return 0, err
	}
	if policy == nil {
		s.states.Delete(key)
		return 0, nil
	}
	state := s.states.GetOrCreate(policy)
	defer state.view.ReleaseUnused()
	p := &reconciliation{templateSync: s, policyState: state, policy: policy}
	if policy.Deleting {
		return 0, p.pruneObjects(ctx, nil)
	}

	parsedTemplates, unique := templatesync.ParseTemplates(policy)
	maps.DeleteFunc(p.templates, func(name string, _ *templateState) bool {
		return !slices.ContainsFunc(parsedTemplates, func(t templatesync.Template) bool { return t.Name == name })
	})
	var failures []error
	templates := make([]*template, len(parsedTemplates))
	for i, entry := range parsedTemplates {
		if p.templates[entry.Name] == nil {
			p.templates[entry.Name] = &templateState{}
		}
		templates[i] = &template{Template: entry, templateState: p.templates[entry.Name]}
		if err := p.syncTemplate(ctx, templates[i]); err != nil {
			failures = append(failures, fmt.Errorf("template %s: %w", entry.Name, err))
			p.needsFinalizer = p.needsFinalizer || templates[i].isClusterScoped() && p.hasFinalizer()
		}
	}
	failures = append(failures, p.reportStatus(ctx, templates))
	if unique {
		failures = append(failures, p.pruneObjects(ctx, parsedTemplates))
	}
	return p.requeueAfter, errors.Join(failures...)
}

func (s *templateSync) newPolicyState(policy *objects.Object) *policyState {
	key := policy.Key
	return &policyState{
		name: key.Name, templates: map[string]*templateState{},
		view: s.local.View(func(objects.Change) { s.watch.Enqueue(key) }),
	}
}

func (s *templateSync) closePolicyState(state *policyState) {
	state.view.Close()
	s.counters.deletePolicySeries(state.name)
}

// requeueAt requests another reconcile at deadline, unless an earlier one is already requested.
func (rec *reconciliation) requeueAt(deadline time.Time) {
	delay := max(deadline.Sub(rec.clock.Now()), minRequeueDelay)
	if rec.requeueAfter == 0 || delay < rec.requeueAfter {
		rec.requeueAfter = delay
	}
}
