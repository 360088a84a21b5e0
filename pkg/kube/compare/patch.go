package compare

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// MergePatch returns the JSON merge patch that transforms live into candidate. It
// carries live's resourceVersion, so the server rejects it if the object has
// changed since. A null in candidate removes its field; see Result.WritesNull.
func MergePatch(live, candidate map[string]any) ([]byte, error) {
	liveMetadata, _ := live[metadataField].(map[string]any)
	version, _ := liveMetadata["resourceVersion"].(string)
	if version == "" {
		return nil, errors.New("making a patch: the live object has no resourceVersion")
	}
	candidateMetadata, _ := candidate[metadataField].(map[string]any)

	before, after := selectDifferingFields(live, candidate), selectDifferingFields(candidate, live)
	oldMetadata := selectDifferingFields(liveMetadata, candidateMetadata)
	newMetadata := selectDifferingFields(candidateMetadata, liveMetadata)
	delete(oldMetadata, "resourceVersion")
	newMetadata["resourceVersion"] = version
	before[metadataField], after[metadataField] = oldMetadata, newMetadata

	original, err := json.Marshal(before)
	if err != nil {
		return nil, fmt.Errorf("encoding the live object: %w", err)
	}
	modified, err := json.Marshal(after)
	if err != nil {
		return nil, fmt.Errorf("encoding the updated object: %w", err)
	}

	return jsonpatch.CreateMergePatch(original, modified)
}

// selectDifferingFields returns the fields of a that are absent from b or have a different value in b.
func selectDifferingFields(a, b map[string]any) map[string]any {
	fields := make(map[string]any, len(a))
	maps.Copy(fields, a)
	maps.DeleteFunc(fields, func(key string, value any) bool {
		other, ok := b[key]

		return ok && isIdentical(value, other)
	})

	return fields
}
