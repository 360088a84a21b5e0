package report

import (
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

var secretSourcePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`fromSecret|copySecretData|\$ocm_encrypted:|lookup [^}]*Secret`)
})

// RestoreTaints adds to taints the related objects of a stored policy that may contain a secret: those whose template references
// a secret source or whose diff is redacted. No record has them if the policy is inform, or if an earlier agent wrote them.
// It reports whether it added an object that no record has.
func RestoreTaints(taints *taint.Registry, policy *objects.Object) (hasAdded bool) {
	var secretTemplates []gjson.Result
	spec := policy.Field("spec")
	if strings.Contains(spec.Raw, "Secret") || strings.Contains(spec.Raw, "$ocm_encrypted") {
		for _, template := range append(spec.Get("object-templates.#.objectDefinition").Array(), spec.Get("object-templates-raw")) {
			if secretSourcePattern().MatchString(template.Raw) {
				secretTemplates = append(secretTemplates, template)
			}
		}
	}
	related := policy.Field("status.relatedObjects")
	if secretTemplates == nil && !strings.Contains(related.Raw, `"diff"`) {
		return false
	}
	for _, entry := range related.ForEach {
		kind, key := parseRelatedObject(entry)
		holdsSecret := entry.Get("properties.diff").Str == RedactedDiff && !isSensitiveKind(kind)
		for _, definition := range secretTemplates {
			if mayMatch(definition.Get("kind").Str, kind.Kind) && mayMatch(definition.Get("metadata.name").Str, key.Name) {
				holdsSecret = true
			}
		}
		// Without a name, the entry identifies no object.
		if holdsSecret && kind != objects.Secrets.GroupKind() && key.Name != "" && taints.AddUnknown(taint.ID{Kind: kind, Key: key}) {
			hasAdded = true
		}
	}
	return hasAdded
}

// AssumeSecretNames taints the names of every kind for which the status of policy has a redacted name, and likewise the namespaces.
// It is for a caller that cannot read the records, and so cannot determine which object the status refers to.
func AssumeSecretNames(taints *taint.Registry, policy *objects.Object) {
	for _, entry := range policy.Field("status.relatedObjects").ForEach {
		kind, key := parseRelatedObject(entry)
		if strings.Contains(key.Name, redact.Placeholder) {
			taints.AssumeKindFlags(kind, taint.InName)
		}
		if strings.Contains(key.Namespace, redact.Placeholder) {
			taints.AssumeKindFlags(kind, taint.InNamespace)
		}
	}
}

func parseRelatedObject(entry gjson.Result) (schema.GroupKind, objects.Key) {
	object := entry.Get("object")
	kind := schema.FromAPIVersionAndKind(object.Get("apiVersion").Str, object.Get("kind").Str).GroupKind()
	return kind, objects.Key{Namespace: object.Get("metadata.namespace").Str, Name: object.Get("metadata.name").Str}
}

func mayMatch(declared, actual string) bool {
	return declared == "" || declared == actual || strings.Contains(declared, "{{")
}
