package operatorpolicy

import (
	"testing"
	"time"
)

func TestEvaluationSchedule(t *testing.T) {
	const never, second = 0, time.Second
	// evaluation's times are offsets from startTime.
	type evaluation struct {
		time, recheckAt time.Duration
		needsRetry      bool
	}
	firstFailure := evaluation{needsRetry: true}
	for name, testCase := range map[string]struct {
		evaluations []evaluation
		// The next evaluation is due after notDueAt, and no later than dueAt.
		notDueAt, dueAt time.Duration
	}{
		"a success schedules nothing": {[]evaluation{{}}, time.Hour, never},
		"a success cancels a retry":   {[]evaluation{firstFailure, {}}, time.Hour, never},
		"the first retry":             {[]evaluation{firstFailure}, second * 4 / 10, second / 2},
		"a failed retry doubles the delay": {
			[]evaluation{firstFailure, {time: second, needsRetry: true}}, second * 18 / 10, 2 * second,
		},
		"a watch event does not postpone a retry": {
			[]evaluation{firstFailure, {time: second / 4, needsRetry: true}}, second * 4 / 10, second / 2,
		},
		"a success resets the delay": {
			[]evaluation{firstFailure, {time: second}, {time: second, needsRetry: true}}, second * 14 / 10, second * 3 / 2,
		},
		"a recheck":                {[]evaluation{{recheckAt: 30 * second}}, 29 * second, 30 * second},
		"a recheck before a retry": {[]evaluation{{recheckAt: second / 4, needsRetry: true}}, second / 5, second / 4},
		"a failed recheck is cleared": {
			[]evaluation{{recheckAt: second}, {time: second, needsRetry: true}}, second * 14 / 10, second * 3 / 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			startTime := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
			var schedule evaluationSchedule
			for _, e := range testCase.evaluations {
				now := startTime.Add(e.time)
				var recheckAt time.Time
				if e.recheckAt != never {
					recheckAt = startTime.Add(e.recheckAt)
				}
				schedule.recordEvaluation(now, recheckAt, schedule.isDue(now), e.needsRetry)
			}
			if schedule.isDue(startTime.Add(testCase.notDueAt)) {
				t.Errorf("due at %v: %+v", testCase.notDueAt, schedule)
			}
			if testCase.dueAt != never && !schedule.isDue(startTime.Add(testCase.dueAt)) {
				t.Errorf("not due at %v: %+v", testCase.dueAt, schedule)
			}
		})
	}
}
