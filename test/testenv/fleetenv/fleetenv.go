// Package fleetenv connects testenv clusters into a fleet: a hub, and managed clusters that sync with it.
package fleetenv

import (
	"fmt"
	"net/http"

	"github.com/policyagent/policy-agent/test/testenv"
)

// StartCommand starts a long-running command with its probes and metrics on loopback, and waits until it is ready.
func StartCommand(t testenv.T, env []string, command string, args ...string) *testenv.Agent {
	t.Helper()
	a := &testenv.Agent{MetricsAddress: testenv.ReserveAddress(t), ProbeAddress: testenv.ReserveAddress(t)}
	baseArgs := []string{command, "--leader-elect=false", "--metrics-bind-address=" + a.MetricsAddress,
		"--health-probe-bind-address=" + a.ProbeAddress}
	a.Process = testenv.StartProcess(t, env, append(baseArgs, args...)...)
	testenv.WaitUntil(t, command+" to be ready", func() bool {
		if !a.IsRunning() {
			t.Fatalf("%s exited with code %d:\n%s", command, a.Wait(), a.LogTail(30))
		}
		return a.GetProbeStatus("/readyz") == http.StatusOK
	})
	return a
}

// Fleet is a hub and its managed clusters, each a real API server.
type Fleet struct {
	Hub     *testenv.Cluster
	Managed map[string]*testenv.Cluster
	// Processes are the hub command, and each managed cluster's sync and controller.
	Processes []*testenv.Agent
}

// StartFleet starts a hub and the named managed clusters. On each, the Policies are in the namespace of that cluster's name.
func StartFleet(t testenv.T, clusters ...string) *Fleet {
	t.Helper()
	f := &Fleet{Hub: testenv.StartCluster(t, testenv.ListHubCRDPaths(t)...), Managed: map[string]*testenv.Cluster{}}
	f.Processes = append(f.Processes, StartCommand(t, nil, "hub", "--kubeconfig="+f.Hub.Kubeconfig))
	for _, name := range clusters {
		managed := testenv.StartCluster(t, testenv.GetAgentCRDDir(), testenv.GetFleetCRDDir())
		f.Managed[name] = managed
		f.Hub.AddManagedCluster(name)
		f.Processes = append(f.Processes,
			testenv.StartAgent(t, testenv.AgentOptions{Kubeconfig: managed.Kubeconfig, Namespace: managed.EnsureNamespace(name)}),
			StartCommand(t, nil, "sync", "--cluster-namespace="+name,
				"--hub-cluster-configfile="+f.Hub.Kubeconfig, "--managed-cluster-configfile="+managed.Kubeconfig))
	}
	return f
}

// BindPolicy binds root to clusters through a Placement and a PlacementBinding that are both called name.
// extraYAML is appended at the top level of the PlacementBinding, for example bindingOverrides.
func BindPolicy(hub *testenv.Cluster, root testenv.Ref, name, extraYAML string, clusters ...string) testenv.Ref {
	hub.SetPlacementDecision(root.Namespace, name, clusters...)
	return hub.ApplyIn(root.Namespace, fmt.Sprintf(`
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata: {name: %[1]s}
placementRef: {apiGroup: cluster.open-cluster-management.io, kind: Placement, name: %[1]s}
subjects: [{apiGroup: policy.open-cluster-management.io, kind: Policy, name: %[2]s}]
%[3]s`, name, root.Name, extraYAML))
}
