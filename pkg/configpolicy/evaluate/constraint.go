package evaluate

import (
	"context"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// Constraint is what a template requires of any object, including one that does not exist yet.
// It is comparable, and two values are equal until the template's inputs change.
type Constraint struct {
	Resource objects.Resource
	// PerObject means that the definition is rendered for each object. The other fields are then unset.
	PerObject  bool
	Definition *compare.Definition
	Schema     *compare.Schema
	// Key is the name and namespace in the definition; either may be empty.
	Key objects.Key
	// Namespaces is set if the policy's namespaceSelector applies.
	Namespaces *v1.NamespaceSelector
	// ReadSecrets means that rendering the definition read a secret. BuiltFromSecrets means
	// that the template's source text is the output of such a rendering.
	ReadSecrets, BuiltFromSecrets bool
	// Circular means that the Go templates look up an object that the constraint applies to, so a write can change the constraint.
	Circular bool
}

// BuildConstraint returns the template's constraint. Call it after Run. An empty set of selected namespaces is not an error.
// isExempt identifies the namespaces whose objects are ignored for Constraint.Circular.
func (t *Template) BuildConstraint(ctx context.Context, isExempt func(namespace string) bool) (Constraint, *EvaluationError) {
	constraint, selection := Constraint{Resource: t.Resource}, t.evaluation.namespaces
	if t.goTemplate != nil && t.definitionErr == nil {
		dependencies := t.goTemplate.Dependencies()
		if dependencies.Object || dependencies.Name || dependencies.Namespace || dependencies.Skip {
			return Constraint{PerObject: true}, nil
		}
	}
	switch evalErr := t.resolveErr; {
	case evalErr != nil && (evalErr.Reason != NoNamespace || selection.spec.IsEmpty()):
		return constraint, evalErr
	case t.parseErr != nil:
		return constraint, t.parseErr
	}
	r := t.sharedRender.get(ctx, t, render.Target{}, nil)
	if r.evalErr != nil {
		return constraint, r.evalErr
	}
	constraint.Definition, constraint.Key = r.definition, r.key
	constraint.ReadSecrets, constraint.BuiltFromSecrets = r.secrets.IsSensitive(), t.secrets.IsSensitive()
	switch {
	case !t.Resource.Namespaced:
		constraint.Key.Namespace = ""
	case t.namespace == "" && !selection.spec.IsEmpty():
		constraint.Namespaces = &selection.spec
	case r.key.Namespace == "":
		return constraint, &EvaluationError{Reason: NoRenderedNamespace}
	}
	constraint.Circular = t.recordedLookups.overlapsConstraint(constraint, isExempt) ||
		t.evaluation.source.recordedLookups.overlapsConstraint(constraint, isExempt)
	var err error
	constraint.Schema = compare.GetBuiltinSchema(t.Resource.GroupVersionKind)
	if constraint.Schema == nil {
		constraint.Schema, err = t.loadCustomSchema(ctx)
		if err != nil {
			return constraint, &EvaluationError{DiscoveryFailed, err}
		}
	}
	return constraint, nil
}
