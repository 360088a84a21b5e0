package dryrun

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// parallelism is the number of policies evaluated concurrently, and of additional workers that they share.
const parallelism = 8

// Options specifies the policies to evaluate and the objects to evaluate them against.
type Options struct {
	// Policies, Objects and HubObjects are files, directories, or "-" for ReadOptions.Stdin.
	// A directory of policies is always read recursively, because a skipped policy would appear to pass.
	Policies, Objects, HubObjects []string
	ReadOptions                   manifests.Options
	// Kinds, if not nil, replaces the built-in Kubernetes kinds.
	Kinds []objects.Resource
	// Live, if set, is read instead of Objects. Every write to it is a dry run.
	Live        *objects.Store
	ClusterName string
	// OperatorNamespace is the default for an OperatorPolicy that specifies no namespace.
	OperatorNamespace string
	// DesiredStatus, if not nil, is compared with the status of the only policy.
	DesiredStatus map[string]any
	// Now is the time at which windows and exemptions are evaluated. It defaults to the current time.
	Now time.Time

	Plan, Render, FullDiffs, ShowSecrets bool
	// NoDiffs skips computing the diffs in the status, for outputs that do not show them.
	NoDiffs bool

	Log logr.Logger
	// Progress may be nil.
	Progress *Progress
}

// Progress counts the completed work of a run. It may be read concurrently.
type Progress struct{ Policies, Evaluated, Compared, Planned atomic.Int64 }

type runner struct {
	Options
	engine     *render.Engine
	pool       *workerpool.Pool
	taints     *taint.Registry
	files, hub *manifests.Source
	gates      *gate.Snapshot
}

// Run evaluates each policy once. An error is recorded in the report, and stops only the work that depends on it.
func Run(ctx context.Context, options Options) *Report {
	r := &runner{Options: options, pool: workerpool.NewPool(parallelism, parallelism), taints: taint.NewRegistry()}
	r.engine = render.NewEngine(nil).WithTaints(r.taints)
	if r.Progress == nil {
		r.Progress = &Progress{}
	}
	if r.Now.IsZero() {
		r.Now = time.Now()
	}
	report := &Report{Policies: []*Result{}, Errors: []*RunError{}}
	defer report.computeSummary(r.Plan)

	policies, documents := r.readPolicies(report)
	if len(policies) == 0 {
		return report
	}
	r.files, r.hub = r.readObjects(report, r.Objects, r.Kinds), r.readObjects(report, r.HubObjects, nil)
	if r.files == nil || r.hub == nil {
		return report
	}
	r.loadGates(ctx, report, documents)

	if err := LoadTaints(ctx, r.taints, r.files, r.Live, !r.ShowSecrets); err != nil && !r.ShowSecrets {
		report.Warnings = append(report.Warnings,
			"redacting all diffs, because it is unknown which objects contain secret values; pass --show-secrets to print them: "+err.Error())
	}
	r.Progress.Policies.Store(int64(len(policies)))
	runs := r.evaluateUntilTaintsConverge(ctx, policies)
	var waitGroup sync.WaitGroup
	for _, t := range runs {
		report.Policies = append(report.Policies, t.result)
		waitGroup.Go(func() { t.runWithSlot(ctx, t.completeResult) })
	}
	waitGroup.Wait()
	if r.Plan {
		r.planPolicies(ctx, runs)
	}
	for _, t := range runs {
		report.Warnings = append(report.Warnings, t.warnings...)
	}
	r.compareStatus(report)
	return report
}

// evaluatePolicies evaluates each policy once, concurrently.
func (r *runner) evaluatePolicies(ctx context.Context, policies []Policy) []*policyRun {
	r.Progress.Evaluated.Store(0)
	runs := make([]*policyRun, len(policies))
	var waitGroup sync.WaitGroup
	for i, p := range policies {
		runs[i] = newPolicyRun(r, p)
		waitGroup.Go(func() {
			runs[i].runWithSlot(ctx, runs[i].execute)
			r.Progress.Evaluated.Add(1)
		})
	}
	waitGroup.Wait()
	return runs
}

func (r *runner) readPolicies(report *Report) ([]Policy, []manifests.Document) {
	documents, errs := manifests.Read(r.Policies, manifests.Options{Stdin: r.ReadOptions.Stdin, Recursive: true})
	policies, invalid := CollectPolicies(documents)
	// A repository also contains other YAML, such as Helm values files.
	isNonObject := func(err *manifests.Error) bool { return errors.Is(err, manifests.ErrNotAnObject) }
	if len(policies) > 0 {
		for _, err := range errs {
			if isNonObject(err) && !isKustomization(err) {
				report.Warnings = append(report.Warnings, err.Error())
			}
		}
		errs = slices.DeleteFunc(errs, isNonObject)
	}
	report.addErrors(ReadPolicy, append(errs, invalid...))
	if len(policies) == 0 && len(report.Errors) == 0 {
		message := "found no Policy, ConfigurationPolicy or OperatorPolicy in " + strings.Join(r.Policies, ", ")
		report.Errors = append(report.Errors, &RunError{Stage: ReadPolicy, Message: message})
	}
	return policies, documents
}

// isKustomization checks the file name, because a kustomization file may omit its kind.
func isKustomization(err *manifests.Error) bool {
	return errors.Is(err, manifests.ErrNotAnObject) && strings.HasPrefix(filepath.Base(err.File), "kustomization.")
}

// readObjects returns nil if the input exceeds manifests.MaxBytes.
func (r *runner) readObjects(report *Report, paths []string, kinds []objects.Resource) *manifests.Source {
	readOptions := r.ReadOptions
	readOptions.Warn = func(warning string) { report.Warnings = append(report.Warnings, warning) }
	documents, errs := manifests.Read(paths, readOptions)
	errs = slices.DeleteFunc(errs, isKustomization)
	report.addErrors(ReadResources, errs)
	if slices.ContainsFunc(errs, func(err *manifests.Error) bool { return errors.Is(err, manifests.ErrTooLarge) }) {
		return nil
	}
	source, errs := manifests.NewSource(documents, kinds)
	report.addErrors(ApplyResources, errs)
	for _, duplicate := range source.Duplicates {
		report.Warnings = append(report.Warnings, duplicate.Error())
	}
	return source
}

func (r *runner) compareStatus(report *Report) {
	if r.DesiredStatus == nil {
		return
	}
	var err error
	if singleResult := report.GetSingleResult(); singleResult == nil {
		err = fmt.Errorf("it is the status of one policy, and the input has %d", len(report.Policies))
	} else if singleResult.Status != nil {
		singleResult.Comparison, err = CompareWithDesired(r.DesiredStatus, singleResult.Status)
	}
	if err != nil {
		report.Errors = append(report.Errors, &RunError{Stage: CompareStatus, Message: err.Error()})
	}
}
