package managedsync

import (
	"time"

	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

var writeBackoff = backoff.Exponential{Initial: 500 * time.Millisecond, Max: time.Minute}

// retrySchedule delays the retry of a write whose side effects trigger the next reconcile.
// The zero value permits an attempt immediately.
type retrySchedule struct {
	attemptCount int
	nextAttempt  time.Time
}

func (r *retrySchedule) isDue(now time.Time) bool { return !now.Before(r.nextAttempt) }

func (r *retrySchedule) recordAttempt(now time.Time) {
	r.attemptCount++
	r.nextAttempt = now.Add(writeBackoff.Delay(r.attemptCount))
}
