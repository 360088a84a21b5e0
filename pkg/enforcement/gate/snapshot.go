package gate

import (
	"cmp"
	"slices"
	"time"
)

// Snapshot is an immutable set of windows and exemptions. A nil Snapshot has none.
type Snapshot struct {
	windows []*Window
	// exemptionsByPolicy is keyed by policy name. The key "*" holds the exemptions that do not list exact names.
	exemptionsByPolicy map[string][]*Exemption
	readErr            error
}

// NewSnapshot indexes windows and exemptions. A non-nil readErr means that they are not all known, which defers every write.
func NewSnapshot(windows []*Window, exemptions []*Exemption, readErr error) *Snapshot {
	if len(windows) == 0 && len(exemptions) == 0 && readErr == nil {
		return nil
	}
	s := &Snapshot{exemptionsByPolicy: map[string][]*Exemption{}, readErr: readErr,
		windows: slices.SortedFunc(slices.Values(windows), func(a, b *Window) int { return cmp.Compare(a.Name, b.Name) })}
	for _, exemption := range exemptions {
		names := exemption.selector.names
		if len(names) == 0 || slices.ContainsFunc(names, hasWildcard) {
			names = []string{"*"}
		}
		for _, name := range names {
			s.exemptionsByPolicy[name] = append(s.exemptionsByPolicy[name], exemption)
		}
	}
	return s
}

// ForPolicy returns the Gate of policy, or nil if nothing applies to it. The Gate is correct at all times,
// and is fastest from now until its NextTransition.
func (s *Snapshot) ForPolicy(policy Policy, now time.Time) *Gate {
	if s == nil {
		return nil
	}
	g := &Gate{readErr: s.readErr, exemptionIndex: exemptionIndex{}}
	for _, window := range s.windows {
		if window.Selects(policy) {
			g.windows = append(g.windows, window)
		}
	}
	for _, exemption := range slices.Concat(s.exemptionsByPolicy[policy.Name], s.exemptionsByPolicy["*"]) {
		if exemption.Selects(policy) {
			g.exemptions = append(g.exemptions, exemption)
			g.exemptionIndex.add(exemption)
		}
	}
	if len(g.windows) == 0 && len(g.exemptions) == 0 && g.readErr == nil {
		return nil
	}
	g.validity = interval{start: now.UTC(), end: g.NextTransition(now)}
	g.deferral = g.computeDeferral(now)
	return g
}
