package operatorpolicy

import (
	"cmp"
	"slices"
)

func (e *evaluator) evaluateInstallPlan() finding {
	s, plan := e.observed.subscription, e.observed.plan
	if plan == nil {
		return newNoPlansFinding(e.Namespace())
	}
	tolerated := isTolerated(e.config().UpgradesAvailable)
	compliant := plan.phase == phaseComplete || tolerated && (plan.phase == phaseRequiresApproval || plan.phase == phaseInstalling)
	related := newRelatedLive(InstallPlans, plan.Object, compliant, "The InstallPlan is "+cmp.Or(plan.phase, "Unknown"))
	noApprovalRequired := newFinding(InstallPlans, true, "NoInstallPlansRequiringApproval",
		"no InstallPlans requiring approval were found", related)
	switch {
	case plan.phase == phaseInstalling:
		return newFinding(InstallPlans, false, "InstallPlansInstalling", "a relevant InstallPlan is actively installing", related)
	case plan.phase == phaseFailed && plan.hasFailedFor(s.currentCSV):
		return newFinding(InstallPlans, false, "InstallPlanFailed", "the current InstallPlan has failed", related)
	case plan.phase == phaseFailed || plan.phase == phaseRequiresApproval && s.installedCSV == s.currentCSV:
		noApprovalRequired.kind, noApprovalRequired.related = "", nil // The phase is caused by another operator that shares the plan.
		return noApprovalRequired
	case plan.phase != phaseRequiresApproval:
		return noApprovalRequired
	}

	approved := newFinding(InstallPlans, true, "InstallPlanApproved", "the InstallPlan for "+s.currentCSV+" was approved", related)
	if plan.Field("spec.approved").Bool() {
		return approved
	}
	csvs := slices.Sorted(slices.Values(plan.csvs))
	pending := newFinding(InstallPlans, tolerated, "InstallPlanRequiresApproval",
		"an InstallPlan to update to ["+joinWithCommas(csvs)+"] is available for approval", related)
	if !e.isEnforcing() || s.installedCSV != "" && !e.allowsUpgrades() {
		return pending
	}
	approvedCSVs, approvers := e.findApprovedCSVs()
	unapprovedCSVs := slices.DeleteFunc(csvs, func(csv string) bool { return slices.Contains(approvedCSVs, csv) })
	if len(unapprovedCSVs) > 0 {
		pending.condition.Message += " but approval for [" + joinWithCommas(unapprovedCSVs) + "] is required"
		return pending
	}
	approval := newPatchAction(Approve, InstallPlans, plan.Object, "spec", map[string]any{"approved": true})
	approval.ApprovingPolicies = approvers
	return pending.withUnreportedAction(approved, approval)
}

// findApprovedCSVs returns the CSVs that this policy and the policies of the other Subscriptions in the namespace
// approve, and the revisions of those other policies.
func (e *evaluator) findApprovedCSVs() (csvs []string, approvers []Revision) {
	if s := e.observed.subscription; e.buildClaim().approvesCSV(s) {
		csvs = append(csvs, s.currentCSV)
	}
	for _, s := range e.observed.otherSubscriptions {
		if approver := e.observed.approvers[s.managingPolicy]; approver.approvesCSV(s) {
			csvs, approvers = append(csvs, s.currentCSV), append(approvers, approver.Revision)
		}
	}
	return e.observed.plan.addDependencies(csvs), approvers
}
