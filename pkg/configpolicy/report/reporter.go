// Package report converts a ConfigurationPolicy's findings into its status, messages, history and diffs. All of that
// text is defined here. The package does no I/O.
package report

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// maxConditionMessageBytes bounds the Compliant condition's message. The history has the longer message.
const maxConditionMessageBytes = 512

// Options configures a Reporter for one generation of a policy.
type Options struct {
	Engine *render.Engine
	// Inventory may be nil.
	Inventory Inventory
	// MaxBytes is the size limit of the status: the result of ComputeStatusSizeLimit, or Unlimited.
	MaxBytes  int
	FullDiffs bool
	// FormatDiff, if set, replaces the package's FormatDiff function.
	FormatDiff func(*evaluate.Finding) string
	// NoDifferences omits relatedObjects[].differences, for a CRD that lacks the field.
	NoDifferences bool
}

// Reporter maintains one policy's status, and returns a report for each change to it.
type Reporter struct {
	policy                                *v1.ConfigurationPolicy
	options                               Options
	compliantMessage, nonCompliantMessage *customMessage

	// Slices in status are replaced, never modified, so that the publisher can read a shallow copy concurrently.
	status      v1.ConfigurationPolicyStatus
	detailsSize int
	resultCache map[*evaluate.Template]cachedResult
	// reportedResults holds each template's last reported result, before truncation.
	reportedResults []templateResult
	// counts belongs to the results that are passed to updateStatus.
	counts templateCounts
	// deferralSuffix belongs to the same results.
	deferralSuffix string
	// pruneResults holds the result for the prune error, if there is one.
	pruneResults []templateResult
	// deletionResults holds the results for an invalid deletion limit and for blocked deletions.
	deletionResults []templateResult
	// preventionErrors maps a template index to the reason that its requested prevention is not installed or is outdated.
	preventionErrors map[int]string
	// edited is true from MarkEdited until the next observation.
	edited bool

	related relatedList
	// pendingTemplates holds the templates from which rebuildRelated builds related when relatedStale is set.
	pendingTemplates []*evaluate.Template
	relatedStale     bool
}

type cachedResult struct {
	templateResult
	revision uint64
	counts   compliance.ObjectCounts
}

// New returns a reporter whose initial state is the stored status.
func New(stored v1.ConfigurationPolicyStatus) *Reporter {
	r := &Reporter{status: stored, related: relatedList{objects: stored.RelatedObjects, omitted: stored.RelatedObjectsOmitted}}
	r.status.EventsPendingSince = nil
	r.related.exemptCount = countExempt(stored.RelatedObjects)
	for _, detail := range stored.CompliancyDetails {
		v := templateResult{compliant: detail.Compliant == v1.Compliant}
		if len(detail.Conditions) > 0 {
			v.reason, v.message = detail.Conditions[0].Reason, detail.Conditions[0].Message
		}
		r.reportedResults = append(r.reportedResults, v)
		if v.hasDeletionReason() {
			r.deletionResults = append(r.deletionResults, v)
		}
	}
	return r
}

// SetPolicy sets the generation of the policy to report on. Call it before the first observation.
func (r *Reporter) SetPolicy(policy *v1.ConfigurationPolicy, options Options) {
	r.policy, r.options, r.resultCache = policy, options, nil
	r.compliantMessage = compileMessage(options.Engine, policy.Spec.CustomMessage.Compliant)
	r.nonCompliantMessage = compileMessage(options.Engine, policy.Spec.CustomMessage.NonCompliant)
}

// State returns the compliance state that was last observed or stored.
func (r *Reporter) State() v1.ComplianceState { return r.status.Compliant }

// ClearState resets the compliance state, so that the next observation returns a report.
func (r *Reporter) ClearState() { r.status.Compliant = "" }

// MarkEdited makes the next observation return a report, as a new generation does.
func (r *Reporter) MarkEdited() { r.edited = true }

// ReadsObjects reports whether the compliance message can change while the findings do not.
func (r *Reporter) ReadsObjects() bool {
	return r.compliantMessage.readsPolicy() || r.nonCompliantMessage.readsPolicy()
}

// ReleaseFindings drops the references to findings, to free their memory. Call Status first.
func (r *Reporter) ReleaseFindings() {
	r.resultCache, r.related.entries, r.related.diffCache = nil, nil, nil
}

// Observe updates the status from e's latest Run. It returns a report for each change, oldest first: the state before
// remediation, then the final state.
func (r *Reporter) Observe(ctx context.Context, e *evaluate.Evaluation) []compliance.Report {
	if evalErr := e.EvaluationError(); evalErr != nil {
		return r.ObserveError(ctx, evalErr)
	}
	templates := e.Templates()
	r.pendingTemplates, r.relatedStale = templates, true
	if len(templates) == 0 {
		r.counts = nil
		if len(r.pruneResults)+len(r.deletionResults) > 0 {
			return r.updateWithPruneError(ctx, []templateResult{r.withInterval(newNoTemplatesResult(r.policy.Name))})
		}
		return r.observePolicyResult(ctx, v1.Compliant, newNoTemplatesResult(r.policy.Name))
	}

	final, cache := make([]templateResult, len(templates)), make(map[*evaluate.Template]cachedResult, len(templates))
	finalCounts := make(templateCounts, len(templates))
	for i, t := range templates {
		cached, found := r.resultCache[t]
		if !found || cached.revision != t.Revision() {
			cached = cachedResult{summarizeTemplate(t, r.policy.Name), t.Revision(), countObjects(t)}
		}
		finalCounts[i] = cached.counts
		cache[t], final[i] = cached, r.withInterval(r.withPrevention(i, cached.templateResult))
	}
	r.resultCache = cache

	var preliminary []templateResult
	for i, t := range templates {
		before, isRemediated := summarizeBeforeRemediation(t)
		before = r.withInterval(before)
		if !isRemediated {
			continue
		}
		// A remediation failure that repeats is not reported again, and neither is the state before it.
		if i < len(r.reportedResults) && (before == r.reportedResults[i] || !final[i].compliant && final[i] == r.reportedResults[i]) {
			continue
		}
		if preliminary == nil {
			preliminary = slices.Clone(final)
			r.counts = slices.Clone(finalCounts)
		}
		preliminary[i] = before
		r.counts[i] = countBeforeRemediation(t, finalCounts[i])
	}
	var reports []compliance.Report
	if preliminary != nil {
		reports = r.updateStatus(ctx, v1.NonCompliant, preliminary)
	}
	r.counts = finalCounts
	return append(reports, r.updateWithPruneError(ctx, final)...)
}

// ObserveError updates the status with an error that affects the whole policy. It leaves the related objects unchanged.
func (r *Reporter) ObserveError(ctx context.Context, evalErr *evaluate.EvaluationError) []compliance.Report {
	r.rebuildRelated()
	r.related.violationCount = 1
	r.counts = nil
	return r.observePolicyResult(ctx, v1.NonCompliant, newPolicyErrorResult(evalErr), r.deletionResults...)
}

// ObserveCleanup updates the status of a deleted policy with the objects that remain to be pruned.
func (r *Reporter) ObserveCleanup(ctx context.Context, remaining []remediate.PruneResult) []compliance.Report {
	r.rebuildRelated()
	r.related.violationCount = len(remaining)
	r.counts = templateCounts{{Total: len(remaining), NonCompliant: len(remaining)}}
	var causes []templateResult
	if i := slices.IndexFunc(remaining, func(object remediate.PruneResult) bool { return object.Err != nil }); i >= 0 {
		causes = append(causes, newPruneErrorResult(remaining[i].Err))
	}
	return r.observePolicyResult(ctx, v1.Terminating, newCleanupResult(remaining).withDeferral(findPruneDeferral(remaining)), causes...)
}

func (r *Reporter) observePolicyResult(
	ctx context.Context, state v1.ComplianceState, v templateResult, causes ...templateResult,
) []compliance.Report {
	previous, results := r.status.Compliant, append([]templateResult{r.withInterval(v)}, causes...)
	changed := !slices.Equal(results, r.reportedResults)
	reports := r.updateStatus(ctx, state, results)
	if changed && len(reports) > 0 {
		reports[0].Info = r.truncateMessage(formatDefaultMessage(previous, r.status.CompliancyDetails), compliance.MaxNoteBytes)
		reports[0].InfoNormal = v.compliant
		if previous == "" {
			reports[0].Info = "ComplianceState is still unknown"
		}
	}
	return reports
}

func (r *Reporter) withInterval(v templateResult) templateResult {
	if r.policy.Spec.EvaluationInterval.SelectInterval(v1.ToComplianceState(v.compliant)).IsNever() {
		v.message += formatNeverSuffix(v.compliant)
	}
	return v
}

// updateStatus sets the state and the template results. It returns a report if either, or the generation, has changed.
func (r *Reporter) updateStatus(ctx context.Context, state v1.ComplianceState, results []templateResult) []compliance.Report {
	status := &r.status
	statusChanged := state != status.Compliant || r.policy.Generation != status.LastEvaluatedGeneration || r.edited
	r.edited = false
	deferralSuffix := findDeferralSuffix(results)
	statusChanged = statusChanged || r.detailsSize != 0 && deferralSuffix != r.deferralSuffix // Truncated details may not show it.
	r.deferralSuffix = deferralSuffix
	if statusChanged || r.detailsSize == 0 || !slices.Equal(results, r.reportedResults) {
		statusChanged = r.setDetails(state, results) || statusChanged
	}
	status.Compliant, status.LastEvaluatedGeneration, r.reportedResults = state, r.policy.Generation, results

	message := r.renderMessage(ctx)
	if !statusChanged && len(status.History) > 0 && status.History[0].Message == message {
		return nil
	}
	report := compliance.NewReport(message)
	status.History = compliance.PrependHistory(status.History, report.HistoryEntry, compliance.HistoryLength)
	if !statusChanged {
		return nil
	}
	report.Summary = r.truncateMessage(formatSummary(state, status.CompliancyDetails), compliance.MaxNoteBytes)
	return []compliance.Report{report}
}

func (r *Reporter) setDetails(state v1.ComplianceState, results []templateResult) (changed bool) {
	results, r.detailsSize = truncateResults(results, r.counts, r.options.MaxBytes/2)
	old, now := r.status.CompliancyDetails, metav1.NewTime(time.Now().Truncate(time.Second))
	details := make([]v1.TemplateStatus, len(results))
	changed = len(old) != len(details)
	for i, v := range results {
		condition := v1.TemplateCondition{
			Type: v.getConditionType(), Status: "True", Reason: v.reason, Message: v.message, LastTransitionTime: now,
		}
		if i < len(old) && len(old[i].Conditions) > 0 && isSameCondition(old[i].Conditions[0], condition) {
			condition.LastTransitionTime = old[i].Conditions[0].LastTransitionTime
		} else {
			changed = true
		}
		details[i] = v1.TemplateStatus{Compliant: v1.ToComplianceState(v.compliant), Conditions: []v1.TemplateCondition{condition}}
		if state == v1.Terminating {
			details[i].Compliant = state
		}
	}
	r.status.CompliancyDetails = details
	return changed
}

func isSameCondition(a, b v1.TemplateCondition) bool {
	return a.Type == b.Type && a.Reason == b.Reason && a.Message == b.Message
}

// rebuildRelated rebuilds r.related if it is stale. The work is deferred because a repair is observed twice and published once.
func (r *Reporter) rebuildRelated() {
	if r.relatedStale {
		r.related.rebuild(r.pendingTemplates, r.options, r.options.MaxBytes-r.detailsSize-len(r.status.Prevention)*preventionEntryBytes)
		r.related.violationCount += len(r.preventionErrors)
		r.pendingTemplates, r.relatedStale = nil, false
	}
}

// Status returns the status after the latest observation, with lastEvaluated set to the current time. Call it before the next Run.
func (r *Reporter) Status() v1.ConfigurationPolicyStatus {
	r.rebuildRelated()
	status := &r.status
	status.RelatedObjects = r.related.objects
	status.RelatedObjectsOmitted = r.related.omitted
	status.Violations = new(r.related.violationCount)
	if (r.HasReportedPruneError() || len(r.deletionResults) > 0) && status.Compliant != v1.Terminating {
		*status.Violations++
	}
	status.LastEvaluated = time.Now().UTC().Format(time.RFC3339)

	message := r.truncateMessage(formatDefaultMessage(status.Compliant, status.CompliancyDetails), maxConditionMessageBytes)
	if r.related.omitted > 0 {
		message += fmt.Sprintf(" (%d related objects are left out to keep the status within its size limit)", r.related.omitted)
	}
	condition := metav1.Condition{
		Type: string(v1.Compliant), Status: metav1.ConditionFalse, ObservedGeneration: status.LastEvaluatedGeneration,
		Reason: string(status.Compliant), Message: message,
	}
	if status.Compliant == v1.Compliant {
		condition.Status = metav1.ConditionTrue
	}
	status.Conditions = slices.Clone(status.Conditions)
	meta.SetStatusCondition(&status.Conditions, condition)
	return *status
}
