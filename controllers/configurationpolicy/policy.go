package configurationpolicy

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/prevent"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gatewatch"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
)

type status = v1.ConfigurationPolicyStatus

// policy is the reconciler's state for one ConfigurationPolicy. Only one reconcile uses it at a time.
type policy struct {
	*Reconciler
	key     objects.Key
	uid     types.UID
	log     logr.Logger
	metrics *metrics.Policy

	object *objects.Object
	inputs evaluationInputs
	// decoded is object without its status. Its hub templates are resolved, unless their resolution failed.
	decoded    *v1.ConfigurationPolicy
	subject    compliance.Subject
	hubSession *hubtemplates.Session
	// evalErr is set instead of evaluation when the policy cannot be evaluated.
	evalErr *evaluate.EvaluationError
	// recreateErr is set if an object was missing after the latest Run because of an unfinished recreate.
	recreateErr *evaluate.EvaluationError
	evaluation  *evaluate.Evaluation
	// previousEvaluation keeps its watches open until its replacement has run and subscribed to the same objects.
	previousEvaluation *evaluate.Evaluation

	gate *gatewatch.Subscription
	// gateObject is the version of the policy whose labels gate has received.
	gateObject *objects.Object
	// deferral is the gate's decision at the latest reconcile, if hasCheckedGate is set.
	deferral        gate.Deferral
	hasCheckedGate  bool
	deferredCleanup deferredCleanup
	exemptions      gate.ExemptionSet

	remediator     *remediate.Remediator
	prevention     *prevent.PolicyReconciler
	reporter       *report.Reporter
	statusQueue    *compliance.PolicyQueue[status]
	schedule       schedule
	statusConflict policywatch.StatusConflictTimer
	// deletionSeenAt is when this process first checked whether the deleted policy may prune.
	deletionSeenAt time.Time
	// inventoryPrepared means that the inventory of a deleted policy has been completed from the status and the templates.
	inventoryPrepared bool
	// publishedDigest is the inventory digest in the last status that was submitted.
	publishedDigest string
	// reportedRevision is the evaluation's revision at the last report, plus one. 0 forces the next Run to be reported.
	reportedRevision uint64
	// firstChangeNanos is the arrival time of the oldest unevaluated change, in Unix nanoseconds, or 0 if there is none.
	firstChangeNanos atomic.Int64
}

func newPolicy(r *Reconciler, object *objects.Object) *policy {
	p := &policy{
		Reconciler: r, key: object.Key, uid: object.UID,
		log:      r.log.WithValues("policy", object.String()),
		metrics:  r.Metrics.Policy(Resource.Kind, object.Namespace, object.Name),
		schedule: schedule{minSpacing: r.Backoff},
	}
	p.hubSession = r.Hub.Open(p.enqueuePolicy)
	p.statusQueue = compliance.NewPolicyQueue[status](r.Publisher, compliance.QueueConfig{
		Resource: Resource, Key: p.key, GetPolicy: r.watch.NewGetter(p.key, p.uid), Metrics: p.metrics, Log: p.log,
		StoresField:       func(field string) bool { return r.watch.CRD().StoresStatus(field) },
		OnStatusDelivered: func() { r.watch.Enqueue(p.key) },
	})
	p.decoded = &v1.ConfigurationPolicy{Namespace: p.key.Namespace, Name: p.key.Name, UID: p.uid}
	p.remediator = remediate.New(r.Remediation, p.decoded)
	p.gate = r.Gates.Subscribe(func() { r.watch.Enqueue(p.key) })
	p.remediator.SetGate(p.gate.Gate)
	return p
}

// enqueuePolicy handles a change to an object that the policy read. It is safe for concurrent use.
func (p *policy) enqueuePolicy() {
	p.firstChangeNanos.CompareAndSwap(0, p.Clock.Now().UnixNano())
	p.watch.Enqueue(p.key)
}

func (p *policy) close() {
	p.remediator.ReleaseClaims()
	p.stopEvaluation()
	p.closePreviousEvaluation()
	p.closePrevention()
	p.gate.Close()
	p.hubSession.Close()
	p.statusQueue.Close()
	p.metrics.DeleteSeries()
}

// stopEvaluation moves evaluation to previousEvaluation. The claims of an enforcing policy remain.
func (p *policy) stopEvaluation() {
	p.schedule.finishPending = false
	if p.remediator.IsWaitingForClaims() {
		p.schedule.forced = true // Reset discards the deferred writes.
	}
	p.remediator.Reset(p.decoded)
	if p.evaluation != nil {
		p.closePreviousEvaluation()
		p.previousEvaluation = p.evaluation
		p.evaluation = nil
	}
}

func (p *policy) closePreviousEvaluation() {
	if previous := p.previousEvaluation; previous != nil {
		p.previousEvaluation = nil
		previous.Close()
	}
}

// reconcile does the work that is due for object, and returns the delay until the next reconcile, or 0 to wait for a
// change. statusDelivered is true if object includes every status update that this process has submitted.
func (p *policy) reconcile(ctx context.Context, object *objects.Object, statusDelivered bool) (time.Duration, error) {
	if statusDelivered && object != p.object && !p.statusQueue.IsLastWrite(object) {
		// Another agent may have created objects for this policy, for example during a rolling update.
		p.remediator.Inventory().ImportRelatedObjects(policywatch.DecodeStatus[status](object).RelatedObjects)
	}
	p.updateGate(ctx, object)
	p.loadPolicy(ctx, object)
	p.syncExemptions()
	p.resumeGatedWrites()
	defer func() { p.metrics.SetDeferredWrites(p.countGatedWrites()) }()
	if object.Deleting {
		return p.cleanUp(ctx)
	}
	if err := p.syncFinalizer(ctx); err != nil {
		return 0, err
	}
	if statusDelivered {
		p.checkStoredState(v1.ComplianceState(object.Field("status.compliant").Str))
	} else {
		p.statusConflict.Stop()
	}
	return p.evaluateIfDue(ctx), nil
}

// checkStoredState forces an evaluation if another writer has cleared status.compliant, or has stored a different
// state and statusConflict has expired.
func (p *policy) checkStoredState(stored v1.ComplianceState) {
	computed := p.reporter.State()
	if stored == "" && computed != "" {
		p.reporter.ClearState()
		p.statusConflict.Stop()
		p.forceReport()
		return
	}
	differs := stored != computed && p.schedule.hasRun && p.interval().IsWatch()
	if p.statusConflict.ShouldOverwrite(p.Clock.Now(), differs) {
		p.forceReport()
	}
}

// forceReport makes an evaluation due, and has its result reported even if no finding changes.
func (p *policy) forceReport() {
	p.schedule.forced = true
	p.reportedRevision = 0
}

// registerReads registers with the store the keys that the policy's first evaluation will read.
func (p *policy) registerReads(ctx context.Context, object *objects.Object) {
	// Skip policies that must be rendered first: only an evaluation isolates a template that panics or runs too long.
	if object.Deleting || hubtemplates.HasTemplates(object) || object.Field("spec.object-templates-raw").Exists() {
		return
	}
	p.loadPolicy(ctx, object)
	p.runWithRecover(ctx, func() {
		if p.evaluation != nil && p.schedule.forced {
			p.evaluation.RegisterReads(ctx)
		}
	})
}

func (p *policy) exportState(s status) {
	violationCount := 0
	if s.Violations != nil {
		violationCount = *s.Violations
	}
	p.metrics.SetState(string(s.Compliant), string(p.decoded.Spec.Severity), violationCount)
	p.metrics.SetExemptViolations(p.reporter.CountExempt())
}

// interval returns the evaluationInterval for the current compliance state.
func (p *policy) interval() v1.Interval {
	return p.decoded.Spec.EvaluationInterval.SelectInterval(p.reporter.State())
}
