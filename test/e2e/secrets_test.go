package e2e

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("A Secret's value", Ordered, ContinueOnFailure, func() {
	const (
		value          = "Open Sesame 4711!"
		fromSecretCall = `fromSecret "$NS" "login" "password"`
	)
	var s *fixture
	BeforeAll(func() { s = newFixture(cluster).startAgent("--log-level=10", "--v=10") })

	newLabelPolicy := func(label string) policyBuilder {
		return newEnforcePolicy(mustHave(newManifest("v1", "ConfigMap", formatName("copy")+", labels: {password: '"+label+"'}")))
	}
	newPasswordPolicy := func(text string) policyBuilder {
		return newInformPolicy(mustHave(newWidget("db", "password: '"+text+"'")))
	}

	DescribeTable("reaches no status, event, log or metric",
		func(newPolicy func() policyBuilder, expectedState string) {
			createObject(newSecret("login", "password: '"+value+"'"), newSecret("other", "password: old"),
				newWidget("db", "password: old"))
			s.setEncryptionKeys(newAESKey("a"), "")
			p := newPolicy().applyTo(s).waitForState(expectedState)
			Eventually(p.listEventMessages).Should(ContainElement(HavePrefix(expectedState)))
			Eventually(cluster.ListEvents).WithArguments(p.Ref).Should(ContainElement(HaveField("Reason", "PolicyUpdate")))
			for outputName, text := range map[string]string{
				"status":  p.newFieldGetter("status")(),
				"events":  fmt.Sprint(p.listParentEvents(), cluster.ListEvents(p.Ref)),
				"log":     s.agent.Log(),
				"metrics": s.agent.ScrapeMetricsText(),
			} {
				for line := range strings.Lines(text) {
					if strings.Contains(line, value) || strings.Contains(line, encodeBase64(value)) {
						Fail(fmt.Sprintf("the value is in the %s: %.2000s", outputName, line))
					}
				}
			}
		},
		Entry("when it is the live one", func() policyBuilder {
			return newInformPolicy(mustHave(newSecret("login", "password: new")))
		}, nonCompliant),
		Entry("when it is the desired one", func() policyBuilder {
			return newInformPolicy(mustHave(newSecret("other", "password: '"+value+"'")))
		}, nonCompliant),
		Entry("when the agent writes it", func() policyBuilder {
			return newEnforcePolicy(mustHave(newSecret("new", "password: '"+value+"'")))
		}, compliant),
		Entry("when it is copied to another kind", func() policyBuilder {
			return newPasswordPolicy("{{ " + fromSecretCall + " | base64dec }}")
		}, nonCompliant),
		Entry("when lookup reads it", func() policyBuilder {
			return newPasswordPolicy(`{{ (lookup "v1" "Secret" "$NS" "login").data.password }}`)
		}, nonCompliant),
		Entry("when a template fails with it", func() policyBuilder {
			return newPasswordPolicy("{{ " + fromSecretCall + " | base64dec | fail }}")
		}, nonCompliant),
		Entry("when a template fails with its base64", func() policyBuilder {
			return newPasswordPolicy("{{ " + fromSecretCall + " | fail }}")
		}, nonCompliant),
		Entry("when the API server quotes it", func() policyBuilder {
			return newLabelPolicy("{{ " + fromSecretCall + " | base64dec }}")
		}, nonCompliant),
		Entry("when it was decrypted", func() policyBuilder {
			return newPasswordPolicy(encryptValue(newAESKey("a"), value)).withEncryptionIV()
		}, nonCompliant),
		Entry("when it was decrypted and rejected", func() policyBuilder {
			return newLabelPolicy(encryptValue(newAESKey("a"), value)).withEncryptionIV()
		}, nonCompliant),
		Entry("when an invalid template quotes a Secret's definition", func() policyBuilder {
			return newInformPolicy(mustHave(newSecret("other", "password: '"+value+"', user: '{{ nonsense }}'")))
		}, nonCompliant),
	)

	It("is excluded from any diff of an object that it was written to, after a restart too", func() {
		dedicated := newFixture(cluster).startAgent()
		createObject(newSecret("login", "password: '"+value+"'"))
		copier := newEnforcePolicy(mustHave(newWidget("db", "password: '{{ "+fromSecretCall+" | base64dec }}'"))).applyTo(dedicated).
			waitForState(compliant)
		expectRedactedDiff := func(p policy, path string) {
			GinkgoHelper()
			p.waitForStatus("relatedObjects.0.differences.0.path", Equal(path))
			Expect(p.newFieldGetter("status")()).NotTo(ContainSubstring(value))
		}
		other := newInformPolicy(mustHave(newWidget("db", "size: 2"))).applyTo(dedicated)
		expectRedactedDiff(other, "spec.size")
		expectRedactedDiff(copier.updateSpec(newInformPolicy(mustHave(newWidget("db", "password: public")))), "spec.password")

		dedicated.agent.Stop()
		dedicated.startAgent()
		expectRedactedDiff(other.updateSpec(newInformPolicy(mustHave(newWidget("db", "port: 2")))), "spec.port")
	})

	It("is excluded from a diff although the policy that wrote it is never rendered again", func() {
		dedicated := newFixture(cluster).startAgent()
		createObject(newSecret("login", "password: '"+value+"'"))
		newEnforcePolicy(mustHave(newWidget("db", "password: '{{ "+fromSecretCall+" | base64dec }}'"))).
			withIntervals("never", "watch").applyTo(dedicated).waitForState(compliant)
		dedicated.agent.Stop()
		dedicated.startAgent()
		other := newInformPolicy(mustHave(newWidget("db", "size: 2"))).applyTo(dedicated).
			waitForStatus("relatedObjects.0.differences.0.path", Equal("spec.size"))
		Expect(other.newFieldGetter("status")()).NotTo(ContainSubstring(value))
	})

	It("is excluded from the server's error response to another policy's write", func() {
		dedicated := newFixture(cluster).startAgent()
		createObject(newSecret("login", "password: '"+value+"'"))
		newEnforcePolicy(mustHave(newWidget("db", "password: '{{ "+fromSecretCall+" | base64dec }}'"))).applyTo(dedicated).
			waitForState(compliant)
		dedicated.proxy.InjectFault(testenv.MatchResource("widgets", "patch", "update"),
			func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				http.Error(w, "weak password "+value, http.StatusForbidden)
			})
		newEnforcePolicy(mustHave(newWidget("db", "size: 2"))).applyTo(dedicated).
			waitForMessage(ContainSubstring("weak password [redacted]"))
	})

	It("is shown when recordDiff is InStatus", func() {
		createObject(newSecret("login", "password: old"))
		newInformPolicy(mustHave(newSecret("login", "password: '"+value+"'"), "recordDiff: InStatus")).apply().
			waitForStatus("relatedObjects.0.properties.diff", ContainSubstring(encodeBase64(value)))
	})
})
