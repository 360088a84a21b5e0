package configurationpolicy

import (
	"cmp"
	"context"
	"time"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
)

// evaluationInputs holds the values whose change requires a new evaluate.Evaluation.
type evaluationInputs struct {
	generation int64
	// annotations encodes the control annotations, which do not increment the generation.
	annotations string
	crd         *policywatch.CRD
	// taintsLoaded is false while every object is redacted because the taints cannot be read.
	taintsLoaded bool
}

// loadPolicy makes object the current version of the policy. It replaces the evaluation if the evaluationInputs or the
// resolved hub templates have changed, or if a retry after p.evalErr is due.
func (p *policy) loadPolicy(ctx context.Context, object *objects.Object) {
	isFirstLoad := p.object == nil
	previousInputs := p.inputs
	hadError := p.evalErr != nil
	p.setObject(object)

	inputsChanged := p.inputs != previousInputs
	retryDue := hadError && p.schedule.isDue(p.Clock.Now(), p.interval())
	if !inputsChanged && !retryDue && !p.hubSession.ConsumeOutdated() {
		return
	}

	decoded := new(v1.ConfigurationPolicy)
	decoded.TypeMeta, decoded.ObjectMeta = policywatch.DecodeMetadata(object)
	hubEnabled := !object.Deleting && !v1.TemplatesDisabled(decoded.Annotations)
	resolved, hubErr := p.resolveSpec(ctx, hubEnabled)
	sameSpec := hubEnabled && hubErr == nil && !resolved.Changed
	if sameSpec && !inputsChanged && !hadError {
		return // The hub objects changed in fields that the templates do not use.
	}
	decodeErr := p.decodeSpec(resolved, &decoded.Spec)
	p.decoded = decoded
	p.evalErr = cmp.Or(hubErr, p.checkCRD(), decodeErr, p.applyPreventAnnotation())

	if isFirstLoad {
		p.restoreStatus(policywatch.DecodeStatus[status](object))
	}
	p.restartEvaluation(resolved)
	p.restartPrevention()

	// On the first load restoreStatus has compared the generations, and a polled policy otherwise keeps its stored schedule.
	edited := !isFirstLoad && (p.inputs.generation != previousInputs.generation || p.inputs.annotations != previousInputs.annotations)
	if edited {
		p.reporter.MarkEdited()
	}
	hasNewError := !isFirstLoad && p.evalErr != nil
	if edited || resolved.Changed || hadError || hasNewError || p.interval().IsWatch() {
		p.schedule.forced = true
	}
}

// setObject stores object, and the inputs and the Event subject that derive from it.
func (p *policy) setObject(object *objects.Object) {
	p.inputs.crd = p.watch.CRD()
	p.inputs.taintsLoaded = p.Evaluation.Taints.IsLoaded()
	if object == p.object {
		return
	}
	p.inputs.generation = object.Generation
	p.inputs.annotations = encodeControlAnnotations(object)

	ownerUID := object.Field("metadata.ownerReferences.0.uid").Str
	if p.object == nil || ownerUID != p.subject.ParentUID() {
		p.subject = compliance.NewSubject(policywatch.DecodeMetadata(object))
	}
	p.object = object
}

// resolveSpec returns the spec with its hub templates resolved. If hubEnabled is false or resolution fails, it returns
// the stored spec, because the interval, severity and prune behavior are still required.
func (p *policy) resolveSpec(ctx context.Context, hubEnabled bool) (hubtemplates.Result, *evaluate.EvaluationError) {
	stored := hubtemplates.Result{Spec: []byte(p.object.Field("spec").Raw)}
	if !hubEnabled {
		return stored, nil
	}
	resolved, err := p.hubSession.Resolve(ctx, p.object)
	if err != nil {
		return stored, &evaluate.EvaluationError{Reason: evaluate.HubTemplateFailed, Err: err}
	}
	return resolved, nil
}

// decodeSpec decodes resolved into spec. The error that it returns has resolved's secrets redacted.
func (p *policy) decodeSpec(resolved hubtemplates.Result, spec *v1.ConfigurationPolicySpec) *evaluate.EvaluationError {
	err := hubtemplates.DecodeSpec(resolved, []byte(p.object.Field("spec").Raw), spec)
	if err == nil {
		return nil
	}
	return &evaluate.EvaluationError{Reason: evaluate.InternalError, Err: err}
}

// restoreStatus initializes the reporter, the inventory and the schedule from the status that an earlier process stored.
func (p *policy) restoreStatus(stored status) {
	p.reporter = report.New(stored)
	p.remediator.Inventory().RestoreStatus(stored)
	_, blockedDigest := report.FindBlockedSet(stored)
	p.remediator.RestoreBlockedDigest(blockedDigest, stored.LastEvaluatedGeneration)
	p.publishedDigest = remediate.GetInventoryDigest(stored)
	if unsent := compliance.ListUnsent(stored.History, stored.EventsPendingSince); len(unsent) > 0 {
		p.statusQueue.Submit(compliance.Update[status]{Subject: p.subject, Reports: unsent})
	}

	p.schedule.lastStart, _ = time.Parse(time.RFC3339, stored.LastEvaluated) // The zero time makes a poll due.
	isCurrent := stored.Compliant != "" && stored.LastEvaluatedGeneration == p.decoded.Generation &&
		(p.inputs.annotations == "" || !hasAnnotationWriteAfter(p.object, p.schedule.lastStart))
	// The status does not record which namespaces were selected, so a change while no agent ran is undetectable.
	selectsNamespaces := !p.decoded.Spec.NamespaceSelector.IsEmpty()
	p.schedule.forced = !isCurrent || selectsNamespaces || p.reporter.HasReportedPruneError() || remediate.HasRecreateFinalizer(p.object)
	p.schedule.forced = p.schedule.forced || blockedDigest != ""
	if !p.schedule.forced {
		p.exportState(stored)
	}
}

// restartEvaluation stops the current evaluation and, unless p.evalErr is set, creates one for p.decoded.
func (p *policy) restartEvaluation(resolved hubtemplates.Result) {
	p.stopEvaluation()
	p.schedule.namespaceRevision = 0
	p.reportedRevision = 0
	p.reporter.SetPolicy(p.decoded, report.Options{
		Engine:        p.Evaluation.Engine,
		Inventory:     p.remediator.Inventory(),
		NoDifferences: !p.inputs.crd.StoresStatus("violations"),
		MaxBytes:      report.ComputeStatusSizeLimit(len(p.object.Field("metadata").Raw) + len(p.object.Field("spec").Raw)),
	})
	if p.evalErr != nil {
		return
	}
	p.evaluation = evaluate.New(p.Evaluation, p.decoded, evaluate.Options{
		Objects:    p.selectSource(),
		Remediator: p.remediator,
		Secrets:    resolved.Secrets,
		OnChange:   p.enqueuePolicy,
		OnCompare: func(resource objects.Resource, key objects.Key, duration time.Duration) {
			p.metrics.RecordComparison(key.Namespace, resource.Plural, key.Name, duration)
		},
		OnTargetRemoved: func(resource objects.Resource, key objects.Key) {
			p.metrics.DeleteObjectSeries(key.Namespace, resource.Plural, key.Name)
		},
	})
}

// selectSource returns EventualSource for a policy that writes nothing and watches every change, since a stale first
// read then causes no write, and a watch event corrects it. For any other policy it returns nil, which selects the default source.
func (p *policy) selectSource() objects.Source {
	spec := &p.decoded.Spec
	writes := spec.RemediationAction.IsEnforce() || spec.PruneObjectBehavior.ShouldPrune() || spec.Prevent != ""
	alwaysWatches := spec.EvaluationInterval.Compliant.IsWatch() && spec.EvaluationInterval.NonCompliant.IsWatch()
	if writes || !alwaysWatches {
		return nil
	}
	return p.EventualSource
}
