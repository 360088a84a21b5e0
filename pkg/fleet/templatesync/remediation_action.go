package templatesync

import "strings"

// IsInformOnly reports whether templateAction, the remediationAction of a template, prevents its parent Policy from enforcing it.
func IsInformOnly(templateAction string) bool { return strings.EqualFold(templateAction, "informonly") }

// ResolveActionOverride returns the remediationAction that replaces templateAction under a parent Policy
// whose remediationAction is policyAction. It returns "" if templateAction applies unchanged.
func ResolveActionOverride(policyAction, templateAction string) string {
	if IsInformOnly(templateAction) {
		return "inform"
	}
	return policyAction
}
