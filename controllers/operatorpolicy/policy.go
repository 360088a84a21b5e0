package operatorpolicy

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gatewatch"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
	"github.com/policyagent/policy-agent/pkg/operatorpolicy"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
)

const (
	// After repairBurst evaluations that write, a policy is limited to one per repairInterval. Only a conflict with
	// another writer reaches the limit.
	repairBurst    = 20
	repairInterval = 5 * time.Second
)

type status = v1beta1.OperatorPolicyStatus

// policyState is the in-memory state of one OperatorPolicy. One reconcile at a time uses it.
type policyState struct {
	*Reconciler
	key           objects.Key
	log           logr.Logger
	metrics       *metrics.Policy
	statusQueue   *compliance.PolicyQueue[status]
	recorder      operatorpolicy.StatusRecorder
	repairLimiter *rate.Limiter
	gates         *gatewatch.Subscription

	object  *objects.Object
	inputs  compileInputs
	decoded *v1beta1.OperatorPolicy
	subject compliance.Subject

	// Each of these fields is derived from the previous one, and is nil until then.
	hub      *hubtemplates.Session
	compiled *operatorpolicy.Policy
	rendered *operatorpolicy.DesiredState
	// compileFailed means that compiled only holds a compilation error.
	compileFailed bool
	secretHistory operatorpolicy.SecretHistory

	// lookups records the reads of templates, and view all other reads.
	lookups, view                objects.View
	dryRuns                      operatorpolicy.DryRunCache
	needsRender, needsEvaluation atomic.Bool

	schedule      evaluationSchedule
	conflictTimer policywatch.StatusConflictTimer
	// taintsLoaded is false if the last evaluation redacted every object because the taints could not be read.
	taintsLoaded bool
}

// compileInputs are the parts of a policy whose change requires recompilation.
type compileInputs struct {
	generation                          int64
	disableTemplates, iv, labels, owner string
}

func (r *Reconciler) newPolicyState(object *objects.Object) *policyState {
	p := &policyState{
		Reconciler: r, key: object.Key, log: r.log.WithValues("policy", object.String()),
		metrics: r.Metrics.Policy(Resource.Kind, object.Namespace, object.Name),
		recorder: operatorpolicy.StatusRecorder{
			Status: new(policywatch.DecodeStatus[status](object)), HistoryLength: r.HistoryLength,
		},
		repairLimiter: rate.NewLimiter(rate.Every(repairInterval), repairBurst), dryRuns: operatorpolicy.DryRunCache{Server: r.Target},
		subject: compliance.NewSubject(policywatch.DecodeMetadata(object)),
	}
	p.gates = r.Gates.Subscribe(p.requestEvaluation)
	p.hub = r.Hub.Open(p.requestEvaluation)
	p.view = r.Target.View(func(objects.Change) { p.requestEvaluation() })
	p.lookups = r.Target.View(func(objects.Change) {
		p.needsRender.Store(true)
		p.requestEvaluation()
	})
	p.statusQueue = compliance.NewPolicyQueue[status](r.Publisher, compliance.QueueConfig{
		Resource: Resource, Key: p.key, GetPolicy: r.watch.NewGetter(p.key, object.UID), Metrics: p.metrics, Log: p.log,
		StoresField:       func(field string) bool { return r.watch.CRD().StoresStatus(field) },
		OnStatusDelivered: func() { r.watch.Enqueue(p.key) },
	})
	if unsent := compliance.ListUnsent(p.recorder.Status.History, p.recorder.Status.EventsPendingSince); len(unsent) > 0 {
		p.statusQueue.Submit(compliance.Update[status]{Subject: p.subject, Reports: unsent})
	}
	return p
}

func (p *policyState) requestEvaluation() {
	p.needsEvaluation.Store(true)
	p.watch.Enqueue(p.key)
}

func (p *policyState) close() {
	p.view.Close()
	p.lookups.Close()
	p.hub.Close()
	p.gates.Close()
	p.statusQueue.Close()
	p.metrics.DeleteSeries()
}

// reconcile evaluates the policy if required, and returns the delay until the next scheduled evaluation, or 0 if there is none.
func (p *policyState) reconcile(ctx context.Context, object *objects.Object, statusDelivered bool) time.Duration {
	p.loadObject(object)
	p.gates.SetPolicy(ctx, gate.Policy{Namespace: p.key.Namespace, Name: p.key.Name, Labels: object.Labels()})
	if statusDelivered && !p.statusQueue.IsLastWrite(object) {
		p.reconcileStoredStatus()
	} else {
		p.conflictTimer.Stop()
	}
	if !p.taintsLoaded && p.Taints.IsLoaded() {
		p.taintsLoaded = true
		p.compiled = nil
		p.secretHistory = operatorpolicy.SecretHistory{}
	}
	timerExpired := p.schedule.isDue(p.Clock.Now())
	triggered := p.needsEvaluation.Swap(false)
	if triggered || timerExpired || p.compiled == nil {
		p.evaluateWithRecover(ctx, timerExpired)
	}
	return controller.DelayUntil(p.Clock, p.schedule.retryAt, p.schedule.recheckAt, p.conflictTimer.Deadline())
}

func (p *policyState) loadObject(object *objects.Object) {
	if object == p.object {
		return
	}
	current := compileInputs{
		object.Generation, object.Annotation(v1.DisableTemplatesAnnotation), object.Annotation(v1.EncryptionIVAnnotation),
		object.Labels().String(), object.Field("metadata.ownerReferences.0.uid").Str,
	}
	p.object = object
	if current != p.inputs {
		p.inputs, p.compiled = current, nil
	}
}

// evaluateWithRecover reports a panic as a violation of this policy only.
func (p *policyState) evaluateWithRecover(ctx context.Context, timerExpired bool) {
	recovered := workerpool.RunWithRecover(func() {
		hubChanged := p.hub.ConsumeOutdated()
		if hubChanged || p.compiled == nil || p.compileFailed && timerExpired {
			p.compilePolicy(ctx)
		}
		p.evaluatePolicy(ctx, timerExpired)
	})
	if recovered != nil {
		p.log.Error(recovered, "The evaluation panicked", "stack", string(recovered.Stack))
		p.compiled = operatorpolicy.NewFailedPolicy(p.decoded, recovered)
		p.rendered = nil
		p.compileFailed = true
		p.evaluatePolicy(ctx, timerExpired)
	}
}

func (p *policyState) compilePolicy(ctx context.Context) {
	p.decoded = new(v1beta1.OperatorPolicy)
	p.decoded.TypeMeta, p.decoded.ObjectMeta = policywatch.DecodeMetadata(p.object)
	p.subject = compliance.NewSubject(p.decoded.TypeMeta, p.decoded.ObjectMeta)
	// If hub templates fail, the unresolved spec still provides remediationAction.
	rawSpec := []byte(p.object.Field("spec").Raw)
	resolved, err := hubtemplates.Result{Spec: rawSpec}, error(nil)
	if len(rawSpec) == 0 {
		resolved.Spec = []byte("{}")
	} else if !v1.TemplatesDisabled(p.decoded.Annotations) {
		resolved, err = p.hub.Resolve(ctx, p.object)
		if err != nil {
			resolved.Spec = rawSpec
		}
	}
	if decodeErr := hubtemplates.DecodeSpec(resolved, rawSpec, &p.decoded.Spec); decodeErr != nil && err == nil {
		err = decodeErr
	}
	p.rendered = nil
	p.compileFailed = err != nil
	if p.compileFailed {
		p.compiled = operatorpolicy.NewFailedPolicy(p.decoded, err)
	} else {
		p.compiled = operatorpolicy.Compile(p.decoded, p.Engine, resolved.Secrets)
	}
}

func (p *policyState) evaluatePolicy(ctx context.Context, timerExpired bool) {
	startTime, previous := p.Clock.Now(), p.recorder.Status
	lookupChanged := p.needsRender.Swap(false)
	if lookupChanged || p.rendered == nil || timerExpired && p.rendered.RenderFailed() {
		p.rendered = p.secretHistory.MergeSecrets(p.compiled.Render(ctx, p.lookups))
		p.lookups.ReleaseUnused()
	}
	cluster := operatorpolicy.Cluster{
		Objects: p.view, DryRuns: &p.dryRuns, DefaultNamespace: p.DefaultNamespace, Taints: p.Taints, Gates: p.getGate,
	}
	desired := p.rendered.ApplyDefaults(ctx, cluster, previous)
	p.claims.Update(desired)
	var taintErr error
	if p.rendered.IsSensitive() && p.decoded.Spec.RemediationAction.IsEnforce() {
		taintErr = p.Taints.Save(ctx, p.key.Namespace)
	}
	decide := func() *operatorpolicy.Decision {
		return desired.Decide(ctx, cluster, &p.claims, previous, p.Clock.Now())
	}

	decision := decide()
	var perform func(operatorpolicy.Action) (*objects.Object, error)
	rateLimited := decision.Actions() != nil && !p.repairLimiter.AllowN(p.Clock.Now(), 1)
	if decision.Actions() != nil && !rateLimited {
		writeLock := p.getWriteLock(decision.Namespace())
		writeLock.Lock()
		defer writeLock.Unlock()
		decision = decide()
		perform = func(action operatorpolicy.Action) (*objects.Object, error) {
			if taintErr != nil && action.Verb != operatorpolicy.Delete {
				return nil, taintErr
			}
			return p.performAction(ctx, action)
		}
	}
	p.view.ReleaseUnused()
	if ctx.Err() != nil {
		return // Errors caused by shutdown must not be reported in the status.
	}
	var result operatorpolicy.RecordResult
	if !decision.Stale {
		result = p.recorder.Record(decision, perform)
		p.publishStatus(previous, result)
		p.metrics.SetDeferredWrites(decision.CountDeferred())
	}
	p.metrics.RecordEvaluation(p.Clock.Since(startTime))
	if decision.Retry && !decision.Stale {
		p.Metrics.RecordEvaluationError()
	}
	needsRetry := decision.Retry || rateLimited || result.Failure != nil || result.WriteConflict
	p.schedule.recordEvaluation(p.Clock.Now(), decision.RecheckAt, timerExpired, needsRetry)
}

func (p *policyState) performAction(ctx context.Context, action operatorpolicy.Action) (*objects.Object, error) {
	// The policy may have changed while the evaluation waited for a read, the write lock or an earlier write.
	ownRevision := operatorpolicy.Revision{Policy: p.key, UID: p.object.UID, Generation: p.object.Generation}
	isSuperseded := func(revision operatorpolicy.Revision) bool { return p.isSuperseded(ctx, revision) }
	if isSuperseded(ownRevision) || slices.ContainsFunc(action.ApprovingPolicies, isSuperseded) {
		return nil, operatorpolicy.ErrSuperseded
	}
	if operatorpolicy.GateSource(p.getGate).Decide(p.key, action, p.Clock.Now()).Result != gate.Allowed {
		return nil, operatorpolicy.ErrSuperseded
	}
	response, err := action.Perform(ctx, p.Target)
	verb := "patch"
	if action.Verb == operatorpolicy.Create || action.Verb == operatorpolicy.Delete {
		verb = string(action.Verb)
	}
	p.Metrics.RecordRemediation(verb, err)
	if err == nil {
		p.log.Info("Enforced the policy", "action", action.Verb, "kind", action.Resource.Kind)
	}
	return response, err
}

func (p *policyState) publishStatus(previous *status, result operatorpolicy.RecordResult) {
	current := p.recorder.Status
	if result.Failure != nil {
		p.log.Error(result.Failure, "Could not enforce the policy; retrying")
	}
	if len(result.Reports) > 0 && previous.Compliant != "" {
		p.conflictTimer.AllowOverwrite()
	}
	p.metrics.SetState(string(current.Compliant), string(p.decoded.Spec.Severity), *current.Violations)
	p.metrics.SetExemptViolations(operatorpolicy.CountExempt(current))
	if len(result.Reports) > 0 || !equality.Semantic.DeepEqual(previous, current) {
		p.statusQueue.Submit(compliance.Update[status]{Subject: p.subject, Reports: result.Reports, Status: current})
	}
}
