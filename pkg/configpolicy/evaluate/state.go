package evaluate

// State is the compliance state of one object, as compared or after remediation.
type State uint8

// The states from Matches to Present are in the order in which messages list them.
const (
	// Unknown is the zero State. It is not compliant.
	Unknown State = iota
	Matches
	Created
	Updated
	Deleted
	Missing
	Differs
	Absent
	Present

	// NotMatched is a selected object that does not match a mustnothave definition.
	NotMatched
	// Skipped is an object that skipObject excludes.
	Skipped
	// StatusUnchecked is a created object whose status has not been compared yet.
	StatusUnchecked

	ReadFailed
	CreateFailed
	DeleteFailed
	ImmutableField
	UnknownField
	DryRunFailed
	NotFoundOnUpdate
	ComparisonFailed
	RecreatePending
	RecreateDeleteFailed
	RecreateFailed
	UpdateFailed

	// PolicyConflict means that another template would revert the write.
	PolicyConflict
	// WriteConflict means that another field manager repeatedly reverts the write.
	WriteConflict
	// DeletionProtected is an object that must be deleted or recreated, and whose annotation forbids that.
	DeletionProtected
	// ValidationFailed is an object that matches the definition and fails a rule.
	ValidationFailed
	// Exempt is an object that would be a violation without its PolicyExemption.
	Exempt
)

// IsCompliant reports whether an object in state s satisfies its template.
func (s State) IsCompliant() bool {
	switch s {
	case Matches, Created, Updated, Deleted, Absent, NotMatched, Skipped, Exempt:
		return true
	default:
		return false
	}
}

// IsError reports whether a request or the comparison failed.
func (s State) IsError() bool { return s >= ReadFailed && s <= UpdateFailed }
