package configurationpolicy

import (
	"time"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

const (
	// A retry is delayed by retryCostFactor times the duration of the failed retry before it, up to maxRetryDelay,
	// so that a slow, failing policy cannot monopolize a slot.
	retryCostFactor = 20
	maxRetryDelay   = 2 * time.Minute
	// minPollPeriod prevents an interval of 0s from causing a busy loop.
	minPollPeriod = time.Second
	// A template that reads the object it writes may never converge. From selfTriggerThreshold consecutive
	// self-triggered evaluations on, each adds a second of delay, up to maxSelfTriggerDelay.
	selfTriggerThreshold = 15
	maxSelfTriggerDelay  = 5 * time.Second
)

var (
	retryBackoff = backoff.Exponential{Initial: 500 * time.Millisecond, Max: 15 * time.Second}
	// cleanupBackoff has a low Max, because that bounds how long a deleted policy remains after its last object is deleted.
	cleanupBackoff = backoff.Exponential{Initial: 500 * time.Millisecond, Max: 4 * time.Second}
)

// schedule decides when a policy is evaluated. It does no I/O, and its callers supply the time.
type schedule struct {
	// minSpacing is the minimum time between the starts of two evaluations, from --evaluation-backoff.
	minSpacing time.Duration
	// lastStart is the start time of the latest evaluation, which another process may have run.
	lastStart time.Time
	// hasRun is false until this process has evaluated the policy.
	hasRun bool
	// forced makes an evaluation due regardless of the interval.
	forced bool
	// finishPending is true if the latest evaluation could not complete its pruning or save the inventory.
	finishPending bool
	// retryRequired is true if the latest evaluation left a recreate unfinished or lost a conflict.
	// It is then retried regardless of the interval.
	retryRequired bool
	// cleanupStarted is true once pruning for a deleted policy has begun. From then on, retryAt applies to that pruning.
	cleanupStarted bool
	// retryAt is zero unless a retry is scheduled.
	retryAt time.Time
	// failureCount is the number of retries scheduled since the last success.
	failureCount int
	// selfTriggerCount is the number of consecutive evaluations that wrote the same object and so triggered the next.
	selfTriggerCount int
	// namespaceRevision identifies the namespaces that the latest evaluation selected. It is 0 before the first Run.
	namespaceRevision uint64
}

// action is the work that one reconcile of a policy does.
type action int

const (
	// actionNone means that nothing is due.
	actionNone action = iota
	// actionThrottle means that an evaluation is due, but may not start before getEarliestStartTime.
	actionThrottle
	actionEvaluate
	// actionFinish retries the pruning and the inventory write of the latest evaluation, without evaluating.
	actionFinish
)

// selectAction returns the work that is due at now. hasChanges is true if an object that the policy read has changed.
func (s *schedule) selectAction(now time.Time, interval v1.Interval, hasChanges bool) action {
	evaluationDue := s.forced || s.isDue(now, interval) || (hasChanges && interval.IsWatch())
	switch {
	case evaluationDue && s.hasRun && now.Before(s.getEarliestStartTime()):
		return actionThrottle
	case evaluationDue:
		return actionEvaluate
	case s.finishPending && !now.Before(s.retryAt):
		return actionFinish
	}
	return actionNone
}

// selectRunOptions returns the options of an evaluation that became due at now.
// An evaluation caused only by a changed object does not retry earlier failures.
func (s *schedule) selectRunOptions(now time.Time, interval v1.Interval) evaluate.RunOptions {
	return evaluate.RunOptions{Retry: s.forced || s.isDue(now, interval), Poll: !interval.IsWatch()}
}

// isDue reports whether the poll or retry timer has expired at now.
func (s *schedule) isDue(now time.Time, interval v1.Interval) bool {
	next := s.getNextEvaluationTime(interval)
	return !next.IsZero() && !now.Before(next)
}

// getNextEvaluationTime returns when the poll or retry timer expires, or the zero time if neither applies.
func (s *schedule) getNextEvaluationTime(interval v1.Interval) time.Time {
	if s.retryRequired {
		return s.retryAt
	}
	if period, polls := interval.Period(); polls {
		return s.lastStart.Add(max(period, minPollPeriod))
	}
	if interval.IsWatch() {
		return s.retryAt
	}
	return time.Time{}
}

// getNextFinishTime returns when actionFinish becomes due, or the zero time unless finishPending is set.
func (s *schedule) getNextFinishTime() time.Time {
	if s.finishPending {
		return s.retryAt
	}
	return time.Time{}
}

// getEarliestStartTime returns the time before which the next evaluation is throttled.
func (s *schedule) getEarliestStartTime() time.Time {
	excessCount := max(s.selfTriggerCount-selfTriggerThreshold+1, 0)
	selfTriggerDelay := min(time.Duration(excessCount)*time.Second, maxSelfTriggerDelay)
	return s.lastStart.Add(max(s.minSpacing, selfTriggerDelay))
}

// recordSelfTrigger records whether the latest evaluation repeated the previous one's write and so triggered the next.
func (s *schedule) recordSelfTrigger(selfTriggered bool) {
	if selfTriggered {
		s.selfTriggerCount++
	} else {
		s.selfTriggerCount = 0
	}
}

// recordNamespaces stores revision, and reports whether it differs from that of an earlier Run of the same evaluation.
func (s *schedule) recordNamespaces(revision uint64) bool {
	changed := s.namespaceRevision != 0 && revision != s.namespaceRevision
	s.namespaceRevision = revision
	return changed
}

// attempt describes one completed evaluation, or one completed actionFinish.
type attempt struct {
	start, end time.Time
	// isRetry is true if a timer started the attempt, as opposed to a changed object or schedule.forced.
	isRetry bool
	failed  bool
}

func (s *schedule) recordEvaluation(latest attempt) {
	s.lastStart = latest.start
	s.hasRun = true
	s.forced = false
	s.scheduleRetry(latest)
}

// scheduleRetry sets or clears retryAt after latest.
func (s *schedule) scheduleRetry(latest attempt) {
	if !latest.failed && !s.retryRequired {
		s.clearRetry()
		return
	}
	if !latest.isRetry && s.retryAt.After(latest.start) {
		return // Otherwise frequent changes to other objects could postpone the retry indefinitely.
	}
	s.failureCount++
	delay := retryBackoff.Delay(s.failureCount)
	if latest.isRetry {
		costDelay := retryCostFactor * latest.end.Sub(latest.start)
		delay = min(max(delay, costDelay), maxRetryDelay)
	}
	s.retryAt = latest.end.Add(delay)
}

func (s *schedule) clearRetry() {
	s.retryAt = time.Time{}
	s.failureCount = 0
}

// startCleanup discards the evaluation's backoff, so that the pruning of a deleted policy starts from the initial delay.
func (s *schedule) startCleanup() {
	s.cleanupStarted = true
	s.clearRetry()
}

func (s *schedule) scheduleCleanupRetry(now time.Time) {
	s.failureCount++
	s.retryAt = now.Add(cleanupBackoff.Delay(s.failureCount))
}
