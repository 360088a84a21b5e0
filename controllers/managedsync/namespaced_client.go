package managedsync

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// namespacedClient accesses the cluster namespace, on the hub or on the managed cluster.
type namespacedClient struct {
	*objects.Store
	namespace string
}

func (c namespacedClient) newObjectKey(name string) objects.Key {
	return objects.Key{Namespace: c.namespace, Name: name}
}

// deleteObject deletes object with UID and resourceVersion preconditions.
func (c namespacedClient) deleteObject(ctx context.Context, resource objects.Resource, object *objects.Object) error {
	if object.Deleting {
		return nil
	}
	preconditions := metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion}
	_, err := c.Delete(ctx, resource, object.Key, preconditions, strictWrite)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s %s: %w", resource.Kind, object.Key, err)
	}
	return nil
}

// patchFields is a JSON object in a merge patch.
type patchFields = map[string]any
