// Package propagation computes, without I/O, the target clusters of a Policy, the content of each replica,
// and the statuses on the hub.
package propagation

import (
	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	clusterGroup = "cluster.open-cluster-management.io"

	// PlacementLabel names the Placement that a PlacementDecision belongs to.
	PlacementLabel = clusterGroup + "/placement"
)

// The resources that define Policies and their placement.
var (
	Policies           = objects.NewResource(fleetv1.Group+"/v1", "Policy", "policies", true)
	PlacementBindings  = objects.NewResource(fleetv1.Group+"/v1", "PlacementBinding", "placementbindings", true)
	PolicySets         = objects.NewResource(fleetv1.Group+"/v1beta1", "PolicySet", "policysets", true)
	Placements         = objects.NewResource(clusterGroup+"/v1beta1", "Placement", "placements", true)
	PlacementDecisions = objects.NewResource(clusterGroup+"/v1beta1", "PlacementDecision", "placementdecisions", true)
	PlacementRules     = objects.NewResource("apps.open-cluster-management.io/v1", "PlacementRule", "placementrules", true)
)
