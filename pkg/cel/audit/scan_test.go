package audit

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/kube/manifests"
)

func TestFileObjectsAreEvaluatedAsTheServerStoresThem(t *testing.T) {
	g := NewWithT(t)
	documents, errs := manifests.Decode("f", []byte(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: p}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {kubernetes.io/metadata.name: prod}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]
  validations: [{expression: "object.metadata.labels['kubernetes.io/metadata.name'] != 'prod'", message: not prod}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b},
 spec: {policyName: p, validationActions: [Deny]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: prod}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: dev}}
---
{apiVersion: a.io/v1, kind: Widget, metadata: {name: w}}
`))
	g.Expect(errs).To(BeEmpty())
	result, err := Scan{Documents: documents}.Run(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(result.Failures).To(ConsistOf(And(HaveField("Object.Name", "prod"), HaveField("Message", "not prod"))))
	g.Expect(result.Notes).To(ContainElement(HavePrefix("Widget counts as cluster-scoped")))
}
