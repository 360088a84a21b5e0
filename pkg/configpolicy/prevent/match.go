package prevent

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// subjectName is the CEL for the object's name in any request. resourceNames would not match a deletecollection request.
const subjectName = "(object != null ? object : oldObject).metadata.name"

// Exemptions are the user and namespaces that no generated policy applies to, in addition to the system ones.
type Exemptions struct {
	// User is the agent's user name.
	User string
	// Namespaces are the namespaces of the agent and of the policy.
	Namespaces []string
}

func (e Exemptions) listNamespacePatterns() []string {
	return append([]string{"kube-system", "open-cluster-management*"}, e.Namespaces...)
}

func (e Exemptions) exemptsNamespace(namespace string) bool {
	return slices.ContainsFunc(e.listNamespacePatterns(), func(pattern string) bool {
		matched, _ := path.Match(pattern, namespace)
		return matched
	})
}

// isCriticalResource reports whether denying writes to resource could prevent the repair of the cluster.
func isCriticalResource(resource objects.Resource) bool {
	switch resource.Group {
	case "admissionregistration.k8s.io", "apiregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io",
		"certificates.k8s.io", "flowcontrol.apiserver.k8s.io", "policy.open-cluster-management.io":
		return true
	}
	return slices.Contains([]string{"Node", "Event", "Event.events.k8s.io", "Lease.coordination.k8s.io"}, resource.GroupKind().String())
}

func isNamespace(resource objects.Resource) bool {
	return resource.GroupKind() == objects.Namespaces.GroupKind()
}

// buildMatchConstraints sets the server's defaults explicitly, so that the result equals the stored value.
func buildMatchConstraints(constraint evaluate.Constraint, operations []registration.OperationType) *registration.MatchResources {
	namespaces := &metav1.LabelSelector{}
	if selector := constraint.Namespaces; selector != nil {
		namespaces.MatchLabels = selector.MatchLabels
		namespaces.MatchExpressions = selector.MatchExpressions
	}
	return &registration.MatchResources{
		NamespaceSelector: namespaces, ObjectSelector: &metav1.LabelSelector{}, MatchPolicy: new(registration.Equivalent),
		ResourceRules: []registration.NamedRuleWithOperations{{
			Operations: operations,
			APIGroups:  []string{constraint.Resource.Group}, APIVersions: []string{constraint.Resource.Version},
			Resources: []string{constraint.Resource.Plural}, Scope: new(registration.AllScopes)}},
	}
}

func buildMatchConditions(constraint evaluate.Constraint, selector *metav1.LabelSelector,
	exemptions Exemptions,
) (conditions []registration.MatchCondition) {
	addCondition := func(name, expression string) {
		if expression != "" {
			conditions = append(conditions, registration.MatchCondition{Name: name, Expression: expression})
		}
	}
	addCondition("user-not-exempt",
		fmt.Sprintf(`!(request.userInfo.username in %s) && !("system:nodes" in request.userInfo.?groups.orValue([]))`,
			formatStringList([]string{exemptions.User, "system:apiserver"})))
	if constraint.Resource.Namespaced {
		addCondition("namespace-not-exempt", "!"+buildGlobCondition("request.namespace", exemptions.listNamespacePatterns()))
	} else if isNamespace(constraint.Resource) {
		addCondition("namespace-not-exempt", "!"+buildGlobCondition(subjectName, exemptions.listNamespacePatterns()))
	}
	if constraint.Key.Namespace != "" {
		addCondition("namespace", "request.namespace == "+strconv.Quote(constraint.Key.Namespace))
	}
	if namespaces := constraint.Namespaces; namespaces != nil {
		addCondition("namespace-included", buildGlobCondition("request.namespace", namespaces.Include))
		if len(namespaces.Exclude) > 0 {
			addCondition("namespace-not-excluded", "!"+buildGlobCondition("request.namespace", namespaces.Exclude))
		}
	}
	if constraint.Key.Name != "" {
		addCondition("name", subjectName+" == "+strconv.Quote(constraint.Key.Name))
	} else if selector != nil {
		// The native objectSelector would also match an update that removes the labels.
		addCondition("labels", buildLabelCondition(selector))
	}
	return conditions
}

func buildLabelCondition(selector *metav1.LabelSelector) string {
	var requirements []metav1.LabelSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		requirements = append(requirements,
			metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
	}
	var terms []string
	for _, r := range append(requirements, selector.MatchExpressions...) {
		label := "dyn(object).metadata.?labels[?" + strconv.Quote(r.Key) + "]"
		term := label + ".hasValue()"
		if len(r.Values) > 0 {
			term = "(" + term + " && " + label + ".value() in " + formatStringList(r.Values) + ")"
		}
		if r.Operator == metav1.LabelSelectorOpNotIn || r.Operator == metav1.LabelSelectorOpDoesNotExist {
			term = "!" + term
		}
		terms = append(terms, term)
	}
	return strings.Join(terms, " && ")
}

// formatStringList returns a CEL list literal. Every escape sequence of strconv.Quote has the same meaning in CEL.
func formatStringList(values []string) string {
	quoted := make([]string, len(values))
	for i, text := range values {
		quoted[i] = strconv.Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func buildGlobCondition(subject string, globs []string) string {
	if len(globs) == 0 {
		return ""
	}
	return subject + ".matches(" + strconv.Quote(convertGlobsToRegexp(globs)) + ")"
}

// convertGlobsToRegexp returns a regexp for the names that path.Match accepts with any of globs, which must be well formed.
func convertGlobsToRegexp(globs []string) string {
	alternatives := make([]string, len(globs))
	for i, glob := range globs {
		reader := &globReader{rest: []rune(glob)}
		for len(reader.rest) > 0 {
			alternatives[i] += reader.readElement()
		}
	}
	return "^(?:" + strings.Join(alternatives, "|") + ")$"
}

type globReader struct{ rest []rune }

func (gr *globReader) consumeRune(r rune) (found bool) {
	found = len(gr.rest) > 0 && gr.rest[0] == r
	if found {
		gr.rest = gr.rest[1:]
	}
	return found
}

func (gr *globReader) readLiteral() (r rune) {
	gr.consumeRune('\\')
	if len(gr.rest) > 0 {
		r, gr.rest = gr.rest[0], gr.rest[1:]
	}
	return r
}

func (gr *globReader) readElement() string {
	switch {
	case gr.consumeRune('*'):
		return ".*"
	case gr.consumeRune('?'):
		return "."
	case gr.consumeRune('['):
		return gr.readClass()
	}
	return regexp.QuoteMeta(string(gr.readLiteral()))
}

func (gr *globReader) readClass() string {
	class := "["
	if gr.consumeRune('^') {
		class += "^"
	}
	quoteMember := func(r rune) string { return strings.ReplaceAll(regexp.QuoteMeta(string(r)), "-", `\-`) }
	members := ""
	for len(gr.rest) > 0 && !gr.consumeRune(']') {
		low := gr.readLiteral()
		if !gr.consumeRune('-') {
			members += quoteMember(low)
		} else if high := gr.readLiteral(); low <= high {
			members += quoteMember(low) + "-" + quoteMember(high)
		}
	}
	if members == "" {
		members = "/" // A reversed range matches nothing, and no name has a slash.
	}
	return class + members + "]"
}
