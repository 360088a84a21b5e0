package dryrun

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// evaluateConfigurationPolicy decodes the policy and evaluates it in inform mode.
func (run *policyRun) evaluateConfigurationPolicy(ctx context.Context) {
	run.configuration = &v1.ConfigurationPolicy{}
	if err := run.decodePolicy(v1.GroupVersion, run.configuration); err != nil {
		run.reportInvalidPolicy(err)
		return
	}
	if _, err := v1.ParsePreventAnnotation(run.configuration.Annotations[v1.PreventAnnotation], run.configuration.Spec.Prevent); err != nil {
		run.reportInvalidPolicy(validationError{err})
		return
	}

	e := run.evaluateInformMode(ctx)
	if run.inferClusterScopes(e) {
		e.Close()
		e = run.evaluateInformMode(ctx)
	}
	run.informEvaluation = e
}

// reportEvaluation must run after all policies are evaluated, because any of them may taint this policy's objects.
func (run *policyRun) reportEvaluation(ctx context.Context) {
	e := run.informEvaluation
	defer e.Close()
	if err := run.findFatalError(e); err != nil {
		run.result.setError(Reconcile, err)
		return
	}
	if run.Render {
		run.result.Rendered = run.buildRenderedPolicy(e)
	}
	if run.Log.Enabled() {
		report.LogDiffs(run.Log, e)
	}
	run.populateResult(ctx, e)
}

// copyWithAction returns a copy of the policy with remediationAction set to action. It sets an
// evaluationInterval, so that no message states that the policy will never be evaluated again.
func (run *policyRun) copyWithAction(action v1.RemediationAction) *v1.ConfigurationPolicy {
	policy := *run.configuration
	policy.Status = v1.ConfigurationPolicyStatus{}
	policy.Spec.RemediationAction = action
	policy.Spec.EvaluationInterval = v1.EvaluationInterval{Compliant: "10s", NonCompliant: "10s"}
	return &policy
}

func (run *policyRun) evaluateInformMode(ctx context.Context) *evaluate.Evaluation {
	cluster := &evaluate.Cluster{
		Objects: run.newRecordingSource(), Keys: run.keys, Server: run.newServer(), Engine: run.engine, Taints: run.taints,
	}
	e := evaluate.New(cluster, run.copyWithAction(v1.Inform), evaluate.Options{
		Secrets:   run.secrets,
		OnCompare: func(objects.Resource, objects.Key, time.Duration) { run.Progress.Compared.Add(1) },
	})
	e.SetExemptions(run.getGate(&run.configuration.ObjectMeta).ExemptionsAt(run.Now))
	e.Run(ctx, evaluate.RunOptions{})
	return e
}

// inferClusterScopes marks an assumed kind as cluster-scoped if its template has no namespace. It reports whether any changed.
func (run *policyRun) inferClusterScopes(e *evaluate.Evaluation) (changed bool) {
	for _, template := range e.Templates() {
		kind, evalErr := template.Resource.GroupVersionKind, template.EvaluationError()
		if run.assumedKinds[kind] && evalErr != nil && evalErr.Reason == evaluate.NoNamespace &&
			e.Policy().Spec.NamespaceSelector.IsEmpty() {
			run.assumedKinds[kind], changed = false, true
		}
	}
	return changed
}

// findFatalError returns the error, if any, that makes the result Failed: one that leaves the objects' compliance unknown.
func (run *policyRun) findFatalError(e *evaluate.Evaluation) error {
	if evalErr := e.EvaluationError(); evalErr != nil {
		// Invalid object-templates-raw is a violation, unless a Go template failed or a lookup found no input.
		isPlainTextError := evalErr.Reason == evaluate.RenderFailed && !render.IsTemplate(e.Policy().Spec.ObjectTemplatesRaw)
		if !run.Render && !run.misses.hasLookupMiss(run.policy) &&
			(isPlainTextError || evalErr.Reason == evaluate.InvalidRawText || evalErr.Reason == evaluate.InvalidRawOutput) {
			return nil
		}
		return run.misses.annotateError(evalErr.Err, run.policy)
	}
	for _, template := range e.Templates() {
		switch evalErr := template.EvaluationError(); {
		case evalErr == nil:
		case evalErr.Reason == evaluate.RenderFailed:
			return run.misses.annotateError(evalErr.Err, run.policy)
		case evalErr.Reason == evaluate.DiscoveryFailed, evalErr.Reason == evaluate.SelectionFailed:
			return errors.New(template.CollectSecrets(nil).RedactText(evalErr.Err.Error()))
		case evalErr.Reason == evaluate.UnknownKind && run.Kinds != nil && run.Live == nil:
			return fmt.Errorf("neither the mappings file nor the inputs have the kind %s",
				template.CollectSecrets(nil).RedactText(template.Resource.Kind+" in API version "+template.APIVersion))
		}
		for result := range template.Results() {
			if result.State() == evaluate.ReadFailed {
				return errors.New(template.CollectSecrets(result.Finding).RedactText(result.Err().Error()))
			}
		}
	}
	return nil
}

// populateResult fills in the result as the agent would report it.
func (run *policyRun) populateResult(ctx context.Context, e *evaluate.Evaluation) {
	differences := map[Ref][]v1.Difference{}
	var diffed []*evaluate.Finding
	for _, template := range e.Templates() {
		if run.ShowSecrets {
			template.Spec.RecordDiff = v1.RecordDiffInStatus
		}
		for result := range template.Results() {
			if result.Proposed != nil && !run.NoDiffs && report.ShowsValues(template, result.Finding) {
				diffed = append(diffed, result.Finding)
			}
			if len(result.Differences) > 0 && !result.State().IsCompliant() {
				differences[newRef(template, result.Finding)] = report.FormatDifferences(result.Finding,
					run.canShowValues(template, result.Finding), compare.MaxDifferences)
			}
		}
	}
	// Diffs dominate the cost of a report, and the reporter requests them sequentially, so compute them in parallel first.
	var diffs sync.Map
	workerpool.ForEach(ctx, diffed, func(f *evaluate.Finding) { diffs.Store(f, run.buildDiff(f)) })

	status, messages := run.buildStatus(ctx, e, remediate.DeletionStatus{}, func(f *evaluate.Finding) string {
		value, _ := diffs.Load(f)
		diff, _ := value.(string)
		return diff
	})
	r := run.result
	r.State, r.Status, r.Messages, r.Objects = ComplianceState(status.Compliant), &status, messages,
		convertRelatedObjects(status.RelatedObjects)
	for i, o := range r.Objects {
		if objectDifferences, found := differences[o.Ref]; found {
			r.Objects[i].Differences = objectDifferences
		}
	}
}

func (run *policyRun) buildStatus(
	ctx context.Context, e *evaluate.Evaluation, deletions remediate.DeletionStatus, diff func(*evaluate.Finding) string,
) (_ v1.ConfigurationPolicyStatus, messages []string) {
	reporter := report.New(v1.ConfigurationPolicyStatus{})
	reporter.SetPolicy(e.Policy(), report.Options{Engine: run.engine, MaxBytes: report.Unlimited, FullDiffs: run.FullDiffs, FormatDiff: diff})
	reporter.SetDeletionStatus(deletions)
	for _, entry := range reporter.Observe(ctx, e) {
		messages = append(messages, entry.Message)
	}
	return reporter.Status(), messages
}

func (run *policyRun) buildDiff(f *evaluate.Finding) string {
	if run.Live == nil {
		live := f.Live.Content()
		if preview := f.Definition.Preview(live, f.Schema()); preview != nil {
			return compare.Diff(f.Key.Namespace, f.Key.Name, live, preview)
		}
	}
	return report.FormatDiff(f)
}

// canShowValues reports whether a plan or a list of differences may include the values of f.
// Unlike a status, which many users can read, they include those of a ConfigMap without secrets.
func (run *policyRun) canShowValues(template *evaluate.Template, f *evaluate.Finding) bool {
	plainConfigMap := template.Resource.GroupKind().String() == "ConfigMap" && template.Spec.RecordDiff == "" &&
		!template.MayContainSecret(f)
	return run.ShowSecrets || plainConfigMap || report.ShowsValues(template, f)
}

func newRef(template *evaluate.Template, f *evaluate.Finding) Ref {
	key := template.RedactKey(f, f.Key)
	return Ref{template.APIVersion, template.Resource.Kind, key.Namespace, key.Name}
}

func convertRelatedObjects(related []v1.RelatedObject) []Object {
	converted := make([]Object, len(related))
	for i, entry := range related {
		o := entry.Object
		converted[i] = Object{
			Ref: Ref{o.APIVersion, o.Kind, o.Metadata.Namespace, o.Metadata.Name}, State: ComplianceState(entry.Compliant),
			Reason: entry.Reason, Differences: entry.Differences,
		}
		if entry.Properties != nil {
			converted[i].Diff = strings.TrimSuffix(entry.Properties.Diff, "\n")
		}
	}
	return converted
}
