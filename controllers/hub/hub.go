// Package hub propagates root Policies to cluster namespaces and aggregates the status of their replicas.
//
// The bindings of a namespace are compiled into a BindingIndex. An index and a root Policy yield a plan,
// which specifies each replica. Indexes and plans are built on demand and cached until an input changes,
// so a replica is never reconciled against a stale plan, and a change enqueues only the affected replicas.
package hub

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

const (
	// replicaWorkers is the number of replicas that are reconciled concurrently.
	replicaWorkers = 16
	// defaultWorkers is the concurrency of every other controller.
	defaultWorkers = 4
	// lockStripes is the number of mutexes that root keys, or cluster names, are hashed to.
	lockStripes = 256
	// maxBackoff is high because one failure can affect thousands of replicas.
	maxBackoff = time.Minute
)

// Config holds the options of the hub command.
type Config struct {
	Cluster *rest.Config
	// KeyLifetime is the age at which an encryption key is rotated.
	KeyLifetime          time.Duration
	DisablePlacementRule bool
	Denylist             []string
	Metrics              prometheus.Registerer
}

type hub struct {
	Config
	clock clock.WithDelayedExecution
	store *objects.Store
	// clusterView gets individual Policies and ManagedClusters from cluster-wide watches.
	clusterView objects.View

	policyWatch, setWatch, bindingWatch                                  *policywatch.Watch
	policyController, replicaController, statusController, setController controller.Controller

	bindingIndexes  *bindingIndexCache
	identities      *identityPool
	keys            *keyManager
	engine          *render.Engine
	events          *eventRecorder
	metrics         *metrics
	observations    observationCache
	statusDebouncer *debouncer
	gracePeriods    *gracePeriodTracker
	templateLimiter *templateLimiter

	planLocks          keymutex.KeyMutex
	plans              sync.Map // root objects.Key -> *plan
	replicaStates      sync.Map // replica objects.Key -> *replicaState
	clusterLabelHashes sync.Map // cluster name -> hash of the cluster's labels
}

// Setup adds the hub's controllers to mgr. It sends no API request.
func Setup(ctx context.Context, mgr manager.Manager, config Config) error {
	config.Cluster = rest.CopyConfig(config.Cluster)
	config.Cluster.DisableCompression = true // On a local network, compression costs the API server more than it saves.
	h, err := newHub(ctx, config, clock.RealClock{})
	if err != nil {
		return err
	}
	return h.addControllers(mgr)
}

func newHub(ctx context.Context, config Config, clk clock.WithDelayedExecution) (*hub, error) {
	store, err := objects.NewStore(ctx, config.Cluster)
	if err != nil {
		return nil, err
	}
	events, err := newEventRecorder(ctx, config.Cluster)
	if err != nil {
		return nil, err
	}
	replicaController := controller.New("replica", maxBackoff)
	h := &hub{
		Config:            config,
		clock:             clk,
		store:             store,
		clusterView:       store.View(nil),
		policyController:  controller.New("policy", maxBackoff),
		replicaController: replicaController,
		statusController:  controller.New("root-status", maxBackoff),
		setController:     controller.New("policyset", maxBackoff),
		bindingIndexes:    newBindingIndexCache(store, config.DisablePlacementRule, clk),
		identities:        newIdentityPool(ctx, config.Cluster, store.REST()),
		keys:              newKeyManager(store, config.KeyLifetime, clk),
		engine:            render.NewEngine(config.Denylist),
		events:            events,
		statusDebouncer:   newDebouncer(clk),
		gracePeriods:      newGracePeriodTracker(clk),
		templateLimiter:   newTemplateLimiter(replicaController.Add),
		planLocks:         keymutex.NewHashed(lockStripes),
	}
	h.metrics, err = newMetrics(config.Metrics, &h.observations, h.identities.countWatches)
	if err != nil {
		return nil, fmt.Errorf("registering the metrics: %w", err)
	}
	h.clusterView.RegisterKeys(propagation.Policies, objects.Key{})
	h.clusterView.RegisterKeys(hubtemplates.ManagedClusters, objects.Key{})
	return h, nil
}

func (h *hub) addControllers(mgr manager.Manager) error {
	log := mgr.GetLogger().WithName(component)
	newWatch := func(resource objects.Resource) *policywatch.Watch {
		return policywatch.New(h.store, resource, []string{""}, log.WithValues("kind", resource.Kind))
	}
	h.policyWatch = newWatch(propagation.Policies)
	h.setWatch = newWatch(propagation.PolicySets)
	h.bindingWatch = newWatch(propagation.PlacementBindings)
	clusterWatch := newWatch(hubtemplates.ManagedClusters)
	bindingController := controller.New("placementbinding", maxBackoff)
	clusterController := controller.New("managedcluster", maxBackoff)
	return errors.Join(
		h.policyWatch.AddReadinessCheck(mgr),
		h.policyController.Register(mgr, defaultWorkers, controller.WithoutRequeue(h.reconcilePolicy), h.policyWatch),
		h.replicaController.Register(mgr, replicaWorkers, controller.WithoutRequeue(h.reconcileReplica)),
		h.statusController.Register(mgr, defaultWorkers, controller.WithoutRequeue(h.reconcileRootStatus)),
		h.setController.Register(mgr, defaultWorkers, controller.WithoutRequeue(h.reconcileSet), h.setWatch),
		h.keys.controller.Register(mgr, defaultWorkers, controller.WithoutRequeue(h.keys.reconcile)),
		bindingController.Register(mgr, defaultWorkers, controller.WithoutRequeue(h.reconcileBinding), h.bindingWatch),
		clusterController.Register(mgr, defaultWorkers, controller.WithoutRequeue(h.reconcileCluster), clusterWatch),
	)
}
