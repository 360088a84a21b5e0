package compare

import "github.com/policyagent/policy-agent/pkg/kube/fieldpath"

// MaxDifferences is the maximum length of Result.Differences.
const MaxDifferences = 100

// Difference is one field or list item whose live value differs from the desired value. The
// values reference the compared objects, may contain secrets, and must not be modified.
type Difference struct {
	Path          fieldpath.Path
	Desired, Live any
	// Absent means that the live object lacks the field or list item.
	Absent bool
	// Extra means that the field or list item must be removed.
	Extra bool
	// Definite means that the server's defaulting or normalization cannot remove the difference.
	Definite bool
}

// AddsZero reports whether the difference only adds a field that is null,
// false, 0, "", {} or [], which the server may omit.
func (d Difference) AddsZero() bool {
	return d.Absent && !d.Definite && isZero(d.Desired) && len(d.Path) > 0 && d.Path[len(d.Path)-1].Item == nil
}

// newItemStep returns the step to item, which is at index in a list with the given key.
func newItemStep(index int, item any, key listKey) fieldpath.Step {
	step := fieldpath.Step{Item: &fieldpath.Item{Index: index, Value: item}}
	if key.computeIdentity(item) == "" {
		return step
	}
	for _, field := range key {
		step.Item.Key = append(step.Item.Key, fieldpath.KeyField{Name: field.name, Value: field.getValue(item)})
	}

	return step
}
