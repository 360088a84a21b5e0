// Package templatesync computes, without I/O, the effect of a Policy on a managed cluster: the desired objects
// of its templates, whether their dependencies are satisfied, and their history and compliance state.
package templatesync

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/labelselector"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Template is one entry of a Policy's policy-templates.
type Template struct {
	// Name is "template-<index>" if metadata.name is missing or is not a string.
	Name string
	// Kind is zero if apiVersion or kind is missing or invalid.
	Kind          schema.GroupVersionKind
	Dependencies  []Dependency
	IgnorePending bool
	// ValidationError, if set, is the reason why the template cannot be applied.
	ValidationError string
	// HubError, if set, is the hub's error from resolving the template.
	HubError string

	unnamed    bool
	definition string
}

// ParseTemplates returns the templates of policy. If two share a name, unique is false and all have a ValidationError.
func ParseTemplates(policy *objects.Object) (templates []Template, unique bool) {
	policyDependencies := policy.Field("spec.dependencies").Array()
	seen, unique := sets.New[string](), true
	for i, entry := range policy.Field("spec.policy-templates").Array() {
		t := parseTemplate(i, entry, policyDependencies, policy.Namespace)
		unique = unique && !seen.Has(t.Name)
		seen.Insert(t.Name)
		templates = append(templates, t)
	}
	if !unique {
		for i := range templates {
			templates[i].ValidationError = "All policy-template names must be unique within a policy"
		}
	}
	return templates, unique
}

func parseTemplate(index int, entry gjson.Result, policyDependencies []gjson.Result, namespace string) Template {
	definition := entry.Get("objectDefinition")
	t := Template{
		Name:          definition.Get("metadata.name").Str,
		IgnorePending: entry.Get("ignorePending").Bool(),
		HubError:      definition.Get("metadata.annotations." + gjson.Escape(fleetv1.HubTemplatesErrorAnnotation)).Str,
		definition:    definition.Raw,
	}
	t.unnamed = t.Name == ""
	if t.unnamed {
		t.Name = fmt.Sprintf("template-%d", index)
	}
	var err error
	t.Kind, err = parseKind(definition)
	if err == nil {
		t.Dependencies, err = parseDependencies(policyDependencies, entry.Get("extraDependencies").Array(), namespace)
	}
	if err == nil && t.Kind.GroupKind() == v1.ConfigurationPolicyKind.GroupKind() {
		err = checkObjectSelectors(definition)
	}
	switch {
	case err != nil:
		t.ValidationError = "Failed to decode policy template with err: " + err.Error()
	case t.unnamed:
		t.ValidationError = fmt.Sprintf("Failed to parse or get name from policy template at index %d", index)
	}
	return t
}

// checkObjectSelectors rejects the null fields that the API server would drop from a ConfigurationPolicy, widening its selection.
func checkObjectSelectors(definition gjson.Result) error {
	for _, selector := range definition.Get("spec.object-templates.#.objectSelector").Array() {
		if err := labelselector.CheckNullFields("objectSelector", selector.Value()); err != nil {
			return err
		}
	}
	return nil
}

// parseKind returns the kind of definition. Unlike apimachinery's decoder, its errors never quote definition, which may contain secrets.
func parseKind(definition gjson.Result) (schema.GroupVersionKind, error) {
	kind := schema.FromAPIVersionAndKind(definition.Get("apiVersion").Str, definition.Get("kind").Str)
	switch {
	case kind.Kind == "":
		return schema.GroupVersionKind{}, errors.New("the objectDefinition has no kind")
	case kind.Version == "":
		return schema.GroupVersionKind{}, errors.New("the objectDefinition has no valid apiVersion")
	}
	for _, field := range []string{"labels", "annotations"} {
		entries := definition.Get("metadata." + field)
		for _, value := range entries.ForEach {
			if entries.Type != gjson.Null && (!entries.IsObject() || value.Type != gjson.String && value.Type != gjson.Null) {
				return kind, fmt.Errorf("metadata.%s must map names to strings", field)
			}
		}
	}
	return kind, nil
}

// MayMatch reports whether the object with kind and name can belong to t. An unparsable kind or name
// matches any value, so that a typo in a template does not delete its object.
func (t Template) MayMatch(kind schema.GroupKind, name string) bool {
	return (t.Kind.Empty() || t.Kind.GroupKind() == kind) && (t.unnamed || t.Name == name)
}

// GetOwnerName returns the name of the Policy that owns object, or "" if there is none.
func GetOwnerName(object *objects.Object) string {
	if owner := object.Field("metadata.ownerReferences.0.name"); owner.Exists() {
		return owner.Str
	}
	return object.Labels()[fleetv1.PolicyLabel]
}

// FormatOwnerConflict returns the error text for a template whose object belongs to owner, or to no Policy if owner is empty.
func (t Template) FormatOwnerConflict(owner string) string {
	location := "outside of a Policy"
	if owner != "" {
		location = "in policy " + owner
	}
	return fmt.Sprintf("Template name must be unique. Policy template with kind: %s name: %s already exists %s",
		t.Kind.Kind, t.Name, location)
}

// FormatUnknownKind returns the error text for a template whose kind the cluster does not serve.
func (t Template) FormatUnknownKind(cause error) string {
	hint := "you have the CRD deployed"
	switch kind := t.Kind.GroupKind(); {
	case kind == ConstraintTemplates.GroupKind():
		hint = "Gatekeeper is installed"
	case kind.Group == Constraints.Group:
		hint = "the required ConstraintTemplate has been deployed"
	}
	return fmt.Sprintf("Mapping not found, check if %s: %v", hint, cause)
}

const errorPrefix = string(fleetv1.NonCompliant) + "; template-error; "

// FormatTemplateError returns the compliance message for the error text.
func FormatTemplateError(text string) string { return errorPrefix + text }

// IsErrorOrPendingMessage reports whether message is a template error or lists unsatisfied dependencies.
// Such a message comes from sync, not from the template's controller.
func IsErrorOrPendingMessage(message string) bool {
	_, text, _ := strings.Cut(message, "; ")
	return strings.HasPrefix(message, errorPrefix) || strings.HasPrefix(text, unsatisfiedPrefix)
}
