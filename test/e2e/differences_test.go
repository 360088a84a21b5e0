package e2e

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Explaining a violation", func() {
	const diff, differences = "relatedObjects.0.properties.diff", "relatedObjects.0.differences"

	It("reports the field, both values and the field manager, until it is fixed", func() {
		db := createObject(newWidget("db", "size: 1, tier: gold"))
		p := newInformPolicy(mustHave(newWidget("db", "size: 1, tier: gold"))).apply().waitUntilCompliant()
		cluster.PatchAs("autoscaler", db, "spec: {size: 5}")
		p.waitForStatus(differences, MatchJSON(`[{"path": "spec.size", "wanted": "1", "found": "5", "lastWriter": "autoscaler"}]`)).
			waitForStatus(diff, containSubstrings("--- $NS/db : existing\n+++ $NS/db : updated\n", "\n-  size: 5\n+  size: 1\n"))
		cluster.Patch(db, "spec: {size: 1}")
		p.waitUntilCompliant().waitForStatus(differences, BeEmpty()).waitForStatus(diff, BeEmpty())
	})

	It("lists only the first of very many differences", func() {
		createObject(newWidget("db", ""))
		desiredFields := "field" + strings.Join(listIndexes(500), ": x, field") + ": x"
		p := newInformPolicy(mustHave(newWidget("db", desiredFields))).apply().waitForStatus(diff, HavePrefix("# Truncated: showing 50/"))
		Expect(len(p.getObject().Field("status." + differences).Array())).To(And(BeNumerically(">", 0), BeNumerically("<=", 50)))
	})

	It("shows paths without values for a ConfigMap, unless recordDiff is InStatus", func() {
		createObject(newConfigMap("settings", "a: live-value"))
		definition := newConfigMap("settings", "a: desired-value")
		p := newInformPolicy(mustHave(definition)).apply().
			waitForStatus(diff, HavePrefix("# The difference is redacted because it contains sensitive data.")).
			waitForStatus(differences, MatchJSON(`[{"path": "data.a", "lastWriter": "testenv"}]`))
		p.updateSpec(newInformPolicy(mustHave(definition, "recordDiff: InStatus"))).
			waitForStatus(diff, containSubstrings("-  a: live-value\n+  a: desired-value\n")).
			waitForStatus(differences+".0.found", `"live-value"`)
		p.updateSpec(newInformPolicy(mustHave(definition, "recordDiff: None"))).waitForState(nonCompliant).
			waitForStatus("relatedObjects", Not(ContainSubstring("-value")))
	})

	It("sends the diff to the log instead when recordDiff is Log", func() {
		createObject(newWidget("db", "size: 5"))
		p := newInformPolicy(mustHave(newWidget("db", "size: 1"), "recordDiff: Log")).apply().waitForState(nonCompliant).
			waitForStatus(diff, BeEmpty())
		Eventually(sharedFixture.agent.Log).
			Should(containSubstrings("Logging the diff:\n--- $NS/db : existing", `"name": "`+p.Name+`"`, `"objName": "db"`))
	})
})
