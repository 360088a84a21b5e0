package evaluate

import (
	"slices"
	"strings"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// Finding is the result of comparing one object with its definition. It is immutable: a dry run produces a new Finding.
type Finding struct {
	// Key has no name if the finding is an unnamed template's result for a whole namespace.
	Key objects.Key
	// State is the state before remediation.
	State State
	// Err is the cause of an error State. It may contain secrets: see Template.CollectSecrets.
	Err error
	// Exemption is set if a PolicyExemption covers the object. It affects neither State nor the planned write.
	Exemption *gate.Exemption

	Definition *compare.Definition
	// Live is nil if the object does not exist.
	Live *objects.Object
	// Proposed is Live with Definition applied. It is nil if there are no Differences.
	Proposed    *objects.Delta
	Differences []compare.Difference
	// Matched holds the objects that an unnamed template matches, sorted by key.
	Matched []*objects.Object

	// Required means that the template requires the object to exist, as opposed to selecting or matching it.
	Required bool
	// StatusDiffers means that Differences includes status fields, which no write can change.
	StatusDiffers bool
	// DryRunDone means that State and Proposed take the server's defaulting and validation into account.
	DryRunDone bool

	// differedBeforeError means that the object is reported as Differs before Err is.
	differedBeforeError bool
	// writesNull means that Proposed has a null that a merge patch cannot express.
	writesNull bool
	taintFlags taint.Flags
	secrets    *redact.Set
	schema     *compare.Schema
}

// Schema returns the schema that the comparison used, or nil if it used none.
func (f *Finding) Schema() *compare.Schema { return f.schema }

// OnlyAddsZeros reports whether every difference is an absent field for which the definition has a zero value.
func (f *Finding) OnlyAddsZeros() bool {
	return len(f.Differences) > 0 && !slices.ContainsFunc(f.Differences, func(d compare.Difference) bool { return !d.AddsZero() })
}

// WithNoOpUpdate returns a copy of f for an update that is a no-op on the server. Only status differences remain.
func (f *Finding) WithNoOpUpdate() *Finding {
	next := *f
	next.DryRunDone = true
	next.Differences = f.filterStatusDifferences()
	if !f.StatusDiffers {
		next.State = Matches
		next.Proposed = nil
	}
	return &next
}

// WithProposed returns a copy of f in which Proposed is object.
func (f *Finding) WithProposed(object *objects.Object) *Finding {
	next := *f
	next.Proposed = objects.NewDelta(f.Live, object)
	return &next
}

func (f *Finding) withState(state State) *Finding { return f.withError(state, nil) }

func (f *Finding) withError(state State, err error) *Finding {
	next := *f
	next.State = state
	next.Err = err
	return &next
}

func (f *Finding) filterStatusDifferences() []compare.Difference {
	return slices.DeleteFunc(slices.Clone(f.Differences), func(d compare.Difference) bool {
		path := d.Path.StringWithIndexes()
		return path != "status" && !strings.HasPrefix(path, "status.") && !strings.HasPrefix(path, "status[")
	})
}

func isSameObject(a, b *objects.Object) bool {
	return a == b || a != nil && b != nil && a.Key == b.Key && a.UID == b.UID
}

func isSameVersion(a, b *objects.Object) bool {
	return a == b || isSameObject(a, b) && a.ResourceVersion != "" && a.ResourceVersion == b.ResourceVersion
}
