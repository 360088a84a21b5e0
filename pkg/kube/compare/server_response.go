package compare

import "maps"

// HasChanged reports whether the server's response to a write differs from live,
// list order included. It ignores managedFields, generation, the last-applied
// annotation and an empty map of annotations.
//
// Status is compared only if both objects have one: it can differ only for a kind
// without a status subresource.
func HasChanged(live, response map[string]any) bool {
	live, response = normalizePair(live, response)

	return !isIdentical(live, response)
}

// ListDifferences returns the differences that make HasChanged true, with updated as the
// desired side.
func ListDifferences(live, updated map[string]any, schema *Schema) []Difference {
	live, updated = normalizePair(live, updated)
	m := merger{mode: MustOnlyHave, literal: true}
	m.mergeMap(updated, live, schema)
	for i := range m.differences {
		m.differences[i].Definite = true
	}

	return m.differences
}

func normalizePair(a, b map[string]any) (_, _ map[string]any) {
	a, b = stripServerMetadata(a), stripServerMetadata(b)
	if a[statusField] == nil || b[statusField] == nil {
		delete(a, statusField)
		delete(b, statusField)
	}

	return a, b
}

// stripServerMetadata returns a shallow copy of object without managedFields, generation,
// the last-applied annotation and an empty map of annotations.
func stripServerMetadata(object map[string]any) map[string]any {
	object = maps.Clone(object)
	metadata, ok := object[metadataField].(map[string]any)
	if !ok {
		return object
	}

	metadata = maps.Clone(metadata)
	object[metadataField] = metadata
	delete(metadata, "managedFields")
	delete(metadata, "generation")
	if annotations, ok := metadata[annotationsField].(map[string]any); ok {
		annotations = maps.Clone(annotations)
		delete(annotations, lastAppliedAnnotation)
		metadata[annotationsField] = annotations
	}
	if isZero(metadata[annotationsField]) {
		delete(metadata, annotationsField)
	}

	return object
}
