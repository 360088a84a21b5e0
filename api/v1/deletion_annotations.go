package v1

const (
	// MaxDeletionsAnnotation on a ConfigurationPolicy replaces the default deletion limits with a count or "unlimited".
	MaxDeletionsAnnotation = Group + "/max-deletions"
	// ApprovedDeletionsAnnotation on a ConfigurationPolicy holds the digest of the UIDs whose deletion is approved.
	ApprovedDeletionsAnnotation = Group + "/approved-deletions"
	// DeletionProtectionAnnotation on a managed object prevents every policy from deleting or recreating it.
	DeletionProtectionAnnotation = Group + "/deletion-protection"
)
