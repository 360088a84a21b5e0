package operatorpolicy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// GateSource returns the current Gate of a policy. A nil GateSource has no windows or exemptions.
type GateSource func(policy objects.Key) *gate.Gate

func (s GateSource) get(policy objects.Key) *gate.Gate {
	if s == nil {
		return nil
	}
	return s(policy)
}

// Decide returns whether policy may send action at now. An InstallPlan also upgrades
// the operators of action.ApprovingPolicies, so their gates must allow its approval too.
func (s GateSource) Decide(policy objects.Key, action Action, now time.Time) gate.Decision {
	request := gate.Request{Object: gate.NewObject(action.Resource, action.Key)}
	decision := s.get(policy).Decide(request, now)
	for _, approver := range action.ApprovingPolicies {
		if decision.Result == gate.Allowed {
			decision = s.get(approver.Policy).Decide(request, now)
		}
	}
	return decision
}

// WithheldAction is a write that the gate does not allow.
type WithheldAction struct {
	Action
	Gate gate.Decision
}

// CountDeferred returns the number of writes that a window defers.
func (d *Decision) CountDeferred() (count int) {
	for _, action := range d.withheld {
		if action.Gate.Result == gate.Deferred {
			count++
		}
	}
	return count
}

// formatDeferral returns the end of the compliance message, which is empty unless a write is deferred.
func (d *Decision) formatDeferral() string {
	index := slices.IndexFunc(d.withheld, func(action WithheldAction) bool { return action.Gate.Result == gate.Deferred })
	if index < 0 {
		return ""
	}
	return "; " + d.withheld[index].Gate.Deferral.String()
}

// CountExempt returns the number of related objects in status that would be violations without their exemptions.
func CountExempt(status *v1beta1.OperatorPolicyStatus) (count int) {
	for _, related := range status.RelatedObjects {
		if related.Reason == gate.ExemptReason {
			count++
		}
	}
	return count
}

func (e *evaluator) newPolicyKey() objects.Key {
	return objects.Key{Namespace: e.policy.Namespace, Name: e.policy.Name}
}

func (e *evaluator) findExemption(object gate.Object) *gate.Exemption {
	return e.observed.gates.get(e.newPolicyKey()).FindExemption(object, e.now)
}

func (e *evaluator) isExempt(kind objects.Resource, key objects.Key) bool {
	return e.findExemption(gate.NewObject(kind, key)) != nil
}

// applyGate removes the actions that the gate does not allow, and makes the violations of exempt objects compliant.
func (e *evaluator) applyGate() {
	// exemptCreate is the decision for a create that later creates depend on: a Subscription needs its namespace and OperatorGroup.
	var exemptCreate gate.Decision
	for n := range e.findings {
		f := &e.findings[n]
		decisions := make([]gate.Decision, len(f.actions))
		for i, action := range f.actions {
			decisions[i] = e.observed.gates.Decide(e.newPolicyKey(), action, e.now)
			if action.Verb == Create && decisions[i].Result == gate.Exempt {
				exemptCreate = decisions[i]
			}
		}
		var allowed []Action
		for i, action := range f.actions {
			if action.Verb == Create && exemptCreate.Result == gate.Exempt {
				decisions[i] = exemptCreate
			}
			if decisions[i].Result == gate.Allowed {
				allowed = append(allowed, action)
			} else {
				e.withheld = append(e.withheld, WithheldAction{action, decisions[i]})
			}
		}
		e.applyExemptions(f)
		if len(allowed) < len(f.actions) {
			// afterActions requires every response. The watch events of the allowed writes cause another evaluation.
			unchanged := *f
			*f = f.withActions(func([]*objects.Object) finding { return unchanged }, allowed...)
		}
	}
}

// applyExemptions makes the exempt related objects of f compliant, and its condition too if no other violation remains.
func (e *evaluator) applyExemptions(f *finding) {
	var phrases []string
	hasViolation := false
	for n := range f.related {
		related := &f.related[n]
		if related.Compliant != string(v1.NonCompliant) {
			continue
		}
		reference := related.Object
		object := gate.Object{
			Group: schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).Group, Kind: reference.Kind,
			Namespace: reference.Metadata.Namespace, Name: reference.Metadata.Name,
		}
		if object.Name == unknownName {
			object.Name = ""
		}
		exemption := e.findExemption(object)
		if exemption == nil {
			hasViolation = true
			continue
		}
		related.Compliant, related.Reason = string(v1.Compliant), gate.ExemptReason
		phrases = append(phrases, exemption.String())
	}
	if len(phrases) == 0 {
		return
	}
	slices.Sort(phrases)
	f.condition.Message += " (" + joinWithCommas(slices.Compact(phrases)) + ")"
	if !hasViolation {
		f.condition.Status, f.condition.Reason = getConditionStatus(f.condition.Type, true), f.kind+"Exempt"
	}
}
