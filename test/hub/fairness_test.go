package hub

import (
	"fmt"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A slow hub template", func() {
	It("blocks no other root, and is eventually resolved for every cluster", func() {
		clusterNames := make([]string, 24) // More than replicaWorkers.
		for i := range clusterNames {
			clusterNames[i] = fmt.Sprint("many-", i)
			DeferCleanup(cluster.Delete, cluster.AddManagedCluster(clusterNames[i]))
		}
		applyConfigMap(ns, "late")
		unblocked := make(chan struct{})
		unblockLookups := sync.OnceFunc(func() { close(unblocked) })
		defer unblockLookups()
		defer proxy.InjectFault(testenv.MatchResource("configmaps"), testenv.BlockRequest(unblocked))()
		slowPolicy := applyPolicy("slow", "", `{{hub fromConfigMap "" "source" "k" hub}}`)
		bindToNewPlacement("slow", "Policy/slow", noOptions, clusterNames...)
		cluster.WaitForField(slowPolicy, "status.summary.clusters", fmt.Sprint(len(clusterNames)))

		// The timeout is below the 20 s after which a blocked lookup fails.
		Eventually(cluster.NewFieldGetter(applyTemplatedPolicy("p", "", `{{hub .ManagedClusterName hub}}`), valuePath), 10*time.Second).
			Should(Equal("a"))

		// A waiting replica that no longer needs a slot must enqueue the next one.
		remaining := clusterNames[:len(clusterNames)/2]
		cluster.SetPlacementDecision(ns, "slow", remaining...)
		cluster.WaitForField(slowPolicy, "status.summary.clusters", fmt.Sprint(len(remaining)))
		unblockLookups()
		for _, name := range remaining {
			cluster.WaitForField(newReplicaRef("slow", name), valuePath, "late")
		}
		cluster.Delete(slowPolicy)
		for _, name := range clusterNames {
			Eventually(cluster.NewFieldGetter(newReplicaRef("slow", name), "kind")).Should(BeEmpty())
		}
	})
})
