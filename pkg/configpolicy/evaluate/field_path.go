package evaluate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// FindLastWriter returns the field manager that last wrote the field at d.Path. It returns "" for
// a removed field, because managedFields does not record removals.
func (f *Finding) FindLastWriter(d compare.Difference) string {
	if f.Live == nil {
		return ""
	}
	var last objects.Manager
	maxStepCount := 1
	for _, manager := range f.Live.Managers() {
		stepCount := d.Path.CountOwnedSteps(manager.Fields)
		if stepCount > maxStepCount || stepCount == maxStepCount && !manager.Time.Before(last.Time) {
			last, maxStepCount = manager, stepCount
		}
	}
	return last.Name
}

// FormatPath formats path. It omits the list keys if the object may contain a secret.
func (f *Finding) FormatPath(path fieldpath.Path) string {
	if f.secrets.IsSensitive() || f.taintFlags != 0 {
		return f.FormatRedactedPath(path)
	}
	return path.String()
}

// redactUndeclaredKeys returns a copy of path without the map keys that only the live object has.
func (f *Finding) redactUndeclaredKeys(path fieldpath.Path) fieldpath.Path {
	declaredKeys := taint.CollectKeys(f.Definition.Content()).Insert("metadata", "labels", "annotations", "spec", "data")
	path = slices.Clone(path)
	for i, step := range path {
		if step.Item == nil && !declaredKeys.Has(step.Field) {
			path[i].Field = redact.Placeholder
		}
	}
	return path
}

// FormatRedactedPath formats path without list keys, and masks secret values in its map keys.
func (f *Finding) FormatRedactedPath(path fieldpath.Path) string {
	if f.taintFlags.Has(taint.InKeys) {
		path = f.redactUndeclaredKeys(path)
	}
	text := path.StringWithIndexes()
	if !f.secrets.IsSensitive() {
		return text
	}
	// Unquote each key before masking it: a secret does not match its escaped form.
	var out strings.Builder
	for {
		start := strings.IndexByte(text, '"')
		if start < 0 {
			return f.secrets.RedactName(out.String() + text)
		}
		quoted, _ := strconv.QuotedPrefix(text[start:]) // Cannot fail: the key was quoted with strconv.
		key, _ := strconv.Unquote(quoted)
		out.WriteString(text[:start] + strconv.Quote(f.secrets.RedactName(key)))
		text = text[start+max(1, len(quoted)):]
	}
}
