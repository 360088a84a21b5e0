// Package crdschema applies the OpenAPI schema of a CustomResourceDefinition with the API server's own algorithms.
package crdschema

import (
	"fmt"

	"k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// Schema is a structural schema. It is immutable.
type Schema struct{ structural *structuralschema.Structural }

// Parse returns the Schema for the JSON of an openAPIV3Schema, or of one of its properties.
func Parse(schemaJSON string) (*Schema, error) {
	var versioned v1.JSONSchemaProps
	if err := json.Unmarshal([]byte(schemaJSON), &versioned); err != nil {
		return nil, fmt.Errorf("decoding the CRD schema: %w", err)
	}
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&versioned, &internal, nil); err != nil {
		return nil, fmt.Errorf("converting the CRD schema: %w", err)
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return nil, fmt.Errorf("the CRD schema is not structural: %w", err)
	}
	return &Schema{structural}, nil
}

// WithDefaults returns a copy of content, which must be decoded JSON, as the API server would default it: a null in a
// non-nullable field counts as absent, and an absent field gets its default. Unknown fields are kept.
func (s *Schema) WithDefaults(content map[string]any) map[string]any {
	defaulted := runtime.DeepCopyJSON(content)
	defaulting.PruneNonNullableNullsWithoutDefaults(defaulted, s.structural)
	defaulting.Default(defaulted, s.structural)
	return defaulted
}

// FindUnknownFields returns an error for each field that the API server would prune from content, a whole object as decoded JSON.
func (s *Schema) FindUnknownFields(content map[string]any) []error {
	options := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	var errs []error
	for _, path := range pruning.PruneWithOptions(runtime.DeepCopyJSON(content), s.structural, true, options) {
		errs = append(errs, fmt.Errorf("unknown field %q", path))
	}
	return errs
}

// Validate returns the OpenAPI validation errors of content, with rootPath as the prefix of each field path.
// It does not evaluate CEL rules.
func (s *Schema) Validate(content map[string]any, rootPath string) []error {
	return validate.NewSchemaValidator(s.structural.ToKubeOpenAPI(), nil, rootPath, strfmt.Default).Validate(content).Errors
}
