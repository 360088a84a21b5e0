// Package prevent compiles object templates into ValidatingAdmissionPolicies, and keeps those installed.
// A generated policy denies only writes whose result the audit would report as NonCompliant. It may allow some of those.
package prevent

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/cel/rules"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// translatorVersion must be incremented whenever the translation of an unchanged template changes.
const translatorVersion = 2

// These keep an admission policy well within what the API server compiles and stores.
const (
	maxChecks      = rules.MaxRules
	maxCheckSize   = 32 << 10
	maxChecksTotal = 256 << 10
)

// skipExpression lets namespace deletion and finalizer removal finish. In a match condition namespaceObject would be null.
const skipExpression = "(namespaceObject != null && has(dyn(namespaceObject).metadata.deletionTimestamp)) || " +
	"(oldObject != null && has(dyn(oldObject).metadata.deletionTimestamp))"

// Translation is the admission policy of one object template.
type Translation struct {
	Spec registration.ValidatingAdmissionPolicySpec
	// Unchecked lists what the audit checks and Spec does not.
	Unchecked []string
	// checks are the checks generated from the objectDefinition.
	checks []check
}

// Translate converts template to an admission policy, or returns why it is unsupported. policy is the
// ConfigurationPolicy's name in messages.
func Translate(policy string, template v1.ObjectTemplate, constraint evaluate.Constraint, exemptions Exemptions) (*Translation, error) {
	var source map[string]any
	_ = utiljson.Unmarshal(template.ObjectDefinition.Raw, &source) // The evaluation has decoded it.
	if err := validateSupport(template, constraint, source, exemptions); err != nil {
		return nil, err
	}
	t := new(Translation)
	w := &walker{constraint: constraint, builtin: compare.GetBuiltinSchema(constraint.Resource.GroupVersionKind) != nil}
	operations := []registration.OperationType{registration.Create, registration.Update}
	policyReference := "ConfigurationPolicy " + policy

	switch isMustNotHave, named := template.ComplianceType == v1.MustNotHave, constraint.Key.Name != ""; {
	case isMustNotHave && named:
		operations = operations[:1]
		t.addValidation("variables.skip", policyReference+" forbids this object", "")
	case isMustNotHave:
		w.exact = true
		forbidden := check{"the definition", "false"}
		if checks := w.walkDefinition(source); len(checks) > 0 {
			forbidden.expression = "!(" + joinChecks(checks) + ")"
		}
		if len(w.skipped) > 0 {
			return nil, errors.New("mustnothave needs every field, and these cannot be checked: " + strings.Join(w.skipped, ", "))
		}
		if len(forbidden.expression) > maxCheckSize {
			return nil, errors.New("the definition is too large")
		}
		t.checks = []check{forbidden}
		t.addValidation(wrapCheck(forbidden.expression), policyReference+" forbids such an object", "")
	default:
		t.addRequiredFields(w, source, policyReference)
		t.addRules(template, constraint)
		if slices.Contains([]v1.ComplianceType{template.ComplianceType, template.MetadataComplianceType}, v1.MustOnlyHave) {
			t.Unchecked = append(t.Unchecked, "extra fields (mustonlyhave is checked as musthave)")
		}
		if named {
			operations = append(operations, registration.Delete)
			t.addValidation("variables.skip || object != null || size(dyn(oldObject).metadata.?ownerReferences.orValue([])) > 0",
				policyReference+" requires this object", "")
		}
	}
	if len(t.Spec.Validations) == 0 {
		return nil, errors.New(strings.Join(append([]string{"nothing in the template can be checked"}, t.Unchecked...), "; not checked: "))
	}
	t.Spec.FailurePolicy = new(registration.Ignore)
	t.Spec.MatchConstraints = buildMatchConstraints(constraint, operations)
	t.Spec.MatchConditions = buildMatchConditions(constraint, template.ObjectSelector, exemptions)
	t.Spec.Variables = []registration.Variable{{Name: "skip", Expression: skipExpression}}
	return t, nil
}

func validateSupport(template v1.ObjectTemplate, constraint evaluate.Constraint, source map[string]any, exemptions Exemptions) error {
	metadata, _ := source["metadata"].(map[string]any)
	isLiteral := func(field, value string) bool { return value == "" || metadata[field] == value }
	switch key := constraint.Key; {
	case constraint.PerObject:
		return errors.New("its Go templates use .Object, .ObjectName, .ObjectNamespace or skipObject")
	case isCriticalResource(constraint.Resource):
		return fmt.Errorf("refusing writes to %s could lock everyone out of the cluster", constraint.Resource.Plural)
	case constraint.BuiltFromSecrets:
		return errors.New("any part of it may come from a secret, by way of object-templates-raw or a hub template")
	case constraint.ReadSecrets && (!isLiteral("name", key.Name) || !isLiteral("namespace", key.Namespace)):
		return errors.New("its name or namespace may come from a secret")
	case key.Namespace != "" && exemptions.exemptsNamespace(key.Namespace),
		key.Name != "" && isNamespace(constraint.Resource) && exemptions.exemptsNamespace(key.Name):
		return errors.New("its namespace is exempt from prevention")
	case constraint.Circular:
		// The audit would render again after the write, and might accept it.
		return errors.New("its Go templates look up an object that it applies to")
	case template.ObjectSelector != nil && !isLiteral("name", key.Name):
		return errors.New("it has both an objectSelector and a templated name")
	case key.Name == "" && template.ObjectSelector == nil && len(template.Validations) == 0 && template.ComplianceType != v1.MustNotHave:
		return errors.New("without a name, an objectSelector or validations it says only that one such object exists")
	case template.ComplianceType != v1.MustNotHave && constraint.Definition.ValidateRequiredMetadata() == nil:
		return nil
	case constraint.ReadSecrets && constraint.Definition.ValidateMetadata() != nil:
		return errors.New("the definition is invalid") // The cause quotes a value.
	}
	return constraint.Definition.ValidateMetadata()
}

func (t *Translation) addRequiredFields(w *walker, source map[string]any, policyReference string) {
	size := 0
	for _, c := range w.walkDefinition(source) {
		if len(c.expression) > maxCheckSize || size+len(c.expression) > maxChecksTotal || len(t.checks) == maxChecks {
			w.skipNode(node{path: c.path}, "too large")
			continue
		}
		size, t.checks = size+len(c.expression), append(t.checks, c)
		t.addValidation(wrapCheck(c.expression), c.path+" is not as "+policyReference+" requires", "")
	}
	t.Unchecked = w.skipped
}

func (t *Translation) addRules(template v1.ObjectTemplate, constraint evaluate.Constraint) {
	// A computed message is written to the audit log, which must not contain Secret data for any value of recordDiff.
	kind := constraint.Resource.GroupKind()
	useStaticMessage := kind == objects.Secrets.GroupKind() || report.Redacts(template.RecordDiff, kind, constraint.ReadSecrets)
	for i, rule := range template.Validations {
		switch {
		case rule.Binding != "":
			t.Unchecked = append(t.Unchecked, fmt.Sprintf("validations[%d] (a binding)", i))
		case strings.Contains(rule.Expression, "managedFields"):
			t.Unchecked = append(t.Unchecked, fmt.Sprintf("validations[%d] (the audit sees no managedFields)", i))
		case useStaticMessage:
			t.addValidation(wrapCheck(rule.Expression), admission.BuildStaticMessage(rule.Expression, rule.Message), "")
		default:
			t.addValidation(wrapCheck(rule.Expression), admission.BuildStaticMessage(rule.Expression, rule.Message),
				rule.MessageExpression)
		}
	}
}

func (t *Translation) addValidation(expression, message, messageExpression string) {
	t.Spec.Validations = append(t.Spec.Validations, registration.Validation{
		Expression: expression, MessageExpression: messageExpression, Reason: new(metav1.StatusReasonForbidden),
		Message: strings.Join(strings.Fields(message), " "), // The server allows no line break.
	})
}

// wrapCheck allows updates to an object that already failed check. The line breaks terminate any comment in check.
func wrapCheck(check string) string {
	return "variables.skip || object == null || (\n" + check + "\n) || (oldObject != null && ![oldObject].all(object,\n" + check + "\n))"
}
