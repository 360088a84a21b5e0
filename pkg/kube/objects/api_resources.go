package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

// DiscoveredResource is one entry of a discovery response.
type DiscoveredResource struct {
	Resource
	Singular string
	Verbs    []string
}

// ParseDiscovery returns the resources in lists, in order and without subresources.
func ParseDiscovery(lists ...*metav1.APIResourceList) []DiscoveredResource {
	var discovered []DiscoveredResource
	for _, list := range lists {
		for _, entry := range list.APIResources {
			if strings.Contains(entry.Name, "/") {
				continue
			}
			resource := NewResource(list.GroupVersion, entry.Kind, entry.Name, entry.Namespaced)
			resource.Watchable = slices.Contains(entry.Verbs, "watch")
			discovered = append(discovered, DiscoveredResource{Resource: resource, Singular: entry.SingularName, Verbs: entry.Verbs})
		}
	}
	return discovered
}

// discoverResources returns nil if the server does not serve version.
func (c client) discoverResources(ctx context.Context, version schema.GroupVersion) ([]DiscoveredResource, error) {
	body, err := sendRequest(ctx, c.rest.Get().AbsPath(buildVersionPath(version)...), discoveryTimeout)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	var list metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("discovering the kinds of %s: %w", version, err)
	}
	list.GroupVersion = version.String() // An aggregated API may omit it.
	return ParseDiscovery(&list), nil
}

// ListResources returns the resources of version, or nil if it is not served. It bypasses the discovery cache.
func (s *Store) ListResources(ctx context.Context, version schema.GroupVersion) ([]Resource, error) {
	discovered, err := s.client.discoverResources(ctx, version)
	var resources []Resource
	for _, entry := range discovered {
		resources = append(resources, entry.Resource)
	}
	return resources, err
}

// FetchVerbs returns the verbs that discovery lists for resource, or an apierror.UnknownKindError. It bypasses the discovery cache.
func (s *Store) FetchVerbs(ctx context.Context, resource Resource) ([]string, error) {
	discovered, err := s.client.discoverResources(ctx, resource.GroupVersion())
	if err != nil {
		return nil, err
	}
	for _, entry := range discovered {
		if entry.Plural == resource.Plural {
			return entry.Verbs, nil
		}
	}
	return nil, apierror.UnknownKindError{GroupVersionKind: resource.GroupVersionKind}
}

// ResolveAnyVersion is Resolve that falls back to another version of the same group
// if kind.Version is no longer served.
func (s *Store) ResolveAnyVersion(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	resource, resolveErr := s.Resolve(ctx, kind)
	if !apierror.IsUnknownKind(resolveErr) || kind.Group == "" || !isAddressable(kind.Group) {
		return resource, resolveErr
	}
	versions, err := s.client.discoverVersions(ctx, kind.Group)
	if err != nil {
		return Resource{}, err
	}
	for _, version := range versions {
		resource, err := s.Resolve(ctx, kind.GroupKind().WithVersion(version.Version))
		if !apierror.IsUnknownKind(err) {
			return resource, err
		}
	}
	return Resource{}, resolveErr
}

// discoverVersions returns nil if the server does not serve groupName.
func (c client) discoverVersions(ctx context.Context, groupName string) ([]metav1.GroupVersionForDiscovery, error) {
	body, err := sendRequest(ctx, c.rest.Get().AbsPath("apis", groupName), requestTimeout)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var group metav1.APIGroup
	if err := json.Unmarshal(body, &group); err != nil {
		return nil, fmt.Errorf("discovering the versions of %s: %w", groupName, err)
	}
	return group.Versions, nil
}
