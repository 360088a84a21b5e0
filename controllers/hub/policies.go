package hub

import (
	"context"
	"hash/maphash"
	"sync"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// reconcilePolicy handles every Policy change and enqueues the resulting work. It sends no write, so a
// change to a root is never queued behind the writes of thousands of replicas.
func (h *hub) reconcilePolicy(ctx context.Context, key objects.Key) error {
	policy, err := h.policyWatch.Get(ctx, key)
	if err != nil {
		return err
	}
	cluster, err := h.getCluster(ctx, key.Namespace)
	if err != nil {
		return err
	}
	p, err := h.getPlan(ctx, key)
	if err != nil {
		h.metrics.failures.WithLabelValues(key.Name, key.Namespace).Inc()
		return err
	}

	var current observation
	switch {
	case p != nil:
		current = observation{PolicyState: propagation.ReadPolicyState(p.root)}
	case cluster != nil && policy != nil && isReplica(policy):
		current = observation{PolicyState: propagation.ReadPolicyState(policy), isReplica: true}
	}
	previous := h.observations.swapObservation(key, current)
	if p != nil || previous.Exists && !previous.isReplica {
		h.scheduleStatusUpdate(key, maxStatusDelay)
	}
	root, hasRootName := propagation.ParseRootKey(key.Name)
	if hasRootName && current != previous && (current.isReplica || previous.isReplica) {
		maxDelay := maxStatusDelay
		if current.State == fleetv1.NonCompliant && previous.State != fleetv1.NonCompliant {
			maxDelay = maxViolationDelay
		}
		h.scheduleStatusUpdate(root, maxDelay)
	}
	if cluster != nil || previous.isReplica {
		h.replicaController.Add(key)
	}
	return nil
}

// reconcileCluster handles the creation and deletion of a ManagedCluster, and changes to its labels.
func (h *hub) reconcileCluster(ctx context.Context, key objects.Key) error {
	cluster, err := h.getCluster(ctx, key.Name)
	if err != nil {
		return err
	}
	var labelHash any
	if cluster != nil {
		labelHash = hashStrings(cluster.Field("metadata.labels").Raw)
	}
	if previous, _ := h.clusterLabelHashes.Load(key.Name); previous == labelHash && cluster != nil {
		return nil
	}
	view := h.store.View(nil)
	defer view.Close()
	policies, err := view.List(ctx, propagation.Policies, key.Name, nil)
	if err != nil {
		return err
	}
	if cluster == nil {
		h.clusterLabelHashes.Delete(key.Name)
	} else {
		h.clusterLabelHashes.Store(key.Name, labelHash)
	}
	for _, policy := range policies {
		h.policyController.Add(policy.Key)
	}
	for root, p := range h.plans.Range {
		if _, isTarget := p.(*plan).getTargetAction(key.Name); isTarget {
			h.replicaController.Add(propagation.BuildReplicaKey(root.(objects.Key), key.Name))
		}
	}
	h.keys.setClusterExists(key.Name, cluster != nil)
	return nil
}

var hashSeed = sync.OnceValue(maphash.MakeSeed)

// hashStrings returns a hash of texts, for values that are only compared and need not be retained.
func hashStrings(texts ...string) uint64 {
	var hash maphash.Hash
	hash.SetSeed(hashSeed())
	for _, text := range texts {
		_, _ = hash.WriteString(text + "\x00") // WriteString never returns an error.
	}
	return hash.Sum64()
}

// observation is the state of a root or of a replica.
type observation struct {
	propagation.PolicyState
	isReplica bool
}

// observationCache stores each Policy's last observation, for change detection and for the metrics.
type observationCache struct{ byKey sync.Map }

func (c *observationCache) swapObservation(key objects.Key, current observation) (previous observation) {
	var value any
	if current.Exists {
		value, _ = c.byKey.Swap(key, current)
	} else {
		value, _ = c.byKey.LoadAndDelete(key)
	}
	previous, _ = value.(observation)
	return previous
}

func (c *observationCache) iterateAll(yield func(objects.Key, observation) bool) {
	c.byKey.Range(func(key, value any) bool { return yield(key.(objects.Key), value.(observation)) })
}
