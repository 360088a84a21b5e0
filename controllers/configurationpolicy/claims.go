package configurationpolicy

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// claimPollInterval is how often a policy with a deferred write checks whether the other policies have registered their claims.
const claimPollInterval = 100 * time.Millisecond

// sharedObjectTimeout is how long a deleted policy waits for the deletion of the other policies that require its objects.
const sharedObjectTimeout = 2 * time.Second

// restoredNamespaces holds the namespaces whose policies' claims have been restored.
type restoredNamespaces struct {
	mu    sync.Mutex
	names sets.Set[string]
}

// restoreClaims restores the claims of policies, which must include every policy of their namespaces. It ignores the
// namespaces that it has restored before.
func (r *Reconciler) restoreClaims(policies []*objects.Object) {
	r.restored.mu.Lock()
	defer r.restored.mu.Unlock()
	names := sets.New[string]()
	for _, policy := range policies {
		names.Insert(policy.Namespace)
	}
	for key, claims := range report.DeriveClaims(policies) {
		if !r.restored.names.Has(key.Namespace) {
			r.Remediation.RestoreClaims(key, claims, func() { r.watch.Enqueue(key) })
		}
	}
	r.restored.names = names.Union(r.restored.names)
}

// ensureClaimsRestored calls restoreClaims for a namespace that was empty, or could not be listed, when the agent started.
func (r *Reconciler) ensureClaimsRestored(ctx context.Context, namespace string) error {
	r.restored.mu.Lock()
	isRestored := r.restored.names.Has(namespace)
	r.restored.mu.Unlock()
	if isRestored {
		return nil
	}
	policies, err := r.watch.List(ctx, namespace)
	if err == nil {
		r.restoreClaims(policies)
	}
	return err
}

// scanClaimsIfRequested registers the claims of a policy that is not due for an evaluation, if another policy waits for them.
func (p *policy) scanClaimsIfRequested(ctx context.Context) {
	if p.remediator.NeedsClaimScan() {
		p.Pool.RunWithSlot(ctx, func(ctx context.Context) {
			p.runWithRecover(ctx, func() { p.remediator.ScanClaims(ctx, p.evaluation) })
		})
	}
}

// resumeDeferredWork schedules the deferred writes or the deferred pruning, once the wait for claims has ended.
func (p *policy) resumeDeferredWork() {
	hasWrites := p.remediator.HasDeferredWrites()
	switch {
	case !p.remediator.ResumeDeferredWrites():
	case hasWrites:
		p.forceReport()
	default:
		p.schedule.finishPending = true
	}
}

// mustWaitForSharedObjects reports whether a deleted policy must postpone its pruning. Policies that are deleted together arrive one
// at a time, and the creator of a shared object would otherwise leave it to a policy that does not prune it.
func (p *policy) mustWaitForSharedObjects() bool {
	return p.getTimeSinceDeletion() < sharedObjectTimeout && p.remediator.HasSharedEntries()
}

// getNextClaimPollTime returns when to call ResumeDeferredWrites, or the zero time if nothing is deferred.
func (p *policy) getNextClaimPollTime() time.Time {
	if p.remediator.IsWaitingForClaims() {
		return p.Clock.Now().Add(claimPollInterval)
	}
	return time.Time{}
}
