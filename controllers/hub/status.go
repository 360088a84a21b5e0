package hub

import (
	"context"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

// scheduleStatusUpdate enqueues a debounced update of root's status, to run within maxDelay.
func (h *hub) scheduleStatusUpdate(root objects.Key, maxDelay time.Duration) {
	if h.statusDebouncer.recordChange(root, maxDelay) {
		h.statusController.AddAfter(root, debounceInterval)
	}
}

func (h *hub) reconcileRootStatus(ctx context.Context, key objects.Key) error {
	if delay := h.statusDebouncer.tryFlush(key); delay > 0 {
		h.statusController.AddAfter(key, delay)
		return nil
	}
	p, err := h.getPlan(ctx, key)
	if err != nil {
		return err
	}
	index, err := h.bindingIndexes.getIndex(ctx, key.Namespace, dependent{h.policyController, key})
	if err != nil {
		return err
	}
	for _, set := range index.ListSetsContaining(key.Name) {
		h.setController.Add(objects.Key{Namespace: key.Namespace, Name: set})
	}
	if p == nil {
		return nil
	}
	pendingRemovals, err := h.listReplicasPendingRemoval(ctx, p)
	if err != nil {
		return err
	}
	targets := maps.Clone(p.targets)
	for _, replica := range pendingRemovals {
		targets[replica.Namespace] = ""
	}
	replicas := make(map[string]propagation.PolicyState, len(targets))
	for cluster := range targets {
		replicas[cluster], err = h.getPolicyState(ctx, propagation.BuildReplicaKey(key, cluster))
		if err != nil {
			return err
		}
	}
	status := propagation.BuildRootStatus(p.paths, targets, replicas)
	status.Error = h.events.reportValidationError(p.root, p.validationErr)
	return h.writeStatus(ctx, propagation.Policies, h.policyWatch.CRD(), p.root, status)
}

func (h *hub) getPolicyState(ctx context.Context, key objects.Key) (propagation.PolicyState, error) {
	policy, err := h.clusterView.Get(ctx, propagation.Policies, key)
	return propagation.ReadPolicyState(policy), err
}

func (h *hub) reconcileSet(ctx context.Context, key objects.Key) error {
	set, err := h.setWatch.Get(ctx, key)
	if set == nil {
		return err
	}
	index, err := h.bindingIndexes.getIndex(ctx, key.Namespace, dependent{h.setController, key})
	if err != nil {
		return err
	}
	status, err := index.BuildSetStatus(key, func(policy objects.Key) (propagation.PolicyState, error) {
		return h.getPolicyState(ctx, policy)
	})
	if err != nil {
		return err
	}
	previous := fleetv1.ComplianceState(set.Field("status.compliant").Str)
	if status.Compliant == fleetv1.Compliant && previous != fleetv1.Compliant {
		members, _ := index.Members(key.Name)
		blocked, err := h.hasViolationPendingRemoval(ctx, key.Namespace, members)
		if err != nil {
			return err
		}
		if blocked {
			status.Compliant = previous // The root is reconciled again when the replica is deleted or becomes a target again.
		}
	}
	return h.writeStatus(ctx, propagation.PolicySets, h.setWatch.CRD(), set, status)
}

func (h *hub) reconcileBinding(ctx context.Context, key objects.Key) error {
	binding, err := h.bindingWatch.Get(ctx, key)
	if binding == nil {
		return err
	}
	_, _, validationErr := h.bindingIndexes.parseBinding(binding)
	status := fleetv1.PlacementBindingStatus{Error: h.events.reportValidationError(binding, validationErr)}
	return h.writeStatus(ctx, propagation.PlacementBindings, h.bindingWatch.CRD(), binding, status)
}

// writeStatus patches the status fields that differ, except those that the installed CRD would prune.
func (h *hub) writeStatus(ctx context.Context, resource objects.Resource, crd *policywatch.CRD, object *objects.Object, status any) error {
	changes, err := objects.DiffStatus(object, status)
	if err != nil {
		return err
	}
	for name := range changes {
		if !crd.StoresStatus(name) {
			delete(changes, name)
		}
	}
	_, err = h.store.PatchStatus(ctx, resource, object, changes, objects.StatusOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing the status: %w", err)
	}
	return nil
}
