package configurationpolicy

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// uninstallRecreateTimeout bounds how long a replacement that cannot be created delays an uninstall.
const uninstallRecreateTimeout = 10 * time.Second

// loadRecreates reads the unfinished recreates. If that fails it stops the evaluation, which would take ownership of their objects.
func (p *policy) loadRecreates(ctx context.Context) {
	if evalErr := newRecreateError(p.remediator.LoadRecreates(ctx, p.object)); evalErr != nil {
		p.evalErr = evalErr
		p.stopEvaluation()
	}
}

func newRecreateError(err error) *evaluate.EvaluationError {
	if err == nil {
		return nil
	}
	return &evaluate.EvaluationError{Reason: evaluate.RecreateUnfinished, Err: err}
}

// finishRecreatesBeforeDeletion tries to finish the recreates of a deleted policy, and reports whether none remain.
func (p *policy) finishRecreatesBeforeDeletion(ctx context.Context) (finished bool, err error) {
	if err := p.remediator.LoadRecreates(ctx, p.object); err != nil {
		return false, err
	}
	if !p.remediator.HasPendingRecreates() {
		return true, nil
	}
	uninstalling, retryDelay, err := p.fetchUninstallState(ctx)
	if err != nil || retryDelay > 0 {
		return false, err
	}
	if uninstalling {
		err := p.finishRecreatesBeforeUninstall(ctx, p.object)
		return err == nil, err
	}
	if evalErr := newRecreateError(p.remediator.FinishRecreatesBeforeDeletion(ctx)); evalErr != nil && ctx.Err() == nil {
		p.publishStatus(compliance.Update[status]{Subject: p.subject, Reports: p.reporter.ObserveError(ctx, evalErr)})
	}
	return !p.remediator.HasPendingRecreates(), nil
}

// finishRecreatesBeforeUninstall tries to finish the recreates of object for uninstallRecreateTimeout, and removes their finalizers.
func (r *Reconciler) finishRecreatesBeforeUninstall(ctx context.Context, object *objects.Object) error {
	if !remediate.HasRecreateFinalizer(object) {
		return nil
	}
	// The spec omits pruneObjectBehavior, because an uninstall prunes nothing and so needs every replacement.
	decoded := &v1.ConfigurationPolicy{Namespace: object.Namespace, Name: object.Name, UID: object.UID}
	decoded.Spec.RemediationAction = v1.RemediationAction(object.Field("spec.remediationAction").Str)
	remediator := remediate.New(r.Remediation, decoded)
	defer remediator.ReleaseClaims()

	var cause error
	err := wait.PollUntilContextTimeout(ctx, retryBackoff.Initial, uninstallRecreateTimeout, true, func(ctx context.Context) (bool, error) {
		if cause = remediator.LoadRecreates(ctx, object); cause == nil {
			cause = remediator.FinishRecreatesBeforeDeletion(ctx)
		}
		return !remediator.HasPendingRecreates(), nil
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	r.log.Error(cause, "Discarding the unfinished recreates, because the agent is being uninstalled", "policy", object.String())
	return remediator.DiscardRecreates(ctx)
}
