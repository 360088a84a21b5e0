package dryrun

import (
	"cmp"
	"fmt"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
)

// ComplianceState is the result of evaluating a policy or an object.
type ComplianceState string

// The compliance states.
const (
	Compliant    ComplianceState = ComplianceState(v1.Compliant)
	NonCompliant ComplianceState = ComplianceState(v1.NonCompliant)
	Failed       ComplianceState = "Error"
	NotEvaluated ComplianceState = "NotEvaluated"
)

// Stage is the part of a run that failed. It is the prefix of the error text.
type Stage string

// The stages.
const (
	ReadPolicy     Stage = "unable to read input policy"
	ReadResources  Stage = "unable to read input resources"
	ApplyResources Stage = "unable to apply input resources"
	CompareStatus  Stage = "unable to compare desired status"
	Reconcile      Stage = "unable to complete the dryrun reconcile"
)

// RunError is an error in a file, or an error that prevented the evaluation of a policy.
type RunError struct {
	Stage Stage `json:"stage"`
	manifests.Position
	Message string `json:"message"`
}

func (e *RunError) Error() string {
	if e.File == "" {
		return fmt.Sprintf("%s: %s", e.Stage, e.Message)
	}
	return fmt.Sprintf("%s: %s: %s", e.Stage, e.Position, e.Message)
}

// Report is the outcome of a run. Its JSON is what --output json prints.
type Report struct {
	Policies []*Result   `json:"policies"`
	Errors   []*RunError `json:"errors"`
	Warnings []string    `json:"warnings,omitempty"`
	Summary  Summary     `json:"summary"`
}

// Summary counts policies by ComplianceState. Errors also counts errors in files.
type Summary struct {
	Compliant    int     `json:"compliant"`
	NonCompliant int     `json:"nonCompliant"`
	Errors       int     `json:"errors"`
	NotEvaluated int     `json:"notEvaluated"`
	Plan         *Totals `json:"plan,omitempty"`
}

// Result is the outcome for one policy.
type Result struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Parent is the name of the Policy that contains it.
	Parent string `json:"policy,omitempty"`
	manifests.Position
	State    ComplianceState `json:"verdict"`
	Error    *RunError       `json:"error,omitempty"`
	Messages []string        `json:"messages,omitempty"`
	Objects  []Object        `json:"objects,omitempty"`
	// AssumedKinds lists the kinds that have no CRD or object among the inputs.
	AssumedKinds []string       `json:"assumedKinds,omitempty"`
	Comparison   *Comparison    `json:"desiredStatus,omitempty"`
	Plan         *Plan          `json:"plan,omitempty"`
	Rendered     map[string]any `json:"rendered,omitempty"`
	// Status is the status that the agent would store, as a typed struct.
	Status any `json:"-"`
}

// Title returns the policy's display name.
func (r *Result) Title() string {
	if r.Parent == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Name + " of Policy " + r.Parent
}

func (r *Result) setError(stage Stage, err error) {
	r.State, r.Error = Failed, &RunError{Stage: stage, Message: err.Error()}
}

// Ref identifies an object.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.APIVersion + " " + r.Kind + " " + r.Name
	}
	return r.APIVersion + " " + r.Kind + " " + r.Namespace + "/" + r.Name
}

// Object is the result for one related object.
type Object struct {
	Ref
	State       ComplianceState `json:"verdict"`
	Reason      string          `json:"reason"`
	Diff        string          `json:"diff,omitempty"`
	Differences []v1.Difference `json:"differences,omitempty"`
}

// Plan lists the writes that enforcing a policy would make.
type Plan struct {
	Steps    []Step      `json:"steps"`
	Rejected []Rejection `json:"refused,omitempty"`
	// Remaining is the compliance message, if the policy would still be NonCompliant afterwards.
	Remaining string `json:"remaining,omitempty"`
	// Note explains why the plan is empty or incomplete.
	Note string `json:"note,omitempty"`
}

// Step is one write: create, patch, recreate, delete or prune. The withheld steps of a plan follow the others.
type Step struct {
	Action string `json:"action"`
	Ref
	// Withheld is set if the write would not be sent, and Reason then names the cause.
	Withheld Withholding `json:"withheld,omitempty"`
	Reason   string      `json:"reason,omitempty"`
	// Confirmed means that the server accepted the write as a dry run.
	Confirmed bool `json:"confirmed"`
	// Note names the removed policy that causes a prune, and explains why a step on a live cluster is not Confirmed.
	Note        string          `json:"note,omitempty"`
	Diff        string          `json:"diff,omitempty"`
	Differences []v1.Difference `json:"differences,omitempty"`
}

// Rejection is a write that the server would reject.
type Rejection struct {
	Ref
	Reason string `json:"reason"`
}

// Totals counts the executed steps of plans by action, and the others by Withholding.
type Totals struct {
	Create   int `json:"create"`
	Patch    int `json:"patch"`
	Recreate int `json:"recreate"`
	Delete   int `json:"delete"`
	Prune    int `json:"prune"`
	Rejected int `json:"refused"`
	Deferred int `json:"deferred,omitempty"`
	Exempt   int `json:"exempt,omitempty"`
	Blocked  int `json:"blocked,omitempty"`
}

// Add counts a plan, which may be nil.
func (t *Totals) Add(plan *Plan) {
	if plan == nil {
		return
	}
	counts := map[string]*int{
		"create": &t.Create, "patch": &t.Patch, "recreate": &t.Recreate, "delete": &t.Delete, pruneAction: &t.Prune,
		string(Deferred): &t.Deferred, string(Exempt): &t.Exempt, string(Blocked): &t.Blocked,
	}
	for _, step := range plan.Steps {
		*counts[cmp.Or(string(step.Withheld), step.Action)]++
	}
	t.Rejected += len(plan.Rejected)
}

func (t Totals) String() string {
	text := fmt.Sprintf("%d to create, %d to patch, %d to recreate, %d to delete, %d to prune", t.Create, t.Patch, t.Recreate, t.Delete,
		t.Prune)
	appendCount := func(count int, label string) {
		if count > 0 {
			text += fmt.Sprintf(", %d %s", count, label)
		}
	}
	appendCount(t.Rejected, "refused")
	appendCount(t.Deferred, string(Deferred))
	appendCount(t.Exempt, string(Exempt))
	appendCount(t.Blocked, string(Blocked))
	return text
}

// GetSingleResult returns the result of a run that had exactly one policy to evaluate, and otherwise nil.
func (r *Report) GetSingleResult() (single *Result) {
	for _, result := range r.Policies {
		if result.State == NotEvaluated {
			if result.Plan != nil {
				return nil // Its prunes need a heading.
			}
			continue
		}
		if single != nil {
			return nil
		}
		single = result
	}
	return single
}

func (r *Report) addErrors(stage Stage, errs []*manifests.Error) {
	for _, err := range errs {
		r.Errors = append(r.Errors, &RunError{stage, err.Position, err.Err.Error()})
	}
}

func (r *Report) computeSummary(planned bool) {
	s := Summary{Errors: len(r.Errors)}
	counts := map[ComplianceState]*int{Compliant: &s.Compliant, NonCompliant: &s.NonCompliant, Failed: &s.Errors,
		NotEvaluated: &s.NotEvaluated}
	if planned {
		s.Plan = &Totals{}
	}
	for _, result := range r.Policies {
		*counts[result.State]++
		s.Plan.Add(result.Plan)
	}
	r.Summary = s
}
