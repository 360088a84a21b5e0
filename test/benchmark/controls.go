package main

import "time"

const controlAPI = "policy.open-cluster-management.io/v1alpha1"

func init() {
	scenarios = append(scenarios, scenario{
		name: "controls", description: "the policies of site repair drift, without and with 1,000 exemptions and 100 windows",
		run: runControls, goals: metricValues{"repair_cpu_ratio": 1.2, "edit_unselected_evaluations": 0},
	})
}

// newExemption exempts an object that policyName does not address, so that its repairs continue.
func newExemption(name, policyName string) jsonObject {
	return newObject(controlAPI, "PolicyExemption", "", name, jsonObject{"spec": jsonObject{
		"policySelector": jsonObject{"names": []string{policyName}}, "objects": []jsonObject{{"kind": "ConfigMap", "name": name}},
		"expiresAt": time.Now().Add(24 * time.Hour).UTC().Format(time.RFC3339), "reason": "benchmark",
	}})
}

// newWindow selects every policy and allows its writes: it is an active Allow window, or a Deny window that starts tomorrow.
func newWindow(i int) jsonObject {
	spec := jsonObject{"type": "Allow", "policySelector": jsonObject{}}
	if i%2 == 1 {
		spec["type"], spec["start"] = "Deny", time.Now().Add(24*time.Hour).UTC().Format(time.RFC3339)
		spec["schedule"] = jsonObject{"cron": "0 2 * * 1-5", "duration": "3h", "timeZone": "Europe/Berlin"}
	}
	return newObject(controlAPI, "EnforcementWindow", "", formatName("window", i), jsonObject{"spec": spec})
}

// measureRepairCPU restarts the agent, and returns its CPU milliseconds per repair.
// It makes many repairs, because the CPU time has a resolution of 10 ms.
func (b *bench) measureRepairCPU(policyCount int, getKey func(i int) (ns, name string)) float64 {
	const roundCount = 2
	b.stopAgent()
	before := b.readUsage()
	b.startAgent()
	b.readUsageWhenIdle(before)
	changes, stop := b.watchCollection(configMapsPath)
	defer stop()
	before = b.readUsage()
	for i := range roundCount * policyCount {
		ns, name := getKey(i % policyCount)
		b.patchObject(newConfigMap(ns, name, ""), driftPatch)
		b.waitForChange(changes, matchRepair(ns, name))
	}
	return b.readUsageWhenIdle(before).cpu * 1000 / float64(roundCount*policyCount)
}

func runControls(b *bench) {
	b.startCluster()
	n := scaleCount(500)
	getKey := b.createSitePolicies(n)
	b.startAndWaitForCompliance(n)
	baselineMillis := b.measureRepairCPU(n, getKey)

	exemptions := buildObjects(scaleCount(1000), func(i int) jsonObject {
		return newExemption(formatName("exemption", i), formatName("app", i%n))
	})
	before := b.readUsage()
	b.createObjects(append(buildObjects(scaleCount(100), newWindow), exemptions...))
	b.readUsageWhenIdle(before)
	repairMillis := b.measureRepairCPU(n, getKey)
	b.recordMetric("baseline_repair_cpu_ms", baselineMillis)
	b.recordMetric("repair_cpu_ms", repairMillis)
	b.recordMetric("repair_cpu_ratio", repairMillis/baselineMillis)

	countEvaluations := func(labels ...string) float64 {
		return b.agent.ScrapeMetrics("config_policy_evaluation_total", labels...).Sum()
	}
	_, selectedName := getKey(0)
	totalBefore, selectedBefore := countEvaluations(), countEvaluations("name", selectedName)
	before = b.readUsage()
	b.patchObject(exemptions[0], jsonObject{"spec": jsonObject{"objects": []jsonObject{{"name": selectedName}}}})
	b.recordMetric("edit_cpu_ms", b.readUsageWhenIdle(before).cpu*1000)
	selectedCount := countEvaluations("name", selectedName) - selectedBefore
	if selectedCount == 0 {
		b.t.Fatalf("editing an exemption did not cause an evaluation of %s", selectedName)
	}
	b.recordMetric("edit_unselected_evaluations", countEvaluations()-totalBefore-selectedCount)
	b.recordPeakMemory()
}
