// Package admission evaluates ValidatingAdmissionPolicies against stored objects, with the API server's compiler,
// matcher and dispatcher. Unlike the server, it returns every failure.
package admission

import (
	"errors"
	"fmt"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// The API resources of policies and bindings, as served by Kubernetes 1.30 and later.
var (
	Policies = objects.NewResource("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", false)
	Bindings = objects.NewResource("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding",
		"validatingadmissionpolicybindings", false)
)

type (
	// Definition is an uncompiled policy.
	Definition = registration.ValidatingAdmissionPolicy
	// Binding activates a policy.
	Binding = registration.ValidatingAdmissionPolicyBinding
)

// Policy is a compiled Definition. It is safe for concurrent use.
type Policy struct {
	*Definition
	validator validating.Validator
	variables sets.Set[string]
}

// Compile compiles definition, which must have the server's defaults. As on the server, an expression that does not
// compile fails when it is evaluated.
func Compile(definition *Definition) *Policy {
	c := compileDefinition(definition, Environment(), environment.StoredExpressions)
	return &Policy{definition, c.validator, FindVariables(c.expressions...)}
}

// Lint returns the compilation errors for which an API server of version server would reject definition. server may be nil.
func Lint(definition *Definition, server *version.Version) error {
	env := Environment()
	if server != nil {
		env = environment.MustBaseEnvSet(version.MajorMinor(server.Major(), server.Minor()-1))
	}
	return errors.Join(compileDefinition(definition, env, environment.NewExpressions).errs...)
}

type compilation struct {
	validator   validating.Validator
	expressions []string
	errs        []error
}

func compileDefinition(definition *Definition, env *environment.EnvSet, mode environment.Type) (c compilation) {
	spec := &definition.Spec
	compiler, err := cel.NewCompositedCompiler(env)
	if err != nil {
		return compilation{validator: validating.NewValidator(nil, nil, nil, nil, spec.FailurePolicy, err), errs: []error{err}}
	}
	declared := cel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil, HasAuthorizer: true}
	for _, variable := range spec.Variables {
		c.expressions = append(c.expressions, variable.Expression)
		result := compiler.CompileAndStoreVariable(&validating.Variable{Name: variable.Name, Expression: variable.Expression}, declared,
			mode)
		if result.Error != nil {
			c.errs = append(c.errs, fmt.Errorf("spec.variables: %w", result.Error))
		}
	}
	compileList := func(
		field string, expressions []cel.ExpressionAccessor, declared cel.OptionalVariableDeclarations,
	) cel.ConditionEvaluator {
		for _, expression := range expressions {
			if expression != nil {
				c.expressions = append(c.expressions, expression.GetExpression())
			}
		}
		evaluator := compiler.ConditionCompiler.CompileCondition(expressions, declared, mode)
		for _, err := range evaluator.CompilationErrors() {
			c.errs = append(c.errs, fmt.Errorf("spec.%s: %w", field, err))
		}
		return limitedEvaluator{evaluator, compiler.CreateContext}
	}

	var conditions, validations, annotations []cel.ExpressionAccessor
	for _, condition := range spec.MatchConditions {
		conditions = append(conditions, new(matchconditions.MatchCondition(condition)))
	}
	messages := make([]cel.ExpressionAccessor, len(spec.Validations))
	for i, v := range spec.Validations {
		validations = append(validations, &validating.ValidationCondition{Expression: v.Expression, Message: v.Message, Reason: v.Reason})
		if v.MessageExpression != "" {
			messages[i] = &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}
		}
	}
	for _, a := range spec.AuditAnnotations {
		annotations = append(annotations, &validating.AuditAnnotationCondition{Key: a.Key, ValueExpression: a.ValueExpression})
	}
	var matcher matchconditions.Matcher
	if len(conditions) > 0 {
		matcher = matchconditions.NewMatcher(compileList("matchConditions", conditions, declared), spec.FailurePolicy, "policy",
			"validate", definition.Name)
	}
	c.validator = validating.NewValidator(
		compileList("validations", validations, declared), matcher, compileList("auditAnnotations", annotations, declared),
		sanitizedMessages{compileList("validations", messages, cel.OptionalVariableDeclarations{HasParams: declared.HasParams})},
		spec.FailurePolicy, nil)
	return c
}

// needsNamespace reports whether the content of the object's Namespace can change the result.
func (p *Policy) needsNamespace(binding *Binding) bool {
	selectsNamespaces := func(m *registration.MatchResources) bool { return m != nil && !selectsAll(m.NamespaceSelector) }
	return p.variables.Has(cel.NamespaceVarName) || selectsNamespaces(p.Spec.MatchConstraints) ||
		selectsNamespaces(binding.Spec.MatchResources)
}

func selectsAll(selector *metav1.LabelSelector) bool {
	return selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}
