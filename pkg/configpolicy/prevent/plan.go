package prevent

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/cel/rules"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// templatePlan is the desired admission policy of one template.
type templatePlan struct {
	template   *evaluate.Template
	constraint evaluate.Constraint
	// translation is nil if nothing should be installed.
	translation *Translation
	// unknown means that the template could not be evaluated, so the objects installed for this generation are kept.
	unknown bool
	state   v1.PreventionState
	message string
	checker *rules.Checker
}

func newUnknownPlan(message string) *templatePlan {
	return &templatePlan{unknown: true, state: v1.PreventionError, message: message}
}

// planTemplate translates t unless previous is still valid, and verifies the result against the objects just evaluated.
func planTemplate(ctx context.Context, previous *templatePlan, t *evaluate.Template, policy string, exemptions Exemptions) *templatePlan {
	constraint, evaluationErr := t.BuildConstraint(ctx, exemptions.exemptsNamespace)
	if evaluationErr != nil {
		return newUnknownPlan("the object template could not be evaluated")
	}
	if previous != nil && previous.template == t && previous.constraint == constraint {
		return previous.verifyTranslation(ctx, slices.Values(t.LatestResults()))
	}

	p := &templatePlan{template: t, constraint: constraint, state: v1.PreventionActive}
	var err error
	p.translation, err = Translate(policy, t.Spec, constraint, exemptions)
	if err != nil {
		return p.withoutTranslation(v1.PreventionUnsupported, err.Error())
	}
	if unchecked := p.translation.Unchecked; len(unchecked) > 0 {
		p.state, p.message = v1.PreventionPartial, "not checked: "+strings.Join(unchecked, ", ")
	}
	if len(p.translation.checks) == 0 {
		return p
	}
	validations := make([]v1.Validation, len(p.translation.checks))
	for i, c := range p.translation.checks {
		validations[i].Expression = c.expression
	}
	set, err := rules.Compile(validations, false)
	if err != nil {
		// The compiler's error would quote the definition.
		return p.withoutTranslation(v1.PreventionError, "the definition is nested too deeply for CEL")
	}
	p.checker = set.NewChecker(objects.NewSnapshot(nil, nil))
	return p.verifyTranslation(ctx, t.Results())
}

func (p *templatePlan) withoutTranslation(state v1.PreventionState, message string) *templatePlan {
	return &templatePlan{template: p.template, constraint: p.constraint, state: state, message: message}
}

// verifyTranslation drops the translation if it would deny an object that the audit accepts, as when the server normalizes a value.
func (p *templatePlan) verifyTranslation(ctx context.Context, results iter.Seq[*evaluate.Result]) *templatePlan {
	if p.checker == nil {
		return p
	}
	for result := range results {
		isAccepted := result.State().IsCompliant() && result.State() != evaluate.Exempt
		if !isAccepted || result.Current() == nil || result.Definition != p.constraint.Definition {
			continue
		}
		failures, _ := p.checker.Check(ctx, admission.Subject{Content: result.Current().Content()}) // Checks read nothing else.
		for _, failure := range failures {
			if !failure.Unevaluated {
				return p.withoutTranslation(v1.PreventionError,
					fmt.Sprintf("withheld: the check of %s would refuse %s, which is compliant",
						p.translation.checks[failure.Rule].path, p.template.RedactKey(result.Finding, result.Key)))
			}
		}
	}
	return p
}
