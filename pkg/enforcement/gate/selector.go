package gate

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyagent/policy-agent/api/v1alpha1"
)

// Policy holds the metadata of a ConfigurationPolicy or OperatorPolicy that selectors match.
type Policy struct {
	Namespace, Name string
	Labels          labels.Set
}

// policySelector is a compiled v1alpha1.PolicySelector. The zero value selects every policy.
type policySelector struct {
	names, namespaces []string
	labels            labels.Selector
}

// compileSelector omits each invalid field from the selector that it returns with the error,
// so that an invalid window blocks every policy that its author may have meant.
func compileSelector(spec *v1alpha1.PolicySelector) (policySelector, error) {
	var selector policySelector
	namesErr := validatePatterns("spec.policySelector.names", spec.Names...)
	if namesErr == nil {
		selector.names = spec.Names
	}
	namespacesErr := validatePatterns("spec.policySelector.namespaces", spec.Namespaces...)
	if namespacesErr == nil {
		selector.namespaces = spec.Namespaces
	}
	labelSelector, labelsErr := metav1.LabelSelectorAsSelector(
		&metav1.LabelSelector{MatchLabels: spec.MatchLabels, MatchExpressions: spec.MatchExpressions})
	if labelsErr == nil {
		selector.labels = labelSelector
	} else {
		labelsErr = fmt.Errorf("spec.policySelector: %w", labelsErr)
	}
	return selector, cmp.Or(namesErr, namespacesErr, labelsErr)
}

func (s *policySelector) matches(policy Policy) bool {
	return matchesAny(s.names, policy.Name) && matchesAny(s.namespaces, policy.Namespace) &&
		(s.labels == nil || s.labels.Matches(policy.Labels))
}

// matchesAny reports whether patterns is empty or one of them matches value.
func matchesAny(patterns []string, value string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return matchesPattern(pattern, value) })
}

func matchesPattern(pattern, value string) bool {
	matched, _ := path.Match(pattern, value) // validatePatterns has checked the syntax
	return matched
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, `*?[\`) }

func validatePatterns(field string, patterns ...string) error {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); errors.Is(err, path.ErrBadPattern) {
			return fmt.Errorf("%s: %q is not a valid pattern", field, pattern)
		}
	}
	return nil
}
