// Package labelselector validates label selectors before decoding, which would discard their null fields.
package labelselector

import "fmt"

// CheckNullFields rejects a selector that matches everything because a field is null, as after a range over an empty list.
// selector is the unstructured value of the field name.
func CheckNullFields(name string, selector any) error {
	fields, _ := selector.(map[string]any)
	labels, _ := fields["matchLabels"].(map[string]any)
	expressions, _ := fields["matchExpressions"].([]any)
	if len(labels)+len(expressions) > 0 {
		return nil
	}
	for _, field := range []string{"matchLabels", "matchExpressions"} {
		if value, present := fields[field]; present && value == nil {
			return fmt.Errorf("%[1]s.%[2]s has no value; use %[1]s: {} to select every object", name, field)
		}
	}
	return nil
}
