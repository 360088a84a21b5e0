package main

import (
	"context"
	"fmt"

	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/fleetenv"
)

const enforceOverride = "subFilter: restricted\nbindingOverrides: {remediationAction: enforce}"

// runFleetDemo binds one inform Policy to two clusters, and then enforces it on one of them.
func runFleetDemo(ctx context.Context, t testenv.T) {
	printHeading("Starting a hub and two managed clusters, east and west: three API servers on loopback")
	fleet := fleetenv.StartFleet(t, "east", "west")
	hub := presenter{ctx, t, fleet.Hub, fleet.Processes}
	root := fleet.Hub.ApplyFile(fleet.Hub.EnsureNamespace(namespace), testenv.ResolveProjectPath("test", "demo", "fleet.yaml"))

	printStates := func(states string) {
		hub.waitForField(root, "status.status.#.compliant", states)
		hub.printKubectl("get", "policy", "-n", namespace)
		hub.printKubectl("get", "policy", "-A", "-l", "policy.open-cluster-management.io/root-policy", "-o",
			"custom-columns=CLUSTER:.metadata.namespace,ACTION:.spec.remediationAction,LATEST:.status.details[0].history[0].message")
	}

	printHeading("Binding an inform Policy to both. Neither has the ConfigMap that it requires")
	fleetenv.BindPolicy(fleet.Hub, root, "everywhere", "", "east", "west")
	printStates(`["NonCompliant","NonCompliant"]`)

	printHeading("Enforcing it on east only, with a second PlacementBinding. The Policy is not edited")
	fmt.Println(enforceOverride)
	fleetenv.BindPolicy(fleet.Hub, root, "first-wave", enforceOverride, "east")
	printStates(`["Compliant","NonCompliant"]`)

	printHeading("On the clusters themselves")
	for _, name := range []string{"east", "west"} {
		if configMap := fleet.Managed[name].Get(testenv.NewCoreRef("ConfigMap", "default", "logging")); configMap != nil {
			fmt.Printf("%s: ConfigMap default/logging has %s\n", name, configMap.Field("data").Raw)
		} else {
			fmt.Printf("%s: no ConfigMap default/logging\n", name)
		}
	}
}
