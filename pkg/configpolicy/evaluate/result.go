package evaluate

import (
	"cmp"
	"slices"

	"github.com/policyagent/policy-agent/pkg/cel/rules"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Outcome is what a Remediator did for one target. The zero value means that it did nothing, so the finding applies.
type Outcome struct {
	// State overrides the finding's state, unless it is Unknown.
	State State
	// Err is the cause of an error State. It may contain secrets: see Template.CollectSecrets.
	Err error
	// InitialState, unless it is Unknown, is reported before State.
	InitialState State
	// Written is the server's response to a create or an update that changed the object.
	Written *objects.Object
	// DeleteAccepted means that the server accepted a delete of the live object. A finalizer or grace period may still keep it.
	DeleteAccepted bool
	// Stale means that the write failed because the object changed, so it must be fetched and evaluated again.
	Stale bool
	// ConflictingOwner is set for PolicyConflict and WriteConflict.
	ConflictingOwner ConflictingOwner
	// Deferral, if set, is the clause that explains why the required write was not sent.
	Deferral string
	// Gate is the decision that canceled the write, if any.
	Gate gate.Decision
	// RevisedFinding, if set, replaces the target's finding with one that is based on the server's response.
	RevisedFinding *Finding
}

// HasChangedObject reports whether the object was created, updated or completely deleted.
func (o Outcome) HasChangedObject() bool { return o.Written != nil || o.State == Deleted }

// ConflictingOwner identifies the template or field manager that requires a different value.
type ConflictingOwner struct {
	// Name is a policy's "namespace/name", or a field manager. It is empty if the field manager is unknown.
	Name string
	// Template is the index of the template in the conflicting policy.
	Template int
	// Field is empty if the conflict is about the object's existence.
	Field string
}

// Result combines the stages of one object's evaluation: comparison, remediation and rule validation.
// It is immutable. Its State and Err methods cover all stages, unlike the Finding fields of the same names.
type Result struct {
	*Finding
	// RuleFailures lists the rules that the object fails, in any state.
	RuleFailures []rules.Failure

	// outcome is nil if it is the zero value, which saves its size for every object that needs no write.
	outcome *Outcome
	ruleErr error
}

// NewResult returns the result of a finding after outcome.
func NewResult(finding *Finding, outcome Outcome) *Result {
	result := &Result{Finding: cmp.Or(outcome.RevisedFinding, finding)}
	if outcome != (Outcome{}) {
		result.outcome = new(outcome)
	}
	return result
}

// Outcome returns the result of the Remediator's write.
func (r *Result) Outcome() Outcome {
	if r.outcome == nil {
		return Outcome{}
	}
	return *r.outcome
}

// State returns the state to report.
func (r *Result) State() State {
	state := r.stateBeforeExemption()
	// These two errors can mean that the definition is unknown or invalid, which no exemption suppresses.
	if r.Exemption != nil && !state.IsCompliant() && state != ReadFailed && state != ComparisonFailed {
		return Exempt
	}
	return state
}

// hasFailed reports whether a request or the comparison failed. It ignores the exemption, which must not enable pruning.
func (r *Result) hasFailed() bool { return r.stateBeforeExemption().IsError() }

func (r *Result) stateBeforeExemption() State {
	state := r.stateBeforeRules()
	switch {
	case r.ruleErr != nil && !state.IsError():
		return ReadFailed
	case len(r.RuleFailures) > 0 && state.IsCompliant():
		return ValidationFailed
	}
	return state
}

func (r *Result) stateBeforeRules() State { return cmp.Or(r.Outcome().State, r.Finding.State) }

// Err returns the cause of an error state. It may contain secrets: see Template.CollectSecrets.
func (r *Result) Err() error {
	if !r.stateBeforeRules().IsError() {
		return r.ruleErr
	}
	return cmp.Or(r.Outcome().Err, r.Finding.Err)
}

// InitialState returns the state to report before State, or Unknown if there is none.
func (r *Result) InitialState() State {
	if r.State() == Exempt {
		return Unknown
	}
	if r.differedBeforeError {
		return Differs
	}
	return r.Outcome().InitialState
}

// Current returns the latest known version of the object, or nil if it does not exist.
func (r *Result) Current() *objects.Object {
	if r.Outcome().HasChangedObject() {
		return r.Outcome().Written
	}
	return r.Live
}

// isStale reports whether a write or a dry run showed that Live is out of date.
func (r *Result) isStale() bool {
	f := r.Finding
	return r.Outcome().Stale || f.State == NotFoundOnUpdate || f.isInconclusive()
}

// isReusableFor reports whether r was computed from the inputs in next, and is still valid. r may be nil.
func (r *Result) isReusableFor(next *Finding) bool {
	if r == nil || r.hasFailed() || r.isStale() || r.Outcome().HasChangedObject() {
		return false
	}
	return r.Key == next.Key && r.Definition == next.Definition && r.taintFlags == next.taintFlags && r.Exemption == next.Exemption &&
		r.secrets.IsSensitive() == next.secrets.IsSensitive() && isSameVersion(r.Live, next.Live)
}

// hasSameReport reports whether r and other are certain to produce the same status. Either may be nil.
func (r *Result) hasSameReport(other *Result) bool {
	if r == other {
		return true
	}
	if r == nil || other == nil || r.Proposed != nil || other.Proposed != nil || r.Err() != nil || other.Err() != nil {
		return false
	}
	return r.Key == other.Key && r.State() == other.State() && r.DryRunDone == other.DryRunDone && r.Exemption == other.Exemption &&
		r.Outcome().Deferral == other.Outcome().Deferral &&
		r.Outcome().ConflictingOwner == other.Outcome().ConflictingOwner && isSameObject(r.Current(), other.Current()) &&
		slices.EqualFunc(r.Matched, other.Matched, isSameObject) && slices.Equal(r.RuleFailures, other.RuleFailures)
}
