package evaluate

import (
	"testing"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

func TestIsMisspelledDirective(t *testing.T) {
	for name, expected := range map[string]bool{
		"ignore-field": true, "ignoreFields": true, "ignroe-feilds": true, "delete-fields": true, "vaildations": true,
		"delete-protection": true, "prevent": true,
		"deletion-protection": false, "disable-templates": false, "standards": false, "description": false,
		"sync-policies-on-multicluster-hub": false,
	} {
		if actual := isMisspelledDirective(v1.Group+"/"+name, false); actual != expected {
			t.Errorf("isMisspelledDirective(%s) = %t", name, actual)
		}
	}
	if isMisspelledDirective(v1.PreventAnnotation, true) || isMisspelledDirective("example.com/ignore-fields", false) {
		t.Error("a policy's prevent annotation, or another tool's annotation, is rejected")
	}
}
