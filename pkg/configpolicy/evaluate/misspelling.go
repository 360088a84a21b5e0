package evaluate

import (
	"slices"
	"strings"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

const (
	protectionName = "deletion-protection"
	// maxLetterDifference allows one substituted letter, or two added or omitted ones.
	maxLetterDifference = 2
)

var (
	// controlNames are the annotations in v1.Group whose misspelling in an objectDefinition would disable a safeguard.
	controlNames = []string{"ignore-fields", "remove-fields", "replace-fields", "validations", protectionName}
	controlWords = []string{"ignor", "remov", "replac", "field", "valid", "protect"}
	// policyControlNames have no effect on an object that is not a policy.
	policyControlNames = []string{"prevent", "max-deletions"}
)

// isMisspelledDirective classifies an annotation key that is not a directive. Other components define their own annotations
// in v1.Group, so only a name that resembles one of controlNames is rejected.
func isMisspelledDirective(key string, isPolicyKind bool) bool {
	prefix, name, _ := strings.Cut(key, "/")
	switch {
	case prefix != v1.Group:
		return slices.Contains(controlNames, name) &&
			(strings.Contains(prefix, "open-cluster") || strings.Contains(prefix, "cluster-management"))
	case name == protectionName:
		return false
	case slices.Contains(policyControlNames, name):
		return !isPolicyKind
	}
	name = strings.ToLower(name)
	return slices.ContainsFunc(controlWords, func(word string) bool { return strings.Contains(name, word) }) ||
		slices.ContainsFunc(controlNames, func(control string) bool { return countDifferingLetters(name, control) <= maxLetterDifference })
}

// countDifferingLetters returns the number of bytes that only one of a and b has, regardless of their order.
func countDifferingLetters(a, b string) (count int) {
	var countDifferences [256]int
	for _, letter := range []byte(a) {
		countDifferences[letter]++
	}
	for _, letter := range []byte(b) {
		countDifferences[letter]--
	}
	for _, difference := range countDifferences {
		count += max(difference, -difference)
	}
	return count
}
