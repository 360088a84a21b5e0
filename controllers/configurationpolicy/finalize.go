package configurationpolicy

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

func hasFinalizer(object *objects.Object) bool {
	return slices.Contains(object.Finalizers(), v1.PruneFinalizer)
}

// syncFinalizer adds or removes the prune finalizer. It precedes every evaluation, so that the policy cannot create
// an object and then be deleted without pruning it.
func (p *policy) syncFinalizer(ctx context.Context) error {
	required := p.decoded.Spec.PruneObjectBehavior.ShouldPrune()
	if required == hasFinalizer(p.object) {
		return nil
	}
	if !required {
		// The inventory is no longer maintained, so it would be stale if pruning were enabled again.
		if err := p.remediator.Inventory().DeleteSecret(ctx); err != nil {
			p.publishInternalError(ctx, err)
			return err
		}
	}
	err := p.setFinalizer(ctx, p.object, required)
	if apierrors.IsForbidden(err) && required {
		p.publishInternalError(ctx, err)
	}
	return err
}

// publishInternalError reports an error that prevents the evaluation, unless a retry is likely to resolve it.
func (p *policy) publishInternalError(ctx context.Context, err error) {
	if ctx.Err() != nil || apierrors.IsConflict(err) {
		return
	}
	p.remediator.SyncClaims(nil)
	reports := p.reporter.ObserveError(ctx, &evaluate.EvaluationError{Reason: evaluate.InternalError, Err: err})
	if len(reports) > 0 {
		p.publishStatus(compliance.Update[status]{Subject: p.subject, Reports: reports})
	}
	p.forceReport()
}

func (r *Reconciler) setFinalizer(ctx context.Context, object *objects.Object, required bool) error {
	key, uid := object.Key, object.UID
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if object == nil || object.UID != uid {
			return nil
		}
		_, err := r.Store.SetFinalizer(ctx, Resource, object, v1.PruneFinalizer, required, objects.WriteOptions{IgnoreUnknownFields: true})
		if apierrors.IsConflict(err) {
			var fetchErr error
			object, fetchErr = r.Store.Fetch(ctx, Resource, key)
			if fetchErr != nil {
				return fetchErr
			}
		}
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("changing the finalizer of ConfigurationPolicy %s: %w", key, err)
	}
	return nil
}

// cleanUp prunes the objects of a deleted policy, and removes the finalizer when none remain. It uses the inventory,
// so it succeeds even if the templates fail to render.
func (p *policy) cleanUp(ctx context.Context) (time.Duration, error) {
	if p.remediator.IsWaitingForClaims() && p.schedule.cleanupStarted && !p.remediator.ResumeDeferredWrites() {
		return claimPollInterval, nil
	}
	p.remediator.ReleaseClaims()
	p.stopEvaluation()
	p.closePreviousEvaluation()
	p.closePrevention()
	p.hubSession.Close()
	p.metrics.SetBlockedDeletions(0)
	s := &p.schedule
	if finished, err := p.finishRecreatesBeforeDeletion(ctx); !finished {
		return cleanupBackoff.Max, err
	}
	if !hasFinalizer(p.object) {
		return 0, nil
	}
	if p.mustWaitForSharedObjects() {
		return claimPollInterval, nil
	}
	if s.cleanupStarted && p.Clock.Now().Before(s.retryAt) {
		return controller.DelayUntil(p.Clock, s.retryAt), nil
	}
	uninstalling, retryDelay, err := p.fetchUninstallState(ctx)
	if err != nil || retryDelay > 0 {
		return retryDelay, err
	}

	var remaining []remediate.PruneResult
	if !uninstalling {
		start := p.Clock.Now()
		p.Pool.RunWithSlot(ctx, func(ctx context.Context) { remaining, err = p.pruneObjects(ctx) })
		switch {
		case ctx.Err() != nil:
			return 0, nil
		case err != nil:
			p.log.Error(err, "Could not prune; retrying")
			return p.scheduleCleanupRetry(p.reporter.ObserveCleanupError(ctx, err)), nil
		case p.remediator.IsWaitingForClaims():
			return claimPollInterval, nil
		}
		p.metrics.RecordEvaluation(p.Clock.Since(start))
	}
	if len(remaining) > 0 {
		if err := remaining[0].Err; err != nil {
			p.log.Error(err, "Could not prune; retrying")
		}
		p.scheduleCleanupRetry(p.reporter.ObserveCleanup(ctx, remaining))
		p.delayDeferredCleanup(remaining)
		return controller.DelayUntil(p.Clock, p.schedule.retryAt), nil
	}
	if err := p.setFinalizer(ctx, p.object, false); err != nil {
		return 0, err
	}
	if !uninstalling {
		_ = p.remediator.Inventory().DeleteSecret(ctx) // If this fails, the garbage collector deletes the Secret.
	}
	return 0, nil
}

// scheduleCleanupRetry publishes the status of an incomplete cleanup, and returns the delay until the next attempt.
func (p *policy) scheduleCleanupRetry(reports []compliance.Report) time.Duration {
	p.publishStatus(compliance.Update[status]{Subject: p.subject, Reports: reports})
	p.schedule.scheduleCleanupRetry(p.Clock.Now())
	return controller.DelayUntil(p.Clock, p.schedule.retryAt)
}

func (p *policy) pruneObjects(ctx context.Context) ([]remediate.PruneResult, error) {
	if !p.schedule.cleanupStarted {
		p.schedule.startCleanup()
	}
	if !p.inventoryPrepared {
		related := policywatch.DecodeStatus[status](p.object).RelatedObjects
		p.remediator.Inventory().ImportRelatedObjects(related)
		if !p.schedule.hasRun && p.remediator.NeedsInventoryScan(ctx) {
			informPolicy := *p.decoded
			informPolicy.Spec.RemediationAction = v1.Inform
			scan := evaluate.New(p.Evaluation, &informPolicy, evaluate.Options{Remediator: p.remediator.NewInventoryScanner(related)})
			p.runWithRecover(ctx, func() { scan.Run(ctx, evaluate.RunOptions{}) })
			scan.Close()
		}
		p.inventoryPrepared = p.remediator.Inventory().IsLoaded() // The scan needs the entries.
	}
	return p.remediator.PruneAll(ctx)
}
