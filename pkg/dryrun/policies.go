// Package dryrun evaluates policies from files with the agent's own evaluator, and changes nothing.
package dryrun

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	configurationPolicy = "ConfigurationPolicy"
	operatorPolicy      = "OperatorPolicy"
)

// Policy is one policy of a file: a document, or a template of a Policy.
type Policy struct {
	manifests.Position
	Object *objects.Object
	// Parent is the Policy that contains it, if any.
	Parent *objects.Object
}

// CollectPolicies returns the policies in documents, and ignores other objects.
func CollectPolicies(documents []manifests.Document) (policies []Policy, errs []*manifests.Error) {
	for _, d := range documents {
		kind := d.Object.GroupVersionKind()
		switch {
		case kind.Group == v1.GroupVersion.Group && kind.Kind == "Policy":
			templates := d.Object.Field("spec.policy-templates")
			if !templates.IsArray() {
				errs = append(errs, &manifests.Error{Position: d.Position,
					Err: errors.New("the Policy has no list in spec.policy-templates")})
				continue
			}
			parsedTemplates, unique := templatesync.ParseTemplates(d.Object)
			if !unique {
				errs = append(errs, &manifests.Error{Position: d.Position, Err: errors.New(parsedTemplates[0].ValidationError)})
			}
			for i, template := range templates.Array() {
				o, err := objects.Parse(schema.GroupVersionKind{}, []byte(template.Get("objectDefinition").Raw))
				if err != nil || o.GroupVersionKind().Kind == "" {
					errs = append(errs, &manifests.Error{Position: d.Position,
						Err: fmt.Errorf("the policy template at index %d has no objectDefinition with a kind", i)})
					continue
				}
				if unique && parsedTemplates[i].ValidationError != "" {
					errs = append(errs, &manifests.Error{Position: d.Position, Err: errors.New(parsedTemplates[i].ValidationError)})
				}
				policies = append(policies, Policy{d.Position, o, d.Object})
			}
		case slices.Contains([]string{"PlacementBinding", "PolicySet", "PolicyAutomation", "PolicyGenerator"}, kind.Kind):
		case isControl(d.Object):
		case kind.Group == v1.GroupVersion.Group, kind.Kind == configurationPolicy, kind.Kind == operatorPolicy,
			d.Object.Field("spec.policy-templates").Exists():
			policies = append(policies, Policy{Position: d.Position, Object: d.Object})
		}
	}
	return policies, errs
}

func (p Policy) kind() string { return p.Object.Field("kind").Str }

// IsSupported reports whether the agent evaluates the policy's kind.
func (p Policy) IsSupported() bool {
	return p.kind() == configurationPolicy || p.kind() == operatorPolicy
}

// hasUnknownKind reports whether no other controller handles an unsupported policy either, which makes it an error.
func (p Policy) hasUnknownKind() bool {
	inPolicyGroup := p.Object.GroupVersionKind().Group == v1.GroupVersion.Group
	isOtherControllerKind := slices.Contains([]string{"CertificatePolicy", "IamPolicy"}, p.kind())
	return !isOtherControllerKind && (inPolicyGroup || p.Parent == nil)
}

// isInformOnly reports whether the policy's remediationAction prevents its parent from enforcing it.
func (p Policy) isInformOnly() bool {
	return p.Parent != nil && templatesync.IsInformOnly(p.Object.Field("spec.remediationAction").Str)
}

// resolveActionOverride returns the remediationAction that the sync command would set on the policy, or "" if there is none.
func (p Policy) resolveActionOverride() string {
	if p.Parent == nil {
		return ""
	}
	return templatesync.ResolveActionOverride(p.Parent.Field("spec.remediationAction").Str, p.Object.Field("spec.remediationAction").Str)
}

func (p Policy) isDisabled() bool { return p.Parent != nil && p.Parent.Field("spec.disabled").Bool() }

// resolveNamespace returns the namespace that the policy would have on the managed cluster.
func (p Policy) resolveNamespace(clusterName string) string {
	if p.Parent != nil {
		return cmp.Or(clusterName, p.Object.Namespace, p.Parent.Namespace, "default")
	}
	return cmp.Or(p.Object.Namespace, clusterName, "default")
}
