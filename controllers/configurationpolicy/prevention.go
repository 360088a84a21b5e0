package configurationpolicy

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/prevent"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

// RequiresPrevention reports whether the policy with key and uid exists in a watched namespace and requests prevention that is enabled.
func (r *Reconciler) RequiresPrevention(ctx context.Context, key objects.Key, uid types.UID) (bool, error) {
	if key.Name == "" || r.Namespaces[0] != "" && !slices.Contains(r.Namespaces, key.Namespace) {
		return false, nil
	}
	object, err := r.watch.NewGetter(key, uid)(ctx)
	return object != nil && !object.Deleting && r.isPreventionEnabled(object) && !r.uninstall.isInProgress(ctx), err
}

// isPreventionEnabled reports whether the policy object requests prevention in a form that --enable-prevention allows.
func (r *Reconciler) isPreventionEnabled(object *objects.Object) bool {
	specAction := v1.PreventAction(object.Field("spec.prevent").Str)
	annotationAction, _ := v1.ParsePreventAnnotation(object.Annotation(v1.PreventAnnotation), specAction) // loadPolicy reports the error.
	return r.Prevention != nil && (annotationAction != "" || specAction != "" && !r.PreventionRequiresAnnotation)
}

// applyPreventAnnotation copies the action of v1.PreventAnnotation to p.decoded.Spec.Prevent.
func (p *policy) applyPreventAnnotation() *evaluate.EvaluationError {
	action, err := v1.ParsePreventAnnotation(p.decoded.Annotations[v1.PreventAnnotation], p.decoded.Spec.Prevent)
	if err != nil {
		return &evaluate.EvaluationError{Reason: evaluate.InvalidAnnotation, Err: err}
	}
	p.decoded.Spec.Prevent = cmp.Or(action, p.decoded.Spec.Prevent)
	return nil
}

// removalTimeout prevents an unresponsive target cluster from blocking the workers, which must also remove finalizers.
const removalTimeout = 10 * time.Second

// removePrevention deletes object's admission policies and then clears status.prevention, which trigger-uninstall waits for.
func (r *Reconciler) removePrevention(ctx context.Context, object *objects.Object) error {
	isInStatus := v1.HasAdmissionPolicy(policywatch.DecodeStatus[status](object).Prevention)
	mayBePruned := r.isPreventionEnabled(object) && !r.watch.CRD().StoresStatus("prevention")
	if !isInStatus && !mayBePruned {
		return nil
	}
	timeoutCtx, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	if err := r.RemovePrevention(timeoutCtx, object.UID); err != nil {
		return fmt.Errorf("removing the admission policies of ConfigurationPolicy %s: %w", object.Key, err)
	}
	if !isInStatus {
		return nil
	}
	changes := objects.StatusFields{"prevention": jsontext.Value("null")}
	_, err := r.Store.PatchStatus(ctx, Resource, object, changes, objects.StatusOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("clearing status.prevention of ConfigurationPolicy %s: %w", object.Key, err)
	}
	return nil
}

// restartPrevention replaces the policy's prevention reconciler. Call it after restartEvaluation.
func (p *policy) restartPrevention() {
	p.closePrevention()
	if p.decoded.Spec.Prevent == "" {
		return
	}
	// Evaluate regardless of the interval: --enable-prevention may have changed, and only a Run determines what to install.
	p.schedule.forced = true
	if p.isPreventionEnabled(p.object) {
		p.prevention = p.Prevention.NewPolicyReconciler(p.decoded, p.inputs.crd.Object, func() { p.watch.Enqueue(p.key) })
	}
}

func (p *policy) closePrevention() {
	if p.prevention != nil {
		p.prevention.Close()
		p.prevention = nil
	}
	p.Prevention.RequestGarbageCollection()
}

// updatePrevention installs the admission policies for e's latest Run, and passes their status to the reporter.
// e is nil if the policy cannot be evaluated.
func (p *policy) updatePrevention(ctx context.Context, e *evaluate.Evaluation) {
	var entries []v1.PreventionStatus
	switch {
	case p.prevention != nil:
		p.prevention.Plan(ctx, e)
		if p.prevention.IsDue() {
			p.prevention.Install(ctx)
		}
		entries = p.prevention.Status()
	case p.decoded.Spec.Prevent != "" && e != nil:
		for i := range min(len(e.Templates()), prevent.MaxTemplates) {
			entries = append(entries, v1.PreventionStatus{
				Template: i, State: v1.PreventionUnsupported, Message: "the agent runs without --enable-prevention",
			})
		}
	}
	if p.reporter.SetPrevention(entries, p.prevention != nil) {
		p.reportedRevision = 0
	}
}

// repairPrevention reverts drift in the admission policies regardless of the interval. It forces an evaluation if their
// status has changed or they need a new plan.
func (p *policy) repairPrevention(ctx context.Context) {
	if p.prevention != nil && p.prevention.IsDue() {
		p.Pool.RunWithSlot(ctx, func(ctx context.Context) {
			statusChanged := p.prevention.Install(ctx)
			if statusChanged || p.prevention.NeedsPlan(ctx) {
				p.schedule.forced = true
			}
		})
	}
}

func (p *policy) getPreventionRetryTime() (retryTime time.Time) {
	if p.prevention != nil {
		retryTime = p.prevention.RetryAt()
	}
	return retryTime
}
