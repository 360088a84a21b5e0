package evaluate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// maxDirectivePaths limits the paths in one definition, because each is matched against every item of a list.
const maxDirectivePaths = 1000

// directiveAnnotations holds the annotation of each compare.DirectiveKind.
var directiveAnnotations = []string{
	compare.Ignore: v1.IgnoreFieldsAnnotation, compare.Remove: v1.RemoveFieldsAnnotation, compare.Replace: v1.ReplaceFieldsAnnotation,
}

// directiveError is an error about text, which is a path or a key. format has one verb for text, and one for cause.
type directiveError struct {
	format, text string
	cause        error
}

func newPathError(kind compare.DirectiveKind, path string, cause error) *directiveError {
	return &directiveError{"the path `%.300s` in " + directiveAnnotations[kind] + " is invalid: %w", path, cause}
}

func newKeyError(key string, cause error) *directiveError {
	return &directiveError{"`%.300s` %w", key, cause}
}

// reportDirectiveError converts err. renderSecrets are the secrets that rendering the definition read. If there are any, the
// text is quoted only if it is a literal in the template, because redaction would not recognize a value derived from them.
func (t *Template) reportDirectiveError(err *directiveError, renderSecrets *redact.Set) *EvaluationError {
	text := err.text
	encoded, _ := json.Marshal(text) // A string can always be encoded.
	isLiteral := strings.Contains(string(t.Spec.ObjectDefinition.Raw), string(encoded[1:len(encoded)-1]))
	if t.secrets.IsSensitive() || renderSecrets.IsSensitive() && !isLiteral {
		text = redact.Placeholder
	}
	return &EvaluationError{InvalidDirective, fmt.Errorf(err.format, text, err.cause)}
}

func getMetadataMap(content map[string]any, field string) map[string]any {
	metadata, _ := content["metadata"].(map[string]any)
	values, _ := metadata[field].(map[string]any)
	return values
}

// withAnnotations returns a copy of content with annotations, or without the field if annotations is empty.
func withAnnotations(content, annotations map[string]any) map[string]any {
	definedMetadata, _ := content["metadata"].(map[string]any)
	metadata := make(map[string]any, len(definedMetadata)+1)
	maps.Copy(metadata, definedMetadata)
	metadata["annotations"] = annotations
	if len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	content = maps.Clone(content)
	content["metadata"] = metadata
	return content
}

// cutDirective returns content without the annotation key, and its value, which is "" if it is absent or the default.
func cutDirective(content map[string]any, key string) (remaining map[string]any, text string, err *directiveError) {
	annotations := getMetadataMap(content, "annotations")
	value, isPresent := annotations[key]
	if !isPresent {
		return content, "", nil
	}
	text, isString := value.(string)
	if !isString {
		return nil, "", newKeyError(key, errors.New("must be a string"))
	}
	if trimmed := strings.TrimSpace(text); trimmed == "" || trimmed == v1.DefaultAnnotationValue {
		text = ""
	}
	annotations = maps.Clone(annotations)
	delete(annotations, key)
	return withAnnotations(content, annotations), text, nil
}

// cutValidations moves v1.ValidationsAnnotation from content to t.Spec.Validations. It runs before the Go templates are
// compiled, because those do not apply to validations.
func (t *Template) cutValidations(content map[string]any) (map[string]any, *directiveError) {
	content, text, cutErr := cutDirective(content, v1.ValidationsAnnotation)
	if cutErr != nil || text == "" {
		return content, cutErr
	}
	if len(t.Spec.Validations) > 0 {
		return nil, newKeyError(v1.ValidationsAnnotation, errors.New("and the validations field must not both be set"))
	}
	t.validationsText = text
	if err := decodeValidations(text, &t.Spec.Validations); err != nil {
		if t.secrets.IsSensitive() {
			err = errors.New(redact.Placeholder) // The parser's error quotes fragments of text.
		}
		return nil, newKeyError(v1.ValidationsAnnotation, fmt.Errorf("must be a YAML list of validations: %w", err))
	}
	return content, nil
}

func decodeValidations(text string, validations *[]v1.Validation) error {
	value, err := render.ParseRaw(text)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return decodeStrictly(encoded, validations)
}

// cutFieldDirectives returns content without the field directives, and their parsed paths.
func (t *Template) cutFieldDirectives(content map[string]any) (map[string]any, []compare.Directive, *directiveError) {
	var directives []compare.Directive
	for index, key := range directiveAnnotations {
		remaining, text, cutErr := cutDirective(content, key)
		if cutErr != nil {
			return nil, nil, cutErr
		}
		content = remaining
		if text != "" && t.IsMustNotHave() {
			return nil, nil, newKeyError(key, errors.New("is not allowed with mustnothave"))
		}
		kind := compare.DirectiveKind(index)
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			if line == "" {
				continue
			}
			if len(directives) == maxDirectivePaths {
				return nil, nil, newKeyError(key, fmt.Errorf("exceeds the limit of %d paths in one objectDefinition", maxDirectivePaths))
			}
			path, err := fieldpath.Parse(line)
			if err != nil {
				return nil, nil, newPathError(kind, line, err)
			}
			directives = append(directives, compare.Directive{Kind: kind, Path: path, Text: line})
		}
	}
	return content, directives, t.findMisspelledDirective(content)
}

// findMisspelledDirective returns an error for a key of content that would be written to the cluster instead of acting as a directive.
func (t *Template) findMisspelledDirective(content map[string]any) *directiveError {
	for _, key := range slices.Concat(directiveAnnotations, []string{v1.ValidationsAnnotation}) {
		if _, isLabel := getMetadataMap(content, "labels")[key]; isLabel {
			return newKeyError(key, errors.New("must be an annotation, not a label"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(getMetadataMap(content, "annotations"))) {
		if key == v1.ValidationsAnnotation {
			return newKeyError(key, errors.New("must not be generated by a Go template in the objectDefinition"))
		}
		if isMisspelledDirective(key, t.Resource.Group == v1.Group) {
			return newKeyError(key, errors.New("is not a known annotation of this kind; the directives are "+v1.IgnoreFieldsAnnotation+
				", remove-fields, replace-fields and validations"))
		}
	}
	return nil
}

// checkDirectives validates the directives of r.definition against the definition and the kind's schema.
func (t *Template) checkDirectives(ctx context.Context, r renderResult) *EvaluationError {
	if r.definition == nil || t.Resource.Plural == "" || len(r.definition.Directives()) == 0 {
		return nil
	}
	schema, err := t.getSchema(ctx, r.definition)
	if err != nil {
		return &EvaluationError{DiscoveryFailed, err}
	}
	for _, directive := range r.definition.Directives() {
		if err := r.definition.ValidateDirective(directive, schema); err != nil {
			return t.reportDirectiveError(newPathError(directive.Kind, directive.Text, err), r.secrets)
		}
	}
	return nil
}

// checkDefinition runs the checks of r.definition that require the kind to be resolved.
func (t *Template) checkDefinition(ctx context.Context, r renderResult) *EvaluationError {
	if evalErr := t.checkDirectives(ctx, r); evalErr != nil {
		return evalErr
	}
	return t.checkUnknownFields(ctx, r)
}

// HasValidationsAnnotation reports whether t.Spec.Validations comes from v1.ValidationsAnnotation.
func (t *Template) HasValidationsAnnotation() bool { return t.validationsText != "" }

// RestoreDirectives returns content, which is derived from definition, with the annotations that compiling it removed.
func (t *Template) RestoreDirectives(content map[string]any, definition *compare.Definition) map[string]any {
	annotations := map[string]any{}
	for _, directive := range definition.Directives() {
		key := directiveAnnotations[directive.Kind]
		previous, _ := annotations[key].(string)
		annotations[key] = strings.TrimPrefix(previous+"\n"+directive.Text, "\n")
	}
	if t.HasValidationsAnnotation() {
		annotations[v1.ValidationsAnnotation] = t.validationsText
	}
	if len(annotations) == 0 {
		return content
	}
	maps.Copy(annotations, getMetadataMap(content, "annotations"))
	return withAnnotations(content, annotations)
}
