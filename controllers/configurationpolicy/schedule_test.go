package configurationpolicy

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
)

var (
	now          = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	oneSecondAgo = now.Add(-time.Second)
	inOneSecond  = now.Add(time.Second)
)

func TestSelectAction(t *testing.T) {
	for name, test := range map[string]struct {
		schedule   schedule
		interval   v1.Interval
		hasChanges bool
		expected   action
	}{
		"watch without changes":       {interval: "watch", expected: actionNone},
		"watch with changes":          {interval: "watch", hasChanges: true, expected: actionEvaluate},
		"watch before the retry time": {schedule: schedule{retryAt: inOneSecond}, interval: "watch", expected: actionNone},
		"watch at the retry time":     {schedule: schedule{retryAt: now}, interval: "watch", expected: actionEvaluate},

		"poll at the end of the period": {schedule: schedule{lastStart: oneSecondAgo}, interval: "1s", expected: actionEvaluate},
		"poll ignores changes":          {schedule: schedule{lastStart: now}, interval: "1m", hasChanges: true, expected: actionNone},
		"poll ignores the retry time":   {schedule: schedule{lastStart: now, retryAt: now}, interval: "1m", expected: actionNone},
		"poll of 0s uses minPollPeriod": {schedule: schedule{lastStart: now}, interval: "0s", expected: actionNone},
		"poll forced within the period": {schedule: schedule{lastStart: now, forced: true}, interval: "1m", expected: actionEvaluate},

		"never ignores changes and retries": {schedule: schedule{retryAt: now}, interval: "never", hasChanges: true, expected: actionNone},
		"never but forced":                  {schedule: schedule{forced: true}, interval: "never", expected: actionEvaluate},

		"finish not due": {schedule: schedule{finishPending: true, retryAt: inOneSecond}, interval: "never", expected: actionNone},
		"finish due":     {schedule: schedule{finishPending: true, retryAt: now}, interval: "never", expected: actionFinish},
		"both due":       {schedule: schedule{finishPending: true, retryAt: now}, interval: "watch", expected: actionEvaluate},

		"minSpacing throttles a forced evaluation": {
			schedule: schedule{forced: true, hasRun: true, lastStart: oneSecondAgo, minSpacing: time.Minute},
			expected: actionThrottle,
		},
		"minSpacing has elapsed": {
			schedule: schedule{forced: true, hasRun: true, lastStart: oneSecondAgo, minSpacing: time.Second},
			expected: actionEvaluate,
		},
		"minSpacing does not apply to another process's evaluation": {
			schedule: schedule{forced: true, lastStart: oneSecondAgo, minSpacing: time.Minute},
			expected: actionEvaluate,
		},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(test.schedule.selectAction(now, test.interval, test.hasChanges)).To(Equal(test.expected))
		})
	}
}

func TestSelectRunOptions(t *testing.T) {
	for name, test := range map[string]struct {
		schedule schedule
		interval v1.Interval
		expected evaluate.RunOptions
	}{
		"changed object": {schedule{retryAt: inOneSecond}, "watch", evaluate.RunOptions{}},
		"retry timer":    {schedule{retryAt: now}, "watch", evaluate.RunOptions{Retry: true}},
		"forced":         {schedule{forced: true}, "watch", evaluate.RunOptions{Retry: true}},
		"poll timer":     {schedule{lastStart: oneSecondAgo}, "1s", evaluate.RunOptions{Retry: true, Poll: true}},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(test.schedule.selectRunOptions(now, test.interval)).To(Equal(test.expected))
		})
	}
}

func TestSelfTriggeredEvaluationsAreThrottled(t *testing.T) {
	for name, test := range map[string]struct {
		selfTriggerCount     int
		minSpacing, expected time.Duration
	}{
		"below the threshold":   {selfTriggerThreshold - 1, 0, 0},
		"at the threshold":      {selfTriggerThreshold, 0, time.Second},
		"above the threshold":   {selfTriggerThreshold + 2, 0, 3 * time.Second},
		"at the maximum delay":  {100, 0, maxSelfTriggerDelay},
		"minSpacing is greater": {100, time.Minute, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			s := schedule{lastStart: now, minSpacing: test.minSpacing}
			for range test.selfTriggerCount {
				s.recordSelfTrigger(true)
			}
			g.Expect(s.getEarliestStartTime().Sub(now)).To(Equal(test.expected))

			s.recordSelfTrigger(false)
			g.Expect(s.getEarliestStartTime().Sub(now)).To(Equal(test.minSpacing))
		})
	}
}

// expectRetryAfter allows for the backoff's jitter, which shortens expected by up to a tenth.
func expectRetryAfter(t *testing.T, s schedule, expected time.Duration) {
	t.Helper()
	NewWithT(t).Expect(s.retryAt.Sub(now)).To(And(BeNumerically(">=", expected-expected/10), BeNumerically("<=", expected)))
}

func TestFailedEvaluationSchedulesRetry(t *testing.T) {
	for name, test := range map[string]struct {
		schedule           schedule
		isRetry            bool
		duration, expected time.Duration
	}{
		"first failure":                       {expected: 500 * time.Millisecond},
		"third failure":                       {schedule: schedule{failureCount: 2}, isRetry: true, expected: 2 * time.Second},
		"maximum backoff":                     {schedule: schedule{failureCount: 100}, isRetry: true, expected: 15 * time.Second},
		"slow first evaluation":               {duration: time.Minute, expected: 500 * time.Millisecond},
		"slow retry":                          {isRetry: true, duration: time.Second, expected: 20 * time.Second},
		"slow retry at maxRetryDelay":         {isRetry: true, duration: time.Minute, expected: maxRetryDelay},
		"change keeps a scheduled retry time": {schedule: schedule{failureCount: 5, retryAt: inOneSecond}, expected: time.Second},
		"change replaces an expired one":      {schedule: schedule{failureCount: 2, retryAt: oneSecondAgo}, expected: 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			test.schedule.recordEvaluation(attempt{start: now.Add(-test.duration), end: now, isRetry: test.isRetry, failed: true})
			expectRetryAfter(t, test.schedule, test.expected)
		})
	}
}

func TestSuccessfulEvaluationClearsRetry(t *testing.T) {
	s := schedule{forced: true, failureCount: 3, retryAt: inOneSecond}
	s.recordEvaluation(attempt{start: oneSecondAgo, end: now})
	NewWithT(t).Expect(s).To(Equal(schedule{lastStart: oneSecondAgo, hasRun: true}))
}

func TestCleanupRestartsBackoff(t *testing.T) {
	s := schedule{failureCount: 10, retryAt: now.Add(time.Minute)}
	s.startCleanup()
	for _, expected := range []time.Duration{500 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, 4 * time.Second} {
		s.scheduleCleanupRetry(now)
		expectRetryAfter(t, s, expected)
	}
}

func TestRecordNamespacesReportsOnlyChanges(t *testing.T) {
	g := NewWithT(t)
	var s schedule
	g.Expect(s.recordNamespaces(7)).To(BeFalse(), "first Run")
	g.Expect(s.recordNamespaces(7)).To(BeFalse(), "same revision")
	g.Expect(s.recordNamespaces(8)).To(BeTrue(), "new revision")
}
