package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
)

var _ = Describe("IfRequired", func() {
	const containers = "containers: [{name: app, image: 'app:1'}]"
	job := newManifest("batch/v1", "Job", formatName("report"), "spec: {template: {spec: {restartPolicy: Never, "+containers+"}}}")

	DescribeTable("with mustonlyhave does not write because of values that the cluster assigned",
		func(definition, assignment string) {
			createObject(newManifest("v1", "ServiceAccount", formatName("default")))
			ref := createObject(definition)
			original := cluster.Patch(ref, assignment)
			newEnforcePolicy(mustOnlyHave(definition, "recreateOption: IfRequired")).apply().waitUntilCompliant()
			Expect(cluster.Get(ref).GetResourceVersion()).To(Equal(original.GetResourceVersion()))
		},
		Entry("a Job", job, "{}"),
		Entry("a Pod", newManifest("v1", "Pod", formatName("app"), "spec: {"+containers+"}"), "{}"),
		Entry("a Service", newManifest("v1", "Service", formatName("web"), "spec: {type: NodePort, ports: [{port: 80}]}"), "{}"),
		Entry("a bound PersistentVolumeClaim", newManifest("v1", "PersistentVolumeClaim", formatName("data"),
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"), "spec: {volumeName: v, storageClassName: fast}"),
		Entry("a bound PersistentVolume", newManifest("v1", "PersistentVolume", "name: $NS",
			"spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}"),
			"spec: {claimRef: {name: c, uid: u}}"),
	)

	It("recreates an object whose merged form is invalid if the definition alone is valid", func() {
		web := createObject(newManifest("v1", "Service", formatName("web"), "spec: {clusterIP: None, ports: [{port: 80}]}"))
		newEnforcePolicy(mustHave(newManifest("v1", "Service", formatName("web"), "spec: {type: NodePort, ports: [{port: 80}]}"),
			"recreateOption: IfRequired")).apply().waitUntilCompliant()
		Expect(cluster.Get(web).Field("spec.type").Str).To(Equal("NodePort"))
	})

	It("does not orphan the Pods of a Job that it deletes", func() {
		ref := createObject(job)
		newEnforcePolicy(mustHave(job[:len(job)-2]+", completionMode: Indexed}}", "recreateOption: IfRequired")).apply().waitUntilCompliant()
		Expect(cluster.Get(ref).Field("spec.completionMode").Str).To(Equal("Indexed"))
		deletes := sharedFixture.proxy.ListRequests(matchWrites("jobs", "delete"))
		Expect(deletes).To(HaveLen(1))
		Expect(gjson.GetBytes(deletes[0].Body, "propagationPolicy").Str).To(Equal("Background"))
	})
})
