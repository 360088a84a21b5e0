package evaluate

import (
	"maps"
	"slices"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// HasCompleteTargetSet reports whether every object that t addresses is known. A failed write does not affect that.
func (t *Template) HasCompleteTargetSet() bool {
	if evalErr := t.EvaluationError(); evalErr != nil {
		selectsNoNamespace := evalErr.Reason == NoNamespace && !t.evaluation.namespaces.spec.IsEmpty()
		return evalErr.Reason == AllSkipped || selectsNoNamespace
	}
	if len(t.failedScopes) > 0 {
		return false
	}
	for target := range t.failedTargets {
		if target.result == nil || target.result.Definition == nil {
			return false
		}
	}
	return true
}

// ListLiteralKeys returns the keys that follow from t's literal name without rendering, so also if t has an error.
func (t *Template) ListLiteralKeys() []objects.Key {
	if t.Name == "" || t.templatedNamespace {
		return nil
	}
	namespaces := []string{t.namespace}
	isResolved := t.Resource.Plural != ""
	switch {
	case isResolved && !t.Resource.Namespaced:
		namespaces = []string{""}
	case isResolved && t.namespace == "":
		namespaces = slices.Collect(maps.Keys(t.evaluation.namespaces.names))
	}
	keys := make([]objects.Key, len(namespaces))
	for i, namespace := range namespaces {
		keys[i] = objects.Key{Namespace: namespace, Name: t.Name}
	}
	return keys
}
