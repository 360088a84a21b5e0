package managedsync

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

// replicaSync copies each replica's spec and metadata from the hub to the local Policy, and the local status to the replica.
type replicaSync struct {
	hub        *resourceWatcher
	local      namespacedClient
	localWatch *policywatch.Watch
	log        logr.Logger
	clock      clock.PassiveClock
	// missingSince maps the key of each local copy without a replica to the time.Time at which that was first observed.
	missingSince sync.Map
}

func setupReplicaSync(mgr manager.Manager, hub, local namespacedClient) error {
	r := &replicaSync{hub: newResourceWatcher(hub, propagation.Policies), local: local, log: mgr.GetLogger().WithName("hub-sync")}
	r.clock = clock.RealClock{}
	r.localWatch = policywatch.New(local.Store, propagation.Policies, []string{local.namespace}, r.log)
	return controller.New("hub-sync", maxBackoff).Register(mgr, workers, r.reconcile, r.localWatch,
		controller.SourceFunc(func(ctx context.Context, queue controller.Queue) error {
			go r.hub.run(ctx, r.log, func(key objects.Key, _ *objects.Object) {
				queue.Add(local.newObjectKey(key.Name))
			}, r.localWatch.Resync)
			return nil
		}))
}

func (r *replicaSync) reconcile(ctx context.Context, key objects.Key) (time.Duration, error) {
	replica, err := r.hub.view.Get(ctx, propagation.Policies, r.hub.newObjectKey(key.Name))
	if err != nil {
		return 0, nil // resourceWatcher logs the error, and resyncs every Policy when the hub recovers.
	}
	if replica != nil {
		r.missingSince.Delete(key)
	}
	local, err := r.localWatch.Get(ctx, key)
	switch {
	case err != nil:
		return 0, err
	case replica == nil:
		return r.deleteLocalCopy(ctx, key, local)
	case local != nil && local.Deleting:
		return 0, nil // It is recreated after the deletion completes.
	}
	local, err = r.downloadSpec(ctx, replica, local)
	if err != nil {
		return 0, err
	}
	if !hasEqualField(replica, local, "spec") {
		r.log.Info("Skipping the status upload: the local Policy CRD stores a spec that differs from the hub's", "policy", key.Name)
		return 0, nil
	}
	return 0, r.uploadStatus(ctx, replica, local)
}

// deleteOrphanedCopy deletes object, which may be nil, if an uncached read confirms that its original does not exist on the hub.
// The cache is not sufficient, because a stalled watch also reports an existing object as missing.
func deleteOrphanedCopy(ctx context.Context, hub, local namespacedClient, resource objects.Resource, object *objects.Object) error {
	if object == nil || object.Deleting {
		return nil
	}
	original, err := hub.Fetch(ctx, resource, hub.newObjectKey(object.Name))
	if err != nil {
		return fmt.Errorf("confirming the deletion of the %s on the hub: %w", resource.Kind, err)
	}
	if original != nil {
		return nil
	}
	return local.deleteObject(ctx, resource, object)
}

// hasEqualField reports whether a and b have the same value in the top-level field.
func hasEqualField(a, b *objects.Object, field string) bool {
	return a.Field(field).Raw == b.Field(field).Raw || reflect.DeepEqual(a.Project([]string{field}), b.Project([]string{field}))
}

// downloadSpec creates or updates local to match replica, and returns the resulting object.
func (r *replicaSync) downloadSpec(ctx context.Context, replica, local *objects.Object) (*objects.Object, error) {
	original := unstructured.Unstructured{Object: replica.Project([]string{"metadata"})}
	labels, annotations := original.GetLabels(), original.GetAnnotations()
	if _, labeled := labels[fleetv1.ClusterNamespaceLabel]; labeled {
		labels[fleetv1.ClusterNamespaceLabel] = r.local.namespace
	}

	var desired unstructured.Unstructured
	if local != nil {
		desired.Object = local.Project([]string{"metadata"})
		if maps.Equal(desired.GetLabels(), labels) && maps.Equal(desired.GetAnnotations(), annotations) &&
			len(desired.GetOwnerReferences()) == 0 && hasEqualField(replica, local, "spec") {
			return local, nil
		}
	}
	desired.SetGroupVersionKind(propagation.Policies.GroupVersionKind)
	desired.SetName(replica.Name)
	desired.SetLabels(labels)
	desired.SetAnnotations(annotations)
	desired.SetOwnerReferences(nil)
	maps.Copy(desired.Object, replica.Project([]string{"spec"}))

	var err error
	if local == nil {
		local, err = r.local.Create(ctx, propagation.Policies, r.local.namespace, desired.Object, lenientWrite)
	} else {
		local, err = r.local.Update(ctx, propagation.Policies, local.Key, desired.Object, lenientWrite)
	}
	if err != nil {
		return nil, fmt.Errorf("writing the local copy: %w", err)
	}
	return local, nil
}

func (r *replicaSync) uploadStatus(ctx context.Context, replica, local *objects.Object) error {
	// A local copy without a status has not been reconciled yet.
	if !local.Field("status").IsObject() || hasEqualField(replica, local, "status") {
		return nil
	}
	changes, err := objects.DiffStatus(replica, jsontext.Value(local.Field("status").Raw))
	if err != nil {
		return err
	}
	_, err = r.hub.PatchStatus(ctx, propagation.Policies, replica, changes, statusWrite)
	if err != nil {
		return fmt.Errorf("writing the status to the hub: %w", err)
	}
	return nil
}
