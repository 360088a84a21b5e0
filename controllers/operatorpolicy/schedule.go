package operatorpolicy

import (
	"time"

	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

const maxBackoff = 15 * time.Second

var retryBackoff = backoff.Exponential{Initial: 500 * time.Millisecond, Max: maxBackoff}

// evaluationSchedule holds the times at which a policy must be evaluated without a watch event.
type evaluationSchedule struct {
	// retryAt and recheckAt are zero if no such evaluation is scheduled.
	retryAt, recheckAt time.Time
	failureCount       int
}

// isDue reports whether a scheduled time has been reached.
func (s *evaluationSchedule) isDue(now time.Time) bool {
	isReached := func(deadline time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }
	return isReached(s.retryAt) || isReached(s.recheckAt)
}

// recordEvaluation updates the schedule after an evaluation that requested recheckAt, which may be zero.
// A failed evaluation that the timer did not trigger does not postpone a scheduled retry.
func (s *evaluationSchedule) recordEvaluation(now, recheckAt time.Time, timerExpired, needsRetry bool) {
	switch {
	case !needsRetry:
		*s = evaluationSchedule{}
	case timerExpired || s.failureCount == 0:
		s.failureCount++
		s.retryAt = now.Add(retryBackoff.Delay(s.failureCount))
		s.recheckAt = time.Time{}
	}
	if !recheckAt.IsZero() {
		s.recheckAt = recheckAt
	}
}
