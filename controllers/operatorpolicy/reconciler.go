// Package operatorpolicy reconciles OperatorPolicies: it schedules evaluations, performs their actions and publishes the status.
package operatorpolicy

import (
	"context"
	"hash/crc32"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gatewatch"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
	"github.com/policyagent/policy-agent/pkg/operatorpolicy"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

const controllerName = "operator-policy-controller"

// Resource is the API resource of OperatorPolicy.
var Resource = objects.NewResource(v1beta1.GroupVersion.String(), v1beta1.OperatorPolicyKind.Kind, "operatorpolicies", true)

// Reconciler handles every OperatorPolicy in the watched namespaces.
type Reconciler struct {
	// Store is the cluster that holds the policies, and Target the one that holds the operators.
	Store, Target *objects.Store
	Namespaces    []string
	Engine        *render.Engine
	Hub           *hubtemplates.Resolver
	Taints        *taint.Registry
	Gates         *gatewatch.Watch
	Publisher     *compliance.Publisher
	Metrics       *metrics.Recorder
	// Workers is the maximum number of concurrent evaluations.
	Workers          int
	DefaultNamespace string
	HistoryLength    int
	// Clock defaults to the real clock.
	Clock clock.Clock

	log        logr.Logger
	watch      *policywatch.Watch
	policies   policywatch.StateCache[policyState]
	claims     operatorpolicy.ClaimIndex
	writeLocks [64]sync.Mutex
}

// Setup registers the reconciler with mgr.
func (r *Reconciler) Setup(mgr manager.Manager) error {
	if r.Clock == nil {
		r.Clock = clock.RealClock{}
	}
	r.log = mgr.GetLogger().WithName(controllerName)
	r.watch = policywatch.New(r.Store, Resource, r.Namespaces, r.log)
	r.watch.Prepare = r.restoreClaims
	r.policies.Open, r.policies.Close = r.newPolicyState, (*policyState).close
	r.claims.OnChange = func(key objects.Key) {
		if p := r.policies.Get(key); p != nil {
			p.requestEvaluation()
		}
	}
	if err := r.watch.AddReadinessCheck(mgr); err != nil {
		return err
	}
	return controller.New(controllerName, maxBackoff).Register(mgr, r.Workers, r.reconcilePolicy, r.watch)
}

// restoreClaims loads the claims recorded in the statuses of policies. Without it, the first of two overlapping
// policies to be evaluated after a restart would be enforced.
func (r *Reconciler) restoreClaims(ctx context.Context, policies []*objects.Object) {
	for _, policyObject := range policies {
		// Get subscribes to the key, so the watch reports the policy's deletion.
		if object, _ := r.watch.Get(ctx, policyObject.Key); object != nil {
			var stored v1beta1.OperatorPolicy
			_ = object.Decode(&stored) // A partially decoded policy is sufficient.
			r.claims.Restore(&stored)
		}
	}
}

// getWriteLock returns the mutex that is held while a policy decides on and sends writes in namespace. Without it,
// two policies that both find no OperatorGroup would each create one.
func (r *Reconciler) getWriteLock(namespace string) *sync.Mutex {
	return &r.writeLocks[crc32.ChecksumIEEE([]byte(namespace))%uint32(len(r.writeLocks))]
}

// getGate returns the current gate of the policy with key. It returns nil for a deleted policy, whose writes isSuperseded rejects.
func (r *Reconciler) getGate(key objects.Key) *gate.Gate {
	if p := r.policies.Get(key); p != nil {
		return p.gates.Gate()
	}
	return nil
}

// isSuperseded reports whether the policy is known to have been edited or deleted since revision. It returns false
// after a read error, so a hosted agent keeps enforcing while the policies' cluster is unreachable.
func (r *Reconciler) isSuperseded(ctx context.Context, revision operatorpolicy.Revision) bool {
	object, err := r.watch.NewGetter(revision.Policy, revision.UID)(ctx)
	return err == nil && (object == nil || object.Deleting || object.Generation != revision.Generation)
}

// reconcilePolicy returns the delay until key must be reconciled again. It is cheap when no evaluation is due, as
// after a status write.
func (r *Reconciler) reconcilePolicy(ctx context.Context, key objects.Key) (time.Duration, error) {
	p := r.policies.Get(key)
	// Check the queue before reading the policy, so that the object read includes all of the agent's status writes.
	statusDelivered := p != nil && p.statusQueue.IsStatusDelivered()
	object, err := r.watch.Get(ctx, key)
	switch {
	case err != nil && p != nil && p.object != nil:
		object, statusDelivered = p.object, false // A hosted agent continues while the policies' cluster is unreachable.
	case err != nil:
		return 0, err
	case object == nil || object.Deleting:
		r.policies.Delete(key)
		r.claims.Remove(key)
		return 0, nil
	}
	r.Taints.Load(ctx, r.log, key.Namespace)
	return r.Taints.LimitDelay(r.policies.GetOrCreate(object).reconcile(ctx, object, statusDelivered)), nil
}
