package compare

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

const (
	labelsField      = "labels"
	annotationsField = "annotations"

	lastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"
	sccAnnotationPrefix   = "openshift.io/sa.scc."
)

// metadataMap is a definition's labels or annotations.
type metadataMap struct {
	field  string
	values map[string]any // a null value means that the key must be absent
	keys   []string       // sorted
	isNull bool
	err    error
}

func compileMetadata(content map[string]any) []metadataMap {
	metadata, _ := content[metadataField].(map[string]any)

	var compiled []metadataMap
	for _, field := range []string{labelsField, annotationsField} {
		if value, ok := metadata[field]; ok {
			compiled = append(compiled, compileMetadataMap(field, value))
		}
	}

	return compiled
}

func compileMetadataMap(field string, value any) metadataMap {
	desired := metadataMap{field: field, isNull: value == nil}
	singularName := strings.TrimSuffix(field, "s")

	values, ok := value.(map[string]any)
	if !ok {
		desired.err = fmt.Errorf("invalid %s, error: %v is of the type %T, expected map[string]interface{}", singularName, value, value)

		return desired
	}

	desired.values = maps.Clone(values)
	if field == annotationsField {
		delete(desired.values, lastAppliedAnnotation)
	}
	desired.keys = slices.Sorted(maps.Keys(desired.values))
	for _, key := range desired.keys {
		if _, ok := values[key].(string); !ok && values[key] != nil {
			desired.err = desired.newValueError(key)

			break
		}
	}

	return desired
}

func (m metadataMap) newValueError(key string) error {
	return fmt.Errorf("invalid %s, error: contains non-string value in the map under key %q: %v is of the type %T, expected string",
		strings.TrimSuffix(m.field, "s"), key, m.values[key], m.values[key])
}

func (m metadataMap) getValues(object map[string]any) map[string]any {
	metadata, _ := object[metadataField].(map[string]any)
	values, _ := metadata[m.field].(map[string]any)

	return values
}

func (m metadataMap) validate(live map[string]any, mode Mode) error {
	if m.isNull && mode == MustHave && m.getValues(live) != nil {
		return nil
	}

	return m.err
}

// ValidateRequiredMetadata returns an error if the definition's labels or annotations are invalid.
// Matches is then false for every object, which must not be reported as compliance.
func (d *Definition) ValidateRequiredMetadata() error {
	for _, desired := range d.metadata {
		if desired.err != nil && !desired.isNull {
			return desired.err
		}
	}

	return nil
}

// ValidateMetadata is ValidateRequiredMetadata for a definition that may select objects to delete. It also
// rejects a null value, which a template that prints nothing produces, and which would match every object without the key.
func (d *Definition) ValidateMetadata() error {
	for _, desired := range d.metadata {
		if index := slices.IndexFunc(desired.keys, func(key string) bool { return desired.values[key] == nil }); index >= 0 {
			return desired.newValueError(desired.keys[index])
		}
	}

	return d.ValidateRequiredMetadata()
}

// isExtraKey reports whether MustOnlyHave removes the live label or annotation key.
func (d *Definition) isExtraKey(desired metadataMap, key string) bool {
	if _, ok := desired.values[key]; ok {
		return false
	}
	if desired.field != annotationsField {
		return true
	}

	return key != lastAppliedAnnotation && (d.objectType != namespaceType || !strings.HasPrefix(key, sccAnnotationPrefix))
}

func (d *Definition) matchesMetadata(desired metadataMap, live map[string]any) bool {
	if desired.err != nil && !desired.isNull {
		return false
	}

	actual := desired.getValues(live)
	for _, key := range desired.keys {
		if actual[key] != desired.values[key] {
			return false
		}
	}
	if d.mode == MustOnlyHave || slices.Contains(d.replacedMetadata, desired.field) {
		for key := range actual {
			if d.isExtraKey(desired, key) {
				return false
			}
		}
	}

	return true
}

func (d *Definition) mergeMetadata(m *merger, object *copyOnWriteMap) {
	var metadata copyOnWriteMap
	metadata.base, _ = object.base[metadataField].(map[string]any)

	for _, desired := range d.metadata {
		values := copyOnWriteMap{base: desired.getValues(object.base)}
		m.pushStep(fieldpath.Step{Field: metadataField})
		m.pushStep(fieldpath.Step{Field: desired.field})
		d.mergeMetadataMap(m, desired, &values)
		m.popStep()
		m.popStep()
		if values.isModified() {
			metadata.ensureCopy()[desired.field] = values.modified
		}
	}
	if metadata.isModified() {
		object.ensureCopy()[metadataField] = metadata.modified
	}
}

func (d *Definition) mergeMetadataMap(m *merger, desired metadataMap, values *copyOnWriteMap) {
	for _, key := range desired.keys {
		switch actual := values.base[key]; {
		case actual == desired.values[key]:
		case desired.values[key] == nil:
			// The server defaults a Job without labels to those of its pod template.
			m.removeField(key, values, len(values.ensureCopy()) > 1 && !IsServerManagedKey(key))
		default:
			m.pushStep(fieldpath.Step{Field: key})
			definite := !IsServerManagedKey(key)
			m.addDifference(Difference{Desired: desired.values[key], Live: actual, Absent: actual == nil, Definite: definite})
			m.popStep()
			values.ensureCopy()[key] = desired.values[key]
		}
	}
	if d.metadataMode == MustOnlyHave || slices.Contains(d.replacedMetadata, desired.field) {
		for _, key := range findExtraKeys(desired.values, values.base) {
			if d.isExtraKey(desired, key) {
				// The server defaults a Job without labels to those of its pod template.
				m.removeField(key, values, len(desired.keys) > 0 && !IsServerManagedKey(key))
			}
		}
	}
}

// IsServerManagedKey reports whether the API server may set the label or annotation key
// itself, such as a Namespace's kubernetes.io/metadata.name.
func IsServerManagedKey(key string) bool {
	return strings.HasPrefix(key, "kubernetes.io/") || strings.HasPrefix(key, "deprecated.")
}
