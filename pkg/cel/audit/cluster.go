package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Cluster is a live cluster to scan. Nothing is written to it.
type Cluster struct {
	// Resources holds each kind in every version, the preferred one first.
	Resources []objects.Resource

	store         *objects.Store
	reader        objects.Reader
	version       *version.Version
	typeChecker   validating.TypeChecker
	accessReviews authorizationclient.SubjectAccessReviewInterface
	// listable excludes kinds without the list verb, such as SubjectAccessReview.
	listable     sets.Set[schema.GroupVersionKind]
	undiscovered []schema.GroupVersion
}

// Connect discovers the resources that the cluster serves. The result is usable until ctx is canceled.
func Connect(ctx context.Context, config *rest.Config) (*Cluster, error) {
	discoveryClient, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	info, err := discoveryClient.ServerVersion()
	if err != nil {
		return nil, err
	}
	c := &Cluster{listable: sets.New[schema.GroupVersionKind]()}
	c.version, err = version.ParseGeneric(info.GitVersion)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(discoveryClient)
	_, lists, err := cached.ServerGroupsAndResources()
	failedGroups, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, err
	}
	c.undiscovered = slices.Collect(maps.Keys(failedGroups))
	for _, served := range objects.ParseDiscovery(lists...) {
		c.Resources = append(c.Resources, served.Resource)
		if slices.Contains(served.Verbs, "list") {
			c.listable.Insert(served.GroupVersionKind)
		}
	}
	c.typeChecker = validating.TypeChecker{
		SchemaResolver: &resolver.ClientDiscoveryResolver{Discovery: cached},
		RestMapper:     restmapper.NewDeferredDiscoveryRESTMapper(cached),
	}
	authorization, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c.store, err = objects.NewStore(ctx, config)
	if err != nil {
		return nil, err
	}
	c.accessReviews = authorization.SubjectAccessReviews()
	c.reader = c.store.View(func(objects.Change) {})
	return c, nil
}

// findMatchingResources returns each kind that policy's resourceRules match, once, in a version that they match.
func (c *Cluster) findMatchingResources(policy *admission.Policy) (resources []objects.Resource, err error) {
	for _, groupVersion := range c.undiscovered {
		if policy.MatchesGroupVersion(groupVersion) {
			return nil, fmt.Errorf("the policy %s applies to %s, for which API discovery failed", policy.Name, groupVersion)
		}
	}
	for _, resource := range c.Resources {
		isSameKind := func(other objects.Resource) bool { return other.GroupKind() == resource.GroupKind() }
		if c.listable.Has(resource.GroupVersionKind) && policy.MatchesResource(resource) && !slices.ContainsFunc(resources, isSameKind) {
			resources = append(resources, resource)
		}
	}
	return resources, nil
}

// Authorize implements authorizer.UnconditionalAuthorizer with a SubjectAccessReview.
func (c *Cluster) Authorize(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{User: a.GetUser().GetName(), Groups: a.GetUser().GetGroups()}
	if a.IsResourceRequest() {
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: a.GetVerb(), Group: a.GetAPIGroup(), Version: a.GetAPIVersion(), Resource: a.GetResource(),
			Subresource: a.GetSubresource(), Namespace: a.GetNamespace(), Name: a.GetName(),
		}
		// Like the API server, ignore a selector that does not parse.
		if selector, _ := a.GetLabelSelector(); len(selector) > 0 {
			spec.ResourceAttributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{
				RawSelector: labels.NewSelector().Add(selector...).String(),
			}
		}
		if selector, _ := a.GetFieldSelector(); len(selector) > 0 {
			terms := make([]string, len(selector))
			for i, term := range selector {
				terms[i] = term.Field + string(term.Operator) + term.Value
			}
			spec.ResourceAttributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: strings.Join(terms, ",")}
		}
	} else {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: a.GetVerb(), Path: a.GetPath()}
	}
	review, err := c.accessReviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	switch {
	case err != nil:
		return authorizer.DecisionNoOpinion, "", err
	case review.Status.Allowed:
		return authorizer.DecisionAllow, review.Status.Reason, nil
	case review.Status.Denied:
		return authorizer.DecisionDeny, review.Status.Reason, nil
	}
	return authorizer.DecisionNoOpinion, review.Status.Reason, nil
}
