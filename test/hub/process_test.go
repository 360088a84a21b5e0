package hub

import (
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/fleetenv"
)

var _ = Describe("The command", func() {
	It("waits for the propagator's Lease, and then applies its flags", func() {
		serviceAccountDirectory := testenv.TempDir(GinkgoT())
		Expect(os.WriteFile(filepath.Join(serviceAccountDirectory, "namespace"), []byte("open-cluster-management"), 0o600)).To(Succeed())
		lease := cluster.ApplyIn("open-cluster-management", `{apiVersion: coordination.k8s.io/v1, kind: Lease,
			metadata: {name: policy-propagator.open-cluster-management.io},
			spec: {holderIdentity: propagator, leaseDurationSeconds: 3600, renewTime: "`+time.Now().UTC().Format(metav1.RFC3339Micro)+`"}}`)
		agent.Stop()
		proxy.ClearRequests()
		replicaRef := applyTemplatedPolicy("p", "", `{{hub upper "text" hub}}`)
		agent = fleetenv.StartCommand(suiteScope, []string{process.ServiceAccountDirVariable + "=" + serviceAccountDirectory}, "hub",
			"--kubeconfig="+proxy.Kubeconfig, "--leader-elect=true", "--template-function-denylist=lower, upper")
		DeferCleanup(func() { restartHub(func() {}) })

		Eventually(func() []testenv.Request { return proxy.ListRequests(testenv.MatchResource("leases", "get")) }).ShouldNot(BeEmpty())
		Consistently(listWrites).Should(BeEmpty())
		cluster.Delete(lease)
		Eventually(cluster.NewFieldGetter(replicaRef, errorPath)).Should(ContainSubstring("error calling upper"))
	})
})
