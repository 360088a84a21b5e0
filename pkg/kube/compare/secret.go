package compare

import (
	"errors"
	"fmt"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// foldStringData moves a definition's stringData into its data. A null value stays null, and so removes its key.
func foldStringData(body map[string]any) (folded bool) {
	stringData, _ := body["stringData"].(map[string]any)
	if !objects.FoldStringData(body) {
		return false
	}
	for key, value := range stringData {
		if value == nil {
			body["data"].(map[string]any)[key] = nil
		}
	}

	return true
}

// validateSecretData checks that the data of live is a map of base64 strings, which stringData can be compared with.
//
//nolint:staticcheck // The capital letters are part of the status messages.
func validateSecretData(live map[string]any) error {
	data, ok := live["data"].(map[string]any)
	if !ok && live["data"] != nil {
		return errors.New("Error accessing encoded data")
	}
	for _, value := range data {
		if _, ok := value.(string); !ok {
			return errors.New("Error accessing encoded data")
		}
	}
	for _, value := range data {
		if _, ok := parseBase64(value); !ok {
			metadata, _ := live[metadataField].(map[string]any)
			name, _ := metadata["name"].(string)

			return fmt.Errorf("Error decoding secret: %s", name)
		}
	}

	return nil
}
