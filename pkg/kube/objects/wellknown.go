package objects

import "k8s.io/apimachinery/pkg/runtime/schema"

// Kinds that every cluster serves, so that reading them needs no discovery.
var (
	Namespaces  = NewResource("v1", "Namespace", "namespaces", false)
	Secrets     = NewResource("v1", "Secret", "secrets", true)
	Deployments = NewResource("apps/v1", "Deployment", "deployments", true)
	CRDs        = NewResource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false)
)

// NewResource returns a watchable Resource without discovery.
func NewResource(apiVersion, kind, plural string, namespaced bool) Resource {
	return Resource{GroupVersionKind: schema.FromAPIVersionAndKind(apiVersion, kind), Plural: plural, Namespaced: namespaced,
		Watchable: true}
}
