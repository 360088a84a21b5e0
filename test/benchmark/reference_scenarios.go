package main

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// These five are the workloads on which config-policy-controller was recorded.
func init() {
	scenarios = append(scenarios,
		scenario{name: "site", description: "500 policies enforce 2,000 objects of four kinds; then drift, then a restart", run: runSite},
		scenario{name: "wide", description: "4 policies enforce 4,000 objects over 1,000 namespaces; then drift and new namespaces",
			run: runWide},
		scenario{name: "audit", description: "5 inform policies search 10,000 objects while those change", run: runAudit},
		scenario{name: "haystack", description: "40 policies name 40 Secrets among 20,000 others (110 MB); then 5,000 more arrive",
			run: runUnrelatedSecrets},
		scenario{name: "poll", description: "200 compliant policies of 4 objects, evaluated every 5 s", run: runPoll})
}

// createSitePolicies creates n policies of four objects, a quarter of them templated.
// getKey returns the namespace and name of the objects of policy i.
func (b *bench) createSitePolicies(n int) (getKey func(i int) (ns, name string)) {
	namespaceCount := max(1, n/20)
	getKey = func(i int) (string, string) { return formatName("team", i%namespaceCount), formatName("app", i) }
	b.createObjects(append(newNamespaces("team", namespaceCount, nil), newConfigMap("default", "defaults", "strict")))
	b.createObjects(buildObjects(n, func(i int) jsonObject {
		mode := "strict"
		if i%4 == 0 {
			mode = `{{ fromConfigMap "default" "defaults" "mode" }}`
		}
		ns, name := getKey(i)
		return newPolicy(name, "enforce", "musthave", jsonObject{}, newBundle(ns, name, mode)...)
	}))
	return getKey
}

func runSite(b *bench) {
	b.startCluster()
	n := scaleCount(500)
	// The baseline: the same objects written directly, with no status, Events or comparison.
	b.createObject(newNamespace("direct", nil))
	baselineSeconds := b.createObjects(newBundles("direct", "direct", n))
	b.recordMetric("floor_s", baselineSeconds)
	for _, o := range newBundle("direct", "any", "") {
		b.sendRequest(http.MethodDelete, getCollectionPath(o), nil)
	}

	getKey := b.createSitePolicies(n)
	b.recordMetric("converge_over_floor", b.measureConvergence(n)/baselineSeconds)
	for _, o := range newBundle("", "any", "") {
		b.requireObjectCount(getCollectionPath(o), "app-", n)
	}
	b.measureDriftRepair(60, n, getKey)
	b.recordPeakMemory()

	b.stopAgent()
	drifted := sets.New[string]()
	for i := 0; i < n; i += 10 {
		ns, name := getKey(i)
		b.patchObject(newConfigMap(ns, name, ""), driftPatch)
		drifted.Insert(name)
	}
	changes, stop := b.watchCollection(configMapsPath)
	defer stop()
	before, start := b.readUsage(), time.Now()
	b.startAgent()
	b.waitForChange(changes, func(c objectSummary) bool {
		if c.Data.Mode == "strict" {
			drifted.Delete(c.Metadata.Name)
		}
		return len(drifted) == 0
	})
	b.recordMetric("restart_s", time.Since(start).Seconds())
	usageDelta := b.readUsageWhenIdle(before)
	b.recordMetric("restart_cpu_s", usageDelta.cpu)
	b.recordMetric("restart_requests", usageDelta.requests)
}

var tenantLabels = jsonObject{"tenant": "yes"}

func newTenantSelector() jsonObject {
	return jsonObject{"namespaceSelector": jsonObject{"matchLabels": tenantLabels}}
}

func runWide(b *bench) {
	b.startCluster()
	n := scaleCount(1000)
	b.createObjects(newNamespaces("tenant", n, tenantLabels))
	for i, definition := range newBundle("", "baseline", "strict") {
		b.createObject(newPolicy(formatName("baseline", i), "enforce", "musthave", newTenantSelector(), definition))
	}
	b.measureConvergence(4)
	for _, o := range newBundle("", "any", "") {
		b.requireObjectCount(getCollectionPath(o), "baseline", n)
	}
	b.measureDriftRepair(20, n, func(i int) (string, string) { return formatName("tenant", i), "baseline" })
	b.measureLatency("new_namespace", configMapsPath, 10, func(i int) func(objectSummary) bool {
		b.createObject(newNamespace(formatName("late", i), tenantLabels))
		return matchRepair(formatName("late", i), "baseline")
	})
	b.recordPeakMemory()
}

// createWidgets creates n Widgets, 200 per namespace, and returns a function that builds Widget i.
func (b *bench) createWidgets(n int) func(i int) jsonObject {
	namespaceCount := max(1, n/200)
	newSubject := func(i int) jsonObject {
		return newWidget(formatName("team", i%namespaceCount), formatName("w", i), "gold")
	}
	b.createObjects(newNamespaces("team", namespaceCount, nil))
	b.createObjects(buildObjects(n, newSubject))
	return newSubject
}

func newTeamSelector() jsonObject {
	return jsonObject{"namespaceSelector": jsonObject{"include": []string{"team-*"}}}
}

// measureIrrelevantChanges records the cost of changes that do not affect compliance.
func (b *bench) measureIrrelevantChanges(n int, newSubject func(i int) jsonObject) {
	const changes = 300
	before := b.readUsage()
	for i := range changes {
		b.patchObject(newSubject(rand.IntN(n)), jsonObject{"spec": jsonObject{"revision": i}})
		time.Sleep(50 * time.Millisecond)
	}
	usageDelta := b.readUsageWhenIdle(before)
	b.recordMetric("change_cpu_ms", usageDelta.cpu*1000/changes)
	b.recordMetric("change_requests", usageDelta.requests/changes)
}

func runAudit(b *bench) {
	b.startCluster()
	n := scaleCount(10000)
	newSubject := b.createWidgets(n)
	for i := range 5 {
		prohibited := newObject("example.test/v1", "Widget", "", "", jsonObject{"spec": jsonObject{"tier": formatName("banned", i)}})
		b.createObject(newPolicy(formatName("audit", i), "inform", "mustnothave", newTeamSelector(), prohibited))
	}
	b.measureConvergence(5)
	b.measureIrrelevantChanges(n, newSubject)
	b.measureLatency("detect", policiesPath, 5, func(i int) func(objectSummary) bool {
		b.patchObject(newSubject(i), jsonObject{"spec": jsonObject{"tier": formatName("banned", i)}})
		return matchState(formatName("audit", i), "NonCompliant")
	})
	b.recordPeakMemory()
}

func runUnrelatedSecrets(b *bench) {
	b.startCluster()
	const namespaceCount, targetCount = 4, 40
	newSecret := func(i int, name, value string) jsonObject {
		return newObject("v1", "Secret", formatName("team", i%namespaceCount), formatName(name, i),
			jsonObject{"data": jsonObject{"value": []byte(value)}})
	}
	b.createObjects(newNamespaces("team", namespaceCount, nil))
	padding := strings.Repeat("x", 5500)
	b.createObjects(buildObjects(scaleCount(20000), func(i int) jsonObject { return newSecret(i, "other", padding) }))
	b.createObjects(buildObjects(targetCount, func(i int) jsonObject {
		return newPolicy(formatName("target", i), "enforce", "musthave", jsonObject{}, newSecret(i, "target", "desired"))
	}))
	b.measureConvergence(targetCount)
	for i := range targetCount {
		b.sendRequest(http.MethodGet, getObjectPath(newSecret(i, "target", "")), nil)
	}
	before := b.readUsage()
	b.createObjects(buildObjects(scaleCount(5000), func(i int) jsonObject { return newSecret(i, "later", padding) }))
	b.recordMetric("unrelated_changes_cpu_s", b.readUsageWhenIdle(before).cpu)
	b.recordPeakMemory()
}

func runPoll(b *bench) {
	b.startCluster()
	n := scaleCount(200)
	b.createObject(newNamespace("team", nil))
	b.createObjects(newBundles("team", "app", n))
	b.createObjects(buildObjects(n, func(i int) jsonObject {
		spec := jsonObject{"evaluationInterval": jsonObject{"compliant": "5s", "noncompliant": "5s"}}
		return newPolicy(formatName("app", i), "inform", "musthave", spec, newBundle("team", formatName("app", i), "strict")...)
	}))
	b.startAndWaitForCompliance(n)
	time.Sleep(7500 * time.Millisecond) // The window then begins and ends between two evaluation rounds.
	const window = 20 * time.Second
	countEvaluations := func() float64 { return b.agent.ScrapeMetrics("config_policy_evaluation_total").Sum() }
	initialCount, before := countEvaluations(), b.readUsage()
	time.Sleep(window)
	usageDelta, count := b.readUsageSince(before), countEvaluations()-initialCount
	if count == 0 {
		b.t.Fatalf("config_policy_evaluation_total did not increase")
	}
	b.recordMetric("real_interval_s", window.Seconds()*float64(n)/count)
	b.recordMetric("evaluation_cpu_ms", usageDelta.cpu*1000/count)
	b.recordMetric("evaluation_requests", usageDelta.requests/count)
	b.recordPeakMemory()
}
