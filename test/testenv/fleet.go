package testenv

import (
	"fmt"
	"path/filepath"
	"strings"
)

const clusterAPIGroup = "cluster.open-cluster-management.io"

// GetFleetCRDDir returns the directory of the Policy, PolicySet and PlacementBinding CRDs.
func GetFleetCRDDir() string { return ResolveProjectPath("deploy", "fleet", "crds") }

// ListHubCRDPaths returns the CRDs that a hub requires, for StartCluster: GetFleetCRDDir, and Open Cluster Management's
// ManagedCluster, Placement and PlacementDecision.
func ListHubCRDPaths(t T) []string {
	t.Helper()
	dir := FindModuleDir(t, "open-cluster-management.io/api")
	return []string{
		GetFleetCRDDir(),
		filepath.Join(dir, "cluster/v1/0000_00_clusters.open-cluster-management.io_managedclusters.crd.yaml"),
		filepath.Join(dir, "cluster/v1beta1/0000_02_clusters.open-cluster-management.io_placements.crd.yaml"),
		filepath.Join(dir, "cluster/v1beta1/0000_03_clusters.open-cluster-management.io_placementdecisions.crd.yaml"),
	}
}

// NewPolicyRef returns the Ref of a Policy.
func NewPolicyRef(namespace, name string) Ref {
	return Ref{"policy.open-cluster-management.io/v1", "Policy", namespace, name}
}

// AddManagedCluster creates a ManagedCluster and its namespace on a hub, as cluster registration would.
func (c *Cluster) AddManagedCluster(name string) Ref {
	c.t.Helper()
	c.EnsureNamespace(name)
	return c.Apply(fmt.Sprintf(`{apiVersion: %s/v1, kind: ManagedCluster, metadata: {name: %q}, spec: {hubAcceptsClient: true}}`,
		clusterAPIGroup, name))
}

// SetPlacementDecision makes placement select exactly clusters, as the scheduler would, and returns the PlacementDecision's Ref.
func (c *Cluster) SetPlacementDecision(namespace, placement string, clusters ...string) Ref {
	c.t.Helper()
	if c.Get(Ref{clusterAPIGroup + "/v1beta1", "Placement", namespace, placement}) == nil {
		c.ApplyIn(namespace, fmt.Sprintf(`{apiVersion: %s/v1beta1, kind: Placement, metadata: {name: %q}, spec: {}}`, clusterAPIGroup,
			placement))
	}
	decision := c.ApplyIn(namespace, fmt.Sprintf(
		`{apiVersion: %[1]s/v1beta1, kind: PlacementDecision, metadata: {name: %[2]s-decision-1, labels: {%[1]s/placement: %[2]q}}}`,
		clusterAPIGroup, placement))
	decisions := make([]string, len(clusters))
	for i, cluster := range clusters {
		decisions[i] = fmt.Sprintf(`{clusterName: %q, reason: ""}`, cluster)
	}
	c.PatchStatus(decision, "status: {decisions: ["+strings.Join(decisions, ", ")+"]}")
	return decision
}
