// Package configurationpolicy reconciles ConfigurationPolicies: it schedules each policy's evaluations, and connects
// evaluation, remediation and reporting.
package configurationpolicy

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/prevent"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gatewatch"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
)

const (
	// workerCount far exceeds the number of pool slots, so that large policies that wait for a slot cannot occupy every worker.
	workerCount = 64
	// spareWorkerCount is how many policies can wait for stalled writes without occupying any of the workerCount workers.
	spareWorkerCount = 448
	// prefetchTimeout bounds the time that prefetch delays the first reconcile.
	prefetchTimeout = 2 * time.Second
)

// Resource is the API resource of ConfigurationPolicy.
var Resource = remediate.PolicyResource

// Reconciler reconciles every ConfigurationPolicy in the watched namespaces.
type Reconciler struct {
	// Store accesses the cluster that stores the policies.
	Store      *objects.Store
	Namespaces []string
	// Deployment names the agent's Deployment, if it has one.
	Deployment types.NamespacedName
	Evaluation *evaluate.Cluster
	// EventualSource, if set, is the eventually consistent source for policies that only watch and report.
	EventualSource objects.Source
	Remediation    *remediate.Cluster
	Gates          *gatewatch.Watch
	Hub            *hubtemplates.Resolver
	Publisher      *compliance.Publisher
	Pool           *workerpool.Pool
	Metrics        *metrics.Recorder
	// Backoff is the minimum time between two evaluations of one policy.
	Backoff time.Duration
	// Prevention is nil when prevention is disabled.
	Prevention *prevent.Installer
	// PreventionRequiresAnnotation limits prevention to the policies that request it with v1.PreventAnnotation.
	PreventionRequiresAnnotation bool
	// RemovePrevention deletes a policy's admission policies. It is set even when Prevention is nil.
	RemovePrevention func(ctx context.Context, policy types.UID) error
	// Clock defaults to the real clock.
	Clock clock.PassiveClock

	log          logr.Logger
	watch        *policywatch.Watch
	uninstall    *uninstallWatch
	policies     policywatch.StateCache[policy]
	restored     restoredNamespaces
	lastCRDCheck atomic.Pointer[crdCheck]
}

// Setup adds the reconciler to mgr.
func (r *Reconciler) Setup(mgr manager.Manager) error {
	if r.Clock == nil {
		r.Clock = clock.RealClock{}
	}
	r.log = mgr.GetLogger().WithName(compliance.Component)
	r.watch = policywatch.New(r.Store, Resource, r.Namespaces, r.log)
	r.watch.Prepare = r.prefetch
	r.uninstall = newUninstallWatch(r.Store, r.watch, objects.Key(r.Deployment))
	r.policies.Open = func(object *objects.Object) *policy { return newPolicy(r, object) }
	r.policies.Close = (*policy).close
	if err := r.watch.AddReadinessCheck(mgr); err != nil {
		return err
	}
	return controller.New(compliance.Component, retryBackoff.Max).WithSpareWorkers(spareWorkerCount).
		Register(mgr, workerCount, r.reconcilePolicy, r.watch)
}

// prefetch registers with the store the objects that the initial policies will read, so that the store starts a few
// kind-wide watches immediately instead of many single-object watches first.
func (r *Reconciler) prefetch(ctx context.Context, policies []*objects.Object) {
	r.restoreTaints(ctx, policies)
	r.restoreClaims(policies)
	if r.uninstall.isInProgress(ctx) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, prefetchTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(workerCount / 4)
	for _, object := range policies {
		group.Go(func() error {
			if ctx.Err() == nil {
				r.policies.GetOrCreate(object).registerReads(ctx, object)
			}
			return nil
		})
	}
	_ = group.Wait()
	r.Evaluation.Objects.StartWatches()
}

// reconcilePolicy reconciles the policy named by key. It is cheap when nothing is due, which is the case after each status write.
func (r *Reconciler) reconcilePolicy(ctx context.Context, key objects.Key) (time.Duration, error) {
	p := r.policies.Get(key)
	// Checked before the policy is read, so that the version read includes every status write of this process.
	statusDelivered := p != nil && p.statusQueue.IsStatusDelivered()

	object, err := r.watch.Get(ctx, key)
	if err != nil {
		if p == nil || p.object == nil {
			return 0, err
		}
		// A hosted agent keeps enforcing the last known version while the policies' cluster is unreachable.
		object = p.object
		statusDelivered = false
	}
	if object == nil || r.uninstall.isInProgress(ctx) {
		r.policies.Delete(key)
		r.Remediation.DiscardRestoredClaims(key)
		r.Prevention.RequestGarbageCollection()
		if object == nil {
			return 0, nil
		}
		return 0, errors.Join(
			r.setFinalizer(ctx, object, false), r.removePrevention(ctx, object), r.finishRecreatesBeforeUninstall(ctx, object))
	}

	if p == nil {
		if err := r.ensureClaimsRestored(ctx, key.Namespace); err != nil {
			return 0, err
		}
	}
	r.Evaluation.Taints.Load(ctx, r.log, key.Namespace)
	delay, err := r.policies.GetOrCreate(object).reconcile(ctx, object, statusDelivered)
	return r.Evaluation.Taints.LimitDelay(delay), err
}
