package gate

import (
	"time"

	"github.com/policyagent/policy-agent/api/v1alpha1"
)

// maxLookaheadSteps bounds the search for Deferral.Until, because the windows may never allow a write.
const maxLookaheadSteps = 32

// DeferralPrefix is how the text of every Deferral starts.
const DeferralPrefix = "enforcement is deferred"

// Deferral describes why a policy may not write now. The zero value means that it may. Deferrals are comparable with ==.
type Deferral struct {
	// Window is the name of the EnforcementWindow that defers the writes.
	Window string
	// Until is when the policy's windows next allow writes, or zero if the search finds no such time.
	Until time.Time
	// ReadError is set instead of Window if the windows or the exemptions are unknown.
	ReadError string
}

// IsDeferred reports whether writes are deferred.
func (d Deferral) IsDeferred() bool { return d.Window != "" || d.ReadError != "" }

// String returns the clause that follows "; " at the end of a compliance message, or "" if writes are not deferred.
func (d Deferral) String() string {
	switch {
	case d.ReadError != "":
		return DeferralPrefix + " because " + d.ReadError
	case d.Window == "":
		return ""
	}
	clause := DeferralPrefix + " by EnforcementWindow " + d.Window
	if !d.Until.IsZero() {
		clause += " until " + formatTime(d.Until)
	}
	return clause
}

func (g *Gate) computeDeferral(now time.Time) Deferral {
	if g.readErr != nil {
		return Deferral{ReadError: g.readErr.Error()}
	}
	window, until := findBlockingWindow(g.windows, now)
	if window == nil {
		return Deferral{}
	}
	for step := 0; step < maxLookaheadSteps && !until.IsZero(); step++ {
		next, nextUntil := findBlockingWindow(g.windows, until)
		if next == nil {
			return Deferral{Window: window.Name, Until: until}
		}
		until = nextUntil
	}
	return Deferral{Window: window.Name}
}

// findBlockingWindow returns the window that forbids writes at instant, or nil, and when it stops doing so, or zero.
// It prefers an invalid window, then the active Deny window that ends last, then the Allow window that opens first.
func findBlockingWindow(windows []*Window, instant time.Time) (blocking *Window, until time.Time) {
	var deny, allow *Window
	var denyEnd, allowStart time.Time
	isAllowActive := false
	for _, window := range windows {
		state, _ := window.lookUpState(instant)
		switch {
		case window.Err != nil:
			return window, time.Time{}
		case window.windowType == v1alpha1.Deny:
			if state.Active && (deny == nil || isEarlier(denyEnd, state.NextTransition)) {
				deny, denyEnd = window, state.NextTransition
			}
		case state.Active:
			isAllowActive = true
		case allow == nil || isEarlier(state.NextTransition, allowStart):
			allow, allowStart = window, state.NextTransition
		}
	}
	if deny != nil || isAllowActive {
		return deny, denyEnd
	}
	return allow, allowStart
}
