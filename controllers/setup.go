package controllers

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/controllers/configurationpolicy"
	"github.com/policyagent/policy-agent/controllers/operatorpolicy"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gatewatch"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// defaultConcurrency is the default for three limits: concurrent policy evaluations, extra workers shared by large
// policies, and publisher workers.
const defaultConcurrency = 16

// Setup adds the reconcilers to mgr. It sends no API request.
func Setup(ctx context.Context, mgr manager.Manager, config Config) error {
	// The stores outlive ctx, so that the publisher can deliver the last reports during shutdown.
	ctx = context.WithoutCancel(ctx)
	var stores []*objects.Store
	openStore := func(cluster *rest.Config, fallback *objects.Store) (*objects.Store, error) {
		if cluster == nil {
			return fallback, nil
		}
		store, err := objects.NewStore(ctx, cluster)
		stores = append(stores, store)
		return store, err
	}
	// The agent runs on the policies' cluster, where response compression costs the API server more than it saves.
	localConfig := rest.CopyConfig(config.Policies)
	localConfig.DisableCompression = true
	policies, err := openStore(localConfig, nil)
	if err != nil {
		return fmt.Errorf("connecting to the policies' cluster: %w", err)
	}
	target, err := openStore(config.Target, policies)
	if err != nil {
		return fmt.Errorf("connecting to the target cluster: %w", err)
	}
	hub, err := openStore(config.Hub, nil)
	if err != nil {
		return fmt.Errorf("connecting to the hub: %w", err)
	}
	config.Metrics.ObserveStore(func() (watches, objectCount int) {
		for _, store := range stores {
			stats := store.Stats()
			watches += stats.Watches
			objectCount += stats.Objects
		}
		return watches, objectCount
	})

	workerCount := defaultConcurrency
	if qps := config.Policies.QPS; qps > 0 {
		// Under a client rate limit, a repair queues behind every request in flight, so use fewer workers.
		workerCount = min(max(int(qps/8), 1), defaultConcurrency)
	}
	publisher := compliance.NewPublisher(policies, config.Metrics, workerCount)
	if err := mgr.Add(publisher); err != nil {
		return err
	}
	taints := taint.NewPersistentRegistry(policies, config.Namespaces, clock.RealClock{})
	engine := render.NewEngine(config.Denylist).WithTaints(taints)
	resolver := &hubtemplates.Resolver{Local: policies, Engine: engine, ClusterName: config.ClusterName}
	if hub != nil {
		resolver.Hub = hub
	}
	gates := gatewatch.New(target, clock.RealClock{}, config.Metrics, mgr.GetLogger().WithName("enforcement"))
	if err := mgr.Add(gates); err != nil {
		return err
	}
	if config.OperatorPolicy {
		operators := &operatorpolicy.Reconciler{
			Store: policies, Target: target, Namespaces: config.Namespaces, Engine: engine, Hub: resolver, Taints: taints,
			Gates: gates, Publisher: publisher, Metrics: config.Metrics, Workers: cmp.Or(config.Concurrency, workerCount),
			DefaultNamespace: config.OperatorDefaultNamespace, HistoryLength: config.OperatorHistoryLength,
		}
		if err := operators.Setup(mgr); err != nil {
			return err
		}
	}
	reconciler := &configurationpolicy.Reconciler{
		Store: policies, Namespaces: config.Namespaces, Deployment: config.Deployment, Gates: gates,
		Evaluation: &evaluate.Cluster{
			Objects: target, Keys: policies, Server: target, Engine: engine, Taints: taints,
			DropTerminatingNamespaces: config.DropTerminatingNamespaces,
		},
		EventualSource: target.EventuallyConsistent(),
		Remediation:    &remediate.Cluster{Objects: target, Records: policies, Metrics: config.Metrics, Taints: taints, PersistsDeletions: true},
		Hub:            resolver,
		Publisher:      publisher, Pool: workerpool.NewPool(cmp.Or(config.Concurrency, workerCount), workerCount),
		Metrics: config.Metrics, Backoff: config.Backoff,
	}
	if err := setUpPrevention(mgr, config, target, reconciler); err != nil {
		return err
	}
	return reconciler.Setup(mgr)
}
