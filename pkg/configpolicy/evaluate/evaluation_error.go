package evaluate

// Reason identifies why a template or a policy has no results for objects.
type Reason uint8

// The reasons. Those up to AllSkipped apply to a template, and the rest to a policy.
const (
	MissingKind Reason = iota + 1
	UnknownKind
	DiscoveryFailed
	NoNamespace
	InvalidNamespaceSelector
	InvalidObjectSelector
	SelectionFailed
	RenderFailed
	NamespaceMismatch
	NoRenderedNamespace
	NameMismatch
	InvalidIdentity
	InvalidDefinition
	InvalidRule
	InvalidDirective
	// AllSkipped is the only compliant reason: the kind is unknown, but the template calls skipObject.
	AllSkipped

	NoRemediationAction
	InvalidAnnotation
	InvalidRawText
	InvalidRawOutput
	InvalidEncryption
	HubTemplateFailed
	// RecreateUnfinished means that an object was deleted for a recreate, and that its replacement does not exist yet.
	RecreateUnfinished
	// InternalError is a failure of the agent rather than of the policy, such as a panic.
	InternalError
)

// EvaluationError replaces the results of a template or of a policy.
type EvaluationError struct {
	Reason Reason
	// Err may be nil. It contains no secrets, except that InvalidRule quotes the rule.
	Err error
}
