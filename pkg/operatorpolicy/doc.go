// Package operatorpolicy evaluates OperatorPolicies against the objects of the Operator Lifecycle Manager (OLM).
//
// An evaluation has five steps:
//
//	Compile                     once for each generation of the policy
//	Policy.Render               resolves templates and validates the spec: a DesiredState
//	DesiredState.ApplyDefaults  sets defaults from the PackageManifest
//	DesiredState.Decide         reads OLM's objects; a pure function of them returns a Decision
//	StatusRecorder.Record       converts the Decision to a status and reports, and performs its Actions
//
// Only Action.Perform writes. Preview runs all the steps without calling it.
package operatorpolicy
