package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/policyagent/policy-agent/test/operator/olm"
)

func init() {
	scenarios = append(scenarios, scenario{
		name: "operator", description: "100 OperatorPolicies install their operators; then InstallPlans change", run: runOperator,
		goals: metricValues{"plan_p90_ms": 100, "rest_writes": 0},
	})
}

func runOperator(b *bench) {
	b.startCluster(olm.ListCRDFiles(b.t)...)
	b.args, b.isPolling = []string{"--enable-operator-policy"}, true
	driver, n := olm.Start(b.cluster), scaleCount(100)
	b.createObjects(newNamespaces("op", n, nil))
	for i := range n {
		driver.PublishPackage(formatName("op", i), "")
		b.cluster.ApplyIn("managed", fmt.Sprintf(`{apiVersion: %sbeta1, kind: OperatorPolicy, metadata: {name: %[2]s},
  spec: {remediationAction: enforce, complianceType: musthave, upgradeApproval: None, subscription: {name: %[2]s, namespace: %[2]s}}}`,
			policyAPI, formatName("op", i)))
	}
	b.startAgent()
	for i := range n {
		name := formatName("op", i)
		b.cluster.WaitForField(olm.NewRef("Subscription", name, name), "spec.name", name)
		driver.Install(driver.Resolve(name, olm.Bundle{Package: name, Version: "v1"}))
	}
	upgrades := make([]olm.Plan, min(n, 20))
	for i := range upgrades {
		upgrades[i] = driver.Resolve(formatName("op", i), olm.Bundle{Package: formatName("op", i), Version: "v2"})
	}
	b.readUsageWhenIdle(usage{})

	b.measureLatency("plan", "/apis/"+policyAPI+"beta1/namespaces/managed/operatorpolicies", len(upgrades),
		func(i int) func(objectSummary) bool {
			plan := newObject(upgrades[i].APIVersion, "InstallPlan", upgrades[i].Namespace, upgrades[i].Name, jsonObject{})
			b.sendRequest(http.MethodPatch, getObjectPath(plan)+"/status", jsonObject{"status": jsonObject{"phase": "Installing"}})
			return matchState(formatName("op", i), "NonCompliant")
		})
	before := b.readUsage()
	time.Sleep(15 * time.Second)
	b.recordMetric("rest_writes", b.readUsageSince(before).writes)
	b.recordPeakMemory()
}
