package objects

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// StatusFields holds the JSON of top-level status fields by name. In a patch, null removes a field.
type StatusFields map[string]jsontext.Value

// StatusOptions configures PatchStatus.
type StatusOptions struct {
	// FieldManager defaults to the constant FieldManager.
	FieldManager string
}

// SplitStatus encodes status, and returns its top-level fields.
func SplitStatus(status any) (StatusFields, error) {
	encoded, err := json.Marshal(status)
	if err != nil {
		return nil, fmt.Errorf("encoding the status: %w", err)
	}
	return decodeStatusFields(encoded)
}

// DiffStatus returns the merge patch that changes the status of object to status.
func DiffStatus(object *Object, status any) (StatusFields, error) {
	desired, err := json.Marshal(status)
	if err != nil {
		return nil, fmt.Errorf("encoding the status: %w", err)
	}
	stored := "{}"
	if field := object.Field("status"); field.IsObject() {
		stored = field.Raw
	}
	patch, err := jsonpatch.CreateMergePatch([]byte(stored), desired)
	if err != nil {
		return nil, fmt.Errorf("comparing the status: %w", err)
	}
	return decodeStatusFields(patch)
}

// decodeStatusFields returns an empty map, not nil, for the JSON null.
func decodeStatusFields(encoded []byte) (StatusFields, error) {
	var fields StatusFields
	if err := json.Unmarshal(encoded, &fields); err != nil {
		return nil, fmt.Errorf("decoding the status: %w", err)
	}
	if fields == nil {
		fields = StatusFields{}
	}
	return fields, nil
}

// PatchStatus applies changes to the status subresource as a merge patch. It sends no request if changes is empty.
// It returns a Conflict error if object has been changed or recreated.
// The server drops unknown fields, because the installed CRD may be that of another implementation.
func (s *Store) PatchStatus(
	ctx context.Context, resource Resource, object *Object, changes StatusFields, options StatusOptions,
) (*Object, error) {
	if len(changes) == 0 {
		return object, nil
	}
	// A UID would be no precondition: the status subresource of a custom resource ignores it.
	precondition := map[string]string{"resourceVersion": object.ResourceVersion}
	patch, err := json.Marshal(map[string]any{"metadata": precondition, "status": changes})
	if err != nil {
		return nil, fmt.Errorf("encoding the status patch: %w", err)
	}
	writeOptions := WriteOptions{FieldManager: options.FieldManager, Subresource: "status", IgnoreUnknownFields: true}
	return s.Patch(ctx, resource, object.Key, patch, writeOptions)
}
