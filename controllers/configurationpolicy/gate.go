package configurationpolicy

import (
	"context"
	"slices"
	"time"

	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// deferredCleanupInterval is how often a deleted policy that waits for a window checks whether the agent is being uninstalled.
const deferredCleanupInterval = 30 * time.Second

// deferredCleanup describes the objects of a deleted policy that the gate kept at the latest attempt to prune.
type deferredCleanup struct {
	objectCount int
	deferral    gate.Deferral
	// uninstalling means that the policy had the uninstall annotation.
	uninstalling bool
}

// updateGate passes a new version of the policy to its subscription. The first call waits until the windows are known.
func (p *policy) updateGate(ctx context.Context, object *objects.Object) {
	if object != p.gateObject {
		p.gate.SetPolicy(ctx, gate.Policy{Namespace: p.key.Namespace, Name: p.key.Name, Labels: object.Labels()})
		p.gateObject = object
	}
}

// resumeGatedWrites makes the policy due if a window has opened, or if its reported deferral is out of date.
func (p *policy) resumeGatedWrites() {
	current := p.gate.Gate()
	previous, isFirstCheck := p.deferral, !p.hasCheckedGate
	p.deferral, p.hasCheckedGate = current.DeferralAt(p.Clock.Now()), true
	spec := &p.decoded.Spec
	switch {
	case !spec.RemediationAction.IsEnforce():
	case p.object.Deleting:
		if c := p.deferredCleanup; c.objectCount > 0 && c.deferral != p.deferral || c.uninstalling != hasUninstallAnnotation(p.object) {
			p.deferredCleanup = deferredCleanup{uninstalling: hasUninstallAnnotation(p.object)}
			p.schedule.clearRetry()
		}
	case p.interval().IsNever():
	case p.remediator.ResumeGatedWrites(p.deferral), previous != p.deferral && p.reporter.HasReportedDeferral():
		p.schedule.forced = true
	case isFirstCheck:
		// An earlier process may have deferred a write, or a prune, which the status does not record.
		if p.reporter.HasReportedDeferral() || current != nil && spec.PruneObjectBehavior.ShouldPrune() {
			p.schedule.forced = true
		}
	case previous.Window != "" && !p.deferral.IsDeferred() && !p.interval().IsWatch():
		p.schedule.forced = true // The next poll may be after the window has closed again.
	}
}

// delayDeferredCleanup replaces the backoff of a deleted policy whose remaining objects all wait for a window or are exempt.
func (p *policy) delayDeferredCleanup(remaining []remediate.PruneResult) {
	p.deferredCleanup = deferredCleanup{uninstalling: hasUninstallAnnotation(p.object)}
	for _, result := range remaining {
		if result.Decision.Result == gate.Deferred {
			p.deferredCleanup.objectCount++
			p.deferredCleanup.deferral = result.Decision.Deferral
		}
	}
	if !slices.ContainsFunc(remaining, func(result remediate.PruneResult) bool { return result.Decision.Result == gate.Allowed }) {
		p.schedule.retryAt = p.Clock.Now().Add(deferredCleanupInterval)
	}
}

func (p *policy) countGatedWrites() int {
	if p.object.Deleting {
		return p.deferredCleanup.objectCount
	}
	return p.remediator.CountGatedWrites()
}
