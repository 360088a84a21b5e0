package e2e

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/policyagent/policy-agent/test/testenv"
)

const (
	compliant    = "Compliant"
	nonCompliant = "NonCompliant"
)

// policy is an applied ConfigurationPolicy.
type policy struct {
	testenv.Ref
	fixture *fixture
}

// apply creates the policy in sharedFixture's namespace.
func (b policyBuilder) apply() policy {
	GinkgoHelper()
	return b.applyTo(sharedFixture)
}

func (b policyBuilder) applyTo(s *fixture) policy {
	GinkgoHelper()
	return b.applyWithName(s, "policy-"+rand.String(6))
}

func (b policyBuilder) applyWithName(s *fixture, name string) policy {
	GinkgoHelper()
	p := policy{s.cluster.ApplyIn(s.policyNamespace, b.buildManifest(name)), s}
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() && s.agent != nil {
			GinkgoWriter.Printf("status of %s: %.3000s\nagent's log:\n%.4000s\n", name, p.newFieldGetter("status")(), s.agent.LogTail(10))
		}
		s.cluster.Delete(p.Ref)
	})
	return p
}

// updateSpec replaces the policy's spec.
func (p policy) updateSpec(d policyBuilder) policy {
	GinkgoHelper()
	p.fixture.cluster.ApplyIn(p.Namespace, d.buildManifest(p.Name))
	return p
}

func (p policy) getObject() *testenv.Object { return p.fixture.cluster.Get(p.Ref) }

// deleteAndWait deletes the policy and waits until it no longer exists.
func (p policy) deleteAndWait() {
	GinkgoHelper()
	p.fixture.cluster.Delete(p.Ref)
	Eventually(p.getObject).Should(BeNil())
}

func (p policy) newFieldGetter(path string) func() string {
	return p.fixture.cluster.NewFieldGetter(p.Ref, path)
}

// newStatusGetter returns a function that reads status.<path>, or "" while lastEvaluatedGeneration is not the current generation.
func (p policy) newStatusGetter(path string) func() string {
	return func() string {
		current := p.getObject()
		if current.Field("status.lastEvaluatedGeneration").Int() != current.Field("metadata.generation").Int() {
			return ""
		}
		return current.Field("status." + path).String()
	}
}

func (p policy) waitForStatus(path string, expected any) policy {
	GinkgoHelper()
	if text, ok := expected.(string); ok {
		expected = Equal(expandNamespace(text))
	}
	Eventually(p.newStatusGetter(path)).Should(expected.(OmegaMatcher), "status.%s of %s", path, p.Name)
	return p
}

// waitForState waits until status.compliant equals state.
func (p policy) waitForState(state string) policy {
	GinkgoHelper()
	return p.waitForStatus("compliant", state)
}

// waitForMessage waits until the latest history entry matches message, which is a string or a matcher.
func (p policy) waitForMessage(message any) policy {
	GinkgoHelper()
	return p.waitForStatus("history.0.message", message)
}

// waitUntilCompliant waits until the latest message is Compliant and is not the report of a write.
func (p policy) waitUntilCompliant() policy {
	GinkgoHelper()
	return p.waitForMessage(And(HavePrefix("Compliant; "), Not(ContainSubstring("successfully"))))
}

// waitForViolation waits until the first template is NonCompliant with reason, and its message contains all substrings.
func (p policy) waitForViolation(reason string, substrings ...string) policy {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		detail := gjson.Parse(p.newStatusGetter("compliancyDetails.0")())
		g.Expect(detail.Get("Compliant").Str).To(Equal(nonCompliant))
		g.Expect(detail.Get("conditions.0.reason").Str).To(Equal(reason), detail.Raw)
		g.Expect(detail.Get("conditions.0.message").Str).To(containSubstrings(substrings...))
	}).Should(Succeed())
	return p.waitForState(nonCompliant)
}

func containSubstrings(substrings ...string) OmegaMatcher {
	var matchers []OmegaMatcher
	for _, substring := range substrings {
		matchers = append(matchers, ContainSubstring(expandNamespace(substring)))
	}
	return And(matchers...)
}

// getHistory returns the compliance messages in the status, oldest first.
func (p policy) getHistory() []string {
	var messages []string
	for _, message := range slices.Backward(p.getObject().Field("status.history.#.message").Array()) {
		messages = append(messages, message.Str)
	}
	return messages
}

func (p policy) listParentEvents() []corev1.Event {
	return p.fixture.cluster.ListEvents(testenv.Ref{Kind: "Policy", Namespace: p.Namespace, Name: p.Name})
}

// listEventMessages returns the messages of the parent Policy's Events, in the order in which they were written.
func (p policy) listEventMessages() []string {
	var messages []string
	for _, event := range p.listParentEvents() {
		messages = append(messages, event.Message)
	}
	return messages
}

func (p policy) getInventoryRef() testenv.Ref {
	return testenv.NewCoreRef("Secret", p.Namespace, string(p.getObject().GetUID())+"-owned")
}

func (p policy) countEvaluations() float64 {
	return p.fixture.agent.ScrapeMetrics("config_policy_evaluation_total", "name", p.Name).Sum()
}

// formatNotification and formatViolation return the compliance message for one ConfigMap in the spec's namespace.

func formatNotification(name, phrase string) string {
	return expandNamespace("Compliant; notification - configmaps [" + name + "] " + phrase + " in namespace $NS")
}

func formatViolation(name, phrase string) string {
	return expandNamespace("NonCompliant; violation - configmaps [" + name + "] " + phrase + " in namespace $NS")
}

// expectDriftRepair changes data.a of the ConfigMap name and waits until it is "1" again.
func expectDriftRepair(c *testenv.Cluster, name string) {
	GinkgoHelper()
	c.Patch(newConfigMapRef(name), "data: {a: drifted}")
	Eventually(c.NewFieldGetter(newConfigMapRef(name), "data.a")).Should(Equal("1"))
}
