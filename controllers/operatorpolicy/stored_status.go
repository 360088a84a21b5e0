package operatorpolicy

import "github.com/policyagent/policy-agent/pkg/reconciler/policywatch"

// reconcileStoredStatus handles a status that another client may have written. A cleared status.compliant is restored immediately.
func (p *policyState) reconcileStoredStatus() {
	stored := policywatch.DecodeStatus[status](p.object)
	if p.recorder.MergeStoredStatus(&stored) {
		p.needsEvaluation.Store(true)
	}
	if ownState := p.recorder.Status.Compliant; stored.Compliant == "" {
		p.conflictTimer.Stop()
	} else if !p.conflictTimer.ShouldOverwrite(p.Clock.Now(), stored.Compliant != ownState && ownState != "") {
		return
	}
	p.recorder.ForceNextReport()
	p.needsEvaluation.Store(true)
}
