package managedsync

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// keySync copies the Secret with this cluster's encryption key from the hub. Both Secrets are read by name only.
type keySync struct {
	hub, local         namespacedClient
	hubView, localView objects.View
}

func setupKeySync(mgr manager.Manager, hub, local namespacedClient) error {
	k := &keySync{hub: hub, local: local}
	return controller.New("key-sync", maxBackoff).Register(mgr, workers, k.reconcile,
		controller.SourceFunc(func(_ context.Context, queue controller.Queue) error {
			enqueueSecret := func(objects.Change) {
				queue.Add(local.newObjectKey(render.EncryptionKeySecret))
			}
			k.hubView, k.localView = hub.View(enqueueSecret), local.View(enqueueSecret)
			enqueueSecret(objects.Change{})
			return nil
		}))
}

func (k *keySync) reconcile(ctx context.Context, key objects.Key) (time.Duration, error) {
	original, err := k.hubView.Get(ctx, objects.Secrets, k.hub.newObjectKey(key.Name))
	if err != nil {
		return 0, fmt.Errorf("reading the key on the hub: %w", err)
	}
	local, err := k.localView.Get(ctx, objects.Secrets, key)
	switch {
	case err != nil:
		return 0, err
	case original == nil:
		return 0, deleteOrphanedCopy(ctx, k.hub, k.local, objects.Secrets, local)
	case local == nil:
		secret := original.Project([]string{"apiVersion", "kind", "data"})
		secret["metadata"] = patchFields{"name": key.Name}
		_, err = k.local.Create(ctx, objects.Secrets, key.Namespace, secret, strictWrite)
	case !hasEqualField(original, local, "data"):
		secret := local.Content()
		secret["data"] = original.Content()["data"]
		_, err = k.local.Update(ctx, objects.Secrets, key, secret, strictWrite)
	}
	return 0, err
}
