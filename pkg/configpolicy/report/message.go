package report

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// formatDefaultMessage returns state followed by each template's condition.
func formatDefaultMessage(state v1.ComplianceState, details []v1.TemplateStatus) string {
	return string(state) + formatConditions(details, true)
}

func formatSummary(state v1.ComplianceState, details []v1.TemplateStatus) string {
	return "Policy status is " + string(state) + ": " + strings.TrimPrefix(formatConditions(details, false), "; ")
}

// formatConditions joins the condition messages. It stops once it exceeds MaxMessageBytes, because every caller truncates the result.
func formatConditions(details []v1.TemplateStatus, includeType bool) string {
	var text strings.Builder
	for _, detail := range moveDeletionsFirst(details) {
		for _, condition := range detail.Conditions {
			if text.Len() > compliance.MaxMessageBytes {
				break
			}
			text.WriteString("; ")
			if includeType {
				text.WriteString(condition.Type + " - ")
			}
			text.WriteString(condition.Message[:min(len(condition.Message), compliance.MaxMessageBytes)])
		}
	}
	return text.String()
}

// customMessage is one compiled spec.customMessage template. A nil pointer means that the policy has none.
type customMessage struct {
	template *render.Message
	err      error
}

func compileMessage(engine *render.Engine, text string) *customMessage {
	if text == "" {
		return nil
	}
	template, err := engine.CompileMessage(text)
	return &customMessage{template, err}
}

func (m *customMessage) readsPolicy() bool {
	return m != nil && m.err == nil && m.template.UsesPolicy()
}

// renderMessage returns the compliance message for r.status.
func (r *Reporter) renderMessage(ctx context.Context) string {
	state := r.status.Compliant
	defaultMessage := r.truncateMessage(formatDefaultMessage(state, r.status.CompliancyDetails), compliance.MaxMessageBytes)
	custom := r.nonCompliantMessage
	if state == v1.Compliant {
		custom = r.compliantMessage
	}
	if custom == nil {
		return defaultMessage
	}

	text, err := "", custom.err
	if err == nil {
		data := render.MessageData{DefaultMessage: defaultMessage}
		if custom.readsPolicy() {
			data.Policy = r.buildPolicyData()
		}
		text, err = custom.template.Render(ctx, data)
	}
	if err != nil {
		text = defaultMessage + " (failure processing the custom message: " + err.Error() + ")"
	}
	if prefix := string(state) + "; "; !strings.HasPrefix(text, prefix) {
		text = prefix + text
	}
	return r.truncateMessage(strings.ToValidUTF8(text, "\uFFFD"), compliance.MaxMessageBytes)
}

// buildPolicyData returns the policy with its new status, as template data. In watch mode, related objects hold the live content.
func (r *Reporter) buildPolicyData() map[string]any {
	policy := *r.policy
	policy.Status = r.Status()
	data, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&policy) // It was decoded from JSON.
	if !policy.Spec.EvaluationInterval.SelectInterval(policy.Status.Compliant).IsWatch() {
		return data
	}
	relatedObjects, _, _ := unstructured.NestedFieldNoCopy(data, "status", "relatedObjects")
	for i, e := range r.related.entries {
		if e.live != nil {
			relatedObjects.([]any)[i].(map[string]any)["object"] = e.live.Content()
		}
	}
	return data
}
