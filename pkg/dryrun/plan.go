package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

const (
	pruneAction = "prune"
	// maxRounds bounds the evaluations of policies whose writes trigger one another.
	maxRounds = 10
)

// planPolicies enforces all policies against one overlayStore, until no more writes result.
func (r *runner) planPolicies(ctx context.Context, runs []*policyRun) {
	overlay := newOverlayStore(r.Live)
	cluster := &remediate.Cluster{Objects: r.Live, Records: r.Live, Clock: fixedClock{now: r.Now}, Taints: r.taints}
	r.restoreInstalledClaims(ctx, cluster, runs)
	var planners []*planner
	var removals []*removal
	var unplanned []*policyRun
	visitedParents := sets.New[*objects.Object]()
	for _, run := range runs {
		plan := &Plan{Steps: []Step{}}
		run.result.Plan = plan
		if parent := run.policy.Parent; parent != nil && !visitedParents.Has(parent) {
			visitedParents.Insert(parent)
			removals = append(removals, run.findRemovedTemplates(ctx, overlay, cluster))
		}
		// A failed evaluation may succeed once the objects that the plan creates exist.
		if run.result.State != Compliant && run.result.State != NonCompliant && run.informEvaluation == nil {
			unplanned = append(unplanned, run)
			continue
		}
		if reason := run.explainNotEnforced(); reason != "" {
			plan.Note = "The policy is never enforced: " + reason + "."
		} else if run.configuration != nil {
			planners = append(planners, run.newPlanner(overlay))
		}
	}
	for _, p := range planners {
		p.runStep(ctx, func(ctx context.Context) error { return p.startEvaluation(ctx, cluster) })
	}
	for range maxRounds {
		// Every policy runs before any prunes, so that an object that one of them requires is kept.
		var evaluated []*planner
		for _, p := range planners {
			if p.hasPendingWork() {
				p.runStep(ctx, p.runEvaluation)
				evaluated = append(evaluated, p)
			}
		}
		for _, removed := range removals {
			removed.planPrunes(ctx, cluster)
		}
		removals = nil
		for _, p := range evaluated {
			p.runStep(ctx, p.pruneStaleEntries)
		}
	}
	for _, run := range unplanned {
		if plan := run.result.Plan; len(plan.Steps)+len(plan.Rejected) == 0 {
			run.result.Plan = nil
		}
	}
	for _, p := range planners {
		p.runStep(ctx, p.finalizePlan)
	}
	for _, p := range planners {
		if p.evaluation != nil {
			p.evaluation.Close()
		}
	}
	r.planOperators(ctx, runs, overlay)
}

// explainNotEnforced returns the reason why the policy never writes, regardless of remediationAction, or "".
func (run *policyRun) explainNotEnforced() string {
	switch {
	case run.policy.isInformOnly():
		return "its remediationAction is InformOnly"
	case run.policy.isDisabled():
		return "its Policy is disabled"
	case run.rejected:
		return "a cluster would reject it"
	}
	return ""
}

// planner is the evaluate.Remediator that plans one policy's writes.
type planner struct {
	*policyRun
	overlay    *overlayStore
	simulator  *remediate.Planner
	evaluation *evaluate.Evaluation
	// rejectedPrunes holds the errors of prunes, which have no finding.
	rejectedPrunes map[Ref]string
	// withheldWrites and withheldPrunes hold the steps that the gate did not allow when they were last planned.
	withheldWrites map[*evaluate.Target]Step
	withheldPrunes []Step
	// pruneNote is the Note of each prune step.
	pruneNote string
	failed    bool
}

func (run *policyRun) newPlanner(overlay *overlayStore) *planner {
	return &planner{policyRun: run, overlay: overlay, rejectedPrunes: map[Ref]string{}, withheldWrites: map[*evaluate.Target]Step{}}
}

func (p *planner) runStep(ctx context.Context, fn func(context.Context) error) {
	if p.failed {
		return
	}
	p.failed = true // remains true after a panic
	p.runWithSlot(ctx, func(ctx context.Context) {
		err := fn(ctx)
		p.failed = err != nil
		if p.failed {
			p.result.setError(Reconcile, fmt.Errorf("planning: %w", err))
		}
	})
	if p.failed {
		p.result.Plan.Note = "The plan is cut short by an error."
	}
}

func (p *planner) hasPendingWork() bool {
	return p.evaluation != nil && p.evaluation.HasPendingChanges()
}

// startEvaluation prepares the evaluation, with the inventory of the installed policy.
func (p *planner) startEvaluation(ctx context.Context, shared *remediate.Cluster) error {
	policy, installed := p.copyWithAction(v1.Enforce), &v1.ConfigurationPolicy{}
	if policy.Spec.PruneObjectBehavior.ShouldPrune() {
		var err error
		installed, err = p.findReplacedPolicy(ctx)
		if err != nil {
			return fmt.Errorf("finding the installed policy to compute its prunable objects: %w", err)
		}
	}
	return p.replaceInstalledPolicy(ctx, shared, installed, policy)
}

// replaceInstalledPolicy prepares the evaluation of policy as an update of installed, which is empty if there is none.
func (p *planner) replaceInstalledPolicy(
	ctx context.Context, shared *remediate.Cluster, installed, policy *v1.ConfigurationPolicy,
) error {
	owner := *policy
	owner.Namespace, owner.UID = cmp.Or(installed.Namespace, policy.Namespace), installed.UID
	related := installed.Status.RelatedObjects
	p.simulator = remediate.NewPlanner(shared, p.overlay, &owner, installed.Status)
	policyGate := p.getGate(&owner.ObjectMeta)
	p.simulator.SetGate(policyGate)
	if installed.Name != "" {
		scanner, err := p.simulator.LoadInventory(ctx, related)
		if err != nil {
			return err
		}
		if scanner != nil {
			installed.Spec.RemediationAction = v1.Inform
			scanCluster := &evaluate.Cluster{Objects: p.newSource(), Keys: p.newSource(), Engine: p.engine}
			e := evaluate.New(scanCluster, installed, evaluate.Options{Remediator: scanner})
			e.Run(ctx, evaluate.RunOptions{})
			e.Close()
		}
	}
	cluster := &evaluate.Cluster{Objects: p.overlay.wrapSource(p.newSource()), Keys: p.keys, Engine: p.engine, Taints: p.taints}
	if p.Live != nil {
		cluster.Server = p.overlay
	}
	p.evaluation = evaluate.New(cluster, policy, evaluate.Options{Remediator: p, Secrets: p.secrets})
	p.evaluation.SetExemptions(policyGate.ExemptionsAt(p.Now))
	return nil
}

// runEvaluation simulates one evaluation of the agent, without pruning.
func (p *planner) runEvaluation(ctx context.Context) error {
	p.evaluation.Run(ctx, evaluate.RunOptions{})
	return nil
}

// pruneStaleEntries simulates the pruning that follows runEvaluation.
func (p *planner) pruneStaleEntries(ctx context.Context) error {
	view := p.overlay.wrapSource(p.newSource()).View(nil)
	defer view.Close()
	var readErr error
	p.withheldPrunes = nil
	for _, result := range p.simulator.PruneStaleEntries(ctx, p.evaluation, view) {
		if result.DeleteSent || result.Decision.Result != gate.Allowed {
			p.recordPrune(result)
		} else {
			readErr = cmp.Or(readErr, result.Err)
		}
	}
	return readErr
}

// recordPrune adds result to the plan, as an executed or withheld step or as a rejected prune.
func (p *planner) recordPrune(result *remediate.PruneResult) {
	ref := Ref{result.APIVersion, result.Kind, result.Namespace, result.Name}
	if result.DeleteSent {
		ref.APIVersion = result.Resource.GroupVersion().String()
	}
	if result.Redacted {
		ref.Namespace, ref.Name = "", redact.Placeholder
	}
	switch {
	case result.Decision.Result != gate.Allowed:
		p.withheldPrunes = append(p.withheldPrunes, Step{Action: pruneAction, Ref: ref, Note: p.pruneNote}.withDecision(result.Decision))
	case result.Err == nil:
		step := Step{Action: pruneAction, Ref: ref, Confirmed: p.overlay.canDryRun(result.Resource, result.Key), Note: p.pruneNote}
		p.recordStep(step)
	case result.Redacted:
		p.rejectedPrunes[ref] = "the server rejects its deletion"
	default:
		p.rejectedPrunes[ref] = result.Err.Error()
	}
}

func (run *policyRun) recordStep(step Step) {
	if run.Live != nil && !step.Confirmed {
		step.Note = strings.TrimPrefix(step.Note+"; not confirmed: it depends on an earlier step", "; ")
	}
	run.result.Plan.Steps = append(run.result.Plan.Steps, step)
	run.Progress.Planned.Add(1)
}

// appendUnexecuted adds the withheld steps and the rejected prunes to the plan.
func (p *planner) appendUnexecuted() {
	p.result.Plan.appendWithheld(slices.AppendSeq(p.withheldPrunes, maps.Values(p.withheldWrites)))
	for _, ref := range slices.SortedFunc(maps.Keys(p.rejectedPrunes), func(a, b Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		p.result.Plan.Rejected = append(p.result.Plan.Rejected, Rejection{ref, p.rejectedPrunes[ref]})
	}
}

// finalizePlan adds the rejected writes and the remaining violation.
func (p *planner) finalizePlan(ctx context.Context) error {
	plan := p.result.Plan
	if p.hasPendingWork() {
		plan.Note = fmt.Sprintf("The plan is cut short: after %d rounds each write still leads to another.", maxRounds)
	}
	p.appendUnexecuted()
	for _, template := range p.evaluation.Templates() {
		for result := range template.Results() {
			if err := result.Err(); err != nil && result.State() != evaluate.Exempt {
				reason := template.CollectSecrets(result.Finding).RedactText(err.Error())
				plan.Rejected = append(plan.Rejected, Rejection{newRef(template, result.Finding), reason})
			}
		}
	}
	slices.SortFunc(plan.Rejected, func(a, b Rejection) int { return cmp.Compare(a.String(), b.String()) })
	status, messages := p.buildStatus(ctx, p.evaluation, p.simulator.GetDeletionStatus(), func(*evaluate.Finding) string { return "" })
	if status.Compliant != v1.Compliant {
		plan.Remaining = messages[len(messages)-1]
	}
	return nil
}
