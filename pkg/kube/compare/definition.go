// Package compare compares an object definition with a live object. It lists
// the differences and builds the object that enforcement would store. It does no
// I/O and never modifies its arguments.
//
// Values are decoded JSON: map[string]any, []any, string, bool, int64, float64
// and nil.
package compare

import (
	"maps"
	"slices"
)

// Mode determines how live fields and list items that the definition omits are treated.
type Mode int

const (
	// MustHave keeps them.
	MustHave Mode = iota
	// MustOnlyHave removes them.
	MustOnlyHave
)

const (
	metadataField = "metadata"
	statusField   = "status"
)

// objectType identifies a kind, for the kinds that have special comparison rules.
type objectType struct{ apiVersion, kind string }

var (
	clusterRoleType    = objectType{"rbac.authorization.k8s.io/v1", "ClusterRole"}
	configMapType      = objectType{"v1", "ConfigMap"}
	crdType            = objectType{"apiextensions.k8s.io/v1", "CustomResourceDefinition"}
	namespaceType      = objectType{"v1", "Namespace"}
	podType            = objectType{"v1", "Pod"}
	secretType         = objectType{"v1", "Secret"}
	serviceAccountType = objectType{"v1", "ServiceAccount"}
)

// Definition is a compiled object definition. It is immutable and safe for
// concurrent use. Name and namespace are not compared, so it can be used for many objects.
type Definition struct {
	content            map[string]any
	objectType         objectType
	mode, metadataMode Mode

	body            map[string]any // the top-level fields that are compared, except metadata
	bodyFields      []string       // the keys of body, sorted
	preservedFields []string       // top-level fields that MustOnlyHave does not remove
	metadata        []metadataMap
	viaStringData   bool
	usesSchema      bool
	hasNull         bool

	directives   []Directive
	directiveSet *directiveSet // nil if there are no directives
	// replacedMetadata is directiveSet.replacedMetadata, in a definition that applyDirectives derived.
	replacedMetadata []string
}

// Compile prepares content for comparison. The caller must not modify content
// afterwards. metadataMode applies to labels and annotations.
func Compile(content map[string]any, mode, metadataMode Mode) *Definition {
	d := &Definition{
		content:         content,
		mode:            mode,
		metadataMode:    metadataMode,
		body:            maps.Clone(content),
		preservedFields: []string{"apiVersion", "kind", metadataField},
		metadata:        compileMetadata(content),
		hasNull:         containsValue(content, isNull),
	}
	d.objectType.apiVersion, _ = content["apiVersion"].(string)
	d.objectType.kind, _ = content["kind"].(string)

	for _, field := range d.preservedFields {
		delete(d.body, field)
	}
	d.preservedFields = append(d.preservedFields, statusField)

	switch d.objectType {
	case secretType:
		d.viaStringData = foldStringData(d.body)
	case serviceAccountType:
		d.preservedFields = append(d.preservedFields, "secrets", "imagePullSecrets")
	case crdType:
		// Older versions of controller-gen write a status with only empty values into every manifest.
		if isDeepZero(d.body[statusField]) {
			delete(d.body, statusField)
		}
	case clusterRoleType:
		// The aggregation controller restores an aggregated role's rules as soon as they are removed.
		if !isZero(d.body["aggregationRule"]) && isZero(d.body["rules"]) {
			delete(d.body, "rules")
			d.preservedFields = append(d.preservedFields, "rules")
		}
	}

	d.bodyFields = slices.Sorted(maps.Keys(d.body))
	d.usesSchema = containsValue(d.body, needsSchema)

	return d
}

func needsSchema(value any) bool {
	if list, ok := value.([]any); ok {
		return slices.ContainsFunc(list, isMap)
	}
	_, ok := parseQuantity(value)

	return ok
}

// Content returns the content passed to Compile. It must not be modified.
func (d *Definition) Content() map[string]any { return d.content }

// DeclaresStatus reports whether the definition has a status, or requires the absence of a field in it.
func (d *Definition) DeclaresStatus() bool {
	_, ok := d.body[statusField]

	return ok || slices.Contains(d.directiveSet.listFields(), statusField)
}

// UsesSchema reports whether a custom kind's schema could change any result.
// The schema of a built-in kind always can.
func (d *Definition) UsesSchema() bool { return d.usesSchema }

// Fields returns the sorted top-level fields that Matches reads.
func (d *Definition) Fields() []string {
	fields := slices.Concat(d.bodyFields, d.directiveSet.listFields())
	if len(d.metadata) > 0 {
		fields = append(fields, metadataField)
	}
	slices.Sort(fields)

	return slices.Compact(fields)
}

// Matches reports whether live matches the definition, without a server-side
// dry run. Top-level fields that the definition lacks are ignored, and labels and
// annotations follow the definition's main mode.
//
// false, 0, "" and {} match an absent field only where the two are equivalent:
// in built-in fields that cannot distinguish them, and, except for {}, in a custom
// kind's status.
func (d *Definition) Matches(live map[string]any, schema *Schema) bool {
	if d.directiveSet != nil {
		return d.matchesWithDirectives(live, schema)
	}
	if d.mode == MustOnlyHave || len(d.replacedMetadata) > 0 {
		d = d.withAssignedValues(live)
	}
	for _, desired := range d.metadata {
		if !d.matchesMetadata(desired, live) {
			return false
		}
	}
	for _, field := range d.bodyFields {
		if !d.matchesField(field, live, schema) {
			return false
		}
	}

	return true
}

func (d *Definition) matchesField(field string, live map[string]any, schema *Schema) bool {
	desired, actual := d.body[field], live[field]
	if desired == nil {
		return actual == nil
	}

	options := matchOptions{mode: d.mode, absence: absenceBySchema}
	if field == statusField {
		if actual == nil {
			return isZero(desired)
		}
		if !schema.isBuiltin() {
			options.absence = absenceByOmitEmpty
		}
	}

	return options.matchesField(field, desired, live, schema)
}
