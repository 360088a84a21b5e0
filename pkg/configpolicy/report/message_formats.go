package report

import (
	"fmt"
	"strings"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Hubs, consoles and alerts parse the texts in this file. Do not reword them.

const (
	reasonMustHave = "K8s does not have a `must have` object"
	reasonUpdate   = "K8s update template error"
	reasonTemplate = "Error processing template"
	reasonDecode   = "K8s decode object definition error"
	reasonSelector = "objectSelector error"

	// RedactedDiff replaces a diff that may contain sensitive data.
	RedactedDiff = `# The difference is redacted because it contains sensitive data. To override, the ` +
		`spec["object-templates"][].recordDiff field must be set to "InStatus" for the difference to be recorded in ` +
		`the policy status. Consider existing access to the ConfigurationPolicy objects and the etcd encryption ` +
		`configuration before you proceed with an override.`
)

// messageFormat holds the texts for one state. A failure has no phrase. An empty relatedReason defaults to reason.
type messageFormat struct{ phrase, reason, relatedReason string }

var messageFormats = [...]messageFormat{
	evaluate.Matches: {"found as specified", "K8s `must have` object already exists", "Resource found as expected"},
	evaluate.Created: {phrase: "was created successfully", reason: "K8s creation success"},
	evaluate.Updated: {phrase: "was updated successfully", reason: "K8s update success"},
	evaluate.Deleted: {phrase: "was deleted successfully", reason: "K8s deletion success"},
	evaluate.Missing: {"not found", reasonMustHave, "Resource not found but should exist"},
	evaluate.Differs: {"found but not as specified", reasonMustHave, "Resource found but does not match"},
	evaluate.Absent:  {"missing as expected", "K8s `must not have` object already missing", "Resource not found as expected"},
	evaluate.Present: {"found", "K8s has a `must not have` object", "Resource found but should not exist"},

	evaluate.StatusUnchecked:      {reason: "K8s creation success, status unchecked"},
	evaluate.ReadFailed:           {reason: "api error"},
	evaluate.CreateFailed:         {reason: "K8s creation error"},
	evaluate.DeleteFailed:         {reason: "K8s deletion error"},
	evaluate.ImmutableField:       {reason: reasonUpdate},
	evaluate.UnknownField:         {reason: reasonUpdate},
	evaluate.DryRunFailed:         {reason: reasonUpdate},
	evaluate.NotFoundOnUpdate:     {reason: reasonUpdate},
	evaluate.ComparisonFailed:     {reason: reasonUpdate},
	evaluate.RecreatePending:      {reason: reasonUpdate},
	evaluate.RecreateDeleteFailed: {reason: reasonUpdate},
	evaluate.RecreateFailed:       {reason: reasonUpdate},
	evaluate.UpdateFailed:         {reason: reasonUpdate},
	evaluate.PolicyConflict:       {reason: "K8s conflicting policies"},
	evaluate.WriteConflict:        {reason: "K8s conflicting writer"},
	evaluate.Exempt:               {reason: gate.ExemptReason},
	evaluate.DeletionProtected:    {reason: "K8s deletion protection"},
	evaluate.ValidationFailed:     {reason: reasonInvalid, relatedReason: "Resource found but failed validation"},
}

// GetRelatedReason returns relatedObjects[].reason for state.
func GetRelatedReason(state evaluate.State) string {
	if w := messageFormats[state]; w.relatedReason != "" {
		return w.relatedReason
	}
	return messageFormats[state].reason
}

func formatNamespaces(namespaces ...string) string {
	switch {
	case len(namespaces) > 1:
		return " in namespaces: " + strings.Join(namespaces, ", ")
	case len(namespaces) == 0 || namespaces[0] == "":
		return ""
	}
	return " in namespace " + namespaces[0]
}

// formatFailure is the only function that converts an object's error to text, so it also redacts secrets from the error.
func formatFailure(t *evaluate.Template, result *evaluate.Result) string {
	key := t.RedactKey(result.Finding, result.Key)
	id := t.Resource.Plural + " [" + key.Name + "]" + formatNamespaces(key.Namespace)
	var cause string
	if result.Err() != nil {
		cause = t.CollectSecrets(result.Finding).RedactText(result.Err().Error())
	}
	owner := result.Outcome().ConflictingOwner
	switch result.State() {
	case evaluate.StatusUnchecked:
		return id + " was created successfully, the status of the object will be verified in the next evaluation"
	case evaluate.ReadFailed:
		return fmt.Sprintf("Error retrieving an object for object-template at index [%d]: %s", t.Index, cause)
	case evaluate.CreateFailed:
		return id + " is missing, and cannot be created, reason: `" + cause + "`"
	case evaluate.DeleteFailed:
		return id + " exists, and cannot be deleted, reason: `" + cause + "`"
	case evaluate.ImmutableField:
		return id + ` cannot be updated, likely due to immutable fields not matching, you may set ` +
			`spec["object-templates"][].recreateOption to recreate the object`
	case evaluate.UnknownField:
		return "Error validating the object " + key.Name + ", the error is `" + cause + "`"
	case evaluate.DryRunFailed:
		return "Error issuing a dry run update request for the object `" + key.Name + "`, the error is `" + cause + "`"
	case evaluate.NotFoundOnUpdate:
		return "`" + t.Resource.Kind + "` is not present and must be created"
	case evaluate.RecreatePending:
		return id + " timed out waiting for the object to delete during recreate, will retry on the next policy evaluation"
	case evaluate.RecreateDeleteFailed:
		return id + " failed to delete when recreating with the error " + cause
	case evaluate.RecreateFailed:
		return id + " failed to recreate with the error `" + cause + "`"
	case evaluate.UpdateFailed:
		return id + " failed to update with the error `" + cause + "`"
	case evaluate.DeletionProtected:
		if t.IsMustNotHave() {
			return id + " found, and is not deleted because it has the annotation " + v1.DeletionProtectionAnnotation
		}
		return id + " found but not as specified, and is not recreated because it has the annotation " + v1.DeletionProtectionAnnotation
	case evaluate.PolicyConflict:
		return fmt.Sprintf("%s is contested: the object-template at index [%d] of policy %s disagrees about %s",
			id, owner.Template, owner.Name,
			formatConflictSubject(owner))
	case evaluate.WriteConflict:
		writer := "another writer"
		if owner.Name != "" {
			writer = fmt.Sprintf("the field manager %q", owner.Name)
		}
		return fmt.Sprintf("%s keeps being changed back: %s disagrees about %s, so repairs are slowed down",
			id, writer, formatConflictSubject(owner))
	}
	return cause
}

func formatConflictSubject(conflictingOwner evaluate.ConflictingOwner) string {
	if conflictingOwner.Field == "" {
		return "whether it should exist"
	}
	return "the field " + conflictingOwner.Field
}

func newAllSkippedResult(t *evaluate.Template) templateResult {
	message := "All objects of kind " + t.Resource.Kind + " were skipped by the `skipObject` template function"
	return templateResult{compliant: true, message: message}
}

func newNoneSelectedResult(t *evaluate.Template) templateResult {
	message := "No objects of kind " + t.Resource.Kind + " were matched from the policy objectSelector"
	return templateResult{compliant: true, message: message}
}

func newNoTemplatesResult(policy string) templateResult {
	return templateResult{
		compliant: true, reason: "No object templates",
		message: policy + " contains no object templates to check, and thus has no violations",
	}
}

func newTemplateErrorResult(t *evaluate.Template, evalErr *evaluate.EvaluationError, policy string) templateResult {
	subject := "namespaced object"
	if t.Name != "" {
		subject += " " + t.RedactKey(nil, objects.Key{Name: t.Name}).Name
	}
	subject += " of kind " + t.Resource.Kind + " has no namespace specified"
	newViolation := func(reason, format string, args ...any) templateResult {
		return templateResult{reason: reason, message: fmt.Sprintf(format, args...)}
	}
	switch evalErr.Reason {
	case evaluate.AllSkipped:
		return newAllSkippedResult(t)
	case evaluate.MissingKind:
		return newViolation(reasonDecode,
			"The kind and apiVersion fields are required on the object template at index %d in policy %s",
			t.Index, policy)
	case evaluate.UnknownKind:
		kind := t.RedactKey(nil, objects.Key{Namespace: t.APIVersion, Name: t.Resource.Kind})
		return newViolation("K8s error",
			"couldn't find mapping resource with kind %s in API version %s, please check if you have CRD deployed",
			kind.Name, kind.Namespace)
	case evaluate.DiscoveryFailed:
		return newViolation("K8s error", "%s", t.CollectSecrets(nil).RedactText(evalErr.Err.Error()))
	case evaluate.NoNamespace:
		return newViolation("K8s missing namespace", "%s from the policy namespaceSelector nor the object metadata", subject)
	case evaluate.InvalidNamespaceSelector:
		return newViolation("namespaceSelector error", "Error filtering namespaces with provided namespaceSelector: %s",
			t.CollectSecrets(nil).RedactText(evalErr.Err.Error()))
	case evaluate.InvalidObjectSelector:
		return newViolation(reasonSelector, "Error parsing provided objectSelector in the object-template at index [%d]: %s",
			t.Index, t.CollectSecrets(nil).RedactText(evalErr.Err.Error()))
	case evaluate.SelectionFailed:
		return newViolation(reasonSelector,
			"Error listing resources with provided objectSelector in the object-template at index [%d]: %v",
			t.Index, evalErr.Err)
	case evaluate.NamespaceMismatch:
		return newViolation(reasonTemplate,
			"The object definition's namespace must match the result from the namespace selector after template resolution")
	case evaluate.NoRenderedNamespace:
		return newViolation(reasonTemplate, "%s after template resolution", subject)
	case evaluate.NameMismatch:
		return newViolation(reasonTemplate,
			"The object definition's name must match the result from the object selector after template resolution")
	case evaluate.InvalidRule:
		return newViolation("Invalid validation", "Error compiling the validations of the object-template at index [%d]: %s",
			t.Index, t.CollectSecrets(nil).RedactText(evalErr.Err.Error()))
	case evaluate.InvalidDirective:
		return newViolation("Invalid directive", "Error in a directive of the object-template at index [%d]: %v", t.Index, evalErr.Err)
	case evaluate.InvalidIdentity:
		return newViolation(reasonDecode, "Error parsing the namespace from the object definition")
	case evaluate.InvalidDefinition:
		return newViolation(reasonDecode, "Decoding error, please check your policy file! Aborting handling the object template "+
			"at index [%d] in policy `%s` with error = `%v`", t.Index, policy, evalErr.Err)
	}
	return newPolicyErrorResult(evalErr)
}

func newPolicyErrorResult(evalErr *evaluate.EvaluationError) templateResult {
	switch evalErr.Reason {
	case evaluate.NoRemediationAction:
		return templateResult{reason: "Invalid spec", message: "Policy does not have a RemediationAction specified"}
	case evaluate.InvalidAnnotation:
		return templateResult{reason: "Invalid spec", message: "The policy could not be evaluated: " + evalErr.Err.Error()}
	case evaluate.InvalidRawText:
		return templateResult{reason: reasonTemplate, message: "Error parsing object-templates-raw YAML: " + evalErr.Err.Error()}
	case evaluate.InvalidRawOutput:
		message := "failed unmarshalling resolved object-templates-raw template: " + evalErr.Err.Error()
		return templateResult{reason: reasonTemplate, message: message}
	case evaluate.InvalidEncryption:
		return templateResult{reason: "Template encryption configuration error", message: evalErr.Err.Error()}
	case evaluate.HubTemplateFailed:
		return templateResult{reason: "Hub template resolution failure", message: evalErr.Err.Error()}
	case evaluate.RecreateUnfinished:
		return templateResult{reason: reasonUpdate, message: evalErr.Err.Error()}
	case evaluate.InternalError:
		return templateResult{reason: "Evaluation error", message: "The policy could not be evaluated: " + evalErr.Err.Error()}
	}
	return templateResult{reason: reasonTemplate, message: evalErr.Err.Error()}
}

func newCleanupResult(remaining []remediate.PruneResult) templateResult {
	names := make([]string, len(remaining))
	for i, object := range remaining {
		version := object.APIVersion[strings.LastIndex(object.APIVersion, "/")+1:]
		names[i] = fmt.Sprintf("%s %q in namespace %s", object.WithVersion(version), object.Name, object.Namespace)
		if exemption := object.Decision.Exemption; exemption != nil {
			names[i] += " (" + exemption.String() + ")"
		}
	}
	return templateResult{reason: reasonCleanup, message: "Failed to delete objects: " + strings.Join(names, ", ")}
}

func formatNeverSuffix(compliant bool) string {
	field := "noncompliant"
	if compliant {
		field = "compliant"
	}
	return `. This policy will not be evaluated again due to spec.evaluationInterval.` + field + ` being set to "never".`
}

func newOmittedResult(count, violationCount int) templateResult {
	return templateResult{compliant: violationCount == 0, reason: "Status size limit", message: fmt.Sprintf(
		"%d more object templates, %d of them violated, are left out to keep the status within its size limit", count, violationCount)}
}
