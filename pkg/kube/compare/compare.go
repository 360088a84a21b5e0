package compare

import (
	"fmt"
	"maps"
	"slices"
)

var errTooDeep = fmt.Errorf("the object differs from the objectDefinition at a depth of more than %d levels", maxMergeDepth)

// Result is the result of Compare.
type Result struct {
	// Candidate is the live object with the definition applied, status
	// included, or nil if nothing differs. It shares subtrees with both, so it
	// must not be modified. A Secret's stringData is folded into data.
	Candidate map[string]any
	// NeedsUpdate means that an update or dry run is required: a field outside status
	// differs or may differ, or a custom kind's status lacks only zero values.
	NeedsUpdate bool
	// Definite means that at least one difference outside status cannot be removed by the
	// server's defaulting or normalization. A mutating admission webhook can still remove it.
	Definite bool
	// WritesNull means that a changed field of Candidate contains a null that the server may store.
	// A merge patch cannot express that, so Candidate must be sent in a full update.
	WritesNull bool
	// StatusDiffers means that the live status does not match the definition's.
	StatusDiffers bool
	// ViaStringData means that the definition is a Secret with stringData.
	ViaStringData bool
	// Differences holds up to MaxDifferences, in a stable order.
	Differences []Difference
}

// Compare applies the definition to live. schema may be nil. The text of an
// error is the message for the policy's status.
func (d *Definition) Compare(live map[string]any, schema *Schema) (Result, error) {
	return d.compareObject(live, schema, false)
}

// Preview returns the object to show as "updated" in a diff made without a
// server, or nil if Compare has no candidate. It differs from the candidate
// only in that a list with added items starts with the definition's items. It
// must never be written to a cluster.
func (d *Definition) Preview(live map[string]any, schema *Schema) map[string]any {
	result, err := d.compareObject(live, schema, true)
	if err != nil {
		return nil
	}

	return result.Candidate
}

func (d *Definition) compareObject(live map[string]any, schema *Schema, preview bool) (Result, error) {
	if d.directiveSet != nil {
		return d.compareWithDirectives(live, schema, preview)
	}
	d = d.withAssignedValues(live)
	if err := d.validateTypes(live); err != nil {
		return Result{}, err
	}

	m := merger{mode: d.mode, desiredFirst: preview}
	candidate := copyOnWriteMap{base: live}
	result := Result{ViaStringData: d.viaStringData}

	d.mergeMetadata(&m, &candidate)
	// The server ignores updates to a Namespace's spec, and admission restores parts of a Pod's spec.
	m.requiresDryRun = d.objectType == namespaceType || d.objectType == podType
	d.mergeBody(&m, &candidate, schema)
	result.NeedsUpdate, result.Definite = candidate.isModified(), m.hasDefinite

	if d.DeclaresStatus() {
		result.StatusDiffers = !d.matchesField(statusField, live, schema)
		// Only a dry run shows whether a custom kind has a status subresource.
		if result.StatusDiffers || !schema.isBuiltin() {
			m.requiresDryRun = true
			changed := m.mergeTopLevel(statusField, d.body[statusField], &candidate, schema)
			result.NeedsUpdate = result.NeedsUpdate || changed && !result.StatusDiffers
		}
	}

	if m.exceedsDepth {
		return Result{}, errTooDeep
	}

	result.Candidate, result.Differences = candidate.modified, m.differences
	d.resolveNulls(&result, live, schema)

	return result, nil
}

// resolveNulls sets result.WritesNull for a custom kind, and removes the null map entries from the candidate of a built-in kind.
func (d *Definition) resolveNulls(result *Result, live map[string]any, schema *Schema) {
	if !schema.isBuiltin() {
		result.WritesNull = patchContainsNull(live, result.Candidate)
	} else if d.hasNull && result.Candidate != nil {
		result.Candidate = removeNullEntries(result.Candidate, schema)
	}
}

// validateTypes returns an error if a type or encoding in the definition or in live prevents the comparison.
func (d *Definition) validateTypes(live map[string]any) error {
	if d.viaStringData {
		if err := validateSecretData(live); err != nil {
			return err
		}
	}
	for _, desired := range d.metadata {
		if err := desired.validate(live, d.metadataMode); err != nil {
			return err
		}
	}
	for _, field := range d.bodyFields {
		desired, actual := d.body[field], live[field]
		if actual != nil && (isMap(desired) && !isMap(actual) || isList(desired) && !isList(actual)) {
			//nolint:staticcheck // The capital letter is part of the status message.
			return fmt.Errorf(`Error merging changes into key "%s": object type of template and existing do not match`, field)
		}
	}

	return nil
}

func (d *Definition) mergeBody(m *merger, candidate *copyOnWriteMap, schema *Schema) {
	m.isStringMap = d.objectType == configMapType || d.objectType == secretType
	for _, field := range d.bodyFields {
		if field != statusField {
			m.mergeTopLevel(field, d.body[field], candidate, schema)
		}
	}
	m.isStringMap = false
	if d.objectType == configMapType && d.mode == MustHave {
		d.removeMovedKeys(m, candidate)
	}

	if d.mode == MustOnlyHave {
		for _, field := range findExtraKeys(d.body, candidate.base) {
			if !slices.Contains(d.preservedFields, field) {
				m.removeField(field, candidate, false)
			}
		}
	}
}

// copyOnWriteMap is a map that copies base on the first modification.
type copyOnWriteMap struct{ base, modified map[string]any }

func (m *copyOnWriteMap) isModified() bool { return m.modified != nil }

// getCurrent returns the map with its modifications, if any.
func (m *copyOnWriteMap) getCurrent() map[string]any {
	if m.isModified() {
		return m.modified
	}

	return m.base
}

func (m *copyOnWriteMap) ensureCopy() map[string]any {
	if m.modified == nil {
		m.modified = make(map[string]any, len(m.base)+1)
		maps.Copy(m.modified, m.base)
	}

	return m.modified
}
