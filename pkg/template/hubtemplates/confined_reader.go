package hubtemplates

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// confinedReader restricts reads to the namespace of root and to the ManagedCluster named clusterName, although
// reader has the hub's permissions. It does not embed reader, so that no method bypasses checkAccess.
type confinedReader struct {
	reader      objects.Reader
	root        *RootPolicy
	clusterName string
}

func (c confinedReader) checkAccess(resource objects.Resource, key objects.Key) error {
	switch {
	case resource.Namespaced && key.Namespace != c.root.namespace && !c.root.anyNamespace:
		return fmt.Errorf("the namespace argument is restricted to %s", c.root.namespace)
	case resource.Namespaced, resource.GroupKind() == ManagedClusters.GroupKind() && key.Name == c.clusterName:
		return nil
	}
	return fmt.Errorf("lookup of cluster-scoped resource '%s/%s' is not allowed", resource.Kind, key.Name)
}

func (c confinedReader) Resolve(ctx context.Context, kind schema.GroupVersionKind) (objects.Resource, error) {
	return c.reader.Resolve(ctx, kind)
}

func (c confinedReader) Get(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	if err := c.checkAccess(resource, key); err != nil {
		return nil, err
	}
	return c.reader.Get(ctx, resource, key)
}

func (c confinedReader) List(
	ctx context.Context, resource objects.Resource, namespace string, selector labels.Selector,
) ([]*objects.Object, error) {
	if err := c.checkAccess(resource, objects.Key{Namespace: namespace}); err != nil {
		return nil, err
	}
	return c.reader.List(ctx, resource, namespace, selector)
}
