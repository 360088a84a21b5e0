package process_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = DescribeTable("An uninstall removes the finalizer of an unfinished recreate", policiesLabel,
	func(allowCreate bool, expectedColor string) {
		applyDeployment("false")
		proxy := cluster.StartProxy(cluster.Config)
		removeFault := proxy.InjectFault(testenv.MatchResource("configmaps", "create"), func(
			w http.ResponseWriter, r *http.Request, server http.Handler,
		) {
			if r.URL.Query().Has("dryRun") {
				server.ServeHTTP(w, r)
			} else {
				testenv.RespondWithStatus(http.StatusInternalServerError)(w, r, server)
			}
		})
		configMap := cluster.ApplyIn(namespace,
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, immutable: true, data: {color: red}}")
		policy := cluster.ApplyIn(namespace, `
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata: {name: recreating}
spec:
  remediationAction: enforce
  pruneObjectBehavior: DeleteAll
  object-templates:
  - complianceType: musthave
    recreateOption: IfRequired
    objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: `+namespace+`}, data: {color: green}}
`)
		options := newInPodOptions()
		options.Kubeconfig = proxy.Kubeconfig
		agent := startAgent(options)
		Eventually(cluster.Get).WithArguments(configMap).Should(BeNil())
		agent.Kill()
		Expect(cluster.Get(policy).GetFinalizers()).To(ContainElement(HavePrefix(v1.RecreateFinalizerPrefix)))

		run := triggerUninstall(cluster.Kubeconfig)
		Eventually(run.Log).Should(ContainSubstring("Waiting"))
		if allowCreate {
			removeFault()
		}
		startAgent(options)
		Eventually(run.IsRunning, "1m").Should(BeFalse())
		Expect(run.Wait()).To(BeZero(), run.Log())
		Expect(cluster.Get(policy).GetFinalizers()).To(BeEmpty())
		Expect(cluster.NewFieldGetter(configMap, "data.color")()).To(Equal(expectedColor))
	},
	Entry("after it creates the replacement", true, "green"),
	Entry("if the replacement cannot be created", false, ""),
)
