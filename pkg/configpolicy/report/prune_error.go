package report

import (
	"context"
	"slices"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
)

const reasonCleanup = "Error cleaning up child objects"

func newPruneErrorResult(err error) templateResult {
	return templateResult{reason: reasonCleanup, message: "Pruning failed: " + err.Error()}
}

// SetPruneError sets the error of pruning or of the inventory, which Observe reports after the templates' results.
// err may be nil, and must contain no secrets. SetPruneError reports whether the error has changed.
func (r *Reporter) SetPruneError(err error) bool {
	previous := r.pruneResults
	r.pruneResults = nil
	if err != nil {
		r.pruneResults = []templateResult{newPruneErrorResult(err)}
	}
	return !slices.Equal(previous, r.pruneResults)
}

// HasReportedPruneError reports whether the last observed or stored status includes a prune error.
func (r *Reporter) HasReportedPruneError() bool {
	return len(r.reportedResults) > 0 && r.reportedResults[len(r.reportedResults)-1].reason == reasonCleanup
}

// ObservePruneError updates the status after SetPruneError or SetDeletionStatus, and keeps the templates' results.
func (r *Reporter) ObservePruneError(ctx context.Context) []compliance.Report {
	results := r.reportedResults
	if r.HasReportedPruneError() {
		results = results[:len(results)-1]
	}
	return r.updateWithPruneError(ctx, slices.DeleteFunc(slices.Clone(results), templateResult.hasDeletionReason))
}

// ObserveCleanupError updates the status of a deleted policy whose inventory cannot be read.
func (r *Reporter) ObserveCleanupError(ctx context.Context, err error) []compliance.Report {
	r.rebuildRelated()
	r.related.violationCount = 1
	r.counts = nil
	return r.observePolicyResult(ctx, v1.Terminating, newPruneErrorResult(err))
}

// updateWithPruneError sets the final results of the templates, followed by any blocked deletions and prune error.
func (r *Reporter) updateWithPruneError(ctx context.Context, results []templateResult) []compliance.Report {
	results = slices.Concat(results, r.deletionResults, r.pruneResults)
	compliant := !slices.ContainsFunc(results, func(v templateResult) bool { return !v.compliant })
	return r.updateStatus(ctx, v1.ToComplianceState(compliant), results)
}

// IsTruncated reports whether relatedObjects omits objects.
func (r *Reporter) IsTruncated() bool {
	r.rebuildRelated()
	return r.related.omitted > 0
}

// SetInventoryDigest stores digest, which may be empty, in status. It uses a field that every version of the CRD has.
func SetInventoryDigest(status *v1.ConfigurationPolicyStatus, digest string) {
	if len(status.CompliancyDetails) > 0 && status.CompliancyDetails[0].Validity.Reason != digest {
		status.CompliancyDetails = slices.Clone(status.CompliancyDetails)
		status.CompliancyDetails[0].Validity.Reason = digest
	}
}
