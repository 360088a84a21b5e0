package operator

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The catalog", func() {
	It("follows complianceConfig while it has no state, and reports the cause", func() {
		const unknown = "could not determine last observed state of CatalogSource"
		preinstallOperator()
		driver.SetCatalog(ns, "own", "")
		cluster.Patch(newSubscriptionRef(), expandVariables("spec: {source: own, sourceNamespace: $NS}"))
		p := applyPolicy("remediationAction: inform").waitUntilCompliant().
			waitForCondition("CatalogSourcesUnknownState", "True LastObservedUnknown: "+unknown)
		p.editSpec("complianceConfig: {catalogSourceUnhealthy: NonCompliant}").waitForCondition("Compliant", "False")
		Expect(p.pollCondition("Compliant")()).To(HaveSuffix(unknown))

		driver.SetCatalog(ns, "own", "TRANSIENT_FAILURE")
		p.waitForCondition("CatalogSourcesUnhealthy", "True CatalogSourcesFoundUnhealthy").
			waitForCondition("CatalogSourcesUnknownState", "False").waitForCondition("Compliant", "False")
		driver.SetCatalog(ns, "own", "READY")
		p.waitUntilCompliant()
	})

	DescribeTable("is named as the cause when deprecations affect compliance and cannot be determined",
		func(breakManifest func(), reason, cause string) {
			preinstallOperator()
			breakManifest()
			p := applyPolicy("remediationAction: inform").waitUntilCompliant()
			p.editSpec("complianceConfig: {deprecationsPresent: NonCompliant}").waitForCondition("NoDeprecations", "Unknown "+reason)
			Expect(p.pollField("status.history.0.message")()).
				To(And(HavePrefix("NonCompliant; "), HaveSuffix("deprecations could not be determined because "+cause)))
		},
		Entry("without a PackageManifest", func() { cluster.Delete(driver.PublishPackage(pkg, "")) },
			"PackageManifestNotFound", "the PackageManifest was not found"),
		Entry("with an incomplete one", func() { driver.PublishPackage(pkg, "channels: null") },
			"PackageManifestIncomplete", "the PackageManifest lists no channels"),
		Entry("with another catalog's", func() { driver.PublishPackage(pkg, "catalogSource: other") },
			"PackageManifestNotFound", "the PackageManifest is that of another catalog"),
	)
})
