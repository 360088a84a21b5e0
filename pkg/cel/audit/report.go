package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Report is the result of a Scan, sorted by policy, binding and object.
type Report struct {
	Failures []Finding `json:"failures"`
	Skipped  []Skip    `json:"skipped"`
	Notes    []string  `json:"notes"`
	Summary  Summary   `json:"summary"`
}

// Summary counts pairs of a binding and an object that it matches, and each policy or binding skipped as a whole.
type Summary struct {
	Passed int `json:"passed"`
	Failed int `json:"failed"`
	// Denied is the subset of Failed that the server would reject.
	Denied  int `json:"denied"`
	Skipped int `json:"skipped"`
}

// Target identifies a policy, its binding and an object.
type Target struct {
	Policy  string    `json:"policy"`
	Binding string    `json:"binding,omitempty"`
	Object  ObjectRef `json:"object,omitzero"`
}

// ObjectRef names an object, and the file that it is from, if any.
type ObjectRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	File       string `json:"file,omitempty"`
}

// Finding is a failure and the target that it applies to.
type Finding struct {
	Target
	admission.Failure
}

// Skip is a target that could not be evaluated. Its Object is zero if it applies to all objects.
type Skip struct {
	Target
	Reason string `json:"reason"`
}

func (r *Report) addSkip(target Target, reason string) {
	r.Skipped = append(r.Skipped, Skip{target, reason})
	r.Summary.Skipped++
}

func (r *Report) addNote(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *Report) addResult(target Target, result admission.Result) {
	if result.AssumedNamespace {
		r.addNote("The Namespace %s was not found, so a Namespace without labels is assumed.", target.Object.Namespace)
	}
	switch {
	case !result.Matched && result.AssumedNamespace:
		r.addSkip(target, "whether it matches depends on a Namespace that was not found")
	case !result.Matched:
	case result.SkipReason != "":
		r.addSkip(target, result.SkipReason)
	case len(result.Failures) == 0:
		r.Summary.Passed++
	default:
		r.Summary.Failed++
	}
	if slices.ContainsFunc(result.Failures, admission.Failure.Denies) {
		r.Summary.Denied++
	}
	for _, failure := range result.Failures {
		r.Failures = append(r.Failures, Finding{target, failure})
	}
}

func (r *Report) sortEntries() {
	slices.SortStableFunc(r.Failures, func(a, b Finding) int { return cmp.Or(a.compare(b.Target), cmp.Compare(a.Param, b.Param)) })
	slices.SortStableFunc(r.Skipped, func(a, b Skip) int { return a.compare(b.Target) })
	slices.Sort(r.Notes)
	r.Notes = slices.Compact(r.Notes)
}

func (t Target) compare(q Target) int {
	return cmp.Or(cmp.Compare(t.Policy, q.Policy), cmp.Compare(t.Binding, q.Binding), cmp.Compare(t.Object.Kind, q.Object.Kind),
		cmp.Compare(t.Object.Namespace, q.Object.Namespace), cmp.Compare(t.Object.Name, q.Object.Name))
}

func (t Target) String() string {
	text := "policy " + t.Policy
	if t.Binding != "" {
		text += ", binding " + t.Binding
	}
	if o := t.Object; o.Kind != "" {
		text = o.Kind + " " + objects.Key{Namespace: o.Namespace, Name: o.Name}.String() + ": " + text
	}
	return text
}

// FormatText returns the report as text: one line per entry, then the counts.
func (r *Report) FormatText() string {
	var text strings.Builder
	writeLine := func(format string, args ...any) {
		text.WriteString(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n    ") + "\n")
	}
	for _, f := range r.Failures {
		location := f.String()
		if f.Param != "" {
			location += ", param " + f.Param
		}
		if f.Index != nil {
			location += fmt.Sprintf(", validation %d", *f.Index)
		}
		writeLine("%s %s: %s (%s %d)", f.Actions, location, f.Message, f.Reason, f.Code)
	}
	for _, skip := range r.Skipped {
		writeLine("[skipped] %s: %s", skip.Target, skip.Reason)
	}
	for _, note := range r.Notes {
		writeLine("Note: %s", note)
	}
	var counts []string
	for _, count := range []struct {
		total int
		label string
	}{{r.Summary.Passed, "passed"}, {r.Summary.Failed, "failed"}, {r.Summary.Denied, "would be denied"}, {r.Summary.Skipped, "skipped"}} {
		if count.total > 0 {
			counts = append(counts, fmt.Sprint(count.total, " ", count.label))
		}
	}
	writeLine("%s", cmp.Or(strings.Join(counts, ", "), "No object matches any policy"))
	return text.String()
}
