package configurationpolicy

import (
	"context"
	"errors"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
)

// loadDeletionRecord reads the blocked and approved sets. If that fails it stops the evaluation, which might delete a blocked object.
func (p *policy) loadDeletionRecord(ctx context.Context) {
	if err := p.remediator.LoadDeletionRecord(ctx); err != nil {
		p.evalErr = &evaluate.EvaluationError{Reason: evaluate.InternalError, Err: err}
		p.stopEvaluation()
	}
}

// reportBlockedDeletions stores the blocked set and passes it to the reporter. It returns true if the status must change.
func (p *policy) reportBlockedDeletions(ctx context.Context) bool {
	status, isKnown := p.remediator.GetDeletionStatus()
	if !isKnown {
		return false
	}
	p.metrics.SetBlockedDeletions(len(status.Blocked.Deletions))
	if err := p.remediator.SaveDeletionRecord(ctx, status.Blocked); err != nil && ctx.Err() == nil {
		p.log.Error(err, "Could not store the list of blocked deletions")
		if p.evalErr == nil && !errors.Is(err, remediate.ErrNoDeletionRecord) {
			p.schedule.finishPending = true
		}
	}
	return p.reporter.SetDeletionStatus(status)
}
