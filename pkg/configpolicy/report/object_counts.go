package report

import (
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
)

// templateCounts holds each template's object counts, which a truncated message states. It is empty after a policy-wide error.
type templateCounts []compliance.ObjectCounts

func (c templateCounts) get(index int) compliance.ObjectCounts {
	if index >= len(c) {
		return compliance.ObjectCounts{}
	}
	return c[index]
}

func (c templateCounts) sum() (sum compliance.ObjectCounts) {
	for _, counts := range c {
		sum.Total += counts.Total
		sum.NonCompliant += counts.NonCompliant
	}
	return sum
}

// countObjects counts the objects that t addresses. The result of an unnamed template represents every object that it matched.
func countObjects(t *evaluate.Template) (counts compliance.ObjectCounts) {
	if t.EvaluationError() != nil {
		return counts
	}
	for result := range t.Results() {
		if state := result.State(); state != evaluate.Skipped && state != evaluate.NotMatched {
			objectCount := max(len(result.Matched), 1)
			counts.Total += objectCount
			if !state.IsCompliant() {
				counts.NonCompliant += objectCount
			}
		}
	}
	return counts
}

// countBeforeRemediation returns final with the objects that the latest Run repaired counted as noncompliant.
func countBeforeRemediation(t *evaluate.Template, final compliance.ObjectCounts) compliance.ObjectCounts {
	for _, result := range t.LatestResults() {
		if result.InitialState() != evaluate.Unknown && result.State().IsCompliant() {
			final.NonCompliant++
		}
	}
	final.Total = max(final.Total, final.NonCompliant)
	return final
}
