package managedsync

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// resourceWatcher lists one resource in a namespace and then reports each change.
// Unlike policywatch.Watch, it reads no other resource and never treats a missing kind as an empty list.
type resourceWatcher struct {
	namespacedClient
	resource objects.Resource
	view     objects.View
	queue    workqueue.TypedInterface[objects.Key]
}

func newResourceWatcher(client namespacedClient, resource objects.Resource) *resourceWatcher {
	w := &resourceWatcher{namespacedClient: client, resource: resource, queue: workqueue.NewTyped[objects.Key]()}
	w.view = client.View(func(change objects.Change) { w.queue.Add(change.Key) })
	return w
}

// run calls onObject for each object, with nil for a deleted one, and onList after each list attempt, until ctx is canceled.
// A failed read is retried when the store reports recovery.
func (w *resourceWatcher) run(ctx context.Context, log logr.Logger, onObject func(objects.Key, *objects.Object), onList func()) {
	context.AfterFunc(ctx, w.queue.ShutDown)
	listKey := objects.Key{}
	w.queue.Add(listKey)
	for {
		key, stopped := w.queue.Get()
		if stopped {
			return
		}
		if key == listKey {
			items, err := w.view.List(ctx, w.resource, w.namespace, nil)
			if err != nil && ctx.Err() == nil {
				log.Info("Waiting until the "+w.resource.Plural+" can be listed", "namespace", w.namespace, "cause", err.Error())
			}
			for _, object := range items {
				onObject(object.Key, object)
			}
			w.view.ReleaseUnused()
			onList()
		} else if object, err := w.view.Get(ctx, w.resource, key); err == nil {
			onObject(key, object)
		}
		w.queue.Done(key)
	}
}
