package main

import (
	"slices"
	"strings"
	"time"
)

// These scenarios use policies and objects of unusual size or structure.
func init() {
	scenarios = append(scenarios,
		scenario{name: "raw", description: "object-templates-raw makes a ConfigMap for each of 1,000 looked-up objects", run: runRaw},
		scenario{name: "selector", description: "an objectSelector with a per-object template patches 5,000 objects", run: runSelector},
		scenario{name: "exact", description: "mustonlyhave on 500 Deployments, each of which needs a dry run", run: runExact},
		scenario{name: "large", description: "five ConfigMaps of 1 MB", run: runLarge},
		scenario{name: "list", description: "five objects with a list of 2,000 items", run: runLongList},
		scenario{name: "prune", description: "a policy creates 4,000 objects over 1,000 namespaces, and is deleted", run: runPrune})
}

func runRaw(b *bench) {
	b.startCluster()
	n := scaleCount(1000)
	b.createObjects([]jsonObject{newNamespace("sources", nil), newNamespace("team", nil)})
	b.createObjects(buildObjects(n, func(i int) jsonObject { return newWidget("sources", formatName("w", i), "strict") }))
	b.createObject(newPolicy("copies", "enforce", "", jsonObject{
		"object-templates-raw": `{{ range (lookup "example.test/v1" "Widget" "sources" "").items }}
- complianceType: musthave
  objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .metadata.name }}, namespace: team}, data: {mode: {{ .spec.tier }} }}
{{ end }}`}))
	b.measureConvergence(1)
	b.requireObjectCount(configMapsPath, "w-", n)
	b.measureDriftRepair(10, n, func(i int) (string, string) { return "team", formatName("w", i) })
	b.measureLatency("new_source", configMapsPath, 10, func(i int) func(objectSummary) bool {
		b.createObject(newWidget("sources", formatName("late", i), "strict"))
		return matchRepair("team", formatName("late", i))
	})
	b.recordPeakMemory()
}

func runSelector(b *bench) {
	b.startCluster()
	n := scaleCount(5000)
	b.createObject(newNamespace("team", nil))
	b.createObjects(buildObjects(n, func(i int) jsonObject { return newConfigMap("team", formatName("c", i), "loose") }))
	definition := newObject("v1", "ConfigMap", "team", "",
		jsonObject{"data": jsonObject{"mode": "strict", "id": "{{ .ObjectName }}-{{ len .Object.data.notes }}"}})
	b.createObject(setTemplateOption(newPolicy("each", "enforce", "musthave", jsonObject{}, definition), "objectSelector", jsonObject{}))
	b.measureConvergence(1)
	b.measureDriftRepair(10, n, func(i int) (string, string) { return "team", formatName("c", i) })
	b.recordPeakMemory()
}

func runExact(b *bench) {
	b.startCluster()
	n := scaleCount(500)
	b.createObjects(newNamespaces("tenant", n, tenantLabels))
	b.createObjects(buildObjects(n, func(i int) jsonObject { return newDeployment(formatName("tenant", i), "web") }))
	b.createObject(newPolicy("exact", "enforce", "mustonlyhave", newTenantSelector(), newDeployment("", "web")))
	b.measureConvergence(1)
	b.measureLatency("drift", getCollectionPath(newDeployment("", "")), min(n, 10), func(i int) func(objectSummary) bool {
		b.patchObject(newDeployment(formatName("tenant", i), "web"), jsonObject{"spec": jsonObject{"minReadySeconds": 5}})
		return matchSecondChange()
	})
	b.recordPeakMemory()
}

// matchSecondChange matches the second watch event: the agent's repair, which follows the benchmark's own write.
func matchSecondChange() func(objectSummary) bool {
	count := 0
	return func(objectSummary) bool { count++; return count == 2 }
}

func runLarge(b *bench) {
	b.startCluster()
	b.createObjects(buildObjects(5, func(i int) jsonObject {
		definition := newConfigMap("default", formatName("large", i), "strict")
		definition["data"].(jsonObject)["notes"] = strings.Repeat("a line of settings\n", scaleCount(50_000))
		return newPolicy(formatName("large", i), "enforce", "musthave", jsonObject{}, definition)
	}))
	b.measureConvergence(5)
	b.measureDriftRepair(5, 5, func(i int) (string, string) { return "default", formatName("large", i) })
	b.recordPeakMemory()
}

func runLongList(b *bench) {
	b.startCluster()
	routes := buildObjects(scaleCount(2000), func(i int) jsonObject { return jsonObject{"host": formatName("host", i), "weight": i} })
	newSubject := func(i int) jsonObject {
		return newObject("example.test/v1", "Widget", "default", formatName("list", i), jsonObject{"spec": jsonObject{"routes": routes}})
	}
	b.createObjects(buildObjects(5, func(i int) jsonObject {
		return newPolicy(formatName("list", i), "enforce", "musthave", jsonObject{}, newSubject(i))
	}))
	b.measureConvergence(5)
	driftedRoutes := slices.Clone(routes[1:])
	slices.Reverse(driftedRoutes)
	b.measureLatency("drift", getCollectionPath(newSubject(0)), 5, func(i int) func(objectSummary) bool {
		b.patchObject(newSubject(i), jsonObject{"spec": jsonObject{"routes": driftedRoutes}})
		return matchSecondChange()
	})
	b.recordPeakMemory()
}

func runPrune(b *bench) {
	b.startCluster()
	n, spec := scaleCount(1000), newTenantSelector()
	spec["pruneObjectBehavior"] = "DeleteIfCreated"
	b.createObjects(newNamespaces("tenant", n, tenantLabels))
	owner := newPolicy("owner", "enforce", "musthave", spec, newBundle("", "baseline", "strict")...)
	b.createObject(owner)
	b.measureConvergence(1)

	changes, stop := b.watchCollection(policiesPath)
	defer stop()
	before, start := b.readUsage(), time.Now()
	b.deleteObject(owner)
	b.waitForChange(changes, func(p objectSummary) bool { return p.Deleted })
	b.recordMetric("prune_s", time.Since(start).Seconds())
	usageDelta := b.readUsageWhenIdle(before)
	b.recordMetric("prune_cpu_s", usageDelta.cpu)
	b.recordMetric("prune_requests", usageDelta.requests)
	for _, o := range newBundle("", "any", "") {
		b.requireObjectCount(getCollectionPath(o), "baseline", 0)
	}
	b.recordPeakMemory()
}
