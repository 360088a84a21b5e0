package dryrun

import (
	"cmp"
	"context"
	"slices"
	"strings"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/operatorpolicy"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// planOperators enforces the OperatorPolicies together, until every further write depends on OLM.
func (r *runner) planOperators(ctx context.Context, runs []*policyRun, overlay *overlayStore) {
	var planners []*operatorPlanner
	simulator := &operatorpolicy.Planner{Clock: fixedClock{now: r.Now}}
	gates := map[objects.Key]*gate.Gate{}
	for _, t := range runs {
		if t.operator != nil && t.result.Plan != nil && t.result.Plan.Note == "" {
			gates[objects.Key{Namespace: t.operator.Namespace, Name: t.operator.Name}] = r.getGate(&t.operator.ObjectMeta)
			planners = append(planners, &operatorPlanner{
				policyRun: t, overlay: overlay, simulator: simulator, gates: gates, responses: map[remediate.ID]writeResponse{},
			})
		}
	}
	for _, p := range planners {
		p.runStep(ctx, p.registerPolicy)
	}
	for range maxRounds {
		for _, p := range planners {
			p.runStep(ctx, p.runRound)
		}
		if !slices.ContainsFunc(planners, func(p *operatorPlanner) bool { return p.hasWritten }) {
			break
		}
	}
	for _, p := range planners {
		p.result.Plan.appendWithheld(p.withheld)
	}
}

// operatorPlanner plans one OperatorPolicy's writes.
type operatorPlanner struct {
	*policyRun
	overlay   *overlayStore
	simulator *operatorpolicy.Planner
	compiled  *operatorpolicy.Policy
	// gates holds the gate of every planned OperatorPolicy.
	gates map[objects.Key]*gate.Gate
	// withheld holds the steps that the gate did not allow in the last round.
	withheld []Step
	// responses prevents a later round from repeating a write or a rejection.
	responses map[remediate.ID]writeResponse
	// hasWritten is true if the last round planned a write.
	hasWritten bool
}

type writeResponse struct {
	object *objects.Object
	err    error
}

// runStep passes fn a cluster without dry runs: the server cannot validate an object that only an earlier step creates.
func (p *operatorPlanner) runStep(ctx context.Context, fn func(context.Context, operatorpolicy.Cluster)) {
	p.hasWritten = false
	if p.result.State == Failed {
		return
	}
	p.runWithSlot(ctx, func(ctx context.Context) {
		view := p.overlay.wrapSource(p.newSource()).View(nil)
		defer view.Close()
		fn(ctx, operatorpolicy.Cluster{
			Objects: view, DefaultNamespace: p.OperatorNamespace, Taints: p.taints,
			Gates: func(policy objects.Key) *gate.Gate { return p.gates[policy] },
		})
	})
}

func (p *operatorPlanner) registerPolicy(ctx context.Context, cluster operatorpolicy.Cluster) {
	if p.compiled == nil {
		p.compiled = p.compileOperator(v1.Enforce)
	}
	p.simulator.AddPolicy(ctx, cluster, p.compiled)
}

func (p *operatorPlanner) runRound(ctx context.Context, cluster operatorpolicy.Cluster) {
	p.registerPolicy(ctx, cluster)
	result := p.simulator.Evaluate(ctx, cluster, p.compiled, func(a operatorpolicy.Action) (*objects.Object, error) {
		id := newObjectID(a.Resource, a.Key)
		response, found := p.responses[id]
		if !found {
			response.object, response.err = p.simulateWrite(ctx, a)
			p.responses[id] = response
		}
		return response.object, response.err
	})
	p.withheld = nil
	for _, withheld := range result.Withheld {
		p.withheld = append(p.withheld, p.newStep(withheld.Action).withDecision(withheld.Gate))
	}
	plan := p.result.Plan
	if len(plan.Steps) > 0 {
		plan.Note = "Writes that must wait for OLM, such as approving a new InstallPlan, are not listed."
	}
	// If every step succeeds, the compliance state depends on OLM.
	plan.Remaining = ""
	if result.Status.Compliant != v1.Compliant && (len(plan.Steps) == 0 || len(plan.Rejected) > 0) {
		plan.Remaining = result.Messages[len(result.Messages)-1]
	}
}

func (p *operatorPlanner) newStep(a operatorpolicy.Action) Step {
	secrets, action := p.simulator.Secrets(p.compiled), evaluate.Patch
	switch a.Verb {
	case operatorpolicy.Create:
		action = evaluate.Create
	case operatorpolicy.Delete:
		action = evaluate.Delete
	}
	ref := Ref{a.Resource.GroupVersion().String(), a.Resource.Kind, secrets.RedactName(a.Key.Namespace),
		secrets.RedactName(cmp.Or(a.Key.Name, "(generated name)"))}
	return Step{Action: action.String(), Ref: ref, Confirmed: p.overlay.canDryRun(a.Resource, a.Key)}
}

// simulateWrite adds action a to the plan, as a Step or as a Rejection.
func (p *operatorPlanner) simulateWrite(ctx context.Context, a operatorpolicy.Action) (written *objects.Object, err error) {
	overlay, secrets := p.overlay, p.simulator.Secrets(p.compiled)
	step := p.newStep(a)
	switch a.Verb {
	case operatorpolicy.Create:
		written, err = overlay.Create(ctx, a.Resource, a.Key.Namespace, a.Content, dryRun)
	case operatorpolicy.Delete:
		_, err = overlay.simulateDelete(ctx, a.Resource, a.Live)
	default:
		written, err = overlay.Update(ctx, a.Resource, a.Key, a.Content, dryRun)
		if err == nil && !compare.HasChanged(a.Live.Content(), written.Content()) {
			return written, nil // Server-side defaulting removes the difference.
		}
		if p.ShowSecrets || !secrets.IsSensitive() && p.taints.Flags(taint.ID{Kind: a.Resource.GroupKind(), Key: a.Key}) == 0 {
			step.Diff = strings.TrimRight(compare.Diff(a.Key.Namespace, a.Key.Name, a.Live.Content(), a.Content), " \n")
		}
	}
	if err != nil {
		p.result.Plan.Rejected = append(p.result.Plan.Rejected, Rejection{step.Ref, secrets.RedactText(err.Error())})
		return nil, err
	}
	key := a.Key
	if written != nil {
		key = written.Key
	}
	p.hasWritten = true
	p.recordStep(step)
	return overlay.recordWrite(a.Resource, key, nil, written, a.Verb == operatorpolicy.Create), nil
}
