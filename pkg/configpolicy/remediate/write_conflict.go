package remediate

import (
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

const (
	// A write conflict is active once one field manager has reverted conflictRevertThreshold consecutive writes,
	// each within revertWindow. The threshold is high enough that manual edits do not reach it.
	conflictRevertThreshold = 10
	revertWindow            = 30 * time.Second
	// A conflict is resolved when a write lasts three times as long as the previous one did, and at least minStableDuration.
	minStableDuration = 3 * time.Second
)

// conflictBackoff is the delay between writes during an active conflict.
var conflictBackoff = backoff.Exponential{Initial: time.Second, Max: 30 * time.Second}

// writeHistory summarizes the recent writes to one object, to detect a field manager that repeatedly reverts them.
type writeHistory struct {
	manager     evaluate.ConflictingOwner
	revertCount int
	lastWrite   time.Time
	// unreverted means that no revert of the last write has been observed.
	unreverted bool
	// throttledCount is the number of writes since the conflict became active.
	throttledCount int
	// nextWrite is the earliest time of the next write. It is zero unless the conflict is active.
	nextWrite      time.Time
	stableDuration time.Duration
}

func (h writeHistory) isConflictActive() bool { return h.revertCount >= conflictRevertThreshold }

// isConflictResolved reports, for an object that requires no write, whether an active conflict has ended:
// the other field manager wrote the desired value, or the last write has lasted for stableDuration.
func (h writeHistory) isConflictResolved(now time.Time) bool {
	return h.isConflictActive() && (!h.unreverted || now.Sub(h.lastWrite) >= h.stableDuration)
}

// isExpired reports whether drift that is observed at now is too late to count as a revert.
func (h writeHistory) isExpired(now time.Time) bool {
	return h.unreverted && now.Sub(h.lastWrite) > revertWindow
}

// withRevert returns the history after observing drift that manager caused.
func (h writeHistory) withRevert(manager evaluate.ConflictingOwner, now time.Time) writeHistory {
	if manager != h.manager {
		return writeHistory{manager: manager, revertCount: 1}
	}
	if h.unreverted {
		h.unreverted = false
		h.stableDuration = max(minStableDuration, 3*now.Sub(h.lastWrite))
		h.revertCount++
	}
	return h
}

// withWrite returns the history after a write at now.
func (h writeHistory) withWrite(now time.Time) writeHistory {
	h.lastWrite = now
	h.unreverted = true
	if h.isConflictActive() {
		h.throttledCount++
		h.nextWrite = now.Add(conflictBackoff.Delay(h.throttledCount))
	}
	return h
}

// writeTracker holds a target's writeHistory, and the timer that invalidates the target during a conflict.
type writeTracker struct {
	history writeHistory
	timer   clock.Timer
}

func (w *writeTracker) stopTimer() {
	if w != nil && w.timer != nil {
		w.timer.Stop()
	}
}

func (r *Remediator) scheduleInvalidation(target *evaluate.Target, delay time.Duration) {
	tracker := r.writeTrackers[target]
	tracker.stopTimer()
	tracker.timer = r.clock.AfterFunc(delay, target.Invalidate)
}

// throttleWrite updates the target's history, and cancels a write that is due before writeHistory.nextWrite.
func (r *Remediator) throttleWrite(op *operation) {
	tracker := r.writeTrackers[op.target]
	if tracker == nil {
		return
	}
	now := r.clock.Now()
	if !op.hasWrite() {
		if !op.finding.State.IsError() && tracker.history.isConflictResolved(now) {
			r.removeWriteTracker(op.target)
		}
		return
	}
	if tracker.history.isExpired(now) {
		r.removeWriteTracker(op.target)
		return
	}

	manager := findConflictingManager(op.finding, op.write.Action, tracker.history.manager.Field)
	if manager != tracker.history.manager {
		tracker.stopTimer()
	}
	tracker.history = tracker.history.withRevert(manager, now)
	if delay := tracker.history.nextWrite.Sub(now); delay > 0 {
		op.reportConflict(evaluate.WriteConflict, manager)
		r.scheduleInvalidation(op.target, delay)
	}
}

// trackWrite adds a completed write to the target's history.
func (r *Remediator) trackWrite(target *evaluate.Target) {
	tracker := r.writeTrackers[target]
	if tracker == nil {
		tracker = &writeTracker{}
		r.writeTrackers[target] = tracker
	}
	tracker.history = tracker.history.withWrite(r.clock.Now())
	if tracker.history.isConflictActive() {
		r.scheduleInvalidation(target, tracker.history.stableDuration)
	}
}

func (r *Remediator) removeWriteTracker(target *evaluate.Target) {
	r.writeTrackers[target].stopTimer()
	delete(r.writeTrackers, target)
}

// findConflictingManager returns the field manager that caused the drift in f. It prefers knownField if that is among the differences.
func findConflictingManager(f *evaluate.Finding, action evaluate.Action, knownField string) (manager evaluate.ConflictingOwner) {
	if action == evaluate.Delete {
		if managers := f.Live.Managers(); len(managers) > 0 {
			manager.Name = managers[0].Name
		}
	}
	for i, d := range f.Differences {
		if field := f.FormatPath(d.Path); i == 0 || field == knownField {
			manager = evaluate.ConflictingOwner{Name: f.FindLastWriter(d), Field: field}
		}
	}
	// The agent still owns a map that it created after another client has removed a key, which managedFields does not record.
	if name, _, _ := strings.Cut(manager.Name, ":"); name == objects.FieldManager {
		manager.Name = ""
	}
	return manager
}
