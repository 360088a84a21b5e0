package policywatch

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// StateCache holds a reconciler's state for each policy. It is safe for concurrent use, with at most one goroutine per key.
type StateCache[P any] struct {
	Open  func(policy *objects.Object) *P
	Close func(*P)

	entries sync.Map
}

type stateEntry[P any] struct {
	uid   types.UID
	state *P
}

func (c *StateCache[P]) loadEntry(key objects.Key) stateEntry[P] {
	stored, _ := c.entries.Load(key)
	entry, _ := stored.(stateEntry[P])
	return entry
}

// Get returns the state for key, or nil if there is none.
func (c *StateCache[P]) Get(key objects.Key) *P { return c.loadEntry(key).state }

// GetOrCreate returns the state for policy. It closes and replaces state that belongs to another UID with the same key.
func (c *StateCache[P]) GetOrCreate(policy *objects.Object) *P {
	entry := c.loadEntry(policy.Key)
	if entry.state == nil || entry.uid != policy.UID {
		c.Delete(policy.Key)
		entry = stateEntry[P]{policy.UID, c.Open(policy)}
		c.entries.Store(policy.Key, entry)
	}
	return entry.state
}

// Delete closes and removes the state for key, if there is any.
func (c *StateCache[P]) Delete(key objects.Key) {
	if state := c.Get(key); state != nil {
		c.entries.Delete(key)
		c.Close(state)
	}
}
