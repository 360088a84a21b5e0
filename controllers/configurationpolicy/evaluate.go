package configurationpolicy

import (
	"context"
	"time"

	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
)

// evaluateIfDue does the work that the schedule selects, and returns the delay until the next deadline, or 0 if there is none.
func (p *policy) evaluateIfDue(ctx context.Context) time.Duration {
	p.repairPrevention(ctx)
	p.resumeDeferredWork()
	hasChanges := p.evaluation != nil && p.evaluation.HasPendingChanges()
	if hasChanges {
		p.checkNamespaces(ctx)
	}

	now := p.Clock.Now()
	interval := p.interval()
	switch p.schedule.selectAction(now, interval, hasChanges) {
	case actionThrottle:
		// previousEvaluation stays open, because its replacement has not run yet.
		return controller.DelayUntil(p.Clock, p.schedule.getEarliestStartTime(), p.getPreventionRetryTime(), p.getNextClaimPollTime())
	case actionEvaluate:
		options := p.schedule.selectRunOptions(now, interval)
		p.Pool.RunWithSlot(ctx, func(ctx context.Context) { p.evaluateAndPublish(ctx, options) })
	case actionFinish:
		p.Pool.RunWithSlot(ctx, p.retryFinish)
	case actionNone:
		p.scanClaimsIfRequested(ctx)
	}
	p.closePreviousEvaluation()

	// The evaluation may have changed the compliance state, and with it the interval.
	nextEvaluation := p.schedule.getNextEvaluationTime(p.interval())
	return controller.DelayUntil(p.Clock,
		nextEvaluation, p.schedule.getNextFinishTime(), p.statusConflict.Deadline(), p.getPreventionRetryTime(), p.getNextClaimPollTime())
}

// checkNamespaces forces an evaluation if the selected namespaces have changed. That is the only change for which a
// policy that is not in watch mode is evaluated early.
func (p *policy) checkNamespaces(ctx context.Context) {
	if p.schedule.forced || !p.schedule.hasRun || p.interval().IsWatch() {
		return
	}
	p.schedule.forced = p.evaluation.RefreshNamespaces(ctx) != p.schedule.namespaceRevision
}

// evaluateAndPublish evaluates and remediates the policy, submits the result to the publisher, and updates the schedule.
func (p *policy) evaluateAndPublish(ctx context.Context, options evaluate.RunOptions) {
	start := p.Clock.Now()
	update := compliance.Update[status]{Subject: p.subject, WriteTimestamp: options.Poll}
	p.schedule.finishPending = false

	p.loadRecreates(ctx)
	p.loadDeletionRecord(ctx)
	var statusChanged bool
	if p.evaluation != nil {
		p.runWithRecover(ctx, func() {
			if p.decoded.Spec.PruneObjectBehavior.ShouldPrune() {
				_ = p.remediator.Inventory().Load(ctx) // FinishRun retries a failed load and returns its error.
			}
			statusChanged = p.runAndObserve(ctx, options, &update)
			p.schedule.recordSelfTrigger(p.remediator.DetectRepeatedWrite(p.evaluation.HasPendingChanges()))
			if p.schedule.recordNamespaces(p.evaluation.NamespaceRevision()) {
				update.WriteTimestamp = true
			}
		})
	}
	if p.evalErr != nil && ctx.Err() == nil {
		p.remediator.SyncClaims(nil)
		_ = p.remediator.FinishRecreates(ctx, nil) // p.evalErr makes the policy NonCompliant.
		p.updatePrevention(ctx, nil)
		p.reportBlockedDeletions(ctx)
		update.Reports = append(update.Reports, p.reporter.ObserveError(ctx, p.evalErr)...)
		statusChanged = true
		p.metrics.RecordEvaluation(p.Clock.Since(start))
		p.countError(p.evalErr)
	}
	if statusChanged || (update.WriteTimestamp && ctx.Err() == nil && !p.remediator.HasDeferredWrites()) {
		p.publishStatus(update)
	}

	p.schedule.retryRequired = p.remediator.HasPendingRecreates() || p.evaluation != nil && p.evaluation.HasConflicts()
	p.schedule.recordEvaluation(attempt{
		start:   start,
		end:     p.Clock.Now(),
		isRetry: options.Retry && !p.schedule.forced,
		failed:  p.evalErr != nil || p.schedule.finishPending || p.evaluation.HasErrors(),
	})
	p.releaseIfDone()
}

// runAndObserve evaluates, remediates and prunes, and appends the reports to update. It returns true if the status may have changed.
func (p *policy) runAndObserve(ctx context.Context, options evaluate.RunOptions, update *compliance.Update[status]) bool {
	p.runEvaluation(ctx, options)
	if !p.remediator.HasWritten() {
		return p.finishAndObserve(ctx, update)
	}
	p.reportBlockedDeletions(ctx)
	statusChanged := p.observeEvaluation(ctx, update)
	if !p.interval().IsWatch() || ctx.Err() != nil {
		return p.finishAndObservePruneError(ctx, update) || statusChanged
	}
	// The write would also trigger this second Run. Running it now reports both results in one status write.
	p.runEvaluation(ctx, evaluate.RunOptions{})
	return p.finishAndObserve(ctx, update) || statusChanged
}

// finishRemediation prunes stale objects and saves the inventory. On failure it sets schedule.finishPending.
// It reports whether the prune error or the blocked deletions have changed.
func (p *policy) finishRemediation(ctx context.Context) bool {
	err := p.remediator.FinishRun(ctx, p.evaluation)
	p.schedule.finishPending = err != nil
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		p.log.Error(err, "Could not finish pruning; retrying")
	}
	if !p.remediator.IsViolation(err) {
		err = nil
	}
	deletionsChanged := p.reportBlockedDeletions(ctx)
	return p.reporter.SetPruneError(err) || deletionsChanged
}

// finishAndObserve completes a Run that has not been observed yet. It returns true if the status may have changed.
func (p *policy) finishAndObserve(ctx context.Context, update *compliance.Update[status]) bool {
	errorChanged := p.finishRemediation(ctx)
	if p.remediator.HasDeferredWrites() && !p.remediator.HasWritten() && len(update.Reports) == 0 {
		return false // The stored status remains until the deferred writes have an outcome.
	}
	if p.observeEvaluation(ctx, update) {
		return true
	}
	return p.observePruneState(ctx, errorChanged, update)
}

// finishAndObservePruneError completes a Run that has been observed. It returns true if the status may have changed.
func (p *policy) finishAndObservePruneError(ctx context.Context, update *compliance.Update[status]) bool {
	return p.observePruneState(ctx, p.finishRemediation(ctx), update)
}

// observePruneState reports a changed prune error. It returns true if that, or the inventory digest, must be published.
func (p *policy) observePruneState(ctx context.Context, errorChanged bool, update *compliance.Update[status]) bool {
	if p.recreateErr != nil || p.evaluation.IsInconclusive() {
		return false // The retry of the evaluation reports both.
	}
	if errorChanged {
		update.Reports = append(update.Reports, p.reporter.ObservePruneError(ctx)...)
		return true
	}
	return ctx.Err() == nil && p.remediator.ComputeInventoryDigest(p.reporter.IsTruncated()) != p.publishedDigest
}

// retryFinish retries finishRemediation for a policy that is not due for an evaluation.
func (p *policy) retryFinish(ctx context.Context) {
	start := p.Clock.Now()
	update := compliance.Update[status]{Subject: p.subject}
	if p.finishAndObservePruneError(ctx, &update) {
		p.publishStatus(update)
	}
	p.schedule.scheduleRetry(attempt{start: start, end: p.Clock.Now(), isRetry: true, failed: p.schedule.finishPending})
	p.releaseIfDone()
}

// releaseIfDone frees the cached objects and findings of a policy whose interval is never.
func (p *policy) releaseIfDone() {
	if p.interval().IsNever() && p.evaluation != nil && !p.schedule.finishPending && !p.remediator.IsWaitingForClaims() {
		p.evaluation.Release()
		p.reporter.ReleaseFindings()
	}
}

// runEvaluation calls Run once, and records its metrics.
func (p *policy) runEvaluation(ctx context.Context, options evaluate.RunOptions) {
	e := p.evaluation
	start := p.Clock.Now()
	changeTime := start
	if nanos := p.firstChangeNanos.Swap(0); nanos != 0 {
		changeTime = time.Unix(0, nanos)
	}
	p.remediator.BeginRun(changeTime)
	e.Run(ctx, options)
	p.recreateErr = newRecreateError(p.remediator.FinishRecreates(ctx, e))
	p.updatePrevention(ctx, e)
	if ctx.Err() != nil {
		return
	}
	p.metrics.RecordEvaluation(p.Clock.Since(start))
	p.metrics.SetWriteConflicts(p.remediator.ConflictCount())
	report.LogDiffs(p.Reconciler.log, e)
	if e.HasErrors() {
		p.countErrors(e)
	}
}

// observeEvaluation appends the reports of the latest Run to update. It returns true if the status may have changed.
func (p *policy) observeEvaluation(ctx context.Context, update *compliance.Update[status]) bool {
	if ctx.Err() != nil {
		return false // Errors caused by the canceled context must not be reported as violations.
	}
	e := p.evaluation
	if p.recreateErr != nil {
		p.reportedRevision = 0
		update.Reports = append(update.Reports, p.reporter.ObserveError(ctx, p.recreateErr)...)
		return true
	}
	if e.IsInconclusive() {
		update.WriteTimestamp = false
		return false
	}

	revision := e.Revision() + 1
	if revision == p.reportedRevision && !p.reporter.ReadsObjects() {
		return false
	}
	p.reportedRevision = revision
	update.Reports = append(update.Reports, p.reporter.Observe(ctx, e)...)
	return true
}

func (p *policy) publishStatus(update compliance.Update[status]) {
	current := p.reporter.Status()
	if !p.object.Deleting { // The cleanup does not save the inventory, so the previous digest still describes the Secret.
		p.publishedDigest = p.remediator.ComputeInventoryDigest(p.reporter.IsTruncated())
	}
	report.SetInventoryDigest(&current, p.publishedDigest)
	update.Status = &current
	p.exportState(current)
	p.statusQueue.Submit(update)
	if len(update.Reports) > 0 {
		p.statusConflict.AllowOverwrite()
		p.log.V(1).Info("Reporting compliance", "state", current.Compliant)
	}
}

// runWithRecover calls fn unless ctx is canceled. A panic in fn becomes p.evalErr and affects no other policy.
func (p *policy) runWithRecover(ctx context.Context, fn func()) {
	if ctx.Err() != nil {
		return
	}
	if panicErr := workerpool.RunWithRecover(fn); panicErr != nil {
		p.log.Error(panicErr, "The evaluation panicked", "stack", string(panicErr.Stack))
		p.evalErr = &evaluate.EvaluationError{Reason: evaluate.InternalError, Err: panicErr}
		p.stopEvaluation()
	}
}

func (p *policy) countErrors(e *evaluate.Evaluation) {
	p.countError(e.EvaluationError())
	for _, t := range e.Templates() {
		p.countError(t.EvaluationError())
		for _, result := range t.LatestResults() {
			if result.State() == evaluate.ReadFailed {
				p.Metrics.RecordEvaluationError()
				break
			}
		}
	}
}

func (p *policy) countError(evalErr *evaluate.EvaluationError) {
	if evalErr == nil {
		return
	}
	switch evalErr.Reason {
	case evaluate.UnknownKind:
		p.metrics.RecordUserError(p.subject.ParentName(), "no-object-CRD")
	case evaluate.NoRemediationAction:
		p.metrics.RecordUserError(p.subject.ParentName(), "invalid-template")
	case evaluate.DiscoveryFailed, evaluate.SelectionFailed, evaluate.RenderFailed, evaluate.HubTemplateFailed, evaluate.InternalError:
		p.Metrics.RecordEvaluationError()
	}
}
