package admission

import (
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// request is an operation on an object or on one of its subresources.
type request struct {
	operation   admission.Operation
	subresource string
}

// isEvaluable reports whether the request can be simulated from a stored object.
func (r request) isEvaluable() bool {
	return r.subresource == "" && (r.operation == admission.Create || r.operation == admission.Update)
}

// listRequests lists the requests that the policy might match, evaluable ones first.
func (p *Policy) listRequests() []request {
	subresources := []string{""}
	for _, rule := range p.Spec.MatchConstraints.ResourceRules {
		for _, resource := range rule.Resources {
			if _, sub, _ := strings.Cut(resource, "/"); !slices.Contains(subresources, sub) {
				subresources = append(subresources, sub)
			}
		}
	}
	var requests []request
	for _, sub := range subresources {
		for _, operation := range []admission.Operation{admission.Create, admission.Update, admission.Delete, admission.Connect} {
			requests = append(requests, request{operation, sub})
		}
	}
	return requests
}

// matchesWholeObjects reports whether any rule matches the create or update of a whole object.
func (p *Policy) matchesWholeObjects() bool {
	return slices.ContainsFunc(p.Spec.MatchConstraints.ResourceRules, func(rule registration.NamedRuleWithOperations) bool {
		return (containsOrWildcard(rule.Operations, registration.Create) || containsOrWildcard(rule.Operations, registration.Update)) &&
			slices.ContainsFunc(rule.Resources, func(r string) bool { return !strings.Contains(r, "/") || strings.HasSuffix(r, "/*") })
	})
}

// MatchesResource reports whether any rule names resource, or a subresource of it, in its version.
func (p *Policy) MatchesResource(resource objects.Resource) bool {
	return slices.ContainsFunc(p.Spec.MatchConstraints.ResourceRules, func(rule registration.NamedRuleWithOperations) bool {
		return containsOrWildcard(rule.APIGroups, resource.Group) && containsOrWildcard(rule.APIVersions, resource.Version) &&
			slices.ContainsFunc(rule.Resources, func(r string) bool {
				plural, _, _ := strings.Cut(r, "/")
				return plural == "*" || plural == resource.Plural
			})
	})
}

// MatchesGroupVersion reports whether any rule names groupVersion.
func (p *Policy) MatchesGroupVersion(groupVersion schema.GroupVersion) bool {
	return slices.ContainsFunc(p.Spec.MatchConstraints.ResourceRules, func(rule registration.NamedRuleWithOperations) bool {
		return containsOrWildcard(rule.APIGroups, groupVersion.Group) && containsOrWildcard(rule.APIVersions, groupVersion.Version)
	})
}

func containsOrWildcard[T ~string](list []T, item T) bool {
	return slices.Contains(list, "*") || slices.Contains(list, item)
}

// IsExempt reports whether the API server excludes resource from admission policies.
func IsExempt(resource objects.Resource) bool {
	switch resource.Group {
	case registration.GroupName:
		return strings.Contains(resource.Kind, "AdmissionPolicy")
	case "authentication.k8s.io", "authorization.k8s.io":
		return strings.HasSuffix(resource.Kind, "Review")
	}
	return false
}

func (r request) buildAttributes(resource objects.Resource, content map[string]any, requestUser user.Info) admission.Attributes {
	subject := &unstructured.Unstructured{Object: content}
	var object, old, options runtime.Object
	switch r.operation {
	case admission.Create:
		object = subject
		options = &metav1.CreateOptions{APIVersion: "meta.k8s.io/v1", Kind: "CreateOptions"}
	case admission.Delete:
		old = subject
	default:
		object = subject
		old = subject
		options = &metav1.UpdateOptions{APIVersion: "meta.k8s.io/v1", Kind: "UpdateOptions"}
	}
	namespace := subject.GetNamespace()
	if resource.GroupKind() == objects.Namespaces.GroupKind() {
		namespace = subject.GetName()
	}
	return admission.NewAttributesRecord(object, old, resource.GroupVersionKind, namespace, subject.GetName(),
		resource.GroupVersion().WithResource(resource.Plural), r.subresource, r.operation, options, false, requestUser)
}

// equivalentMapper provides the matcher with the other versions of a kind that a policy or its binding names.
type equivalentMapper struct {
	kind     string
	versions []string
}

func (e equivalentMapper) EquivalentResourcesFor(resource schema.GroupVersionResource, _ string) []schema.GroupVersionResource {
	var resources []schema.GroupVersionResource
	for _, version := range e.versions {
		resources = append(resources, resource.GroupResource().WithVersion(version))
	}
	return resources
}

func (e equivalentMapper) KindFor(resource schema.GroupVersionResource, _ string) schema.GroupVersionKind {
	return resource.GroupVersion().WithKind(e.kind)
}

func findOtherVersions(resource objects.Resource, matches ...*registration.MatchResources) (versions []string) {
	for _, match := range matches {
		if match == nil {
			continue
		}
		for _, rule := range slices.Concat(match.ResourceRules, match.ExcludeResourceRules) {
			for _, version := range rule.APIVersions {
				if containsOrWildcard(rule.APIGroups, resource.Group) && version != "*" && version != resource.Version &&
					!slices.Contains(versions, version) {
					versions = append(versions, version)
				}
			}
		}
	}
	return versions
}
