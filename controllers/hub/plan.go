package hub

import (
	"context"
	"reflect"
	"slices"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
)

// plan specifies the target clusters of a root and the content of its replicas. It is immutable.
type plan struct {
	root *objects.Object
	// indexes holds the inputs of the plan by namespace: the root's, and those of the PolicySets in its dependencies.
	indexes  map[string]*propagation.BindingIndex
	template *replicaTemplate
	paths    []propagation.BindingPath
	targets  propagation.Targets
	// validationErr, if set, is the reason why the root has no replicas.
	validationErr error
	events        *rootEventRecorder
}

// replicaTemplate is the content that a root's replicas share. Successive plans reuse the pointer while it is unchanged.
type replicaTemplate struct {
	propagation.Replica
	// rootMetadata holds the root's UID, labels and annotations, on which hub templates may depend.
	rootMetadata string
	hubTemplates *compiledTemplates
}

// getTargetAction returns the remediationAction for cluster, and whether cluster is a target. A nil plan has no targets.
func (p *plan) getTargetAction(cluster string) (action fleetv1.RemediationAction, isTarget bool) {
	if p != nil {
		action, isTarget = p.targets[cluster]
	}
	return action, isTarget
}

// isActive reports whether the root exists and is enabled and valid.
func (p *plan) isActive() bool { return p != nil && p.targets != nil }

// getCluster returns the ManagedCluster named namespace, or nil if namespace is not a cluster namespace.
func (h *hub) getCluster(ctx context.Context, namespace string) (*objects.Object, error) {
	return h.clusterView.Get(ctx, hubtemplates.ManagedClusters, objects.Key{Name: namespace})
}

func isReplica(policy *objects.Object) bool { return policy.Labels().Has(fleetv1.RootPolicyLabel) }

// getRoot returns the Policy at key, or nil if it does not exist or is not a root.
func (h *hub) getRoot(ctx context.Context, key objects.Key) (*objects.Object, error) {
	policy, err := h.clusterView.Get(ctx, propagation.Policies, key)
	if policy == nil || isReplica(policy) {
		return nil, err
	}
	if cluster, err := h.getCluster(ctx, key.Namespace); cluster != nil || err != nil {
		return nil, err
	}
	return policy, nil
}

// getPlan returns the current plan of the root at key, or nil if the root does not exist. If the cached
// plan is stale, getPlan builds a new one and enqueues the replicas that differ.
func (h *hub) getPlan(ctx context.Context, key objects.Key) (*plan, error) {
	h.planLocks.LockKey(key.String())
	defer func() { _ = h.planLocks.UnlockKey(key.String()) }() // UnlockKey never returns an error.

	value, _ := h.plans.Load(key)
	old, _ := value.(*plan)
	root, err := h.getRoot(ctx, key)
	if err != nil {
		return nil, err
	}
	if root == nil && old == nil || old != nil && old.root == root && h.isPlanCurrent(ctx, old) {
		return old, nil
	}
	var next *plan
	if root == nil {
		h.plans.Delete(key)
		h.metrics.failures.DeleteLabelValues(key.Name, key.Namespace)
	} else {
		start := h.clock.Now()
		next, err = h.newPlan(ctx, root, old)
		if err != nil {
			return nil, err
		}
		h.plans.Store(key, next)
		h.metrics.planDuration.Observe(h.clock.Since(start).Seconds())
	}
	h.enqueueChangedReplicas(key, old, next)
	return next, nil
}

func (h *hub) isPlanCurrent(ctx context.Context, p *plan) bool {
	for namespace, used := range p.indexes {
		if index, _ := h.bindingIndexes.getIndex(ctx, namespace, dependent{h.policyController, p.root.Key}); index != used {
			return false
		}
	}
	return true
}

func (h *hub) newPlan(ctx context.Context, root *objects.Object, old *plan) (*plan, error) {
	p := &plan{root: root, indexes: map[string]*propagation.BindingIndex{}, validationErr: propagation.ValidateRootKey(root.Key)}
	getIndex := func(namespace string) (_ *propagation.BindingIndex, err error) {
		if p.indexes[namespace] == nil {
			p.indexes[namespace], err = h.bindingIndexes.getIndex(ctx, namespace, dependent{h.policyController, root.Key})
		}
		return p.indexes[namespace], err
	}
	index, err := getIndex(root.Namespace)
	if err != nil {
		return nil, err
	}
	p.paths = index.Paths(root.Name)
	disabled := root.Field("spec.disabled").Bool()
	if !disabled && p.validationErr == nil {
		action := fleetv1.RemediationAction(root.Field("spec.remediationAction").Str)
		p.targets, err = propagation.ComputeTargets(action, p.paths)
		if err != nil {
			return nil, err
		}
	}

	common, err := propagation.NewReplicaTemplate(root, func(set objects.Key) (members []string, found bool, _ error) {
		index, err := getIndex(set.Namespace)
		if err == nil {
			members, found = index.Members(set.Name)
		}
		return members, found, err
	})
	if err != nil {
		return nil, err
	}
	rootMetadata := string(root.UID) + root.Field("metadata.labels").Raw + "," + root.Field("metadata.annotations").Raw
	if old != nil && old.template.rootMetadata == rootMetadata && reflect.DeepEqual(old.template.Replica, common) {
		p.template = old.template
	} else {
		p.template = &replicaTemplate{common, rootMetadata, compileTemplates(h.engine, root, common)}
	}

	// After a restart, the status shows whether the root was enabled.
	wasEnabled := root.Field("status.status.0").Exists()
	if old != nil && old.root.UID == root.UID {
		p.events, wasEnabled = old.events, !old.root.Field("spec.disabled").Bool()
	} else {
		p.events = h.events.newRootRecorder(root)
	}
	if disabled && wasEnabled {
		p.events.recordPolicyDisabled()
	}
	return p, nil
}

func (h *hub) enqueueChangedReplicas(root objects.Key, old, next *plan) {
	for _, cluster := range h.gracePeriods.listClusters(root) {
		h.replicaController.Add(propagation.BuildReplicaKey(root, cluster))
	}
	if next != nil {
		for cluster, action := range next.targets {
			if previous, isTarget := old.getTargetAction(cluster); !isTarget || previous != action || old.template != next.template ||
				action.IsEnforce() && !slices.Equal(old.listOverrides(cluster), next.listOverrides(cluster)) {
				h.replicaController.Add(propagation.BuildReplicaKey(root, cluster))
			}
		}
	}
	if old != nil {
		for cluster := range old.targets {
			if _, isTarget := next.getTargetAction(cluster); !isTarget {
				h.replicaController.Add(propagation.BuildReplicaKey(root, cluster))
			}
		}
	}
}

// listOverrides returns the enforcing overrides whose Placements select cluster.
func (p *plan) listOverrides(cluster string) []fleetv1.BoundPlacement {
	selectingOverrides, _ := propagation.PartitionOverrides(p.paths, cluster)
	return selectingOverrides
}
