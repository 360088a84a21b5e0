package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
)

const reasonInvalid = "K8s object failed validation"

// FormatRuleMessages returns the messages of the rules that result fails, in order.
// If result's values are redacted, the messages contain none.
func FormatRuleMessages(t *evaluate.Template, result *evaluate.Result) []string {
	showValues, secrets := ShowsValues(t, result.Finding), t.TemplateSecrets(result.Finding)
	messages := make([]string, len(result.RuleFailures))
	for i, failure := range result.RuleFailures {
		messages[i] = failure.StaticMessage
		if showValues {
			messages[i] = failure.Message
		}
		messages[i] = secrets.RedactText(messages[i])
	}
	return messages
}

// summarizeViolations combines the definition's violations with the rule failures. Objects in one namespace that have
// the same rule messages share a clause.
func summarizeViolations(t *evaluate.Template, violations []*evaluate.Result) templateResult {
	type group struct{ namespace, messages string }
	names := map[group][]string{}
	var otherResults []*evaluate.Result
	for _, result := range violations {
		if result.State() != evaluate.ValidationFailed {
			otherResults = append(otherResults, result)
		}
		if len(result.RuleFailures) > 0 {
			key := t.RedactKey(result.Finding, result.Key)
			g := group{key.Namespace, strings.Join(FormatRuleMessages(t, result), "; ")}
			names[g] = append(names[g], key.Name)
		}
	}
	var reasons, messages []string
	if len(otherResults) > 0 {
		v := joinResults(t, otherResults, (*evaluate.Result).State)
		reasons, messages = []string{v.reason}, []string{v.message}
	}
	if len(names) > 0 {
		reasons = append(reasons, reasonInvalid)
	}
	for _, list := range names {
		slices.Sort(list)
	}
	for _, g := range slices.SortedFunc(maps.Keys(names), func(a, b group) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(names[a][0], names[b][0]), cmp.Compare(a.messages, b.messages))
	}) {
		subject := t.Resource.Plural + " [" + strings.Join(names[g], ", ") + "]"
		messages = append(messages, subject+" failed validation"+formatNamespaces(g.namespace)+": "+g.messages)
	}
	return templateResult{reason: strings.Join(reasons, "; "), message: strings.Join(messages, "; ")}
}
