package dryrun

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// policyRun is the dry run of one policy.
type policyRun struct {
	*runner
	policy   Policy
	result   *Result
	warnings []string

	// content is the policy as the managed cluster would receive it. secrets are the values that hub templates inserted.
	content map[string]any
	secrets *redact.Set
	keys    objects.Source
	misses  missRecorder

	// rejected is true if a managed cluster would reject this template of a Policy.
	rejected bool
	// informEvaluation is set once the evaluator has run, even if it failed.
	informEvaluation *evaluate.Evaluation

	// One of these is set once the policy is decoded.
	configuration *v1.ConfigurationPolicy
	operator      *v1beta1.OperatorPolicy

	mu sync.Mutex
	// assumedKinds holds the kinds that have no CRD or object among the inputs: true if treated as namespaced.
	assumedKinds map[schema.GroupVersionKind]bool
}

func newPolicyRun(r *runner, p Policy) *policyRun {
	result := &Result{Kind: p.kind(), Name: p.Object.Name, Position: p.Position, State: NotEvaluated}
	if p.Parent != nil {
		result.Parent = p.Parent.Name
	}
	t := &policyRun{runner: r, policy: p, result: result, assumedKinds: map[schema.GroupVersionKind]bool{}}
	t.keys = t.newSource()
	return t
}

// runWithSlot calls fn in a worker slot. A panic in fn fails only this policy.
func (run *policyRun) runWithSlot(ctx context.Context, fn func(context.Context)) {
	run.pool.RunWithSlot(ctx, func(ctx context.Context) {
		defer func() {
			if value := recover(); value != nil {
				panicErr := workerpool.NewPanicError(value)
				run.Log.Error(panicErr, "The evaluation panicked", "stack", string(panicErr.Stack))
				run.result.setError(Reconcile, panicErr)
			}
		}()
		fn(ctx)
	})
	if ctx.Err() != nil {
		run.result.setError(Reconcile, ctx.Err())
	}
}

func (run *policyRun) execute(ctx context.Context) {
	if !run.policy.IsSupported() {
		if run.policy.hasUnknownKind() {
			run.reportInvalidPolicy(fmt.Errorf("there is no kind of policy %q in API version %q", run.policy.kind(),
				run.policy.Object.Field("apiVersion").Str))
		}
		return
	}
	run.content = run.policy.Object.Content()
	if _, isMap := run.content["spec"].(map[string]any); !isMap {
		run.reportInvalidPolicy(errors.New("the policy has no spec"))
		return
	}
	if _, isMap := run.content["metadata"].(map[string]any); !isMap {
		run.content["metadata"] = map[string]any{}
	}
	run.metadata()["namespace"] = run.resolveNamespace(ctx)
	if err := run.resolveHubTemplates(ctx); err != nil {
		run.result.setError(Reconcile, run.misses.annotateError(err, run.policy))
		return
	}
	if action := run.policy.resolveActionOverride(); action != "" {
		run.spec()["remediationAction"] = action
	}

	if run.policy.kind() == operatorPolicy {
		run.evaluateOperatorPolicy(ctx)
	} else {
		run.evaluateConfigurationPolicy(ctx)
	}
}

// completeResult fills in the result after all policies are evaluated.
func (run *policyRun) completeResult(ctx context.Context) {
	if run.informEvaluation != nil {
		run.reportEvaluation(ctx)
	}
	for kind := range maps.Keys(run.assumedKinds) {
		run.result.AssumedKinds = append(run.result.AssumedKinds, kind.GroupVersion().String()+" "+kind.Kind)
	}
	slices.Sort(run.result.AssumedKinds)
	run.Log.Info("Evaluated", "policy", run.result.Title(), "complianceState", run.result.State)
}

func (run *policyRun) spec() map[string]any     { return run.content["spec"].(map[string]any) }
func (run *policyRun) metadata() map[string]any { return run.content["metadata"].(map[string]any) }

// newSource returns the live cluster, or else the input files with this policy's assumedKinds.
func (run *policyRun) newSource() objects.Source {
	if run.Live != nil {
		return run.Live
	}
	return run.files.WithAssumedScope(func(kind schema.GroupVersionKind) bool {
		run.mu.Lock()
		defer run.mu.Unlock()
		if _, known := run.assumedKinds[kind]; !known {
			run.assumedKinds[kind] = true
		}
		return run.assumedKinds[kind]
	})
}

// newRecordingSource is newSource with its misses recorded.
func (run *policyRun) newRecordingSource() objects.Source {
	if run.Live != nil {
		return run.misses.wrapSource(run.Live, "on the cluster")
	}
	return run.misses.wrapSource(run.newSource(), "among the inputs")
}

// resolveNamespace returns the policy's namespace, which files rarely specify. For an encrypted
// policy it is the namespace of the encryption key among the inputs.
func (run *policyRun) resolveNamespace(ctx context.Context) string {
	namespace := run.policy.resolveNamespace(run.ClusterName)
	if run.policy.Object.Annotation(v1.EncryptionIVAnnotation) == "" {
		return namespace
	}
	secrets, _ := run.files.List(ctx, objects.Secrets, "", nil)
	keys := slices.DeleteFunc(secrets, func(o *objects.Object) bool { return o.Name != render.EncryptionKeySecret })
	if len(keys) == 1 {
		return keys[0].Namespace
	}
	return namespace
}
