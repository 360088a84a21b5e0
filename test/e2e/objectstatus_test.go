package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A definition with a status", func() {
	ready := mustHave(newWidget("db", "size: 1", "status: {phase: Ready}"))

	It("is never Compliant between the create and the status", func() {
		p := newEnforcePolicy(ready).apply().
			waitForMessage("NonCompliant; violation - widgets [db] found but not as specified in namespace $NS")
		Eventually(p.listEventMessages).
			Should(ContainElement(expandNamespace("NonCompliant; violation - widgets [db] in namespace $NS was created " +
				"successfully, the status of the object will be verified in the next evaluation")))
		Consistently(p.listEventMessages).ShouldNot(ContainElement(HavePrefix(compliant)))
		cluster.PatchStatus(newWidgetRef("db"), "status: {phase: Ready}")
		p.waitForState(compliant)
		cluster.PatchStatus(newWidgetRef("db"), "status: {phase: Failed}")
		p.waitForState(nonCompliant)
	})

	It("repairs the spec, does not write the status and stays NonCompliant", func() {
		db := createObject(newWidget("db", "size: 2"))
		cluster.PatchStatus(db, "status: {phase: Failed}")
		p := newEnforcePolicy(ready).apply()
		Eventually(cluster.NewFieldGetter(db, "spec.size")).Should(Equal("1"))
		p.waitForState(nonCompliant)
		sharedFixture.waitUntilNoWrites()
		Expect(p.listEventMessages()).NotTo(ContainElement(HavePrefix(compliant)))
		Expect(cluster.Get(db).Field("status.phase").Str).To(Equal("Failed"))
		Expect(sharedFixture.countRequests(matchWrites("widgets"))).To(Equal(1))
	})
})
