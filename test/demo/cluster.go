package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/policyagent/policy-agent/test/testenv"
)

// demo is one cluster, with the agent enforcing the policies in examples/.
type demo struct {
	presenter
	agent *testenv.Agent
}

func runClusterDemo(ctx context.Context, t testenv.T, keep bool) {
	d := startDemo(ctx, t)
	d.applyExamples()
	if keep {
		d.waitForInterrupt()
		return
	}
	d.repairDrift()
	d.reportViolation()
	printHeading("Done. `make run` keeps this environment running for manual testing.")
}

func startDemo(ctx context.Context, t testenv.T) *demo {
	printHeading("Starting kube-apiserver, etcd and the agent on loopback")
	cluster := testenv.StartCluster(t, testenv.GetAgentCRDDir())
	cluster.EnsureNamespace(namespace)
	cluster.ApplyFile("", testenv.ResolveProjectPath("test", "demo", "cluster.yaml"))
	agent := testenv.StartAgent(t, testenv.AgentOptions{Kubeconfig: cluster.Kubeconfig, Namespace: namespace})
	return &demo{presenter{ctx, t, cluster, []*testenv.Agent{agent}}, agent}
}

func (d *demo) applyExamples() {
	printHeading("Applying the policies in examples/ to a cluster with two tenants")
	fmt.Print(d.cluster.RunKubectl("apply", "-n", namespace, "-f", testenv.ResolveProjectPath("examples")))
	for _, policy := range d.cluster.List(testenv.NewConfigurationPolicyRef(namespace, "")) {
		expectedState := "NonCompliant"
		if policy.Field("spec.remediationAction").Str == "enforce" {
			expectedState = "Compliant"
		}
		d.waitForField(policy.Ref(), "status.compliant", expectedState)
	}
	d.printKubectl("get", "configurationpolicies", "-n", namespace)
	d.printKubectl("get", "networkpolicies", "-A")
}

func (d *demo) repairDrift() {
	printHeading("A user raises a tenant's quota from 50 pods to 5000")
	quota := testenv.NewCoreRef("ResourceQuota", "payments", "tenant")
	policy := testenv.NewConfigurationPolicyRef(namespace, "tenant-baseline")
	previousTimestamp := d.cluster.Get(policy).Field("status.history.0.lastTimestamp").Str
	driftTime := time.Now()
	fmt.Println("pods:", d.cluster.Patch(quota, `spec: {hard: {pods: "5000"}}`).Field("spec.hard.pods"))
	d.waitForField(quota, "spec.hard.pods", "50")
	printHeading(fmt.Sprintf("The agent reverted it within %s, and recorded that in the policy's history", time.Since(driftTime).
		Round(time.Millisecond)))
	fmt.Println("pods:", d.cluster.Get(quota).Field("spec.hard.pods"))

	var newMessages []string
	d.waitUntil("the repair to be reported", func() bool {
		newMessages = nil
		for _, entry := range d.cluster.Get(policy).Field("status.history").Array() {
			if entry.Get("lastTimestamp").Str > previousTimestamp {
				newMessages = append([]string{entry.Get("message").Str}, newMessages...)
			}
		}
		return strings.Contains(strings.Join(newMessages, "\n"), "was updated successfully")
	})
	fmt.Println(strings.Join(newMessages, "\n"))
}

func (d *demo) reportViolation() {
	printHeading("no-node-ports only informs: it reports the Service and does not modify it")
	policy := testenv.NewConfigurationPolicyRef(namespace, "no-node-ports")
	fmt.Println(d.cluster.Get(policy).Field("status.history.0.message"))
	d.printKubectl("delete", "service", "debug", "-n", "search")
	d.printKubectl("wait", "--for=condition=Compliant", "configurationpolicies", "--all", "-n", namespace)
}

func (d *demo) waitForInterrupt() {
	printHeading("Running until Ctrl-C. In another terminal:")
	fmt.Printf(`export KUBECONFIG='%s'
alias kubectl="'%s'"
kubectl get configurationpolicies -n %s
kubectl delete networkpolicy deny-ingress -n payments && kubectl get networkpolicies -A
curl http://%s/metrics
`, d.cluster.Kubeconfig, d.cluster.KubectlPath(), namespace, d.agent.MetricsAddress)
	<-d.ctx.Done()
}
