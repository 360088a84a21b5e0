package compare

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

// DirectiveKind determines how the fields that a Directive selects are compared.
type DirectiveKind uint8

const (
	// Ignore excludes the fields from the comparison. Manifest still has the definition's values.
	Ignore DirectiveKind = iota
	// Remove requires the fields to be absent.
	Remove
	// Replace compares the fields as MustOnlyHave does, and a selected list in its order.
	Replace
)

// Directive overrides the definition's Mode for the fields that Path selects.
type Directive struct {
	Kind DirectiveKind
	// Path is the result of fieldpath.Parse for Text.
	Path fieldpath.Path
	Text string
}

// directiveSet holds the paths of a definition's directives, by kind.
type directiveSet struct {
	ignored, removed, replaced pathSet
	// replacedMetadata holds labelsField and annotationsField if they are replaced. These are not in replaced.
	replacedMetadata []string
}

// WithDirectives returns a copy of d that applies directives. Call ValidateDirective for each before comparing.
func (d *Definition) WithDirectives(directives []Directive) *Definition {
	if len(directives) == 0 {
		return d
	}
	set := new(directiveSet)
	for _, directive := range directives {
		path := d.normalizePath(directive.Path)
		isInMetadataMap := len(path) > 1 && path[0].Field == metadataField &&
			(path[1].Field == labelsField || path[1].Field == annotationsField)
		switch {
		case directive.Kind == Remove:
			set.removed = append(set.removed, path)
		case directive.Kind == Ignore:
			if d.isCompared(path) {
				set.ignored = append(set.ignored, path)
			}
		case !isInMetadataMap:
			set.replaced = append(set.replaced, path)
		case len(path) == 2: // A single label or annotation is always compared exactly.
			set.replacedMetadata = append(set.replacedMetadata, path[1].Field)
		}
	}
	next := *d
	next.directives, next.directiveSet, next.usesSchema = directives, set, true

	return &next
}

// Directives returns the argument of WithDirectives. It must not be modified.
func (d *Definition) Directives() []Directive { return d.directives }

// normalizePath returns path with a Secret's stringData renamed to data, which is the field that is compared.
func (d *Definition) normalizePath(path fieldpath.Path) fieldpath.Path {
	if d.objectType != secretType || path[0].Field != "stringData" {
		return path
	}

	return append(fieldpath.Path{{Field: "data"}}, path[1:]...)
}

// isCompared is false for a path in a field that no Mode compares unless the definition has it.
func (d *Definition) isCompared(path fieldpath.Path) bool {
	if path[0].Field == metadataField && len(path) > 1 {
		metadata, _ := d.content[metadataField].(map[string]any)
		_, isDeclared := metadata[path[1].Field]

		return isDeclared
	}
	_, isDeclared := d.body[path[0].Field]

	return isDeclared || !slices.Contains(d.preservedFields, path[0].Field)
}

// buildNormalizedContent returns the content with a Secret's stringData folded into data.
func (d *Definition) buildNormalizedContent() map[string]any {
	content := copyOnWriteMap{base: d.body}
	for _, field := range []string{"apiVersion", "kind", metadataField} {
		content.ensureCopy()[field] = d.content[field]
	}

	return content.modified
}

// serverMetadataFields are the fields of metadata that only the API server writes.
var serverMetadataFields = []string{
	"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "managedFields", "resourceVersion", "uid",
}

// ValidateDirective returns an error if directive cannot apply to d. schema may be nil. The error does not quote the path.
func (d *Definition) ValidateDirective(directive Directive, schema *Schema) error {
	path := d.normalizePath(directive.Path)
	isInMetadata := path[0].Field == metadataField
	switch {
	case path[0].Field == "apiVersion", path[0].Field == "kind",
		isInMetadata && (len(path) == 1 || path[1].Field == "name" || path[1].Field == "namespace"):
		return errors.New("it selects the apiVersion, kind, name or namespace")
	case isInMetadata && directive.Kind != Ignore && slices.Contains(serverMetadataFields, path[1].Field):
		return errors.New("it selects a field that only the API server writes")
	}
	rootSchema := schema
	if isInMetadata {
		rootSchema = newMetadataOnlySchema()
	}
	if err := rootSchema.validatePath(path); err != nil {
		return err
	}

	isSet := pathSet{path}.selectsValue(d.buildNormalizedContent(), rootSchema)
	switch {
	case directive.Kind == Replace && !isSet:
		return errors.New("the objectDefinition has no value for it; use remove-fields to remove a field")
	case directive.Kind != Remove:
		return nil
	case slices.ContainsFunc(path, isIndexStep):
		return errors.New("an index selects another item after each removal; use [name=value] or [=value]")
	case isSet:
		return errors.New("the objectDefinition sets it")
	case slices.ContainsFunc(d.directives, func(other Directive) bool {
		return other.Kind == Ignore && mayOverlap(path, d.normalizePath(other.Path))
	}):
		return errors.New("it overlaps a path in ignore-fields")
	}

	return nil
}

func isIndexStep(step fieldpath.Step) bool {
	return step.Item != nil && step.Item.Index != fieldpath.AnyIndex
}

// mayOverlap reports whether one path may select a field that is, or is nested in, a field that the other selects.
func mayOverlap(a, b fieldpath.Path) bool {
	for i := range min(len(a), len(b)) {
		if a[i].Field != b[i].Field || (a[i].Item == nil) != (b[i].Item == nil) {
			return false
		}
		if a[i].Item != nil && hasDifferentKeyValue(a[i].Item.Key, b[i].Item.Key) {
			return false
		}
	}

	return true
}

func hasDifferentKeyValue(a, b []fieldpath.KeyField) bool {
	return slices.ContainsFunc(a, func(x fieldpath.KeyField) bool {
		return slices.ContainsFunc(b, func(y fieldpath.KeyField) bool { return x.Name == y.Name && x.Value != y.Value })
	})
}

// validatePath returns an error if no value with this schema has a field at path.
func (s *Schema) validatePath(path fieldpath.Path) error {
	for i, step := range path {
		if s == nil {
			return nil
		}
		next := s.Field(step.Field)
		if step.Item != nil {
			next = s.Item()
		}
		switch {
		case next == nil && s.allowsUnknownFields:
		case next == nil && s.item != nil:
			return fmt.Errorf("in the kind's schema, step %d is in a list, so it must be [*], [name=value], [=value] or an index", i+1)
		case next == nil:
			return fmt.Errorf("the kind's schema has no field or list for step %d", i+1)
		case step.Item != nil && !next.hasKeyFields(step.Item.Key):
			return fmt.Errorf("in the kind's schema, the list's items do not have the key of step %d", i+1)
		}
		s = next
	}

	return nil
}

// hasKeyFields reports whether a list item with this schema can have key.
func (s *Schema) hasKeyFields(key []fieldpath.KeyField) bool {
	return !slices.ContainsFunc(key, func(field fieldpath.KeyField) bool {
		if field.Name == "" {
			return s.fields != nil || s.values != nil || s.item != nil
		}
		var path fieldpath.Path
		for name := range strings.SplitSeq(field.Name, ".") {
			path = append(path, fieldpath.Step{Field: name})
		}

		return s.Field(field.Name) == nil && s.validatePath(path) != nil
	})
}

// directiveResult is the result of applying a definition's directives to one live object.
type directiveResult struct {
	// definition has no directives. It has the live values of the ignored fields.
	definition *Definition
	// edited is the live object with the fields removed and replaced.
	edited                     map[string]any
	differences                []Difference
	bodyDiffers, statusDiffers bool
	exceedsDepth               bool
}

// applyDirectives reduces a comparison with directives to one of result.definition and result.edited.
func (d *Definition) applyDirectives(live map[string]any, schema *Schema, absence absencePolicy) directiveResult {
	set := d.directiveSet
	// The server may restore a removed field as a default.
	m := merger{mode: MustOnlyHave, absence: absence, requiresDryRun: true}
	edited := m.removeFromMap(live, set.removed, schema)

	content := copyOnWriteMap{base: d.buildNormalizedContent()}
	if assign := assignments[d.objectType]; assign != nil && len(set.replaced) > 0 {
		assign(&content, edited, true)
	}
	desired := ignorer{d.mode}.copyIntoMap(content.getCurrent(), edited, set.ignored, schema)
	edited = m.replaceInMap(desired, edited, set.replaced, schema)

	definition := Compile(desired, d.mode, d.metadataMode)
	definition.viaStringData, definition.replacedMetadata = d.viaStringData, set.replacedMetadata
	result := directiveResult{definition: definition, edited: edited, differences: m.differences, exceedsDepth: m.exceedsDepth}
	if m.differenceCount > 0 {
		changed := slices.Concat(findDifferingKeys(live, edited), findDifferingKeys(edited, live))
		result.statusDiffers = slices.Contains(changed, statusField)
		result.bodyDiffers = slices.ContainsFunc(changed, func(field string) bool { return field != statusField })
	}

	return result
}

func findDifferingKeys(a, b map[string]any) []string {
	return findExtraKeys(nil, selectDifferingFields(a, b))
}

func (d *Definition) compareWithDirectives(live map[string]any, schema *Schema, preview bool) (Result, error) {
	applied := d.applyDirectives(live, schema, absenceNeverMatches)
	if applied.exceedsDepth {
		return Result{}, errTooDeep
	}
	result, err := applied.definition.compareObject(applied.edited, schema, preview)
	if err != nil || !applied.bodyDiffers && !applied.statusDiffers {
		return result, err
	}

	result.NeedsUpdate = result.NeedsUpdate || applied.bodyDiffers
	result.StatusDiffers = result.StatusDiffers || applied.statusDiffers
	differences := slices.Concat(applied.differences, result.Differences)
	result.Differences = differences[:min(len(differences), MaxDifferences)]
	if result.Candidate == nil {
		result.Candidate = applied.edited
	}
	d.resolveNulls(&result, live, schema)

	return result, nil
}

func (d *Definition) matchesWithDirectives(live map[string]any, schema *Schema) bool {
	applied := d.applyDirectives(live, schema, absenceBySchema)

	return !applied.bodyDiffers && !applied.statusDiffers && applied.definition.Matches(live, schema)
}

// listFields returns the top-level fields that s removes or replaces values in. s may be nil.
func (s *directiveSet) listFields() (fields []string) {
	if s == nil {
		return nil
	}
	for _, path := range slices.Concat(s.removed, s.replaced) {
		fields = append(fields, path[0].Field)
	}

	return fields
}
