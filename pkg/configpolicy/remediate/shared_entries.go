package remediate

// HasSharedEntries reports whether a claim protects an object that the policy would prune. It must follow ReleaseClaims.
func (r *Remediator) HasSharedEntries() bool {
	if !r.isPruningEnabled() {
		return false
	}
	rule := pruneRule{behavior: r.policy.Spec.PruneObjectBehavior}
	for id, entry := range r.inventory.entries {
		if rule.isCandidate(*entry) && r.cluster.claims.isRequired(id, entry.observedUID) {
			return true
		}
	}
	return false
}
