package dryrun

import (
	"context"
	"errors"
	"fmt"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/operatorpolicy"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// evaluateOperatorPolicy decodes the policy and evaluates it in inform mode.
func (run *policyRun) evaluateOperatorPolicy(ctx context.Context) {
	run.operator = &v1beta1.OperatorPolicy{}
	err := run.decodePolicy(v1beta1.GroupVersion, run.operator)
	if kind := run.operator.Spec.ComplianceType; err == nil && kind != "" && kind != "musthave" && kind != "mustnothave" {
		err = fmt.Errorf("complianceType must be musthave or mustnothave, not %q", kind)
	}
	if err != nil {
		run.reportInvalidPolicy(err)
		return
	}
	view := run.newRecordingSource().View(nil)
	defer view.Close()
	rendered, err := run.renderOperator(ctx, view)
	if err != nil {
		run.result.setError(Reconcile, run.misses.annotateError(err, run.policy))
		return
	}
	preview, r := run.previewOperatorPolicy(ctx, view), run.result
	if run.misses.firstErr != nil {
		r.setError(Reconcile, errors.New(preview.Secrets.RedactText(run.misses.firstErr.Error())))
		return
	}
	r.State = ComplianceState(v1.ToComplianceState(preview.Status.Compliant == v1.Compliant))
	r.Status, r.Messages = &preview.Status, preview.Messages
	for _, related := range preview.Status.RelatedObjects {
		r.Objects = append(r.Objects,
			convertRelatedObjects([]v1.RelatedObject{{Object: related.Object, Compliant: related.Compliant, Reason: related.Reason}})...)
	}
	if run.Render {
		r.Rendered = run.buildPolicyWithSpec(run.newRedactor()(rendered.Value, redact.Union(rendered.Secrets, run.secrets)))
	}
}

// renderOperator resolves the whole spec at once.
func (run *policyRun) renderOperator(ctx context.Context, reader objects.Reader) (render.Output, error) {
	if v1.TemplatesDisabled(run.operator.Annotations) {
		return render.Output{Value: run.spec()}, nil
	}
	template, err := run.engine.CompileObject(run.spec(), render.Options{Secrets: run.secrets, NoSkip: true})
	if err != nil {
		return render.Output{}, err
	}
	return template.Render(ctx, reader, render.Target{})
}

func (run *policyRun) compileOperator(action v1.RemediationAction) *operatorpolicy.Policy {
	policy := *run.operator
	policy.Spec.RemediationAction = action
	return operatorpolicy.Compile(&policy, run.engine, run.secrets)
}

func (run *policyRun) previewOperatorPolicy(ctx context.Context, reader objects.Reader) operatorpolicy.PlanResult {
	cluster := operatorpolicy.Cluster{Objects: reader, DefaultNamespace: run.OperatorNamespace, Taints: run.taints}
	cluster.Gates = func(objects.Key) *gate.Gate { return run.getGate(&run.operator.ObjectMeta) }
	if run.Live != nil {
		cluster.DryRuns = &operatorpolicy.DryRunCache{Server: run.Live}
	}
	planner := operatorpolicy.Planner{Clock: fixedClock{now: run.Now}}
	return planner.Preview(ctx, cluster, run.compileOperator(v1.Inform))[0]
}
