package e2e

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The status stays within the size limit", func() {
	It("with more objects than it can list, violations first and counted exactly", func() {
		createNamespaces(listIndexes(100)...)
		for _, n := range listIndexes(5) {
			createObject(newManifest("v1", "ConfigMap", "name: part-0, namespace: $NS-"+n))
		}
		p := newBulkPolicy("inform", 120).apply()
		Eventually(p.newFieldGetter("status.violations")).WithPolling(250 * time.Millisecond).Should(Equal("11995"))
		status := p.getObject().Field("status")
		Expect(status.Get("relatedObjectsOmitted").Int()).To(BeNumerically(">", 0))
		Expect(status.Get("relatedObjects.#").Int() + status.Get("relatedObjectsOmitted").Int()).To(BeEquivalentTo(12000))
		Expect(status.Get(`relatedObjects.#(compliant=="Compliant")#`).Array()).To(BeEmpty())
	})

	It("with diffs whose total size exceeds the object size limit", func() {
		for _, n := range listIndexes(12) {
			createObject(newWidget("part-"+n, "text: "+strings.Repeat("x", 200_000)))
		}
		newInformPolicy(mustHave(newManifest("example.com/v1", "Widget", "namespace: $NS", "spec: {text: short}"),
			"objectSelector: {}")).apply().
			waitForStatus("violations", "12").waitForStatus("relatedObjects.#", "12")
	})
})
