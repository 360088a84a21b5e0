package hub

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// gracePeriodDuration is how long a replica stays unchanged after its cluster or its override is deselected.
// Moving a cluster between two PlacementDecisions takes two writes, as does moving a policy between two
// PolicySets. Deleting the replica between those writes would prune its objects.
const gracePeriodDuration = 5 * time.Second

// pendingRemoval identifies what is removed when a replica's grace period expires.
type pendingRemoval int

const (
	noRemoval pendingRemoval = iota
	replicaRemoval
	overrideRemoval
)

// enforcementSource records the replica template and the overrides that last made a replica enforce.
type enforcementSource struct {
	template  *replicaTemplate
	overrides []fleetv1.BoundPlacement
}

// findPendingRemoval returns what p removes from stored, if the next write to the hub could restore it.
func (h *hub) findPendingRemoval(p *plan, stored *objects.Object) pendingRemoval {
	if !p.isActive() || stored == nil || stored.Deleting || !isReplica(stored) {
		return noRemoval
	}
	action, isTarget := p.getTargetAction(stored.Namespace)
	if !isTarget {
		return replicaRemoval
	}
	if action.IsEnforce() || !propagation.ReadPolicyState(stored).Enforcing {
		return noRemoval
	}
	// Only a change of placement decisions gets a grace period. Deleting an override or editing the root is deliberate.
	// After a restart the enforcement source is unknown, so every override is a candidate.
	_, candidates := propagation.PartitionOverrides(p.paths, stored.Namespace)
	if value, found := h.replicaStates.Load(stored.Key); found {
		previous := value.(*replicaState).enforcement
		candidates = slices.DeleteFunc(candidates, func(override fleetv1.BoundPlacement) bool {
			return previous.template != p.template || !slices.Contains(previous.overrides, override)
		})
	}
	if len(candidates) == 0 {
		return noRemoval
	}
	return overrideRemoval
}

// listReplicasPendingRemoval returns the replicas in the root's status that are no longer targets but still exist.
// They count until they are deleted. Otherwise a root would be Compliant while a NonCompliant cluster moves between decisions.
func (h *hub) listReplicasPendingRemoval(ctx context.Context, p *plan) (replicas []*objects.Object, _ error) {
	if !p.isActive() {
		return nil, nil
	}
	for _, name := range p.root.Field("status.status.#.clustername").Array() {
		if _, isTarget := p.getTargetAction(name.Str); isTarget || name.Str == "" {
			continue
		}
		cluster, err := h.getCluster(ctx, name.Str)
		var replica *objects.Object
		if cluster != nil {
			replica, err = h.clusterView.Get(ctx, propagation.Policies, propagation.BuildReplicaKey(p.root.Key, name.Str))
		}
		if err != nil {
			return nil, err
		}
		if h.findPendingRemoval(p, replica) == replicaRemoval {
			replicas = append(replicas, replica)
		}
	}
	return replicas, nil
}

// hasViolationPendingRemoval reports whether any of roots has a replica that is pending removal and is not Compliant.
func (h *hub) hasViolationPendingRemoval(ctx context.Context, namespace string, roots []string) (bool, error) {
	isNotCompliant := func(replica *objects.Object) bool {
		return propagation.ReadPolicyState(replica).State != fleetv1.Compliant
	}
	for _, name := range roots {
		p, err := h.getPlan(ctx, objects.Key{Namespace: namespace, Name: name})
		if err != nil {
			return false, err
		}
		replicas, err := h.listReplicasPendingRemoval(ctx, p)
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(replicas, isNotCompliant) {
			return true, nil
		}
	}
	return false, nil
}

// gracePeriodTracker times each pending removal from when this process first observed it, so a restart can only delay a removal.
type gracePeriodTracker struct {
	clock clock.PassiveClock

	mu     sync.Mutex
	byRoot map[objects.Key]map[string]gracePeriod // The inner map is keyed by cluster name.
}

type gracePeriod struct {
	removal  pendingRemoval
	deadline time.Time
}

func newGracePeriodTracker(clk clock.PassiveClock) *gracePeriodTracker {
	return &gracePeriodTracker{clock: clk, byRoot: map[objects.Key]map[string]gracePeriod{}}
}

// trackRemoval returns the remaining grace period of root's replica on cluster. A change of removal restarts the period.
func (g *gracePeriodTracker) trackRemoval(root objects.Key, cluster string, removal pendingRemoval) time.Duration {
	if removal == noRemoval {
		g.clearRemoval(root, cluster)
		return 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byRoot[root] == nil {
		g.byRoot[root] = map[string]gracePeriod{}
	}
	now := g.clock.Now()
	if g.byRoot[root][cluster].removal != removal {
		g.byRoot[root][cluster] = gracePeriod{removal, now.Add(gracePeriodDuration)}
	}
	return g.byRoot[root][cluster].deadline.Sub(now)
}

func (g *gracePeriodTracker) clearRemoval(root objects.Key, cluster string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.byRoot[root], cluster)
	if len(g.byRoot[root]) == 0 {
		delete(g.byRoot, root)
	}
}

// listClusters returns the clusters on which root's replica has a pending removal.
func (g *gracePeriodTracker) listClusters(root objects.Key) []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.byRoot[root]))
}
