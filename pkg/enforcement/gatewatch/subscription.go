package gatewatch

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
)

// unloadedGate defers every write. A Subscription has it until SetPolicy completes.
var unloadedGate = gate.NewSnapshot(nil, nil, errors.New("the EnforcementWindows and PolicyExemptions have not been read yet")).
	ForPolicy(gate.Policy{}, time.Time{})

// Subscription provides the Gate of one policy. Only Gate is safe for concurrent use.
type Subscription struct {
	watch        *Watch
	onChange     func()
	policy       gate.Policy
	isRegistered bool
	gate         atomic.Pointer[gate.Gate]
}

// Subscribe returns a Subscription that calls onChange after a change or a transition of a window or an exemption
// that selects its policy. onChange is called from another goroutine, and must not block or call SetPolicy or Close.
func (w *Watch) Subscribe(onChange func()) *Subscription {
	s := &Subscription{watch: w, onChange: onChange}
	s.gate.Store(unloadedGate)
	return s
}

// SetPolicy sets the policy's current metadata. The first call waits until both kinds have been read, or ctx is canceled.
func (s *Subscription) SetPolicy(ctx context.Context, policy gate.Policy) {
	hasSameKey := policy.Namespace == s.policy.Namespace && policy.Name == s.policy.Name
	if s.isRegistered && hasSameKey && maps.Equal(policy.Labels, s.policy.Labels) {
		return
	}
	w := s.watch
	select {
	case <-w.loaded:
	case <-ctx.Done():
		s.Close()
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s.policy, s.isRegistered = policy, true
	s.gate.Store(w.snapshot.ForPolicy(policy, w.clock.Now()))
	w.subscriptions.Insert(s)
}

// Gate returns the policy's current Gate, which is nil if no window or exemption selects it. Call it before each write.
func (s *Subscription) Gate() *gate.Gate { return s.gate.Load() }

// Close ends the notifications. Gate then defers every write.
func (s *Subscription) Close() {
	s.watch.mu.Lock()
	defer s.watch.mu.Unlock()
	s.watch.subscriptions.Delete(s)
	s.isRegistered = false
	s.gate.Store(unloadedGate)
}
