package report

import (
	"slices"
	"strings"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
)

// withDeferral appends clause, which may be empty, to the message of r.
func (r templateResult) withDeferral(clause string) templateResult {
	if clause != "" {
		r.deferralSuffix = "; " + clause
		r.message += r.deferralSuffix
	}
	return r
}

// findDeferral returns the Outcome.Deferral of one of violations, or "" if no write is deferred.
func findDeferral(violations []*evaluate.Result) string {
	if i := slices.IndexFunc(violations, func(result *evaluate.Result) bool { return result.Outcome().Deferral != "" }); i >= 0 {
		return violations[i].Outcome().Deferral
	}
	return ""
}

func findPruneDeferral(remaining []remediate.PruneResult) string {
	isDeferred := func(result remediate.PruneResult) bool { return result.Decision.Result == gate.Deferred }
	if i := slices.IndexFunc(remaining, isDeferred); i >= 0 {
		return remaining[i].Decision.Deferral.String()
	}
	return ""
}

func findDeferralSuffix(results []templateResult) string {
	if i := slices.IndexFunc(results, func(r templateResult) bool { return r.deferralSuffix != "" }); i >= 0 {
		return results[i].deferralSuffix
	}
	return ""
}

// truncateMessage shortens a message about the whole policy to limit bytes.
// If writes are deferred, the result reports that once, at its end, for any number of templates.
func (r *Reporter) truncateMessage(text string, limit int) string {
	if r.deferralSuffix != "" {
		text = strings.ReplaceAll(text, r.deferralSuffix, "")
	}
	return r.counts.sum().Truncate(text, limit-len(r.deferralSuffix)) + r.deferralSuffix
}

// HasReportedDeferral reports whether the latest compliance message, which may be a stored one, states that writes are deferred.
func (r *Reporter) HasReportedDeferral() bool {
	return len(r.status.History) > 0 && strings.Contains(r.status.History[0].Message, "; "+gate.DeferralPrefix)
}
