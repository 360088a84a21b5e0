package evaluate

import (
	"errors"
	"maps"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// objectIdentity is the apiVersion, kind, namespace and name in an objectDefinition.
type objectIdentity struct {
	apiVersion, kind string
	objects.Key
}

func parseIdentity(content map[string]any) (id objectIdentity, valid bool) {
	valid = true
	readString := func(path ...string) string {
		value, _, err := unstructured.NestedFieldNoCopy(content, path...)
		s, isString := value.(string)
		valid = valid && err == nil && (isString || value == nil)
		return strings.TrimSpace(s)
	}
	key := objects.Key{Namespace: readString("metadata", "namespace"), Name: readString("metadata", "name")}
	id = objectIdentity{readString("apiVersion"), readString("kind"), key}
	return id, valid
}

// compileTemplate parses and validates spec without API requests. secrets are the values substituted into spec.
func compileTemplate(e *Evaluation, spec v1.ObjectTemplate, secrets *redact.Set, allowTemplates bool) *Template {
	spec.ComplianceType, spec.MetadataComplianceType = spec.ComplianceType.Canonical(), spec.MetadataComplianceType.Canonical()
	t := newTemplate(e, spec)
	t.secrets = secrets

	var content map[string]any
	if err := utiljson.Unmarshal(spec.ObjectDefinition.Raw, &content); err != nil {
		t.definitionErr = &EvaluationError{InvalidDefinition, errors.New("the objectDefinition is not a map")}
		return t
	}
	id, valid := parseIdentity(content)
	if !valid {
		t.definitionErr = &EvaluationError{Reason: InvalidIdentity}
		return t
	}
	if id.apiVersion == "" || id.kind == "" {
		t.definitionErr = &EvaluationError{Reason: MissingKind}
		return t
	}
	t.APIVersion, t.Resource.GroupVersionKind = id.apiVersion, schema.FromAPIVersionAndKind(id.apiVersion, id.kind)
	t.Resource.Kind = id.kind
	t.Name, t.namespace = id.Name, id.Namespace

	content, directiveErr := t.cutValidations(content)
	if directiveErr != nil {
		t.definitionErr = t.reportDirectiveError(directiveErr, nil)
		return t
	}
	if allowTemplates && render.IsTemplate(string(spec.ObjectDefinition.Raw)) {
		if render.IsTemplate(id.Name) {
			t.Name = ""
		}
		t.templatedNamespace = render.IsTemplate(id.Namespace)
		if t.templatedNamespace {
			t.namespace = ""
		}
		var err error
		t.goTemplate, err = e.cluster.Engine.CompileObject(content, e.renderOptions())
		if err != nil {
			t.parseErr = &EvaluationError{RenderFailed, err}
		}
	} else {
		t.sharedRender.result = t.compileDefinition(content, renderResult{key: id.Key})
		t.definitionErr = t.sharedRender.result.evalErr
	}

	if spec.ObjectSelector != nil && t.Name == "" {
		var err error
		t.selector, err = metav1.LabelSelectorAsSelector(spec.ObjectSelector)
		if err != nil {
			t.parseErr = &EvaluationError{InvalidObjectSelector, err}
		}
	}
	t.compileRules(id)
	return t
}

// compileDefinition returns r with the definition for content. It keeps r.definition if that is equal, so that
// cached findings remain valid.
func (t *Template) compileDefinition(content map[string]any, r renderResult) renderResult {
	content["apiVersion"], content["kind"] = t.APIVersion, t.Resource.Kind
	content, directives, err := t.cutFieldDirectives(content)
	if err != nil {
		return renderResult{evalErr: t.reportDirectiveError(err, r.secrets)}
	}
	if r.definition != nil && reflect.DeepEqual(r.definition.Content(), content) &&
		reflect.DeepEqual(r.definition.Directives(), directives) {
		return r
	}
	toCompareMode := func(complianceType v1.ComplianceType) compare.Mode {
		if complianceType == v1.MustOnlyHave {
			return compare.MustOnlyHave
		}
		return compare.MustHave
	}
	metadata := t.Spec.MetadataComplianceType
	if metadata == "" {
		metadata = t.Spec.ComplianceType
	}
	r.definition = compare.Compile(content, toCompareMode(t.Spec.ComplianceType), toCompareMode(metadata)).WithDirectives(directives)
	return r
}

// getMatchedKeys returns a map with all the keys that matching definition reads, or nil if it may read others:
// mustonlyhave and directives detect extra keys, and stringData is compared with data.
func (t *Template) getMatchedKeys(definition *compare.Definition) map[string]any {
	content := definition.Content()
	if t.Spec.ComplianceType == v1.MustOnlyHave || t.Spec.MetadataComplianceType == v1.MustOnlyHave ||
		content["stringData"] != nil || len(definition.Directives()) > 0 {
		return nil
	}
	return content
}

// BuildManifest returns the body of a create request: f.Definition with the name and namespace of f.Key.
func (f *Finding) BuildManifest() map[string]any {
	manifest := maps.Clone(f.Definition.Manifest())
	definedMetadata, _ := manifest["metadata"].(map[string]any)
	metadata := make(map[string]any, len(definedMetadata)+2)
	maps.Copy(metadata, definedMetadata)
	metadata["name"], metadata["namespace"] = f.Key.Name, f.Key.Namespace
	if f.Key.Namespace == "" {
		delete(metadata, "namespace")
	}
	// A definition exported from a cluster has these fields, which a create request must not set.
	delete(metadata, "resourceVersion")
	delete(metadata, "managedFields")
	manifest["metadata"] = metadata
	return manifest
}
