// Package rules evaluates the validations of an object template: CEL expressions, with the API server's compiler and
// limits, and existing admission policies.
package rules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// MaxRules is the maximum number of rules in a Set.
const MaxRules = 500

var getCompiler = sync.OnceValue(func() cel.ConditionCompiler { return cel.NewConditionCompiler(admission.Environment()) })

// Set is a compiled list of rules. It is safe for concurrent use.
type Set struct{ rules []*rule }

type rule struct {
	v1.Validation
	index              int
	condition, message cel.ConditionEvaluator
	readsNamespace     bool
	containsSecret     bool
	policyCache        policyCache
}

// Failure is a rule that an object does not pass.
type Failure struct {
	Rule int
	// Message may contain data from the object. StaticMessage does not.
	Message, StaticMessage string
	// Unevaluated means that the rule returned an error rather than false.
	Unevaluated bool
}

// Compile compiles validations, and reports every invalid one in its error. If containsSecret is set, no message
// quotes an expression, because redaction would not recognize the fragments that errors contain.
func Compile(validations []v1.Validation, containsSecret bool) (*Set, error) {
	if len(validations) > MaxRules {
		return nil, fmt.Errorf("there are %d validations, and the limit is %d", len(validations), MaxRules)
	}
	set := new(Set)
	var messages []string
	for i, validation := range validations {
		r := &rule{Validation: validation, index: i, containsSecret: containsSecret}
		if err := r.compile(); err != nil {
			messages = append(messages, fmt.Sprintf("%s: %v", r, err))
		}
		set.rules = append(set.rules, r)
	}
	if len(messages) > 0 {
		return nil, errors.New(strings.Join(messages, "; "))
	}
	return set, nil
}

func (r *rule) String() string {
	if r.Expression == "" || r.containsSecret {
		return fmt.Sprintf("validations[%d]", r.index)
	}
	return fmt.Sprintf("validations[%d] `%.200s`", r.index, strings.Join(strings.Fields(r.Expression), " "))
}

func (r *rule) compile() error {
	switch {
	case (r.Expression == "") == (r.Binding == ""):
		return errors.New("exactly one of expression and binding is required")
	case r.Binding != "" && r.Message+r.MessageExpression != "":
		return errors.New("a binding has its own messages")
	case r.Binding != "":
		return nil
	}
	variables := admission.FindVariables(r.Expression, r.MessageExpression)
	for _, name := range []string{cel.OldObjectVarName, cel.RequestVarName, cel.ParamsVarName, cel.AuthorizerVarName} {
		if variables.Has(name) {
			return fmt.Errorf("%s is not available, since an audit has no request", name)
		}
	}
	r.readsNamespace = variables.Has(cel.NamespaceVarName)
	var err error
	r.condition, err = r.compileExpression(&validating.ValidationCondition{Expression: r.Expression})
	if err != nil || r.MessageExpression == "" {
		return err
	}
	r.message, err = r.compileExpression(&validating.MessageExpressionCondition{MessageExpression: r.MessageExpression})
	if err != nil {
		return fmt.Errorf("messageExpression: %w", err)
	}
	return nil
}

func (r *rule) compileExpression(expression cel.ExpressionAccessor) (cel.ConditionEvaluator, error) {
	compiled := getCompiler().CompileCondition([]cel.ExpressionAccessor{expression}, cel.OptionalVariableDeclarations{},
		environment.StoredExpressions)
	if errs := compiled.CompilationErrors(); len(errs) > 0 {
		if r.containsSecret {
			return nil, errors.New("compilation failed: " + admission.RedactedCause)
		}
		// The lines after the first repeat the expression.
		firstLine, _, _ := strings.Cut(errs[0].Error(), "\n")
		return nil, errors.New(firstLine)
	}
	return admission.LimitMemory(compiled), nil
}

// Checker evaluates a Set. It caches the namespaces, bindings, policies and params that it reads, so it must be
// replaced when any of them changes. It is safe for concurrent use.
type Checker struct {
	set       *Set
	evaluator admission.Evaluator
	bindings  sync.Map
}

// NewChecker returns a Checker that reads namespaces, bindings, policies and params from reader when a rule needs them.
func (s *Set) NewChecker(reader objects.Reader) *Checker {
	return &Checker{set: s, evaluator: admission.Evaluator{Reader: reader}}
}

// WithTaints makes c use the static message of a rule that reads a param or a Namespace in taints. It returns c.
func (c *Checker) WithTaints(taints *taint.Registry) *Checker {
	c.evaluator.Taints = taints
	return c
}

// Check returns the failed rules in order. It returns an error if a read fails.
func (c *Checker) Check(ctx context.Context, subject admission.Subject) (failures []Failure, err error) {
	objectEvaluation := evaluation{budget: celconfig.RuntimeCELCostBudget}
	objectEvaluation.attributes.VersionedObject.Set(&unstructured.Unstructured{Object: subject.Content})
	for _, r := range c.set.rules {
		if r.Binding != "" {
			bindingFailures, err := c.checkBinding(ctx, r, subject)
			if err != nil {
				return nil, fmt.Errorf("evaluating the binding %s: %w", r.Binding, err)
			}
			failures = append(failures, bindingFailures...)
			continue
		}
		if name := subject.Key.Namespace; r.readsNamespace && name != "" && objectEvaluation.namespace == nil {
			namespace, err := c.evaluator.GetNamespace(ctx, name)
			if err != nil {
				return nil, err
			}
			objectEvaluation.namespace = cel.CreateNamespaceObject(namespace)
			if namespace == nil {
				failures = append(failures, r.newEvaluationFailure("its Namespace was not found", "its Namespace was not found"))
				continue
			}
		}
		if failure, failed := objectEvaluation.checkRule(ctx, r); failed {
			if r.readsNamespace && c.evaluator.IsNamespaceTainted(subject.Key.Namespace) {
				failure.Message = failure.StaticMessage
			}
			failures = append(failures, failure)
		}
	}
	return failures, nil
}

// evaluation is the state of checking one object. Its rules share the server's cost budget, but run one at a time so
// that the rule that exhausts it can be identified.
type evaluation struct {
	attributes apiadmission.VersionedAttributes
	namespace  *corev1.Namespace
	budget     int64
}

func (e *evaluation) evaluateExpression(ctx context.Context, expression cel.ConditionEvaluator) cel.EvaluationResult {
	if e.budget < 0 {
		return cel.EvaluationResult{Error: errors.New("not run after running out of cost budget")}
	}
	results, remaining, err := expression.ForInput(ctx, &e.attributes, nil, cel.OptionalVariableBindings{}, e.namespace, e.budget)
	e.budget = remaining
	if err != nil {
		return cel.EvaluationResult{Error: err}
	}
	return results[0]
}

func (e *evaluation) checkRule(ctx context.Context, r *rule) (failure Failure, failed bool) {
	result := e.evaluateExpression(ctx, r.condition)
	if result.Error != nil {
		cause := strings.TrimPrefix(result.Error.Error(), "expression '"+r.Expression+"' resulted in error: ")
		if r.containsSecret {
			cause = admission.RedactCause("", cause)
			return r.newEvaluationFailure(cause, cause), true
		}
		return r.newEvaluationFailure(cause, admission.RedactCause(r.Expression, cause)), true
	}
	if result.EvalResult.Value() == true {
		return failure, false
	}
	quoted := r.Expression
	if r.containsSecret {
		quoted = r.String()
	}
	failure = Failure{Rule: r.index, StaticMessage: admission.BuildStaticMessage(quoted, r.Message)}
	if r.message != nil {
		failure.Message = admission.ExtractMessage(e.evaluateExpression(ctx, r.message))
	}
	failure.Message = cmp.Or(failure.Message, failure.StaticMessage)
	return failure, true
}

func (r *rule) newEvaluationFailure(cause, publicCause string) Failure {
	subject := r.String() + " could not be evaluated: "
	if r.Message != "" {
		subject = strings.TrimSpace(r.Message) + ": " + subject
	}
	return Failure{Rule: r.index, Message: subject + cause, StaticMessage: subject + publicCause, Unevaluated: true}
}
