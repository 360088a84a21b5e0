package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = DescribeTable("A name from a hub's Secret stays redacted while the last-resolved Secret is used",
	func(hasSecretMetadata bool) {
		remote.EnsureNamespace(ns)
		remote.Apply(expandNamespace(newSecret("login", "name: sensitive-name")))
		hub := remote.StartProxy(remote.Config)
		args := []string{"--cluster-name=" + ns, "--standalone-hub-templates-kubeconfig-path=" + hub.Kubeconfig}
		s := newFixture(cluster).startAgent(args...)
		p := newInformPolicy(mustHave(newConfigMap(`'{{hub fromSecret "$NS" "login" "name" | base64dec hub}}'`, ""))).applyTo(s).
			waitForState("NonCompliant")
		lastResolved := testenv.NewCoreRef("Secret", p.Namespace, string(p.getObject().GetUID())+"-last-resolved")
		Eventually(cluster.NewFieldGetter(lastResolved, `data.policy\.json`)).ShouldNot(BeEmpty())

		s.agent.Stop()
		if !hasSecretMetadata {
			cluster.Patch(lastResolved, "data: {secrets.json: null}")
		}
		hub.InjectFault(testenv.MatchAny, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
		createObject(newConfigMap("sensitive-name", ""))
		s.startAgent(args...)
		p.waitForState("Compliant").waitForStatus("relatedObjects.0.object.metadata.name", "[redacted]")
		Expect(p.newFieldGetter("status")() + strings.Join(p.listEventMessages(), "\n") + s.agent.Log()).
			NotTo(ContainSubstring("sensitive-name"))
	},
	Entry("that this agent saved", true),
	Entry("that has no secrets.json key", false),
)
