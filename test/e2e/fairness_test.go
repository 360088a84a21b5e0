package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A repair does not wait", func() {
	// startEnforcing starts an agent with workerCount worker slots that enforces the ConfigMap "settings".
	startEnforcing := func(workerCount int) *fixture {
		s := newFixture(cluster).startAgent(
			fmt.Sprintf("--evaluation-concurrency=%d", workerCount), "--client-max-qps=1000", "--client-burst=1000")
		newEnforcePolicy(mustHave(newConfigMap("settings", "a: '1'"))).applyTo(s).waitUntilCompliant()
		return s
	}

	// The large policy holds the only worker slot. If its evaluation never releases the slot,
	// the proxy receives all createCount creates before the repair.
	It("for the evaluation of a large policy to finish", func() {
		const createCount = 400
		createNamespaces(listIndexes(createCount)...)
		s := startEnforcing(1)
		isCreate := func(r testenv.Request) bool { return r.Verb == "create" && r.Resource == "serviceaccounts" }
		// The delay exceeds the time slice, so the slot is released after each batch of concurrent creates.
		s.proxy.InjectFault(isCreate, testenv.DelayRequest(time.Second))
		newEnforcePolicy(mustHave(newManifest("v1", "ServiceAccount", "name: robot"))).withSpec(specNamespaceSelector).applyTo(s)
		Eventually(s.countRequests).WithArguments(isCreate).ShouldNot(BeZero())

		expectDriftRepair(cluster, "settings")
		s.agent.Kill()

		isRepair := matchWrites("configmaps", "patch", "update")
		writes := s.proxy.ListRequests(func(r testenv.Request) bool { return isCreate(r) || isRepair(r) })
		Expect(slices.IndexFunc(writes, isRepair)).To(And(BeNumerically(">", 0), BeNumerically("<", createCount)),
			"number of the large policy's creates that preceded the repair")
	})

	// The policy count exceeds the controller's regular worker count.
	It("for the policies whose writes get no response", func() {
		s := startEnforcing(2)
		isBlocked := matchWrites("serviceaccounts", "create")
		neverClosed := make(chan struct{})
		defer close(neverClosed)
		s.proxy.InjectFault(isBlocked, testenv.BlockRequest(neverClosed))
		for index := range 80 {
			newEnforcePolicy(mustHave(newManifest("v1", "ServiceAccount", formatName(fmt.Sprint("robot-", index))))).applyTo(s)
		}
		Eventually(s.countRequests).WithArguments(isBlocked).Should(BeNumerically(">", 64))

		expectDriftRepair(cluster, "settings")
		s.agent.Kill()
	})

	It("for a frequently updated object to stop changing", func(ctx SpecContext) {
		s := startEnforcing(2)
		updatedWidget := createObject(newWidget("busy", "count: 0"))
		for range 4 {
			newInformPolicy(mustHave(newWidget("busy", "count: -1"))).applyTo(s).waitForState(nonCompliant)
		}
		churn, stop := context.WithCancel(ctx)
		var writers sync.WaitGroup
		defer writers.Wait()
		defer stop()
		var changes atomic.Int64
		writers.Go(func() {
			defer GinkgoRecover()
			wait.UntilWithContext(churn, func(context.Context) {
				cluster.Patch(updatedWidget, fmt.Sprintf("spec: {count: %d}", changes.Add(1)))
			}, 10*time.Millisecond)
		})
		Eventually(changes.Load).Should(BeNumerically(">", 20))
		for range 3 {
			expectDriftRepair(cluster, "settings")
		}
	})
})
