package dryrun

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// buildRenderedPolicy returns the policy with its templates resolved. A template that resolves differently
// per object becomes one template per object, and one that skips all objects is omitted.
func (run *policyRun) buildRenderedPolicy(e *evaluate.Evaluation) map[string]any {
	redact, templates := run.newRedactor(), []any{}
	for _, template := range e.Templates() {
		results := slices.SortedFunc(template.Results(), func(a, b *evaluate.Result) int {
			return cmp.Or(cmp.Compare(a.Key.Namespace, b.Key.Namespace), cmp.Compare(a.Key.Name, b.Key.Name))
		})
		var templateContent map[string]any
		encoded, _ := json.Marshal(template.Spec) // It was decoded from JSON.
		_ = json.Unmarshal(encoded, &templateContent)
		if template.HasValidationsAnnotation() {
			delete(templateContent, "validations")
		}
		if len(results) == 0 {
			templates = append(templates, redact(templateContent, template.CollectSecrets(nil)))
			continue
		}
		sameDefinition := !slices.ContainsFunc(results,
			func(result *evaluate.Result) bool { return result.Definition != results[0].Definition })
		for _, result := range results {
			if result.Definition == nil {
				continue
			}
			item := maps.Clone(templateContent)
			item["objectDefinition"] = template.RestoreDirectives(result.Definition.Content(), result.Definition)
			if !sameDefinition {
				manifest := result.BuildManifest()
				if result.Key.Name == "" {
					delete(manifest["metadata"].(map[string]any), "name")
				}
				item["objectDefinition"] = template.RestoreDirectives(manifest, result.Definition)
				delete(item, "objectSelector")
			}
			templates = append(templates, redact(item, template.TemplateSecrets(result.Finding)))
			if sameDefinition {
				break
			}
		}
	}
	spec := maps.Clone(run.spec())
	delete(spec, "object-templates-raw")
	delete(spec, "object-templates")
	spec = redact(spec, run.secrets).(map[string]any)
	spec["object-templates"] = templates
	return run.buildPolicyWithSpec(spec)
}

func (run *policyRun) buildPolicyWithSpec(spec any) map[string]any {
	policy := run.policy.Object.Project([]string{"apiVersion", "kind", "metadata"})
	policy["spec"] = spec
	dropLastApplied(policy)
	return policy
}

// dropLastApplied removes kubectl's last-applied annotation, which contains a copy of the object.
func dropLastApplied(object map[string]any) {
	metadata, _ := object["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
}

// newRedactor returns a function that copies a value with secrets redacted: the data of any Secret and, if a
// template read secrets, every value that is not a literal in the policy, because it may be derived from them.
func (run *policyRun) newRedactor() func(value any, secrets *redact.Set) any {
	if run.ShowSecrets {
		return func(value any, _ *redact.Set) any { return value }
	}
	var literals strings.Builder
	writeLiterals(&literals, run.policy.Object.Content()["spec"])
	isPublic := func(text string, secrets *redact.Set) bool {
		return !secrets.IsSensitive() || strings.Contains(literals.String(), text) && secrets.RedactText(text) == text
	}

	var redactValue func(value any, secrets *redact.Set) any
	redactValue = func(value any, secrets *redact.Set) any {
		switch value := value.(type) {
		case map[string]any:
			redacted := make(map[string]any, len(value))
			for i, key := range slices.Sorted(maps.Keys(value)) {
				switch item := value[key]; {
				case value["kind"] == "Secret" && (key == "data" || key == "stringData"):
					redacted[key] = redactValues(redactValue(item, secrets))
				case key == "name", key == "namespace", isPublic(key, secrets):
					redacted[key] = redactValue(item, secrets)
				default:
					redacted[fmt.Sprintf("%s %d", redact.Placeholder, i)] = redactValue(item, secrets)
				}
			}
			dropLastApplied(redacted)
			return redacted
		case []any:
			redacted := make([]any, len(value))
			for i, item := range value {
				redacted[i] = redactValue(item, secrets)
			}
			return redacted
		}
		if value == nil || isPublic(fmt.Sprint(value), secrets) {
			return value
		}
		return redact.Placeholder
	}
	return redactValue
}

func redactValues(data any) any {
	values, isMap := data.(map[string]any)
	if !isMap {
		return redact.Placeholder
	}
	for key := range values {
		values[key] = redact.Placeholder
	}
	return values
}

// writeLiterals appends each key and scalar in value to text, unescaped and NUL-terminated.
func writeLiterals(text *strings.Builder, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			writeLiterals(text, key)
			writeLiterals(text, item)
		}
	case []any:
		for _, item := range value {
			writeLiterals(text, item)
		}
	default:
		fmt.Fprint(text, value, "\x00")
	}
}
