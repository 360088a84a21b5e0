package report

import (
	"slices"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
)

const (
	reasonPrevention = "Prevention error"
	// maxPreventionMessageBytes bounds an entry's message. preventionEntryBytes estimates the size of a whole entry.
	maxPreventionMessageBytes = 1024
	preventionEntryBytes      = maxPreventionMessageBytes + 256
)

// SetPrevention sets status.prevention for the next observation, and reports whether it changed. If required is
// false, as when prevention is disabled, the entries do not affect the compliance state.
func (r *Reporter) SetPrevention(entries []v1.PreventionStatus, required bool) (changed bool) {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].Message = compliance.Truncate(entries[i].Message, maxPreventionMessageBytes)
	}
	changed = !slices.Equal(entries, r.status.Prevention)
	r.status.Prevention, r.preventionErrors = entries, nil
	installable := slices.ContainsFunc(entries, func(e v1.PreventionStatus) bool { return e.State != v1.PreventionUnsupported })
	for _, entry := range entries {
		if required && (entry.State == v1.PreventionError || !installable) {
			if r.preventionErrors == nil {
				r.preventionErrors = map[int]string{}
			}
			prefix := "prevention is not in force: "
			if entry.Action != "" {
				prefix = "prevention is out of date: "
			}
			r.preventionErrors[entry.Template] = prefix + entry.Message
		}
	}
	return changed
}

// withPrevention converts v to a violation if prevention failed for the template at index.
func (r *Reporter) withPrevention(index int, v templateResult) templateResult {
	message, failed := r.preventionErrors[index]
	if !failed {
		return v
	}
	if v.compliant {
		return templateResult{reason: reasonPrevention, message: message}
	}
	v.reason += "; " + reasonPrevention
	v.message += "; " + message
	return v
}
