package compare

import "strings"

// notation determines which representations of a scalar are equal.
type notation uint8

const (
	exactNotation notation = iota
	quantityNotation
	base64Notation
	timeNotation
)

// Schema holds the type information that comparison needs for a kind or one of its fields.
// It is immutable. A nil Schema is valid and represents an unknown schema.
type Schema struct {
	fields map[string]*Schema
	values *Schema // the value schema of a map with arbitrary keys
	item   *Schema
	// allowsUnknownFields means that the server stores nested values that the schema does not describe.
	allowsUnknownFields bool

	listRules
	unions    []union
	isPodSpec bool

	scalar       notation
	defaultValue any
	builtin      bool
	zeroIsUnset  bool // the Go field cannot distinguish its zero value from an unset value
}

// Field returns the schema of a field or map value.
func (s *Schema) Field(name string) *Schema {
	if s == nil {
		return nil
	}
	if field, ok := s.fields[name]; ok {
		return field
	}

	return s.values
}

// Item returns the schema of a list's items.
func (s *Schema) Item() *Schema {
	if s == nil {
		return nil
	}

	return s.item
}

// IsQuantity reports whether the field holds a Kubernetes quantity.
func (s *Schema) IsQuantity() bool { return s.notation() == quantityNotation }

func (s *Schema) notation() notation {
	if s == nil {
		return exactNotation
	}

	return s.scalar
}

func (s *Schema) isBuiltin() bool    { return s != nil && s.builtin }
func (s *Schema) isZeroAbsent() bool { return s != nil && s.zeroIsUnset }
func (s *Schema) hasKey() bool       { return s != nil && len(s.key) > 0 }

// isBuiltinMap reports whether the field is a Go map, which cannot store a null entry.
func (s *Schema) isBuiltinMap() bool { return s.isBuiltin() && s.values != nil }

func (s *Schema) isLastItemEffective() bool { return s != nil && s.lastItemEffective }

// getItemKey returns the list's key, or the name field if the schema defines none.
func (s *Schema) getItemKey() listKey {
	if s.hasKey() {
		return s.key
	}

	return newNameKey()
}

// defaultsTo reports whether the server's defaulting converts desired to live.
func (s *Schema) defaultsTo(desired, live any) bool {
	return s != nil && s.defaultValue != nil && (desired == nil || s.zeroIsUnset && isZero(desired)) && isIdentical(s.defaultValue, live)
}

// NewSchemaFromCRD returns the schema of one version of a CustomResourceDefinition,
// or nil if it has no such version.
func NewSchemaFromCRD(crd map[string]any, version string) *Schema {
	spec, _ := crd["spec"].(map[string]any)
	versions, _ := spec["versions"].([]any)
	for _, entry := range versions {
		if entry, _ := entry.(map[string]any); entry["name"] == version {
			validation, _ := entry["schema"].(map[string]any)

			return parseOpenAPISchema(validation["openAPIV3Schema"])
		}
	}

	return nil
}

func parseOpenAPISchema(value any) *Schema {
	node, ok := value.(map[string]any)
	if !ok {
		return nil
	}

	s := &Schema{
		values:              parseOpenAPISchema(node["additionalProperties"]),
		item:                parseOpenAPISchema(node["items"]),
		defaultValue:        node["default"],
		allowsUnknownFields: node["x-kubernetes-preserve-unknown-fields"] == true || node["additionalProperties"] == true,
	}
	if properties, ok := node["properties"].(map[string]any); ok {
		s.fields = make(map[string]*Schema, len(properties))
		for name, property := range properties {
			s.fields[name] = parseOpenAPISchema(property)
		}
	}
	if node["x-kubernetes-embedded-resource"] == true {
		s.allowsUnknownFields = true // It has apiVersion, kind and metadata without declaring them.
	}
	// A CRD has no quantity type; generators mark one with a pattern of its suffixes.
	if pattern, _ := node["pattern"].(string); strings.Contains(pattern, "[KMGTPE]i") || node["format"] == "quantity" {
		s.scalar = quantityNotation
	}
	keys, _ := node["x-kubernetes-list-map-keys"].([]any)
	for _, key := range keys {
		if name, ok := key.(string); ok {
			s.key = append(s.key, s.newKeyField(name))
		}
	}

	return s
}

// newKeyField returns the key field for the field name of the list's items.
func (s *Schema) newKeyField(name string) keyField {
	if field := s.item.Field(name); field != nil {
		return keyField{name: name, defaultValue: field.defaultValue}
	}

	return keyField{name: name}
}
