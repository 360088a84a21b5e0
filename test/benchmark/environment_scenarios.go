package main

import (
	"context"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/policyagent/policy-agent/test/testenv"
)

// These scenarios run typical policies in other configurations and under other loads.
func init() {
	scenarios = append(scenarios,
		scenario{name: "idle", description: "500 compliant policies see no change for 30 s, then scraped", run: runIdle,
			goals: metricValues{"cpu_percent": 0.1, "requests": 0}},
		scenario{name: "addon", description: "100 policies of the site workload under the add-on's rate limit", run: runAddon},
		scenario{name: "hosted", description: "200 policies of the site workload, with their objects on another cluster", run: runHosted},
		scenario{name: "crowd",
			description: "repairs concurrent with an object that changes 50 times a second and a new policy over 10,000 namespaces",
			run:         runRepairUnderLoad,
			goals:       metricValues{"repair_max_ms": 1000}})
}

func runIdle(b *bench) {
	b.startCluster()
	n := scaleCount(500)
	b.createSitePolicies(n)
	before := b.readUsage()
	b.startAndWaitForCompliance(n)
	b.readUsageWhenIdle(before)

	const window = 30 * time.Second
	before = b.readUsage()
	time.Sleep(window)
	usageDelta := b.readUsageSince(before)
	b.recordMetric("cpu_percent", 100*usageDelta.cpu/window.Seconds())
	b.recordMetric("requests", usageDelta.requests)

	const scrapes = 20
	start := time.Now()
	for range scrapes {
		b.agent.ScrapeMetricsText()
	}
	b.recordMetric("scrape_ms", time.Since(start).Seconds()*1000/scrapes)
}

func runAddon(b *bench) {
	b.startCluster()
	b.args = []string{"--evaluation-concurrency=2", "--client-max-qps=30", "--client-burst=45"}
	n := scaleCount(100)
	getKey := b.createSitePolicies(n)
	b.measureConvergence(n)
	b.measureDriftRepair(10, n, getKey)
}

func runHosted(b *bench) {
	b.startCluster()
	target := &bench{t: b.t, recordMetric: b.recordMetric}
	target.startCluster()
	b.args = []string{"--target-kubeconfig-path=" + target.kubeconfig}
	n := scaleCount(200)
	target.createObjects(append(newNamespaces("team", max(1, n/20), nil), newConfigMap("default", "defaults", "strict")))
	getKey := b.createSitePolicies(n)
	b.recordMetric("converge_s", b.startAndWaitForCompliance(n))
	target.agent = b.agent
	target.readUsageWhenIdle(usage{})
	target.measureDriftRepair(10, n, getKey) // Its requests are those to the target cluster.
	b.recordPeakMemory()
}

func runRepairUnderLoad(b *bench) {
	b.startCluster()
	const smallPolicyCount = 200
	b.createObjects(append(newNamespaces("tenant", scaleCount(10000), tenantLabels), newConfigMap("default", "hot", "strict")))
	b.createObject(newPolicy("hot", "inform", "musthave", jsonObject{}, newConfigMap("default", "hot", "strict")))
	b.createObjects(buildObjects(smallPolicyCount, func(i int) jsonObject {
		return newPolicy(formatName("calm", i), "enforce", "musthave", jsonObject{},
			newConfigMap("managed", formatName("calm", i), "strict"))
	}))
	b.startAndWaitForCompliance(smallPolicyCount + 1)

	ctx, cancel := context.WithCancel(signalContext)
	defer cancel()
	toggleCount := 0
	go wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		toggleCount++
		b.newRequest(http.MethodPatch, getObjectPath(newConfigMap("default", "hot", "")),
			jsonObject{"data": jsonObject{"mode": []string{"strict", "loose"}[toggleCount%2]}}).Do(ctx)
	}, time.Second/50)
	b.createObject(newPolicy("everywhere", "enforce", "musthave", newTenantSelector(), newConfigMap("", "baseline", "strict")))

	changes, stop := b.watchCollection(getCollectionPath(newConfigMap("managed", "", "")))
	defer stop()
	var latenciesMillis []float64
	getWidePolicyState := b.cluster.NewFieldGetter(testenv.NewConfigurationPolicyRef("managed", "everywhere"), "status.compliant")
	for i := 0; i < smallPolicyCount && getWidePolicyState() == ""; i++ {
		start := time.Now()
		b.patchObject(newConfigMap("managed", formatName("calm", i), ""), driftPatch)
		b.waitForChange(changes, matchRepair("managed", formatName("calm", i)))
		latenciesMillis = append(latenciesMillis, time.Since(start).Seconds()*1000)
		time.Sleep(100 * time.Millisecond)
	}
	slices.Sort(latenciesMillis)
	b.recordMetric("repair_p50_ms", latenciesMillis[len(latenciesMillis)/2])
	b.recordMetric("repair_max_ms", slices.Max(latenciesMillis))
}
