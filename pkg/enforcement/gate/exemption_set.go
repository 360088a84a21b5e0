package gate

import (
	"cmp"
	"slices"
	"time"
)

// ExemptionSet holds the exemptions of one policy that are active at one time. The zero value is empty.
type ExemptionSet struct {
	gate    *Gate
	instant time.Time
	active  []*Exemption
}

// ExemptionsAt returns the exemptions that are active at now.
func (g *Gate) ExemptionsAt(now time.Time) ExemptionSet {
	return ExemptionSet{gate: g, instant: now, active: g.ListExemptions(now)}
}

// Find returns the exemption of object, or nil.
func (s ExemptionSet) Find(object Object) *Exemption { return s.gate.FindExemption(object, s.instant) }

// IsEmpty reports whether the set has no exemption.
func (s ExemptionSet) IsEmpty() bool { return len(s.active) == 0 }

// Equal reports whether both sets have the same versions of the same exemptions.
func (s ExemptionSet) Equal(other ExemptionSet) bool { return slices.Equal(s.active, other.active) }

// ListPatterns returns the distinct namespace and name patterns for the objects of group and kind, sorted.
// They have the syntax of path.Match, with "*" for an omitted field.
func (s ExemptionSet) ListPatterns(group, kind string) (patterns []Object) {
	for _, exemption := range s.active {
		for _, pattern := range exemption.patterns {
			if matchesPattern(pattern.Group, group) && matchesPattern(pattern.Kind, kind) {
				patterns = append(patterns, Object{Namespace: pattern.Namespace, Name: pattern.Name})
			}
		}
	}
	slices.SortFunc(patterns, func(a, b Object) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(patterns)
}

// ExemptReason is the reason of a related object that would be a violation without its exemption.
const ExemptReason = "Resource is exempt"

// String returns the phrase that names the exemption in a compliance message.
func (e *Exemption) String() string {
	return "exempted by PolicyExemption " + e.Name + " until " + formatTime(e.ExpiresAt)
}
