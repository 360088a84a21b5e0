package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/template/taint"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("An object that contains a secret value", func() {
	const (
		value       = "madeupvalue7391"
		secretValue = `{{ fromSecret "$NS" "login" "password" | base64dec }}`
	)
	isRecordRequest := func(r testenv.Request) bool { return r.Resource == "secrets" && r.Namespace != ns }
	isRecordWrite := func(r testenv.Request) bool { return r.IsWrite() && isRecordRequest(r) }
	formatLookup := func(name string) string {
		return `{{ (lookup "example.com/v1" "Widget" "$NS" "` + name + `").spec.password }}`
	}
	expectNoValue := func(p policy) {
		GinkgoHelper()
		Eventually(p.listEventMessages).ShouldNot(BeEmpty())
		outputs := fmt.Sprint(p.newFieldGetter("status")(), p.listParentEvents(), p.fixture.agent.Log(), p.fixture.agent.ScrapeMetricsText())
		Expect(strings.ToLower(outputs)).NotTo(ContainSubstring(value))
	}
	expectRedactedDiff := func(p policy) {
		GinkgoHelper()
		expectNoValue(p.waitForStatus("relatedObjects.0.properties.diff", ContainSubstring("The difference is redacted")))
	}
	var s *fixture
	BeforeEach(func() {
		createObject(newSecret("login", "password: "+value+", upper: "+strings.ToUpper(value)))
		s = newFixture(cluster).startAgent()
	})
	getRecordRef := func() testenv.Ref { return testenv.NewCoreRef("Secret", s.policyNamespace, taint.SecretName) }

	It("is redacted in every policy after its writer is deleted and the agent is killed", func() {
		writer := newEnforcePolicy(
			mustHave(newWidget("db", "password: '"+secretValue+"', url: 'sql://user:"+secretValue+"@host'")),
			mustHave(newWidget("keyed", "users: {'"+secretValue+"': admin}")),
			mustHave(newManifest("v1", "ServiceAccount",
				formatName(`'app-{{ fromSecret "$NS" "login" "upper" | base64dec | lower }}'`)+", labels: {tier: db}")),
			mustHave(newWidget("copy", "password: '"+formatLookup("db")+"'")),
		).applyTo(s).waitForState(compliant)
		expectNoValue(writer)
		writer.deleteAndWait()
		s.agent.Kill()
		s.startAgent()
		createObject(newWidget("plain", "password: old"), newWidget("target", "password: old"))

		By("storing neither the value nor a name")
		record, err := base64.StdEncoding.DecodeString(cluster.Get(getRecordRef()).Field(`data.taints\.json`).Str)
		Expect(err).NotTo(HaveOccurred())
		Expect(string(record)).To(And(ContainSubstring("Widget.example.com"), Not(ContainSubstring(value)), Not(ContainSubstring(ns))))

		By("redacting diffs, and only those of tainted objects")
		expectRedactedDiff(newInformPolicy(mustHave(newWidget("db", "size: 2"))).applyTo(s))
		newInformPolicy(mustHave(newWidget("plain", "password: new"))).applyTo(s).
			waitForStatus("relatedObjects.0.properties.diff", ContainSubstring("password: old"))

		By("following a chain of lookups")
		expectRedactedDiff(newInformPolicy(mustHave(newWidget("target", "password: '"+formatLookup("copy")+"'"))).applyTo(s))
		expectNoValue(newInformPolicy(mustHave(newWidget("'"+formatLookup("copy")+"'", "size: 2"))).applyTo(s).
			waitForMessage(ContainSubstring("widgets [[redacted]] not found")))
		const failWithList = `password: '{{ fail (toJson (lookup "example.com/v1" "Widget" "$NS" "")) }}'`
		expectNoValue(newInformPolicy(mustHave(newWidget("target", failWithList))).applyTo(s).waitForState(nonCompliant))

		By("redacting map keys in paths")
		expectNoValue(newInformPolicy(mustOnlyHave(newWidget("keyed", "users: {other: admin}"))).applyTo(s).
			waitForStatus("relatedObjects.0.differences.#.path", containSubstrings("spec.users.other", "[redacted]")))

		By("redacting names")
		account := newManifest("v1", "ServiceAccount", "namespace: $NS, labels: {tier: db}")
		expectNoValue(newInformPolicy(mustNotHave(account)).applyTo(s).waitForMessage(ContainSubstring("[[redacted]] found")))
		expectNoValue(newInformPolicy(mustHave(account, "objectSelector: {matchLabels: {tier: db}}")).applyTo(s).
			waitForMessage(ContainSubstring("[[redacted]] found as specified")))

		By("redacting the server's errors")
		s.proxy.InjectFault(testenv.MatchResource("widgets", "patch", "update"), func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			http.Error(w, "too short: "+value, http.StatusForbidden)
		})
		expectNoValue(newEnforcePolicy(mustHave(newWidget("db", "size: 2"))).applyTo(s).
			waitForMessage(ContainSubstring("too short: [redacted]")))
	})

	It("is redacted in the error of a failed prune, as is a Secret", func() {
		removeFault := s.proxy.InjectFault(func(r testenv.Request) bool { return r.Verb == "delete" && r.Namespace == ns },
			func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				http.Error(w, "still in use: "+value, http.StatusForbidden)
			})
		defer removeFault()
		const field = "password: '" + secretValue + "'"
		for _, definition := range []string{newWidget("db", field), newSecret("copy", field)} {
			p := newEnforcePolicy(mustHave(definition)).withPruning("DeleteIfCreated").applyTo(s).waitForState(compliant)
			p.updateSpec(newEnforcePolicy(mustHave(newSecret("login", ""))).withPruning("DeleteIfCreated"))
			expectNoValue(p.waitForMessage(containSubstrings("Pruning failed", "still in use: [redacted]")))
		}
	})

	It("is written only after its taint is stored, with one request for all templates", func() {
		Expect(s.countRequests(isRecordWrite)).To(BeZero())
		removeFault := s.rejectRequests(isRecordWrite, http.StatusInternalServerError)
		var templates []string
		for _, index := range listIndexes(5) {
			templates = append(templates, mustHave(newWidget("db"+index, "password: '"+secretValue+"'")))
		}
		p := newEnforcePolicy(templates...).applyTo(s).waitForMessage(ContainSubstring("recording in Secret"))
		Expect(s.countRequests(matchWrites("widgets"))).To(BeZero())
		removeFault()
		p.waitForState(compliant)

		s.proxy.ClearRequests()
		for i := range templates {
			templates[i] = strings.Replace(templates[i], "name: db", "name: other", 1)
		}
		newEnforcePolicy(templates...).applyTo(s).waitForState(compliant)
		Expect(s.countRequests(isRecordRequest)).To(Equal(1))
	})

	It("is redacted while the record is corrupt, like every other object", func() {
		newEnforcePolicy(mustHave(newWidget("db", "password: '"+secretValue+"'"))).applyTo(s).waitForState(compliant).deleteAndWait()
		s.agent.Stop()
		data := cluster.Get(getRecordRef()).Field("data").Raw
		cluster.Patch(getRecordRef(), "stringData: {taints.json: corrupt}")
		s.startAgent()
		createObject(newWidget("plain", "password: old"))
		expectRedactedDiff(newInformPolicy(mustHave(newWidget("db", "size: 2"))).applyTo(s))
		untaintedPolicy := newInformPolicy(mustHave(newWidget("plain", "password: new"))).applyTo(s)
		expectRedactedDiff(untaintedPolicy)

		cluster.Patch(getRecordRef(), "data: "+data)
		untaintedPolicy.waitForStatus("relatedObjects.0.properties.diff", ContainSubstring("password: old"))
	})
})
