package evaluate

// Action is the type of a PlannedWrite.
type Action uint8

// The actions.
const (
	NoAction Action = iota
	Create
	Patch
	Recreate
	Delete
)

func (a Action) String() string {
	return [...]string{"none", "create", "patch", "recreate", "delete"}[a]
}

// PlannedWrite is the write that would make an enforced object compliant. The zero value plans no write.
type PlannedWrite struct {
	Action Action
	// MergePatch is the request body of the Patch action. It is nil offline.
	MergePatch []byte
	// Replacement is set instead of MergePatch if the write stores a null, which a merge patch cannot express.
	Replacement map[string]any
}
