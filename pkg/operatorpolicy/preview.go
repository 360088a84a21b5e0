package operatorpolicy

import (
	"context"

	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// PlanResult is the status and the planned actions of one policy.
type PlanResult struct {
	// Status describes the objects before any action. It is redacted.
	Status v1beta1.OperatorPolicyStatus
	// Messages are the redacted compliance messages, oldest first.
	Messages []string
	// Actions are the writes that the agent would send now, in order. There are none for an inform or invalid policy.
	// Writes that depend on OLM's reaction to them are not included.
	Actions []Action
	// Withheld are the writes that the gate does not allow.
	Withheld []WithheldAction
	// Secrets must be redacted from any output of Actions: names with RedactName. If IsSensitive is true, print no content.
	Secrets *redact.Set
}

// Preview evaluates policies once without writing, and returns a PlanResult for each, in order. They are evaluated
// together, as in the agent: they may overlap, and may share an InstallPlan.
//
// cluster.Objects must serve the kinds in Resources, or the policies report that OLM is missing. For files, pass
// Resources to objects.NewSnapshot. Create each policy with Compile, or with NewFailedPolicy if its hub templates
// fail. Its status is ignored, and empty fields have their default values.
func (p *Planner) Preview(ctx context.Context, cluster Cluster, policies ...*Policy) []PlanResult {
	for _, policy := range policies {
		p.AddPolicy(ctx, cluster, policy)
	}
	results := make([]PlanResult, len(policies))
	for n, policy := range policies {
		results[n] = p.Evaluate(ctx, cluster, policy, nil)
	}
	return results
}

// Planner evaluates policies without writing. Calling AddPolicy and Evaluate in place of Preview lets each policy
// read the writes of earlier ones. The zero value is ready to use.
type Planner struct {
	// Clock defaults to the real clock.
	Clock clock.PassiveClock

	claims        ClaimIndex
	desiredStates map[*Policy]*DesiredState
}

// AddPolicy renders policy and registers its claim. Add all policies before evaluating any. Adding a policy again renders it again.
func (p *Planner) AddPolicy(ctx context.Context, cluster Cluster, policy *Policy) {
	if p.desiredStates == nil {
		p.desiredStates = map[*Policy]*DesiredState{}
	}
	p.desiredStates[policy] = policy.Render(ctx, cluster.Objects).ApplyDefaults(ctx, cluster, &v1beta1.OperatorPolicyStatus{})
	p.claims.Update(p.desiredStates[policy])
}

// Evaluate returns the PlanResult of an added policy. perform, if set, is called with the actions that the agent
// would send, some of which are skipped after a failure. The status then describes the objects after them.
func (p *Planner) Evaluate(ctx context.Context, cluster Cluster, policy *Policy,
	perform func(Action) (*objects.Object, error),
) PlanResult {
	if p.Clock == nil {
		p.Clock = clock.RealClock{}
	}
	recorder := StatusRecorder{Status: &v1beta1.OperatorPolicyStatus{}}
	decision := p.desiredStates[policy].Decide(ctx, cluster, &p.claims, recorder.Status, p.Clock.Now())
	result := PlanResult{Actions: decision.Actions(), Withheld: decision.withheld, Secrets: p.Secrets(policy)}
	for _, report := range recorder.Record(decision, perform).Reports {
		result.Messages = append(result.Messages, report.Message)
	}
	result.Status = *recorder.Status
	return result
}

// Secrets returns the sensitive values of an added policy.
func (p *Planner) Secrets(policy *Policy) *redact.Set { return p.desiredStates[policy].secrets }
