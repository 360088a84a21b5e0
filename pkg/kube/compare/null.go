package compare

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func isNull(value any) bool { return value == nil }

// Manifest returns the content with which to create the object. It omits the labels, annotations
// and entries of built-in maps that are null, which the server would store as "". It must not be modified.
func (d *Definition) Manifest() map[string]any {
	if !d.hasNull {
		return d.content
	}
	kindSchema := GetBuiltinSchema(schema.FromAPIVersionAndKind(d.objectType.apiVersion, d.objectType.kind))
	if kindSchema == nil {
		kindSchema = newMetadataOnlySchema()
	}

	return removeNullEntries(d.content, kindSchema)
}

// newMetadataOnlySchema returns the schema of an object whose only known field is metadata.
func newMetadataOnlySchema() *Schema {
	metadata := GetBuiltinSchema(schema.FromAPIVersionAndKind(configMapType.apiVersion, configMapType.kind)).Field(metadataField)

	return &Schema{fields: map[string]*Schema{metadataField: metadata}}
}

// removeNullEntries returns a copy of fields without the null entries of built-in maps at any depth.
func removeNullEntries(fields map[string]any, fieldsSchema *Schema) map[string]any {
	result := make(map[string]any, len(fields))
	for key, value := range fields {
		if value != nil || !fieldsSchema.isBuiltinMap() {
			result[key] = removeNestedNullEntries(value, fieldsSchema.Field(key))
		}
	}

	return result
}

func removeNestedNullEntries(value any, valueSchema *Schema) any {
	if valueSchema == nil {
		return value
	}
	switch v := value.(type) {
	case map[string]any:
		return removeNullEntries(v, valueSchema)
	case []any:
		items := slices.Clone(v)
		for i, item := range items {
			items[i] = removeNestedNullEntries(item, valueSchema.Item())
		}

		return items
	}

	return value
}

// patchContainsNull reports whether a merge patch from live to candidate would have to carry a null of candidate.
// A patch replaces a list as a whole, and the server drops the nulls in it, including those in unchanged items.
func patchContainsNull(live, candidate map[string]any) bool {
	for key, value := range candidate {
		previous, present := live[key]
		previousFields, wasMap := previous.(map[string]any)
		if fields, ok := value.(map[string]any); ok && wasMap {
			if patchContainsNull(previousFields, fields) {
				return true
			}
		} else if containsValue(value, isNull) && (!present || !isIdentical(previous, value)) {
			return true
		}
	}

	return false
}
