package templatesync

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Gatekeeper's kinds.
var (
	ConstraintTemplates = schema.GroupVersionKind{Group: "templates.gatekeeper.sh", Version: "v1", Kind: "ConstraintTemplate"}
	Constraints         = schema.GroupVersion{Group: "constraints.gatekeeper.sh", Version: "v1beta1"}
)

// GatekeeperWebhookConfigurationName is the name of Gatekeeper's ValidatingWebhookConfiguration.
const GatekeeperWebhookConfigurationName = "gatekeeper-validating-webhook-configuration"

// maxViolationsBytes reserves 200 bytes of a message for its prefix and the count of omitted violations.
const maxViolationsBytes = compliance.MaxMessageBytes - 200

// IsGatekeeper reports whether kind is ConstraintTemplate or a constraint kind.
func IsGatekeeper(kind schema.GroupKind) bool {
	return kind == ConstraintTemplates.GroupKind() || kind.Group == Constraints.Group
}

// FormatConstraintTemplateMessage returns the compliance message of object, or "" until Gatekeeper sets status.created.
// latest is the template's latest message. If it reports a successful creation and changed is false, it is returned again.
func FormatConstraintTemplateMessage(object *objects.Object, latest string, changed bool) string {
	formatSuccess := func(verb string) string {
		return fmt.Sprintf("%s; ConstraintTemplate %s was %s successfully", fleetv1.Compliant, object.Name, verb)
	}
	switch created := object.Field("status.created"); {
	case !created.IsBool():
		return ""
	case !created.Bool():
		return FormatTemplateError("Failed to create Gatekeeper ConstraintTemplate. Check the status of " + object.Name + ".")
	case object.Generation <= 1 || !changed && latest == formatSuccess("created"):
		return formatSuccess("created")
	}
	return formatSuccess("updated")
}

// HasDenyAction reports whether constraint's enforcementAction is deny, which requires Gatekeeper's webhook.
func HasDenyAction(constraint *objects.Object) bool {
	return strings.EqualFold(cmp.Or(constraint.Field("spec.enforcementAction").Str, "deny"), "deny")
}

// FormatConstraintMessage returns the compliance message of constraint, or "" until Gatekeeper has audited it.
// webhooks is Gatekeeper's ValidatingWebhookConfiguration, or nil if it does not exist. It is used only for a deny action.
func FormatConstraintMessage(constraint, webhooks *objects.Object) string {
	total := constraint.Field("status.totalViolations")
	if total.Type != gjson.Number {
		return ""
	}
	text := formatViolations(constraint.Field("status.violations").Array(), total.Int())
	state := fleetv1.NonCompliant
	if text == "" {
		state, text = fleetv1.Compliant, "The constraint has no violations"
	}
	if HasDenyAction(constraint) && (webhooks == nil || !webhooks.Field(`webhooks.#(name=="validation.gatekeeper.sh")`).Exists()) {
		state = fleetv1.NonCompliant
		text = "The Gatekeeper validating webhook is disabled but the constraint's spec.enforcementAction is deny. " + text
	}
	return string(state) + "; " + text
}

func formatViolations(violations []gjson.Result, total int64) string {
	var parts []string
	size := 0
	for _, violation := range violations {
		key := objects.Key{Namespace: violation.Get("namespace").Str, Name: violation.Get("name").Str}
		part := compliance.Truncate(fmt.Sprintf("%s - %s (on %s %s)",
			violation.Get("enforcementAction").Str, violation.Get("message").Str, violation.Get("kind").Str, key), maxViolationsBytes)
		if size+len(part) > maxViolationsBytes {
			break
		}
		parts, size = append(parts, part), size+len(part)+len("; ")
	}
	if omittedCount := max(total, int64(len(violations))) - int64(len(parts)); omittedCount > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", omittedCount))
	}
	return strings.Join(parts, "; ")
}
