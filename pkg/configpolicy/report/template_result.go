package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
)

// templateResult is one template's condition, before truncation to the status size limit.
type templateResult struct {
	compliant       bool
	reason, message string
	// deferralSuffix is the part of message that explains why a write is deferred, if one is.
	deferralSuffix string
}

func (r templateResult) getConditionType() string {
	if r.compliant {
		return "notification"
	}
	return "violation"
}

// summarizeTemplate returns the result for t's error or results.
func summarizeTemplate(t *evaluate.Template, policy string) templateResult {
	if evalErr := t.EvaluationError(); evalErr != nil {
		return newTemplateErrorResult(t, evalErr, policy)
	}
	var compliant, violated, exempt []*evaluate.Result
	notMatchedNamespaces, skipped := sets.New[string](), false
	for result := range t.Results() {
		switch {
		case result.State() == evaluate.Skipped:
			skipped = true
		case result.State() == evaluate.NotMatched:
			notMatchedNamespaces.Insert(t.RedactKey(result.Finding, result.Key).Namespace)
		case result.State() == evaluate.Exempt:
			exempt = append(exempt, result)
		case result.State().IsCompliant():
			compliant = append(compliant, result)
		default:
			violated = append(violated, result)
		}
	}
	switch {
	case len(violated) > 0:
		return summarizeViolations(t, violated).withExempt(t, exempt).withDeferral(findDeferral(violated))
	case len(compliant) > 0:
		return joinResults(t, compliant, (*evaluate.Result).State).withExempt(t, exempt)
	case len(exempt) > 0:
		return templateResult{compliant: true}.withExempt(t, exempt)
	case len(notMatchedNamespaces) > 0:
		// For a cluster-scoped kind the message ends in "in namespace " with no name. Clients depend on the exact text.
		location := cmp.Or(formatNamespaces(sets.List(notMatchedNamespaces)...), " in namespace ")
		return templateResult{compliant: true, message: t.Resource.Plural + " " + messageFormats[evaluate.Absent].phrase + location}
	case skipped:
		return newAllSkippedResult(t)
	}
	return newNoneSelectedResult(t)
}

// summarizeBeforeRemediation returns the result that the latest Run found before it remediated, and whether it remediated.
func summarizeBeforeRemediation(t *evaluate.Template) (templateResult, bool) {
	remediated := slices.DeleteFunc(slices.Clone(t.LatestResults()), func(result *evaluate.Result) bool {
		return result.InitialState() == evaluate.Unknown
	})
	if len(remediated) == 0 || t.EvaluationError() != nil {
		return templateResult{}, false
	}
	return joinResults(t, remediated, (*evaluate.Result).InitialState), true
}

// joinResults formats results that are all compliant or all violations: ordinary states in numeric order, then
// failures sorted by reason.
func joinResults(t *evaluate.Template, results []*evaluate.Result, getState func(*evaluate.Result) evaluate.State) templateResult {
	resultsByState, failures := map[evaluate.State][]*evaluate.Result{}, map[string][]*evaluate.Result{}
	for _, result := range results {
		if state := getState(result); messageFormats[state].phrase != "" {
			resultsByState[state] = append(resultsByState[state], result)
		} else {
			failures[messageFormats[state].reason] = append(failures[messageFormats[state].reason], result)
		}
	}
	var reasons, messages []string
	for _, state := range slices.Sorted(maps.Keys(resultsByState)) {
		reasons = append(reasons, messageFormats[state].reason)
		messages = append(messages, formatClauses(t, resultsByState[state], messageFormats[state].phrase)...)
	}
	for _, reason := range slices.Sorted(maps.Keys(failures)) {
		reasons = append(reasons, reason)
		slices.SortFunc(failures[reason], func(a, b *evaluate.Result) int {
			return cmp.Or(cmp.Compare(a.Key.Name, b.Key.Name), cmp.Compare(a.Key.Namespace, b.Key.Namespace))
		})
		for _, result := range failures[reason] {
			messages = append(messages, formatFailure(t, result))
		}
	}
	// A failed list request produces the same message for each of its objects, so remove duplicates.
	return templateResult{
		compliant: getState(results[0]).IsCompliant(), reason: strings.Join(reasons, "; "),
		message: strings.Join(slices.Compact(messages), "; "),
	}
}

// formatClauses formats the results of one state. Names that occur in the same set of namespaces share a clause.
func formatClauses(t *evaluate.Template, results []*evaluate.Result, phrase string) []string {
	namespacesByName := map[string][]string{}
	for _, result := range results {
		key := t.RedactKey(result.Finding, result.Key)
		if len(result.Matched) > 0 {
			names := make([]string, len(result.Matched))
			for i, object := range result.Matched {
				names[i] = t.RedactKey(result.Finding, object.Key).Name
			}
			key.Name = strings.Join(names, ", ")
		}
		namespacesByName[key.Name] = append(namespacesByName[key.Name], key.Namespace)
	}
	namesByLocation := map[string][]string{}
	for name, namespaces := range namespacesByName {
		slices.Sort(namespaces)
		location := formatNamespaces(namespaces...)
		namesByLocation[location] = append(namesByLocation[location], name)
	}
	var clauses []string
	for _, location := range slices.Sorted(maps.Keys(namesByLocation)) {
		slices.Sort(namesByLocation[location])
		subject := t.Resource.Plural
		if names := strings.Join(namesByLocation[location], ", "); names != "" {
			subject += " [" + names + "]"
		}
		clauses = append(clauses, subject+" "+phrase+location)
	}
	return clauses
}
