package prevent

import (
	"testing"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestBuildExemptionCondition(t *testing.T) {
	patterns := []gate.Object{{Namespace: "perf-*", Name: "a"}, {Namespace: "", Name: "b"}}
	const subject = `!(request.namespace + "/" + ` + subjectName + ")"
	for name, test := range map[string]struct {
		resource objects.Resource
		key      objects.Key
		expected string
	}{
		"any object":      {objects.Secrets, objects.Key{}, subject + `.matches("^(?:perf-.*/a|/b)$")`},
		"named object":    {objects.Secrets, objects.Key{Namespace: "perf-1", Name: "a"}, subject + `.matches("^(?:perf-.*/a)$")`},
		"other name":      {objects.Secrets, objects.Key{Namespace: "perf-1", Name: "b"}, ""},
		"other namespace": {objects.Secrets, objects.Key{Namespace: "prod"}, ""},
		"cluster-scoped":  {objects.Namespaces, objects.Key{}, "!" + subjectName + `.matches("^(?:b)$")`},
	} {
		actual := buildExemptionCondition(evaluate.Constraint{Resource: test.resource, Key: test.key}, patterns)
		if actual != test.expected {
			t.Errorf("%s: condition %q, expected %q", name, actual, test.expected)
		}
	}
}
