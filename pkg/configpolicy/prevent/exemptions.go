package prevent

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	registration "k8s.io/api/admissionregistration/v1"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
)

// maxExemptionBytes keeps the match condition of the exempt objects within the server's CEL size and cost limits.
const maxExemptionBytes = 64 << 10

var errTooManyExemptions = errors.New("its PolicyExemptions have too many object patterns for an admission policy")

// SetGate applies the exemptions and windows of g at now. If they affect the installed objects, IsDue becomes true.
func (r *PolicyReconciler) SetGate(g *gate.Gate, now time.Time) {
	exemptions, allowsManualChanges := g.ExemptionsAt(now), g.AllowsManualChanges(now)
	if allowsManualChanges != r.allowsManualChanges || !exemptions.Equal(r.exemptions) {
		r.exemptions, r.allowsManualChanges = exemptions, allowsManualChanges
		r.needsInstall.Store(true)
	}
}

// selectAction returns the action of the policy's bindings.
func (r *PolicyReconciler) selectAction() v1.PreventAction {
	spec := &r.policy.Spec
	if spec.Prevent == v1.PreventDeny && (!spec.RemediationAction.IsEnforce() || r.allowsManualChanges) {
		return v1.PreventWarn
	}
	return spec.Prevent
}

// withExemptions returns p with a translation that does not match the exempt objects.
func (p *templatePlan) withExemptions(exemptions gate.ExemptionSet) *templatePlan {
	if p.translation == nil {
		return p
	}
	condition := buildExemptionCondition(p.constraint, exemptions.ListPatterns(p.constraint.Resource.Group, p.constraint.Resource.Kind))
	switch {
	case condition == "":
		return p
	case len(condition) > maxExemptionBytes:
		return p.withoutTranslation(v1.PreventionUnsupported, errTooManyExemptions.Error())
	}
	plan, translation := *p, *p.translation
	translation.Spec.MatchConditions = append(slices.Clip(translation.Spec.MatchConditions),
		registration.MatchCondition{Name: "object-not-exempt", Expression: condition})
	plan.translation = &translation
	return &plan
}

// buildExemptionCondition returns CEL that is false for the objects that patterns match, or "" if constraint covers none of them.
func buildExemptionCondition(constraint evaluate.Constraint, patterns []gate.Object) string {
	matches := func(pattern, value string) bool {
		matched, _ := path.Match(pattern, value) // The gate has checked the syntax.
		return matched
	}
	key, isNamespaced := constraint.Key, constraint.Resource.Namespaced
	var globs []string
	for _, pattern := range patterns {
		coversNamespace := isNamespaced && key.Namespace == "" || matches(pattern.Namespace, key.Namespace)
		switch {
		case !coversNamespace || key.Name != "" && !matches(pattern.Name, key.Name):
		case isNamespaced:
			globs = append(globs, pattern.Namespace+"/"+pattern.Name)
		default:
			globs = append(globs, pattern.Name)
		}
	}
	switch {
	case len(globs) == 0:
		return ""
	case isNamespaced:
		return "!" + buildGlobCondition(`(request.namespace + "/" + `+subjectName+")", globs)
	}
	return "!" + buildGlobCondition(subjectName, globs)
}

// updateRetainedBinding sets the action of a binding whose template cannot be evaluated, and returns the resulting action.
// Its admission policy may lack an active exemption, so it must not deny while the policy has any.
func (r *PolicyReconciler) updateRetainedBinding(ctx context.Context, name string, stored v1.PreventAction) (v1.PreventAction, error) {
	action := r.selectAction()
	if action == v1.PreventDeny && !r.exemptions.IsEmpty() {
		action = v1.PreventWarn
	}
	if action == stored {
		return stored, nil
	}
	binding := new(admission.Binding)
	if err := r.applyObject(ctx, admission.Bindings, name, binding, &binding.Spec, buildBindingSpec(name, action)); err != nil {
		return stored, err
	}
	return action, nil
}

// updateRetainedBindings calls updateRetainedBinding for each retained entry of status, and reports whether all calls succeeded.
func (r *PolicyReconciler) updateRetainedBindings(ctx context.Context, status []v1.PreventionStatus) bool {
	succeeded := true
	for i := range status {
		entry := &status[i]
		if entry.Action != "" && (r.partial || r.plans[entry.Template].unknown) {
			var err error
			entry.Action, err = r.updateRetainedBinding(ctx, entry.Name, entry.Action)
			succeeded = succeeded && err == nil
		}
	}
	return succeeded
}
