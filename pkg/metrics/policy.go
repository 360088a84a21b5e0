package metrics

import (
	"strings"
	"sync"
	"time"
)

const (
	// Comparisons of objects beyond either limit are summed in the policy's overflow series.
	maxObjectsPerPolicy = 100
	maxObjects          = 2500

	// overflowObject has no dot, so it cannot equal an object's "<plural>.<name>".
	overflowObject = "_overflow"

	configurationPolicy = "ConfigurationPolicy"
)

type (
	policyKey struct{ kind, namespace, name string }
	objectKey struct{ namespace, plural, name string }
	errorKey  struct {
		system           bool
		owner, errorType string
	}
)

// durationCounter holds a number of operations and their total duration.
type durationCounter struct {
	count uint64
	total time.Duration
}

func (c *durationCounter) add(d time.Duration) {
	c.count++
	c.total += max(d, 0)
}

// counters are labeled by policy name only, so policies with the same name share them.
type counters struct {
	refCount, configurationRefCount int

	evaluations durationCounter
	objects     map[objectKey]*durationCounter
	overflow    durationCounter
	errors      map[errorKey]uint64
}

// policySet stores plain numbers, which use less memory than Prometheus vectors and can be deleted without scanning
// every series.
type policySet struct {
	mu      sync.Mutex
	handles map[policyKey]*Policy
	byName  map[string]*counters
	objects int
}

func newPolicySet() policySet {
	return policySet{handles: map[policyKey]*Policy{}, byName: map[string]*counters{}}
}

// Policy records the metrics of one policy. It is safe for concurrent use.
type Policy struct {
	recorder *Recorder
	key      policyKey

	// policySet.mu guards the remaining fields.
	counters         *counters // nil after DeleteSeries
	deferredWrites   int
	blockedDeletions int
	hasState         bool
	compliance       float64
	severity         string
	violationCount   int
	writeConflicts   int

	exemptViolations int
}

// Policy returns the handle of a policy. It returns the same handle until DeleteSeries is called on it.
func (r *Recorder) Policy(kind, namespace, name string) *Policy {
	if r == nil {
		return nil
	}

	set := &r.policies

	set.mu.Lock()
	defer set.mu.Unlock()

	if p := set.handles[policyKey{kind, namespace, name}]; p != nil {
		return p
	}

	// Clone the strings, because they may be substrings that keep an object's entire JSON in memory.
	key := policyKey{strings.Clone(kind), strings.Clone(namespace), strings.Clone(name)}

	shared := set.byName[key.name]
	if shared == nil {
		shared = &counters{}
		set.byName[key.name] = shared
	}

	shared.refCount++
	if kind == configurationPolicy {
		shared.configurationRefCount++
	}

	p := &Policy{recorder: r, key: key, counters: shared}
	set.handles[key] = p

	return p
}

// update calls change under the lock, unless p is nil or DeleteSeries has been called: an evaluation that ends after
// its policy was deleted must not recreate the series.
func (p *Policy) update(change func(set *policySet)) {
	if p == nil {
		return
	}

	set := &p.recorder.policies

	set.mu.Lock()
	defer set.mu.Unlock()

	if p.counters != nil {
		change(set)
	}
}

// SetState records the compliance state, severity and violation count of the policy's status.
func (p *Policy) SetState(compliant string, severity string, violationCount int) {
	p.update(func(*policySet) {
		p.hasState = true
		p.violationCount = violationCount

		if p.severity != severity {
			p.severity = strings.Clone(severity)
		}

		switch compliant {
		case "Compliant":
			p.compliance = 0
		case "NonCompliant":
			p.compliance = 1
		default:
			p.compliance = -1
		}
	})
}

// SetWriteConflicts records the number of objects on which the policy has a write conflict with another field manager.
func (p *Policy) SetWriteConflicts(n int) {
	p.update(func(*policySet) { p.writeConflicts = n })
}

// SetExemptViolations records the number of objects that would be violations without their exemptions.
func (p *Policy) SetExemptViolations(n int) {
	p.update(func(*policySet) { p.exemptViolations = n })
}

// SetBlockedDeletions records the number of objects whose deletion by the policy requires approval.
func (p *Policy) SetBlockedDeletions(count int) {
	p.update(func(*policySet) { p.blockedDeletions = count })
}

// RecordEvaluation records one evaluation of duration d.
func (p *Policy) RecordEvaluation(d time.Duration) {
	p.update(func(*policySet) {
		p.recorder.evaluationTime.Observe(d.Seconds())

		if p.key.kind == configurationPolicy {
			p.counters.evaluations.add(d)
		}
	})
}

// RecordComparison records one comparison of an existing object with its definition.
func (p *Policy) RecordComparison(namespace, plural, name string, d time.Duration) {
	p.update(func(set *policySet) {
		c := p.counters
		t := c.objects[objectKey{namespace, plural, name}]

		switch {
		case t != nil:
		case len(c.objects) >= maxObjectsPerPolicy || set.objects >= maxObjects:
			t = &c.overflow
		default:
			if c.objects == nil {
				c.objects = map[objectKey]*durationCounter{}
			}

			t = &durationCounter{}
			c.objects[objectKey{strings.Clone(namespace), strings.Clone(plural), strings.Clone(name)}] = t
			set.objects++
		}

		t.add(d)
	})
}

// DeleteObjectSeries deletes the series of an object that the policy no longer addresses, and adds its counts to the overflow series.
func (p *Policy) DeleteObjectSeries(namespace, plural, name string) {
	p.update(func(set *policySet) {
		c, key := p.counters, objectKey{namespace, plural, name}
		if t := c.objects[key]; t != nil {
			c.overflow.count += t.count
			c.overflow.total += t.total

			delete(c.objects, key)
			set.objects--
		}
	})
}

// RecordUserError counts an error caused by the policy's content. owner is the name of its parent Policy, if any.
func (p *Policy) RecordUserError(owner, errorType string) {
	p.countError(false, owner, errorType)
}

// RecordSystemError counts an error that the policy's content did not cause.
func (p *Policy) RecordSystemError(owner, errorType string) {
	p.countError(true, owner, errorType)
}

func (p *Policy) countError(system bool, owner, errorType string) {
	p.update(func(*policySet) {
		if p.counters.errors == nil {
			p.counters.errors = map[errorKey]uint64{}
		}

		p.counters.errors[errorKey{system, strings.Clone(owner), errorType}]++
	})
}

// DeleteSeries deletes the policy's series. Shared counters are deleted with the last policy of that name.
func (p *Policy) DeleteSeries() {
	p.update(func(set *policySet) {
		c := p.counters
		p.counters = nil
		delete(set.handles, p.key)

		c.refCount--
		if p.key.kind == configurationPolicy {
			c.configurationRefCount--
		}

		if c.configurationRefCount == 0 {
			set.objects -= len(c.objects)
			c.evaluations = durationCounter{}
			c.objects = nil
			c.overflow = durationCounter{}
		}

		if c.refCount == 0 {
			delete(set.byName, p.key.name)
		}
	})
}
