package main

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/fleetenv"
)

func init() {
	scenarios = append(scenarios,
		scenario{name: "hub", description: "5 policies reach 3,500 clusters; then an override for 100, a burst of statuses and a restart",
			run: runHub,
			goals: metricValues{"replicas_over_floor": 1.5, "peak_mib": 300, "override_s": 2, "override_other_writes": 0,
				"restart_writes": 0, "burst_root_writes": 25}},
		scenario{name: "roundtrip", description: "drift on a managed cluster reaches the hub's root Policy", run: runRoundTrip,
			goals: metricValues{"drift_max_ms": 1000}})
}

const fleetPoliciesPath = "/apis/" + policyAPI + "/policies"

func newRootPolicy(ns, name string) jsonObject {
	template := newPolicy(name, "inform", "musthave", jsonObject{}, newConfigMap("default", name, "strict"))
	template["metadata"] = jsonObject{"name": name}
	return newObject(policyAPI, "Policy", ns, name, jsonObject{"spec": jsonObject{
		"disabled": false, "remediationAction": "inform", "policy-templates": []jsonObject{{"objectDefinition": template}},
	}})
}

// countWrites counts the agent's writes so far to a resource, such as "policies/status".
func (b *bench) countWrites(resource string) (count float64) {
	for line := range strings.Lines(readFile(filepath.Join(b.logDir, "audit.log"))) {
		requestResource := strings.TrimSuffix(gjson.Get(line, "objectRef.resource").Str+"/"+gjson.Get(line, "objectRef.subresource").
			Str, "/")
		if requestResource == resource && !slices.Contains([]string{"get", "list", "watch"}, gjson.Get(line, "verb").Str) {
			count++
		}
	}
	return count
}

func runHub(b *bench) {
	b.startCluster(testenv.ListHubCRDPaths(b.t)...)
	const rootPolicyCount = 5
	n := scaleCount(3500)
	clusters := make([]string, n)
	for i := range clusters {
		clusters[i] = formatName("cluster", i)
	}
	b.createObjects(newNamespaces("cluster", n, nil))
	b.createObjects(buildObjects(n, func(i int) jsonObject {
		return newObject("cluster.open-cluster-management.io/v1", "ManagedCluster", "", clusters[i],
			jsonObject{"spec": jsonObject{"hubAcceptsClient": true}})
	}))
	for i := range rootPolicyCount {
		b.createObject(newRootPolicy("managed", formatName("p", i)))
		fleetenv.BindPolicy(b.cluster, testenv.NewPolicyRef("managed", formatName("p", i)), formatName("p", i), "", clusters...)
	}
	startHub := func() { b.agent = fleetenv.StartCommand(b.t, nil, "hub", "--kubeconfig="+b.kubeconfig) }
	// measureReplicas returns the seconds from the start of step until the watch has delivered count replicas that match.
	measureReplicas := func(count int, step func(), matches func(objectSummary) bool) float64 {
		changes, stop := b.watchCollection(fleetPoliciesPath)
		defer stop()
		startTime := time.Now()
		step()
		b.waitForChange(changes, func(p objectSummary) bool {
			if p.Metadata.Namespace != "managed" && matches(p) {
				count--
			}
			return count == 0
		})
		return time.Since(startTime).Seconds()
	}
	seconds := measureReplicas(rootPolicyCount*n, startHub, func(objectSummary) bool { return true })
	b.recordMetric("replicas_s", seconds)
	b.readUsageWhenIdle(usage{})

	overrideCount, before := min(n, 100), b.countWrites("policies")
	b.recordMetric("override_s", measureReplicas(overrideCount, func() {
		fleetenv.BindPolicy(b.cluster, testenv.NewPolicyRef("managed", "p-0"), "wave", "bindingOverrides: {remediationAction: enforce}",
			clusters[:overrideCount]...)
	}, func(p objectSummary) bool { return p.Spec.RemediationAction == "enforce" }))
	b.readUsageWhenIdle(usage{})
	b.recordMetric("override_other_writes", b.countWrites("policies")-before-float64(overrideCount))

	before = b.countWrites("policies/status")
	for _, cluster := range clusters[:min(n, 1000)] {
		b.sendRequest(http.MethodPatch, getObjectPath(newRootPolicy(cluster, "managed.p-1"))+"/status",
			jsonObject{"status": jsonObject{"compliant": "Compliant"}})
	}
	b.readUsageWhenIdle(usage{})
	b.recordMetric("burst_root_writes", b.countWrites("policies/status")-before)
	b.recordPeakMemory()

	b.stopAgent()
	usageDelta := b.readUsage()
	startHub()
	b.recordMetric("restart_writes", b.readUsageWhenIdle(usageDelta).writes)
	b.stopAgent()

	// The baseline: copies of a real replica, written directly under the same watch.
	var replica jsonObject
	requireValue(0, json.Unmarshal(b.sendRequest(http.MethodGet, getObjectPath(newRootPolicy(clusters[0], "managed.p-2")), nil), &replica))
	copies := buildObjects(rootPolicyCount*n, func(i int) jsonObject {
		o := newObject(policyAPI, "Policy", clusters[i%n], formatName("managed.q", i/n), jsonObject{"spec": replica["spec"]})
		getMetadata(o)["labels"], getMetadata(o)["annotations"] = getMetadata(replica)["labels"], getMetadata(replica)["annotations"]
		return o
	})
	baselineSeconds := measureReplicas(rootPolicyCount*n, func() { b.createObjects(copies) }, func(objectSummary) bool { return true })
	b.recordMetric("floor_s", baselineSeconds)
	b.recordMetric("replicas_over_floor", seconds/baselineSeconds)
}

func runRoundTrip(b *bench) {
	fleet := fleetenv.StartFleet(b.t, "east")
	b.cluster = fleet.Hub
	managed := &bench{t: b.t, cluster: fleet.Managed["east"]}
	const n = 10
	b.createObject(newNamespace("managed", nil))
	for i := range n {
		name := formatName("p", i)
		managed.createObject(newConfigMap("default", name, "strict"))
		b.createObject(newRootPolicy("managed", name))
		fleetenv.BindPolicy(fleet.Hub, testenv.NewPolicyRef("managed", name), name, "", "east")
	}
	for i := range n {
		fleet.Hub.WaitForField(testenv.NewPolicyRef("managed", formatName("p", i)), "status.compliant", "Compliant")
	}
	changes, stop := b.watchCollection(getCollectionPath(newRootPolicy("managed", "")))
	defer stop()
	var latenciesMillis []float64
	for i := range n {
		start := time.Now()
		managed.patchObject(newConfigMap("default", formatName("p", i), ""), driftPatch)
		b.waitForChange(changes, matchState(formatName("p", i), "NonCompliant"))
		latenciesMillis = append(latenciesMillis, time.Since(start).Seconds()*1000)
	}
	slices.Sort(latenciesMillis)
	b.recordMetric("drift_p50_ms", latenciesMillis[n/2])
	b.recordMetric("drift_max_ms", latenciesMillis[n-1])
}
