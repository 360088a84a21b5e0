package remediate

import (
	"testing"
	"time"

	testingclock "k8s.io/utils/clock/testing"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
)

func TestThrottleWrite(t *testing.T) {
	for name, test := range map[string]struct {
		// writeCount writes precede the checked operation, and all but the last are reverted immediately.
		writeCount int
		elapsed    time.Duration
		action     evaluate.Action

		expectedState  evaluate.State
		expectedActive bool
	}{
		"below the threshold":     {conflictRevertThreshold - 1, 0, evaluate.Patch, evaluate.Unknown, false},
		"at the threshold":        {conflictRevertThreshold, 0, evaluate.Patch, evaluate.Unknown, true},
		"before the retry delay":  {conflictRevertThreshold + 1, 0, evaluate.Patch, evaluate.WriteConflict, true},
		"after the retry delay":   {conflictRevertThreshold + 1, conflictBackoff.Initial, evaluate.Patch, evaluate.Unknown, true},
		"drift after the window":  {conflictRevertThreshold, revertWindow + time.Second, evaluate.Patch, evaluate.Unknown, false},
		"write is not yet stable": {conflictRevertThreshold + 1, time.Second, evaluate.NoAction, evaluate.Unknown, true},
		"write is stable":         {conflictRevertThreshold + 1, minStableDuration, evaluate.NoAction, evaluate.Unknown, false},
	} {
		t.Run(name, func(t *testing.T) {
			fakeClock, target := testingclock.NewFakeClock(testTime), &evaluate.Target{}
			r := New(&Cluster{Clock: fakeClock}, &v1.ConfigurationPolicy{})
			history := writeHistory{}.withWrite(testTime)
			for range test.writeCount - 1 {
				history = history.withRevert(evaluate.ConflictingOwner{}, testTime).withWrite(testTime)
			}
			r.writeTrackers[target] = &writeTracker{history: history}
			fakeClock.Step(test.elapsed)
			op := &operation{target: target, finding: &evaluate.Finding{}, write: evaluate.PlannedWrite{Action: test.action}}

			r.throttleWrite(op)

			tracker := r.writeTrackers[target]
			isActive := tracker != nil && tracker.history.isConflictActive()
			if op.outcome.State != test.expectedState || isActive != test.expectedActive {
				t.Errorf("state %d and active %t, expected %d and %t", op.outcome.State, isActive, test.expectedState, test.expectedActive)
			}
			if isThrottled := test.expectedState == evaluate.WriteConflict; fakeClock.HasWaiters() != isThrottled {
				t.Errorf("timer scheduled: %t, expected %t", fakeClock.HasWaiters(), isThrottled)
			}
		})
	}
}

func TestRevertByAnotherManagerResetsHistory(t *testing.T) {
	history := writeHistory{revertCount: conflictRevertThreshold}.withWrite(testTime)
	manager := evaluate.ConflictingOwner{Name: "kubectl"}
	if actual := history.withRevert(manager, testTime); actual != (writeHistory{manager: manager, revertCount: 1}) {
		t.Errorf("withRevert() = %+v, expected a history with only manager and a revertCount of 1", actual)
	}
}
