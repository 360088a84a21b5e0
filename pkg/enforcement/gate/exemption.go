package gate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/policyagent/policy-agent/api/v1alpha1"
)

// Exemption is a compiled PolicyExemption. It is immutable.
type Exemption struct {
	Name      string
	Reason    string
	ExpiresAt time.Time
	// Err is the validation error. An invalid exemption exempts nothing.
	Err error

	selector policySelector
	patterns []objectPattern
}

// objectPattern is a v1alpha1.ObjectPattern with "*" in each omitted field.
type objectPattern struct {
	Object
	exemption *Exemption
}

func (p *objectPattern) matches(object Object) bool {
	return matchesPattern(p.Kind, object.Kind) && matchesPattern(p.Namespace, object.Namespace) &&
		matchesPattern(p.Name, object.Name) && matchesPattern(p.Group, object.Group)
}

// CompileExemption compiles spec. It returns an invalid spec as an Exemption with Err set.
func CompileExemption(name string, spec *v1alpha1.PolicyExemptionSpec) *Exemption {
	exemption := &Exemption{Name: name, Reason: spec.Reason, ExpiresAt: spec.ExpiresAt.UTC()}
	exemption.selector, exemption.Err = compileSelector(&spec.PolicySelector)
	switch {
	case spec.PolicySelector.IsEmpty():
		exemption.Err = errors.New("spec.policySelector must not be empty")
	case spec.ExpiresAt.IsZero():
		exemption.Err = errors.New("spec.expiresAt is required")
	case strings.TrimSpace(spec.Reason) == "":
		exemption.Err = errors.New("spec.reason is required")
	case spec.Objects != nil && len(spec.Objects) == 0:
		exemption.Err = errors.New("spec.objects must not be empty: omit it to exempt all objects")
	}
	items := spec.Objects
	if items == nil {
		items = []v1alpha1.ObjectPattern{{}}
	}
	for index, item := range items {
		pattern := Object{Group: getPattern(item.APIGroup), Kind: getPattern(item.Kind), Namespace: getPattern(item.Namespace),
			Name: getPattern(item.Name)}
		exemption.Err = cmp.Or(exemption.Err,
			validatePatterns(fmt.Sprintf("spec.objects[%d]", index), pattern.Group, pattern.Kind, pattern.Namespace, pattern.Name))
		exemption.patterns = append(exemption.patterns, objectPattern{Object: pattern, exemption: exemption})
	}
	return exemption
}

func getPattern(field *string) string {
	if field == nil {
		return "*"
	}
	return *field
}

// Selects reports whether the exemption is valid and applies to policy, whether or not it has expired.
func (e *Exemption) Selects(policy Policy) bool { return e.Err == nil && e.selector.matches(policy) }

// StatusAt returns the status at now, without observedGeneration.
func (e *Exemption) StatusAt(now time.Time) v1alpha1.PolicyExemptionStatus {
	switch {
	case e.Err != nil:
		return v1alpha1.PolicyExemptionStatus{State: v1alpha1.StateInvalid, Message: e.Err.Error()}
	case now.Before(e.ExpiresAt):
		return v1alpha1.PolicyExemptionStatus{State: v1alpha1.StateActive}
	}
	return v1alpha1.PolicyExemptionStatus{State: v1alpha1.StateExpired}
}

// NextChange returns ExpiresAt if the exemption is active at now, and otherwise zero.
func (e *Exemption) NextChange(now time.Time) time.Time {
	if e.Err == nil && now.Before(e.ExpiresAt) {
		return e.ExpiresAt
	}
	return time.Time{}
}

// exemptionIndex finds the exemptions of an object without matching the patterns that name another object or namespace.
type exemptionIndex map[patternKey][]*objectPattern

// patternKey holds a pattern's namespace and name, with "*" for one that has a wildcard.
type patternKey struct{ namespace, name string }

func (index exemptionIndex) add(exemption *Exemption) {
	for i := range exemption.patterns {
		pattern := &exemption.patterns[i]
		key := patternKey{pattern.Namespace, pattern.Name}
		if hasWildcard(key.namespace) {
			key.namespace = "*"
		}
		if hasWildcard(key.name) {
			key.name = "*"
		}
		index[key] = append(index[key], pattern)
	}
}

// find returns the exemption of object that expires last, or nil if none is active at now.
func (index exemptionIndex) find(object Object, now time.Time) *Exemption {
	if len(index) == 0 {
		return nil
	}
	var found *Exemption
	for _, key := range [...]patternKey{{object.Namespace, object.Name}, {object.Namespace, "*"}, {"*", object.Name}, {"*", "*"}} {
		for _, pattern := range index[key] {
			candidate := pattern.exemption
			isPreferred := found == nil || cmp.Or(found.ExpiresAt.Compare(candidate.ExpiresAt), cmp.Compare(candidate.Name, found.Name)) < 0
			if isPreferred && now.Before(candidate.ExpiresAt) && pattern.matches(object) {
				found = candidate
			}
		}
	}
	return found
}
