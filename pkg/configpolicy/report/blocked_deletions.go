package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
)

const (
	reasonBlocked      = "Deletion requires approval"
	reasonInvalidLimit = "Invalid deletion limit"
	maxBlockedNames    = 5
)

// digestPattern matches the end of the text that formatBlockedSet returns.
var digestPattern = regexp.MustCompile(`\(set (sha256:[0-9a-f]{64})\)$`)

func isDeletionReason(reason string) bool {
	return reason == reasonBlocked || reason == reasonInvalidLimit
}

func (r templateResult) hasDeletionReason() bool { return isDeletionReason(r.reason) }

func formatBlockedSet(set remediate.BlockedSet, policy *v1.ConfigurationPolicy) string {
	var names []string
	for _, d := range set.Deletions[:min(len(set.Deletions), maxBlockedNames)] {
		names = append(names, d.String())
	}
	text := fmt.Sprintf("deletion of %d objects requires approval: %s", len(set.Deletions), strings.Join(names, ", "))
	if omittedCount := len(set.Deletions) - len(names); omittedCount > 0 {
		text += fmt.Sprintf(" and %d more", omittedCount)
	}
	if slices.ContainsFunc(set.Deletions, func(d remediate.BlockedDeletion) bool { return d.HasMetadata }) {
		text += ". A mustnothave template deletes the whole object. To remove only a label or an annotation, use musthave with " +
			v1.Group + "/remove-fields"
	}
	return fmt.Sprintf("%s. To proceed, run `policy-agent approve %s` or set the policy's annotation %s (set %s)",
		text, policy.Name, v1.MaxDeletionsAnnotation, set.Digest)
}

// SetDeletionStatus sets the blocked deletions, which Observe reports after the templates' results. It reports whether they changed.
func (r *Reporter) SetDeletionStatus(status remediate.DeletionStatus) bool {
	previous := r.deletionResults
	r.deletionResults = nil
	if status.LimitErr != nil {
		message := "no deletion is allowed without approval: " + status.LimitErr.Error()
		r.deletionResults = append(r.deletionResults, templateResult{reason: reasonInvalidLimit, message: message})
	}
	if len(status.Blocked.Deletions) > 0 {
		message := formatBlockedSet(status.Blocked, r.policy)
		r.deletionResults = append(r.deletionResults, templateResult{reason: reasonBlocked, message: message})
	}
	return !slices.Equal(previous, r.deletionResults)
}

// FindBlockedSet returns the message and the digest of the blocked set that status reports. Both are empty if there is none.
func FindBlockedSet(status v1.ConfigurationPolicyStatus) (message, digest string) {
	for _, detail := range status.CompliancyDetails {
		for _, condition := range detail.Conditions {
			if condition.Reason != reasonBlocked {
				continue
			}
			if match := digestPattern.FindStringSubmatch(condition.Message); match != nil {
				return condition.Message, match[1]
			}
		}
	}
	return "", ""
}

// moveDeletionsFirst returns details with those about deletion limits first, so that truncating a message never removes them.
func moveDeletionsFirst(details []v1.TemplateStatus) []v1.TemplateStatus {
	hasDeletionReason := func(d v1.TemplateStatus) bool {
		return len(d.Conditions) > 0 && isDeletionReason(d.Conditions[0].Reason)
	}
	start := slices.IndexFunc(details, hasDeletionReason)
	if start < 0 {
		return details
	}
	return slices.Concat(details[start:], details[:start])
}
