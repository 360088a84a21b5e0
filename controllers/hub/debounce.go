package hub

import (
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	// debounceInterval is how long a root must have no change before its status is written.
	debounceInterval = 150 * time.Millisecond
	// maxStatusDelay limits the delay of a root's status while changes continue.
	maxStatusDelay = 2 * time.Second
	// maxViolationDelay is that limit when a replica becomes NonCompliant. It leaves 600 ms of a 1 s target for delivery to the hub.
	maxViolationDelay = 400 * time.Millisecond
)

// debouncer coalesces the changes that affect a root's status. That status lists every cluster, so on a
// large fleet one status write costs as much as a hundred replica writes.
type debouncer struct {
	clock clock.PassiveClock

	mu      sync.Mutex
	pending map[objects.Key]debounceWindow
}

type debounceWindow struct{ lastChange, deadline time.Time }

func newDebouncer(clk clock.PassiveClock) *debouncer {
	return &debouncer{clock: clk, pending: map[objects.Key]debounceWindow{}}
}

// recordChange records a change that must reach root's status within maxDelay, and reports whether it opens a new window.
func (d *debouncer) recordChange(root objects.Key, maxDelay time.Duration) (isFirst bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	window, isPending := d.pending[root]
	window.lastChange = d.clock.Now()
	if deadline := window.lastChange.Add(maxDelay); !isPending || deadline.Before(window.deadline) {
		window.deadline = deadline
	}
	d.pending[root] = window
	return !isPending
}

// tryFlush closes root's window if it has expired. Otherwise it returns the positive time until it expires.
func (d *debouncer) tryFlush(root objects.Key) (delay time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	window, isPending := d.pending[root]
	if isPending {
		now := d.clock.Now()
		delay = min(window.lastChange.Add(debounceInterval).Sub(now), window.deadline.Sub(now))
	}
	if delay <= 0 {
		delete(d.pending, root)
	}
	return delay
}
