package evaluate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"

	"github.com/policyagent/policy-agent/pkg/kube/crdschema"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// maxReportedFields limits the unknown fields that one error lists.
const maxReportedFields = 10

// parsedCRD caches the structural schema of one version of a CRD object.
type parsedCRD struct {
	crd    *objects.Object
	schema *crdschema.Schema
}

// checkUnknownFields returns an error for a field of r.definition that no server validates and that changes which objects are
// addressed. A misspelled metadata field is ignored, which selects more objects. A misspelled field of a
// mustnothave matches no object, which would be reported as compliance.
func (t *Template) checkUnknownFields(ctx context.Context, r renderResult) *EvaluationError {
	if r.definition == nil || t.Resource.Plural == "" || r.definition.ValidateRequiredMetadata() != nil {
		return nil
	}
	content := r.definition.Content()
	matchesByContent := t.selector != nil || r.key.Name == ""
	var invalid error
	if matchesByContent || t.Resource.Namespaced && r.key.Namespace == "" {
		invalid = checkMetadataKeys(content)
	}
	if invalid == nil && matchesByContent && t.IsMustNotHave() {
		if typed := t.newTypedObject(); typed != nil {
			invalid = checkDecodesStrictly(content, typed)
		} else if slices.ContainsFunc(r.definition.Fields(), func(field string) bool { return field != "metadata" }) {
			schema, err := t.loadStructuralSchema(ctx)
			if err != nil {
				return &EvaluationError{DiscoveryFailed, err}
			}
			if schema != nil {
				invalid = joinFieldErrors(schema.FindUnknownFields(content))
			}
		}
	}
	if invalid == nil {
		return nil
	}
	return newRedactedError(InvalidDefinition, invalid, redact.Union(t.secrets, r.secrets))
}

// newTypedObject returns a pointer to the Go type of a built-in kind, and nil for any other kind.
func (t *Template) newTypedObject() any {
	if t.Resource.GroupVersionKind == objects.CRDs.GroupVersionKind {
		return new(apiextensionsv1.CustomResourceDefinition)
	}
	typed, err := scheme.Scheme.New(t.Resource.GroupVersionKind)
	if err != nil {
		return nil
	}
	return typed
}

// loadStructuralSchema returns nil for a kind without a CRD or a structural schema, and if reading CRDs is forbidden.
func (t *Template) loadStructuralSchema(ctx context.Context) (*crdschema.Schema, error) {
	t.schemaMu.Lock()
	defer t.schemaMu.Unlock()
	crd, err := t.fetchCRD(ctx)
	if crd == nil {
		return nil, err
	}
	if crd != t.parsedCRD.crd {
		path := fmt.Sprintf("spec.versions.#(name==%q).schema.openAPIV3Schema", t.Resource.Version)
		schema, _ := crdschema.Parse(crd.Field(path).Raw) // The server prunes no field without a structural schema.
		t.parsedCRD = parsedCRD{crd, schema}
	}
	return t.parsedCRD.schema, nil
}

// fetchCRD returns the CRD of the template's kind, or nil if there is none or if reading CRDs is forbidden.
func (t *Template) fetchCRD(ctx context.Context) (*objects.Object, error) {
	crd, err := t.view.Get(ctx, objects.CRDs, objects.Key{Name: t.Resource.Plural + "." + t.Resource.Group})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return crd, err
}

// checkMetadataKeys returns an error if content's metadata has a key that ObjectMeta lacks. It ignores the values.
func checkMetadataKeys(content map[string]any) error {
	metadata, _ := content["metadata"].(map[string]any)
	keys := make(map[string]any, len(metadata))
	for key := range metadata {
		keys[key] = nil
	}
	return checkDecodesStrictly(map[string]any{"metadata": keys}, new(metav1.PartialObjectMetadata))
}

func checkDecodesStrictly(content map[string]any, target any) error {
	encoded, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return decodeStrictly(encoded, target)
}

// decodeStrictly decodes as the API server does: keys are case-sensitive, and an unknown or duplicate key is an error.
func decodeStrictly(encoded []byte, target any) error {
	fieldErrs, err := strictjson.UnmarshalStrict(encoded, target)
	if err != nil {
		return err
	}
	return joinFieldErrors(fieldErrs)
}

// joinFieldErrors returns a single-line error, or nil if errs is empty.
func joinFieldErrors(errs []error) error {
	if len(errs) == 0 {
		return nil
	}
	var texts []string
	for _, err := range errs[:min(len(errs), maxReportedFields)] {
		texts = append(texts, err.Error())
	}
	return errors.New(strings.Join(texts, ", "))
}
