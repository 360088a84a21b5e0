package process_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The log", func() {
	It("is all JSON when configured, the libraries' records included", func() {
		agent := startAgent(newInPodOptions("--log-encoder=json", "-v=6"))
		agent.Stop()

		Expect(agent.Log()).To(ContainSubstring("round_trippers.go"))

		for line := range strings.Lines(agent.Log()) {
			var record map[string]any

			Expect(json.Unmarshal([]byte(line), &record)).To(Succeed(), line)
			Expect(record).To(And(HaveKey("ts"), HaveKey("level"), HaveKey("logger"), HaveKey("caller"), HaveKey("msg")))
		}
	})

	It("leaves the libraries' verbosity to -v", func() {
		agent := startAgent(newInPodOptions("--log-level=7"))
		Eventually(agent.Log).Should(ContainSubstring("\tdebug\t"))
		agent.Stop()
		Expect(agent.Log()).NotTo(MatchRegexp(`\t(debug|lvl-\d)\t\S+\t(cache|rest|transport)/`))
	})

	It("has the diff of a recordDiff: Log template, then its fields on a line of their own", policiesLabel, func() {
		agent := startAgent(newOutOfClusterOptions())
		cluster.ApplyIn(namespace, `
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {color: red}}
---
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata: {name: logged}
spec:
  remediationAction: inform
  object-templates:
  - complianceType: musthave
    recordDiff: Log
    objectDefinition: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: `+namespace+`}, data: {color: green}}
`)

		Eventually(agent.Log).Should(MatchRegexp(`(?s)\tinfo\t[^\n]*\tLogging the diff:\n--- %[1]s/settings : existing\n`+
			`.*\n-  color: red\n\+  color: green\n.*\n\t\{"name": "logged", "objName": "settings", `+
			`"objNamespace": "%[1]s", "resource": "configmaps"\}\n`, namespace))
	})

	It("has no value of a Secret at any level", policiesLabel, func() {
		const password = "correct-horse-battery"

		agent := startAgent(newOutOfClusterOptions("--log-level=100", "-v=100", "--vmodule=request=100"))
		waitUntilCompliant(cluster.ApplyIn(namespace, `
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata: {name: secret}
spec:
  remediationAction: enforce
  object-templates:
  - complianceType: musthave
    objectDefinition: {apiVersion: v1, kind: Secret, metadata: {name: login, namespace: `+namespace+`}, stringData: {password: `+password+`}}
`))
		agent.Stop()

		encoded := base64.StdEncoding.EncodeToString([]byte(password))
		Expect(cluster.NewFieldGetter(testenv.NewCoreRef("Secret", namespace, "login"), "data.password")()).To(Equal(encoded))
		Expect(agent.Log()).To(And(ContainSubstring("\tlvl-5\t"), ContainSubstring("\tlvl-6\tklog\t")))
		Expect(agent.Log()).NotTo(Or(ContainSubstring(password), ContainSubstring(encoded)))
	})
})
