package report

import (
	"maps"
	"slices"
	"strings"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
)

// withExempt returns r followed by a clause for each exemption in results, whose state is Exempt. r may have no message.
func (r templateResult) withExempt(t *evaluate.Template, results []*evaluate.Result) templateResult {
	if len(results) == 0 {
		return r
	}
	byExemption := map[*gate.Exemption][]*evaluate.Result{}
	for _, result := range results {
		byExemption[result.Exemption] = append(byExemption[result.Exemption], result)
	}
	clauses := []string{r.message}
	compareNames := func(a, b *gate.Exemption) int { return strings.Compare(a.Name, b.Name) }
	for _, exemption := range slices.SortedFunc(maps.Keys(byExemption), compareNames) {
		clauses = append(clauses, formatClauses(t, byExemption[exemption], exemption.String())...)
	}
	r.message = strings.TrimPrefix(strings.Join(clauses, "; "), "; ")
	if r.compliant {
		r.reason = strings.TrimPrefix(r.reason+"; "+gate.ExemptReason, "; ")
	}
	return r
}

func countExempt(related []v1.RelatedObject) (count int) {
	for _, object := range related {
		if object.Reason == gate.ExemptReason {
			count++
		}
	}
	return count
}

// CountExempt returns the number of objects that would be violations without their exemptions.
func (r *Reporter) CountExempt() int {
	r.rebuildRelated()
	return r.related.exemptCount
}

// HasEndedExemption reports whether the last status may show an object as exempt that exemptions does not cover.
func (r *Reporter) HasEndedExemption(exemptions gate.ExemptionSet) bool {
	r.rebuildRelated()
	if r.related.exemptCount > countExempt(r.related.objects) {
		return true // The status omits exempt objects.
	}
	return slices.ContainsFunc(r.related.objects, func(object v1.RelatedObject) bool {
		id := remediate.GetRelatedObjectID(object)
		return object.Reason == gate.ExemptReason &&
			exemptions.Find(gate.Object{Group: id.Group, Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}) == nil
	})
}
