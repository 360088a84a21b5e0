package propagation

import (
	"fmt"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
)

// Targets maps each target cluster to the remediationAction of its replica.
type Targets map[string]fleetv1.RemediationAction

// ComputeTargets returns the targets of an enabled root whose own remediationAction is action. It fails if any
// placement could not be read, because a partial result would delete replicas.
func ComputeTargets(action fleetv1.RemediationAction, paths []BindingPath) (Targets, error) {
	targets := Targets{}
	for _, path := range paths {
		if path.PlacementErr != nil {
			return nil, fmt.Errorf("reading the placement of %s: %w", path.PlacementBinding, path.PlacementErr)
		}
		if !path.Restricted {
			for cluster := range path.iterateIncludedClusters {
				targets[cluster] = action
			}
		}
	}
	for _, path := range paths {
		if action.IsEnforce() || !path.Override.IsEnforce() {
			continue
		}
		for cluster := range path.iterateIncludedClusters {
			// The comparison chooses between "enforce" and "Enforce" independently of the order of paths.
			if current, isTarget := targets[cluster]; isTarget && (!current.IsEnforce() || path.Override > current) {
				targets[cluster] = path.Override
			}
		}
	}
	return targets, nil
}

// PartitionOverrides splits the enforcing overrides in paths by whether their Placement selects cluster.
// It omits overrides that use a PlacementRule, because a PlacementRule changes in a single write.
func PartitionOverrides(paths []BindingPath, cluster string) (matching, nonMatching []fleetv1.BoundPlacement) {
	for _, path := range paths {
		switch {
		case !path.Override.IsEnforce() || path.Placement == "" || containsSorted(path.Excluded, cluster):
		case containsSorted(path.Clusters, cluster):
			matching = append(matching, path.BoundPlacement)
		default:
			nonMatching = append(nonMatching, path.BoundPlacement)
		}
	}
	return matching, nonMatching
}
