package dryrun

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("A plan follows an object that a planned label moves into a selection", func() {
	buildSelecting := func(name, label, metadata, body string) string {
		definition := buildObject("ConfigMap", "namespace: default, "+metadata, body)
		return buildPolicy(name, "enforce", buildTemplate("musthave, objectSelector: {matchLabels: {"+label+"}}", definition))
	}
	policies := writeFile(
		buildSelecting("second", "stage: two", "", "data: {k: new}"),
		buildSelecting("first", "stage: one", "labels: {stage: two}", ""))
	configMap := buildObject("ConfigMap", "namespace: default, name: a, labels: {stage: one}", "data: {k: old}")

	report := runForReport("-p", policies, writeFile(configMap), "--plan")
	Expect(listPlanSteps(report)).To(Equal([]string{"patch ConfigMap a", "patch ConfigMap a"}))
	Expect(report.Policies).To(HaveEach(HaveField("Plan.Remaining", BeEmpty())))
})
