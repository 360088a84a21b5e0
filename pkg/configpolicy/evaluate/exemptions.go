package evaluate

import (
	"maps"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// SetExemptions sets the exemptions for later calls to Run. It marks only the results whose exemption changes as dirty.
func (e *Evaluation) SetExemptions(exemptions gate.ExemptionSet) {
	if exemptions.Equal(e.exemptions) {
		return
	}
	e.exemptions = exemptions
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range e.templates {
		for _, s := range t.scopes {
			for target := range s.targets.values() {
				if target.result != nil && t.hasOutdatedExemption(target.result) {
					target.markDirty()
					e.pending.Store(true)
				}
			}
			if s.listState != nil && s.matchedDefinition != nil {
				setMember(&t.dirty.scopes, s, true) // The scan reuses s.matched, so it compares no object.
				e.pending.Store(true)
			}
		}
	}
}

func (t *Template) findExemption(key objects.Key) *gate.Exemption {
	return t.evaluation.exemptions.Find(gate.NewObject(t.Resource, key))
}

func (t *Template) hasOutdatedExemption(result *Result) bool {
	return result.Exemption != t.findExemption(result.Key)
}

// splitExemptMatches creates a target for each exempt object that an unnamed mustnothave template matches, and returns the rest.
func (s *scopeScan) splitExemptMatches() map[objects.Key]*objects.Object {
	t, nonExempt := s.template, s.matched
	if !t.evaluation.exemptions.IsEmpty() {
		nonExempt = maps.Clone(s.matched)
		for key, object := range s.matched {
			if t.findExemption(key) != nil {
				delete(nonExempt, key)
				target := s.getOrCreateTarget(key, byMatch)
				target.listedObject = object
				s.dirtyTargets = append(s.dirtyTargets, target)
			}
		}
	}
	s.retainTargets(func(target *Target) bool {
		return target.origin == byMatch && s.matched[target.key] != nil && nonExempt[target.key] == nil
	})
	return nonExempt
}
