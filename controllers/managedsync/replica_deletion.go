package managedsync

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// discoveryDelay is the time allowed for the hub's discovery, which is updated asynchronously, to show a CRD's deletion.
const discoveryDelay = time.Second

// deleteLocalCopy deletes local, which may be nil, after its replica was deleted. It keeps local if the hub's Policy CRD is being
// deleted, which deletes every replica and would otherwise prune the objects of every cluster. It returns the delay until a retry.
func (r *replicaSync) deleteLocalCopy(ctx context.Context, key objects.Key, local *objects.Object) (time.Duration, error) {
	if local == nil || local.Deleting {
		r.missingSince.Delete(key)
		return 0, nil
	}
	since, _ := r.missingSince.LoadOrStore(key, r.clock.Now())
	if remaining := discoveryDelay - r.clock.Since(since.(time.Time)); remaining > 0 {
		return remaining, nil
	}
	// sync may not read the hub's CRDs. Every client may read discovery, which omits the verb create while a CRD is being deleted.
	verbs, err := r.hub.FetchVerbs(ctx, propagation.Policies)
	if err != nil {
		return 0, fmt.Errorf("checking whether the hub's Policy CRD is being deleted: %w", err)
	}
	if !slices.Contains(verbs, "create") {
		r.log.Info("Keeping the local copy, because the hub's Policy CRD is being deleted", "policy", key.Name)
		return maxBackoff, nil
	}
	return 0, deleteOrphanedCopy(ctx, r.hub.namespacedClient, r.local, propagation.Policies, local)
}
