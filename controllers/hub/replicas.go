package hub

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// replicaState is stored for each target replica. Only outdated is accessed outside the replica's own reconcile.
type replicaState struct {
	// reconciledInputs holds the inputs of the last successful reconcile.
	reconciledInputs replicaInputs
	// outdated is set when an object that the hub templates read has changed since that reconcile.
	outdated    atomic.Bool
	sources     *templateSources
	enforcement enforcementSource
	// lastErr is the error of the last write attempt, if any.
	lastErr error
}

// replicaInputs excludes the replica's status. A status update therefore resolves no template, and a
// nondeterministic template causes no reconcile loop.
type replicaInputs struct {
	template     *replicaTemplate
	action       fleetv1.RemediationAction
	uid          types.UID
	generation   int64
	metadataHash uint64
}

func newReplicaInputs(common *replicaTemplate, action fleetv1.RemediationAction, cluster, replica *objects.Object) replicaInputs {
	clusterLabels := ""
	if common.hubTemplates != nil {
		clusterLabels = cluster.Field("metadata.labels").Raw
	}
	return replicaInputs{common, action, replica.UID, replica.Generation,
		hashStrings(replica.Field("metadata.labels").Raw, replica.Field("metadata.annotations").Raw, clusterLabels)}
}

// reconcileReplica creates, updates or deletes the Policy at key in a cluster namespace, according to its root's plan.
func (h *hub) reconcileReplica(ctx context.Context, key objects.Key) error {
	root, hasRootName := propagation.ParseRootKey(key.Name)
	defer h.templateLimiter.enqueueNextWaiter(root)
	cluster, err := h.getCluster(ctx, key.Namespace)
	if err != nil {
		return err
	}
	if cluster == nil {
		h.deleteReplicaState(key) // A replica outside the cluster namespaces belongs to another hub.
		h.gracePeriods.clearRemoval(root, key.Namespace)
		return nil
	}
	stored, err := h.clusterView.Get(ctx, propagation.Policies, key)
	if err != nil {
		return err
	}
	var p *plan
	if hasRootName {
		p, err = h.getPlan(ctx, root)
		if err != nil {
			return err
		}
	}
	action, isTarget := p.getTargetAction(key.Namespace)
	if !isTarget {
		h.deleteReplicaState(key)
	}
	if delay := h.gracePeriods.trackRemoval(root, key.Namespace, h.findPendingRemoval(p, stored)); delay > 0 {
		h.replicaController.AddAfter(key, delay)
		return nil
	}
	switch {
	case stored != nil && stored.Deleting:
		return nil
	case isTarget:
		err = h.propagateReplica(ctx, p, action, cluster, stored)
		if err != nil && !apierror.IsWriteConflict(err) && !errors.Is(err, errNoSlot) {
			h.metrics.failures.WithLabelValues(root.Name, root.Namespace).Inc()
		}
		return err
	case stored == nil || !hasRootName && isReplica(stored):
		return nil
	}
	_, err = h.store.Delete(ctx, propagation.Policies, key, metav1.Preconditions{UID: &stored.UID}, objects.WriteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the Policy: %w", err)
	}
	if p.isActive() {
		h.scheduleStatusUpdate(root, maxStatusDelay) // A finalizer can delay the deletion, and with it the watch event.
	}
	return nil
}

func (h *hub) deleteReplicaState(key objects.Key) {
	if value, found := h.replicaStates.LoadAndDelete(key); found {
		value.(*replicaState).closeSources()
	}
}

func (s *replicaState) closeSources() {
	if s.sources != nil {
		s.sources.close()
		s.sources = nil
	}
}

var errNoSlot = errors.New("waiting for a template slot to retry")

func (h *hub) propagateReplica(
	ctx context.Context, p *plan, action fleetv1.RemediationAction, cluster, stored *objects.Object,
) (err error) {
	key := propagation.BuildReplicaKey(p.root.Key, cluster.Name)
	value, _ := h.replicaStates.LoadOrStore(key, &replicaState{})
	state := value.(*replicaState)
	state.enforcement = enforcementSource{}
	if action.IsEnforce() {
		state.enforcement = enforcementSource{p.template, p.listOverrides(cluster.Name)}
	}
	if !state.outdated.Swap(false) && stored != nil && state.reconciledInputs == newReplicaInputs(p.template, action, cluster, stored) {
		return nil
	}
	state.reconciledInputs = replicaInputs{}
	if p.template.hubTemplates != nil && !h.templateLimiter.tryAcquireSlot(p.root.Key, cluster.Name) {
		if state.lastErr != nil {
			return fmt.Errorf("%w: %w", errNoSlot, state.lastErr) // Returning nil would reset the backoff.
		}
		return nil
	}
	defer func() { state.lastErr = err }()

	replica := p.template.CloneForCluster(cluster.Name, action)
	var resolved resolution
	if p.template.hubTemplates == nil {
		state.closeSources()
	} else {
		if state.sources == nil {
			state.sources = h.openSources(func(objects.Change) {
				state.outdated.Store(true)
				h.replicaController.Add(key)
			})
		}
		func() {
			defer h.templateLimiter.releaseSlot(p.root.Key) // Deferred because the controller recovers from panics.
			resolved, err = p.template.hubTemplates.resolveReplica(ctx, state.sources, cluster, stored, replica)
		}()
		if err != nil {
			if !apierror.IsWriteConflict(err) {
				p.events.recordTemplateFailure(cluster.Name, err)
			}
			return err
		}
	}

	if stored == nil || !replica.Matches(stored) {
		stored, err = h.writeReplica(ctx, p.events, key, replica, stored, resolved)
		if err != nil {
			return err
		}
	}
	state.reconciledInputs = newReplicaInputs(p.template, action, cluster, stored)
	return nil
}

func (h *hub) writeReplica(
	ctx context.Context, recorder *rootEventRecorder, key objects.Key,
	replica propagation.Replica, stored *objects.Object, resolved resolution,
) (written *objects.Object, err error) {
	content := replica.BuildObject(key, stored)
	if stored == nil {
		written, err = h.store.Create(ctx, propagation.Policies, key.Namespace, content, objects.WriteOptions{})
	} else {
		written, err = h.store.Update(ctx, propagation.Policies, key, content, objects.WriteOptions{})
	}
	if apierror.IsWriteConflict(err) {
		return nil, err
	}
	if err != nil {
		// The server's error can quote secret values from the request.
		err = errors.New(resolved.secrets.RedactText(err.Error()))
		recorder.recordWriteFailure(key.Namespace, err)
		return nil, fmt.Errorf("writing the replica: %w", err)
	}
	recorder.recordWrite(key.Namespace, stored == nil)
	for _, failure := range resolved.failures {
		recorder.recordTemplateFailure(key.Namespace, failure)
	}
	return written, nil
}
