package admission

import (
	"cmp"
	"context"
	"strings"

	"cel.dev/cel-go/common/types"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// BuildStaticMessage returns the API server's message for a false expression that has no messageExpression.
func BuildStaticMessage(expression, message string) string {
	return cmp.Or(strings.TrimSpace(message), "failed expression: "+strings.TrimSpace(expression))
}

// ExtractMessage returns the result of a messageExpression, or "" if the API server would fall back to the static message.
func ExtractMessage(result cel.EvaluationResult) string {
	text, _ := result.EvalResult.(types.String)
	message := strings.TrimSpace(string(text))
	if len(message) > celconfig.MaxEvaluatedMessageExpressionSizeBytes || strings.Contains(message, "\n") {
		return ""
	}
	return message
}

// RedactedCause replaces an error that may contain sensitive data.
const RedactedCause = "the cause is redacted because it may contain sensitive data"

// RedactCause returns the part of the evaluation error cause that cannot contain data from the object.
func RedactCause(expression, cause string) string {
	for _, publicCause := range []string{
		"actual cost limit exceeded", "running out of cost budget", "no such overload", "division by zero", "type conversion error",
		"index out of bounds", "compilation error",
	} {
		if strings.Contains(cause, publicCause) {
			return publicCause
		}
	}
	if _, key, found := strings.Cut(cause, "no such key: "); found {
		// A computed key can be a value of the object.
		for _, literal := range []string{"." + key, "'" + key + "'", `"` + key + `"`} {
			if strings.Contains(expression, literal) {
				return "no such key: " + key
			}
		}
		return "no such key"
	}
	return RedactedCause
}

// sanitizedMessages replaces invalid messageExpression results with "". The validator would log them, including any object data.
type sanitizedMessages struct{ cel.ConditionEvaluator }

func (m sanitizedMessages) ForInput(ctx context.Context, attributes *admission.VersionedAttributes, request *admissionv1.AdmissionRequest,
	bindings cel.OptionalVariableBindings, namespace *corev1.Namespace, budget int64,
) ([]cel.EvaluationResult, int64, error) {
	results, remaining, err := m.ConditionEvaluator.ForInput(ctx, attributes, request, bindings, namespace, budget)
	for i, result := range results {
		results[i] = cel.EvaluationResult{EvalResult: types.String(ExtractMessage(result))}
	}
	return results, remaining, err
}
