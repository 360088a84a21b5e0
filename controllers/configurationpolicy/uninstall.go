package configurationpolicy

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

// discoveryDelay is the time allowed for discovery, which the API server updates asynchronously, to show a CRD's deletion.
const discoveryDelay = 3 * time.Second

// uninstallWatch detects that the agent or the policy CRD is being removed.
// In that case the reconciler removes each policy's finalizer and prunes nothing.
type uninstallWatch struct {
	watch      *policywatch.Watch
	deployment objects.Key
	view       objects.View

	mu        sync.Mutex
	upToDate  atomic.Bool
	annotated bool
}

func newUninstallWatch(store *objects.Store, watch *policywatch.Watch, deployment objects.Key) *uninstallWatch {
	u := &uninstallWatch{watch: watch, deployment: deployment}
	u.view = store.View(func(objects.Change) {
		u.upToDate.Store(false)
		watch.Resync()
	})
	return u
}

func hasUninstallAnnotation(object *objects.Object) bool {
	if object == nil {
		return false
	}
	value := object.Annotation(v1.UninstallingAnnotation)
	return value != "" && value != "false"
}

// isInProgress reports, from cached objects, whether the CRD is being deleted or the Deployment has the uninstall annotation.
func (u *uninstallWatch) isInProgress(ctx context.Context) bool {
	if crd := u.watch.CRD().Object; crd != nil && crd.Deleting {
		return true
	}
	if u.deployment.Name == "" {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.upToDate.Swap(true) {
		// After a failed read, the view's callback runs when reads recover. The Pod can outlive its Deployment, so
		// u.annotated keeps its value when the Deployment is not found.
		if deployment, err := u.view.Get(ctx, objects.Deployments, u.deployment); err == nil && deployment != nil {
			u.annotated = hasUninstallAnnotation(deployment)
		}
	}
	return u.annotated
}

// getTimeSinceDeletion returns the time since its first call, which occurs when this process first handles the deleted policy.
func (p *policy) getTimeSinceDeletion() time.Duration {
	if p.deletionSeenAt.IsZero() {
		p.deletionSeenAt = p.Clock.Now()
	}
	return p.Clock.Since(p.deletionSeenAt)
}

// fetchUninstallState is isInProgress with live reads, for a deleted policy. Deleting the CRD deletes every policy, and the
// policy watch may deliver those deletions before the CRD watch delivers its own. Pruning then would delete every managed object.
// If retryDelay is positive, the state is not known yet.
func (p *policy) fetchUninstallState(ctx context.Context) (inProgress bool, retryDelay time.Duration, err error) {
	crd, err := p.Store.Fetch(ctx, objects.CRDs, p.watch.CRDKey())
	switch {
	case apierrors.IsForbidden(err):
		if remaining := discoveryDelay - p.getTimeSinceDeletion(); remaining > 0 {
			return false, remaining, nil
		}
		// Every client may read discovery, which omits the verb create while a CRD is being deleted.
		verbs, err := p.Store.FetchVerbs(ctx, Resource)
		if err != nil {
			return false, 0, fmt.Errorf("checking whether the ConfigurationPolicy CRD is being deleted: %w", err)
		}
		if !slices.Contains(verbs, "create") {
			return true, 0, nil
		}
	case err != nil:
		return false, 0, err
	case crd == nil || crd.Deleting:
		return true, 0, nil
	}
	if p.Deployment.Name == "" {
		return false, 0, nil
	}
	deployment, err := p.Store.Fetch(ctx, objects.Deployments, objects.Key(p.Deployment))
	if apierrors.IsForbidden(err) || err == nil && deployment == nil {
		// trigger-uninstall also annotates each policy that has the finalizer.
		return hasUninstallAnnotation(p.object), 0, nil
	}
	return hasUninstallAnnotation(deployment), 0, err
}
