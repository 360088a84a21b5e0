package evaluate

import (
	"context"
	"errors"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/cel/rules"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
)

// compileRules compiles t.Spec.Validations. Without a name or an objectSelector they apply to every object of the kind.
func (t *Template) compileRules(id objectIdentity) {
	if len(t.Spec.Validations) == 0 {
		return
	}
	var err error
	if t.IsMustNotHave() {
		err = errors.New("validations are not allowed with mustnothave")
	} else {
		t.rules, err = rules.Compile(t.Spec.Validations, t.secrets.IsSensitive())
	}
	if err != nil {
		t.definitionErr = &EvaluationError{InvalidRule, err}
	}
	if id.Name == "" && t.Spec.ObjectSelector == nil {
		t.selector = labels.Everything()
	}
}

// ruleInputs tracks the other objects that a scope's rules read: the namespace, bindings, policies and params.
type ruleInputs struct {
	view    objects.View
	changed atomic.Bool
	checker *rules.Checker
}

func newRuleInputs(s *scope) *ruleInputs {
	t, in := s.template, new(ruleInputs)
	if t.rules == nil {
		return nil
	}
	in.view = t.evaluation.objects.View(func(objects.Change) {
		t.evaluation.markDirty(func() {
			in.changed.Store(true)
			setMember(&t.dirty.scopes, s, true)
		})
	})
	in.checker = t.rules.NewChecker(in.view).WithTaints(t.evaluation.cluster.Taints)
	return in
}

// refresh invalidates all targets of s if an input of their rules has changed.
func (in *ruleInputs) refresh(s *scope) {
	if in != nil && in.changed.Swap(false) {
		in.view.Close()
		in.checker = s.template.rules.NewChecker(in.view).WithTaints(s.template.evaluation.cluster.Taints)
		s.invalidate(false, true)
	}
}

func (in *ruleInputs) close() {
	if in != nil {
		in.view.Close()
	}
}

// applyRules runs after remediation, so that rules validate the written object and cannot cause a write.
func (t *Template) applyRules(ctx context.Context, targets []*Target) {
	if t.rules != nil {
		workerpool.ForEach(ctx, targets, func(target *Target) { target.applyRules(ctx) })
	}
}

func (target *Target) applyRules(ctx context.Context) {
	t, result := target.scope.template, *target.result
	object := result.Current()
	if action := target.PlannedWrite().Action; t.evaluation.options.Remediator == nil && (action == Patch || action == Recreate) {
		object = result.Proposed.Object()
	}
	if object == nil || result.State() == Skipped || result.isStale() {
		return
	}
	result.RuleFailures, result.ruleErr = target.scope.inputs.checker.Check(ctx, admission.Subject{
		Resource: t.Resource, Key: result.Key, Content: object.Content(), Stored: t.evaluation.cluster.Server != nil,
	})
	target.result = &result
}
