package evaluate

import (
	"iter"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// targetMap indexes the targets of a scope by key. Most scopes have one target,
// which is stored inline because the smallest Go map would take 400 bytes.
type targetMap struct {
	inline *Target
	others map[objects.Key]*Target
}

func (m *targetMap) get(key objects.Key) *Target {
	if m.inline != nil && m.inline.key == key {
		return m.inline
	}
	return m.others[key]
}

// insert adds target, whose key must not be in m.
func (m *targetMap) insert(target *Target) {
	switch {
	case m.inline == nil:
		m.inline = target
	case m.others == nil:
		m.others = map[objects.Key]*Target{target.key: target}
	default:
		m.others[target.key] = target
	}
}

func (m *targetMap) remove(target *Target) {
	if m.inline == target {
		m.inline = nil
	}
	delete(m.others, target.key)
}

// values yields the targets in unspecified order. The caller may remove targets during the iteration.
func (m *targetMap) values() iter.Seq[*Target] {
	return func(yield func(*Target) bool) {
		if m.inline != nil && !yield(m.inline) {
			return
		}
		for _, target := range m.others {
			if !yield(target) {
				return
			}
		}
	}
}
