package gate

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/api/v1alpha1"
)

// Window is a compiled EnforcementWindow. It is safe for concurrent use.
type Window struct {
	Name string
	// Err is the validation error. An invalid window blocks the policies that it selects at all times.
	Err error

	windowType         v1alpha1.WindowType
	selector           policySelector
	schedule           *schedule
	start, end         time.Time
	allowManualChanges bool
	cachedState        atomic.Pointer[WindowState]
}

// WindowState is the state of a window at one time.
type WindowState struct {
	Active bool
	// NextTransition is when Active changes. It is zero if the search finds no change.
	NextTransition time.Time

	validity interval
}

// interval is the period from start up to but excluding end. A zero end is unbounded.
type interval struct{ start, end time.Time }

func (i interval) contains(instant time.Time) bool {
	return !instant.Before(i.start) && (i.end.IsZero() || instant.Before(i.end))
}

// isEarlier reports whether a is before b, where zero means never.
func isEarlier(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Before(b)) }

// SelectEarlier returns the earlier of a and b, where zero means never.
func SelectEarlier(a, b time.Time) time.Time {
	if isEarlier(a, b) {
		return a
	}
	return b
}

// CompileWindow compiles spec. It returns an invalid spec as a Window with Err set.
func CompileWindow(name string, spec *v1alpha1.EnforcementWindowSpec) *Window {
	window := &Window{Name: name, windowType: spec.Type, allowManualChanges: spec.AllowManualChanges}
	var typeErr, selectorErr, scheduleErr, rangeErr error
	if spec.Type != v1alpha1.Allow && spec.Type != v1alpha1.Deny {
		typeErr = fmt.Errorf("spec.type %q is neither Allow nor Deny", spec.Type)
	}
	window.selector, selectorErr = compileSelector(&spec.PolicySelector)
	if spec.Schedule != nil {
		window.schedule, scheduleErr = compileSchedule(spec.Schedule)
	}
	if spec.Start != nil {
		window.start = spec.Start.UTC()
	}
	if spec.End != nil {
		window.end = spec.End.UTC()
		if !window.end.After(window.start) {
			rangeErr = fmt.Errorf("spec.end %s is not after spec.start %s", formatTime(window.end), formatTime(window.start))
		}
	}
	window.Err = cmp.Or(typeErr, selectorErr, scheduleErr, rangeErr)
	return window
}

func formatTime(instant time.Time) string { return instant.UTC().Format(time.RFC3339) }

// Selects reports whether the window applies to policy.
func (w *Window) Selects(policy Policy) bool { return w.selector.matches(policy) }

// StateAt returns the state at now. An invalid window is never active.
func (w *Window) StateAt(now time.Time) WindowState {
	state, isCached := w.lookUpState(now)
	if !isCached {
		w.cachedState.Store(new(state))
	}
	return state
}

// lookUpState does not update cachedState, so a search of future times does not evict the current state.
func (w *Window) lookUpState(now time.Time) (state WindowState, isCached bool) {
	if cached := w.cachedState.Load(); cached != nil && cached.validity.contains(now) {
		return *cached, true
	}
	now = now.UTC() // drops the monotonic reading: windows follow the wall clock
	state = w.computeState(now)
	state.validity = interval{start: now, end: SelectEarlier(state.validity.end, state.NextTransition)}
	return state, false
}

func (w *Window) computeState(now time.Time) WindowState {
	switch {
	case w.Err != nil, !w.end.IsZero() && !now.Before(w.end):
		return WindowState{}
	case now.Before(w.start):
		atStart := w.computeState(w.start)
		if atStart.Active {
			return WindowState{NextTransition: w.start}
		}
		return atStart
	case w.schedule == nil:
		return WindowState{Active: true, NextTransition: w.end}
	}
	activeEnd, isFinal := w.schedule.findActiveEnd(now)
	switch {
	case activeEnd.IsZero():
		nextStart := w.schedule.findNextStart(now)
		if !w.end.IsZero() && !nextStart.Before(w.end) {
			return WindowState{}
		}
		return WindowState{NextTransition: nextStart}
	case isFinal:
		return WindowState{Active: true, NextTransition: SelectEarlier(activeEnd, w.end)}
	}
	return WindowState{Active: true, NextTransition: w.end, validity: interval{end: activeEnd}}
}

// StatusAt returns the status at now, without observedGeneration.
func (w *Window) StatusAt(now time.Time) v1alpha1.EnforcementWindowStatus {
	if w.Err != nil {
		return v1alpha1.EnforcementWindowStatus{State: v1alpha1.StateInvalid, Message: w.Err.Error()}
	}
	state := w.StateAt(now)
	status := v1alpha1.EnforcementWindowStatus{State: v1alpha1.StateInactive, Active: state.Active}
	if state.Active {
		status.State = v1alpha1.StateActive
	}
	if !state.NextTransition.IsZero() {
		status.NextTransition = new(metav1.NewTime(state.NextTransition))
	}
	return status
}

// NextChange returns the first time after now at which StateAt may return another state, or zero.
func (w *Window) NextChange(now time.Time) time.Time { return w.StateAt(now).validity.end }
