package evaluate

import (
	"testing"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

func TestFormatRedactedPathMasksSecretKeys(t *testing.T) {
	buildObject := func(key, value string) map[string]any {
		return map[string]any{"spec": map[string]any{"a.b": map[string]any{key: value}}}
	}
	for secret, expected := range map[string]string{
		"hunter2":   `spec["a.b"].[redacted]`,
		"hunter.2":  `spec["a.b"]["[redacted]"]`,
		`hunter"2`:  `spec["a.b"]["[redacted]"]`,
		`hunter\2`:  `spec["a.b"]["[redacted]"]`,
		"hunter\n2": `spec["a.b"]["[redacted]"]`,
	} {
		result, err := compare.Compile(buildObject(secret, "x"), compare.MustHave, compare.MustHave).Compare(buildObject(secret, "y"), nil)
		if err != nil || len(result.Differences) != 1 {
			t.Fatalf("%q: %+v, %v", secret, result, err)
		}
		if actual := (&Finding{secrets: redact.FromValues(secret)}).FormatRedactedPath(result.Differences[0].Path); actual != expected {
			t.Errorf("%q: actual %s, expected %s", secret, actual, expected)
		}
	}
}
