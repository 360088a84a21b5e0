package main

import "time"

func init() {
	scenarios = append(scenarios, scenario{
		name: "rules", description: "5 CEL rules audit 10,000 objects while those change", run: runRules,
		goals: metricValues{"judge_s": 1, "change_cpu_ms": 1},
	})
}

func runRules(b *bench) {
	b.startCluster()
	n := scaleCount(10000)
	newSubject := b.createWidgets(n)
	// This policy loads the objects into the cache, so that judge_s measures only the evaluation.
	b.createObject(newPolicy("reader", "inform", "mustnothave", newTeamSelector(),
		newObject("example.test/v1", "Widget", "", "", jsonObject{"spec": jsonObject{"tier": "none"}})))
	b.startAndWaitForCompliance(1)

	changes, stop := b.watchCollection(policiesPath)
	defer stop()
	start := time.Now()
	b.createObject(setTemplateOption(newPolicy("rules", "inform", "musthave", newTeamSelector(),
		newObject("example.test/v1", "Widget", "", "", jsonObject{})), "validations", []jsonObject{
		{"expression": "object.spec.tier in ['gold', 'silver']"},
		{"expression": "object.spec.tls.enabled == true"},
		{"expression": "object.spec.tls.minVersion.matches('^1[.][23]$')"},
		{"expression": "object.spec.routes.all(r, r.weight <= 100)"},
		{"expression": "object.spec.routes.map(r, r.weight).sum() == 100"},
	}))
	b.waitForChange(changes, matchState("rules", "Compliant"))
	b.recordMetric("judge_s", time.Since(start).Seconds())
	b.readUsageWhenIdle(usage{})
	b.measureIrrelevantChanges(n, newSubject)
	b.patchObject(newSubject(0), jsonObject{"spec": jsonObject{"tier": "tin"}})
	b.waitForChange(changes, matchState("rules", "NonCompliant"))
	b.recordPeakMemory()
}
