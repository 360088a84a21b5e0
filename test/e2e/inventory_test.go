package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

const inventoryKey = "ownership.json.gz"

func encodeInventory(text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(writer, text)
	Expect(writer.Close()).To(Succeed())
	return base64.StdEncoding.EncodeToString(compressed.Bytes())
}

func decodeInventory(encoded string) string {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	Expect(err).NotTo(HaveOccurred())
	text, err := io.ReadAll(reader)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// replaceInventory stores text as the content of the policy's inventory.
func (p policy) replaceInventory(text string) {
	p.fixture.cluster.Patch(p.getInventoryRef(), fmt.Sprintf("data: {%s: %q}", inventoryKey, encodeInventory(text)))
}

var _ = Describe("The inventory", func() {
	requireConfigMap := func(name string) string { return mustHave(newConfigMap(name, "a: '1'")) }
	formatEntry := func(name string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "namespace": %q, "name": %q, "createdUID": %q}`,
			ns, name, cluster.Get(newConfigMapRef(name)).GetUID())
	}

	DescribeTable("cannot be edited to delete other objects",
		func(behavior string, restart bool, expectedDeleteCount int) {
			s := newFixture(cluster).startAgent()
			createObject(newConfigMap("unrelated", "a: '1'"), newConfigMap("adopted", "a: '1'"),
				newManifest("v1", "ConfigMap", formatName("selected")+", labels: {pick: me}"))
			p := newEnforcePolicy(requireConfigMap("created"), requireConfigMap("adopted"),
				mustHave(newManifest("v1", "ConfigMap", "namespace: $NS"), "objectSelector: {matchLabels: {pick: me}}")).
				withPruning(behavior).applyTo(s).waitUntilCompliant()
			p.replaceInventory(`{"version": 1, "objects": [` +
				strings.Join([]string{formatEntry("unrelated"), formatEntry("adopted"), formatEntry("selected")}, ",") + "]}")
			if restart {
				s.agent.Kill()
				cluster.Delete(p.Ref)
				s.startAgent()
			}
			p.deleteAndWait()
			Expect(cluster.Get(newConfigMapRef("created"))).To(BeNil())
			Expect(s.countRequests(matchWrites("configmaps", "delete"))).To(Equal(expectedDeleteCount))
		},
		Entry("with DeleteIfCreated", "DeleteIfCreated", false, 1),
		Entry("with DeleteIfCreated, while no agent runs", "DeleteIfCreated", true, 1),
		Entry("with DeleteAll", "DeleteAll", false, 2),
		Entry("with DeleteAll, while no agent runs", "DeleteAll", true, 2),
	)

	It("prunes an adopted object that the status stopped listing before a restart, with config-policy-controller's CRD", func() {
		s := newFixture(remote).startAgent()
		remote.EnsureNamespace(ns)
		adopted := remote.Apply(expandNamespace(newConfigMap("adopted", "a: '1'")))
		p := newEnforcePolicy(requireConfigMap("adopted")).withPruning("DeleteAll").applyTo(s).waitUntilCompliant()
		p.updateSpec(newEnforcePolicy(mustHave(newGadget("g", ""))).withPruning("DeleteAll")).waitForState(nonCompliant).
			waitForStatus("relatedObjects.0", BeEmpty())
		s.agent.Kill()
		s.startAgent()
		p.deleteAndWait()
		Expect(remote.Get(adopted)).To(BeNil())
	})

	It("cannot be edited to take ownership of an adopted object that the status omits", func() {
		s := newFixture(cluster).startAgent()
		adopted := createObject(newConfigMap("adopted", "a: '1'"))
		validPolicy := newEnforcePolicy(requireConfigMap("created"), requireConfigMap("adopted")).withPruning("DeleteIfCreated")
		p := validPolicy.applyTo(s).waitUntilCompliant()
		p.updateSpec(newEnforcePolicy(mustHave(newGadget("g", ""))).withPruning("DeleteIfCreated")).waitForState(nonCompliant).
			waitForStatus("relatedObjects.0", BeEmpty())
		s.agent.Kill()
		p.replaceInventory(`{"version": 1, "objects": [` + formatEntry("adopted") + "," + formatEntry("created") + "]}")
		p.updateSpec(validPolicy)
		s.startAgent()
		p.waitUntilCompliant().deleteAndWait()
		Expect(cluster.Get(newConfigMapRef("created"))).To(BeNil())
		Expect(cluster.Get(adopted)).NotTo(BeNil())
	})

	It("is reported while it is corrupt", func() {
		s := newFixture(cluster).startAgent()
		p := newEnforcePolicy(requireConfigMap("settings")).withPruning("DeleteAll").applyTo(s).waitUntilCompliant()
		s.agent.Kill()
		p.replaceInventory("not JSON")
		s.startAgent()
		p.waitForMessage(containSubstrings("NonCompliant; ", "Pruning failed: the ownership record", "cannot be used"))
		cluster.Delete(p.Ref)
		p.waitForMessage(containSubstrings("Terminating; ", "ownership record"))
		cluster.Delete(p.getInventoryRef())
		Eventually(p.getObject).Should(BeNil())
		Expect(cluster.Get(newConfigMapRef("settings"))).To(BeNil())
	})

	It("is deleted when pruning is disabled, even if it is corrupt and the first read fails", func() {
		s := newFixture(cluster).startAgent()
		p := newEnforcePolicy(requireConfigMap("settings")).withPruning("DeleteAll").applyTo(s).waitUntilCompliant()
		s.agent.Kill()
		p.replaceInventory("not JSON")
		p.updateSpec(newEnforcePolicy(requireConfigMap("settings")))
		removeFault := s.rejectRequests(testenv.MatchResource("secrets", "get"), http.StatusInternalServerError)
		s.startAgent()
		p.waitForMessage(ContainSubstring("reading the ownership record"))
		removeFault()
		p.waitUntilCompliant()
		Expect(cluster.Get(p.getInventoryRef())).To(BeNil())
	})

	DescribeTable("reports a failed prune with its cause",
		func(interval string) {
			s := newFixture(cluster).startAgent()
			newPolicy := func(name string) policyBuilder {
				return newEnforcePolicy(requireConfigMap(name)).withPruning("DeleteIfCreated").withIntervals(interval, interval)
			}
			p := newPolicy("old").applyTo(s).waitForState(compliant)
			removeFault := s.rejectRequests(matchWrites("configmaps", "delete"), http.StatusForbidden)
			p.updateSpec(newPolicy("new")).waitForMessage(containSubstrings("NonCompliant; ", "Pruning failed: deleting ConfigMap $NS/old"))
			removeFault()
			p.waitForState(compliant)
			Expect(cluster.Get(newConfigMapRef("old"))).To(BeNil())

			removeFault = s.rejectRequests(matchWrites("configmaps", "delete"), http.StatusForbidden)
			cluster.Delete(p.Ref)
			p.waitForMessage(containSubstrings("Terminating; ", "Failed to delete objects", "Pruning failed: "))
			removeFault()
			Eventually(p.getObject).Should(BeNil())
		},
		Entry("in watch mode", "watch"),
		Entry("with the interval never", "never"),
	)
})
