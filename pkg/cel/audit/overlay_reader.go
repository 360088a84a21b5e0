package audit

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// overlayReader reads from files first, and falls back to a cluster.
type overlayReader struct {
	// Reader resolves the kinds of the cluster and those that CRDs in the files add.
	objects.Reader
	files   *objects.Snapshot
	cluster *Cluster
}

func (o overlayReader) Get(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	if object, _ := o.files.Get(ctx, resource, key); object != nil || !o.cluster.listable.Has(resource.GroupVersionKind) {
		return object, nil
	}
	return o.cluster.reader.Get(ctx, resource, key)
}

func (o overlayReader) List(ctx context.Context, resource objects.Resource, namespace string,
	selector labels.Selector,
) ([]*objects.Object, error) {
	fromFiles, _ := o.files.List(ctx, resource, namespace, selector)
	fromCluster, err := o.listUnshadowed(ctx, resource, namespace, selector)
	return append(fromFiles, fromCluster...), err
}

// listUnshadowed lists the cluster's objects that no object in the files replaces.
func (o overlayReader) listUnshadowed(ctx context.Context, resource objects.Resource, namespace string,
	selector labels.Selector,
) ([]*objects.Object, error) {
	if !o.cluster.listable.Has(resource.GroupVersionKind) {
		return nil, nil
	}
	clusterObjects, err := o.cluster.reader.List(ctx, resource, namespace, selector)
	return slices.DeleteFunc(slices.Clone(clusterObjects), func(object *objects.Object) bool {
		fromFiles, _ := o.files.Get(ctx, resource, object.Key)
		return fromFiles != nil
	}), err
}
