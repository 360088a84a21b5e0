package policywatch

import "time"

// overwriteDelay is the time allowed for another agent to converge before its stored compliance state is overwritten.
const overwriteDelay = 10 * time.Second

// StatusConflictTimer delays overwriting a stored compliance state that differs from the computed one. It allows one
// overwrite per computed result, so that two agents cannot overwrite each other's status indefinitely.
type StatusConflictTimer struct {
	deadline    time.Time
	overwritten bool
}

// ShouldOverwrite reports whether to overwrite the stored state now. differs is true if that state is not the computed one.
func (t *StatusConflictTimer) ShouldOverwrite(now time.Time, differs bool) bool {
	switch {
	case !differs || t.overwritten:
		t.Stop()
	case t.deadline.IsZero():
		t.deadline = now.Add(overwriteDelay)
	case !now.Before(t.deadline):
		*t = StatusConflictTimer{overwritten: true}
		return true
	}
	return false
}

// Deadline returns when to call ShouldOverwrite again, or the zero time if the timer is stopped.
func (t *StatusConflictTimer) Deadline() time.Time { return t.deadline }

// Stop clears the deadline, for example while a status write is pending.
func (t *StatusConflictTimer) Stop() { t.deadline = time.Time{} }

// AllowOverwrite permits one more overwrite. Call it for each new result.
func (t *StatusConflictTimer) AllowOverwrite() { t.overwritten = false }
