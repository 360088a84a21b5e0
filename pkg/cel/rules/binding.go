package rules

import (
	"context"
	"sync"

	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// policyCache holds the policy of a binding rule, compiled once per generation.
type policyCache struct {
	mu     sync.Mutex
	policy *admission.Policy
}

func (c *policyCache) getOrCompile(object *objects.Object) (*admission.Policy, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.policy == nil || c.policy.UID != object.UID || c.policy.Generation != object.Generation {
		definition, err := admission.DecodeDefinition(object)
		if err != nil {
			return nil, err
		}
		c.policy = admission.Compile(definition)
	}
	return c.policy, nil
}

// resolvedBinding is a binding and its policy, or the error that makes them unusable.
type resolvedBinding struct {
	binding      *admission.Binding
	policy       *admission.Policy
	errorMessage string
}

func (c *Checker) resolveBinding(ctx context.Context, r *rule) (resolved resolvedBinding, err error) {
	getObject := func(resource objects.Resource, name string) (*objects.Object, error) {
		if _, err := c.evaluator.Reader.Resolve(ctx, resource.GroupVersionKind); apierror.IsUnknownKind(err) {
			return nil, nil
		}
		return c.evaluator.Reader.Get(ctx, resource, objects.Key{Name: name})
	}
	object, err := getObject(admission.Bindings, r.Binding)
	if object == nil {
		return resolvedBinding{errorMessage: "was not found"}, err
	}
	resolved.binding, err = admission.DecodeBinding(object)
	if err != nil {
		return resolvedBinding{errorMessage: "is invalid: " + err.Error()}, nil
	}
	name := resolved.binding.Spec.PolicyName
	object, err = getObject(admission.Policies, name)
	if object == nil {
		return resolvedBinding{errorMessage: "names the policy " + name + ", which was not found"}, err
	}
	resolved.policy, err = r.policyCache.getOrCompile(object)
	if err != nil {
		return resolvedBinding{errorMessage: "names an invalid policy: " + err.Error()}, nil
	}
	return resolved, nil
}

func (c *Checker) checkBinding(ctx context.Context, r *rule, subject admission.Subject) (failures []Failure, err error) {
	cached, _ := c.bindings.Load(r)
	resolved, isCached := cached.(resolvedBinding)
	if !isCached {
		resolved, err = c.resolveBinding(ctx, r)
		if err != nil {
			return nil, err
		}
		c.bindings.Store(r, resolved)
	}
	var result admission.Result
	if resolved.errorMessage == "" {
		result, err = c.evaluator.Evaluate(ctx, resolved.policy, resolved.binding, subject)
		if err != nil {
			return nil, err
		}
	}
	// An object that could not be evaluated must not be reported as compliant.
	switch {
	case result.SkipReason != "" && !result.Excluded:
		resolved.errorMessage = "was skipped, since " + result.SkipReason
	case result.AssumedNamespace:
		resolved.errorMessage = "needs the object's Namespace, which was not found"
	}
	name := "binding " + r.Binding
	if resolved.errorMessage != "" {
		message := name + " " + resolved.errorMessage
		return []Failure{{Rule: r.index, Message: message, StaticMessage: message, Unevaluated: true}}, nil
	}
	for _, failure := range result.Failures {
		failures = append(failures, Failure{
			Rule: r.index, Message: failure.Message + " (" + name + ")", StaticMessage: failure.StaticMessage + " (" + name + ")",
		})
	}
	return failures, nil
}
