package configurationpolicy

import (
	"context"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// restoreTaints loads the stored taints and adds those that only the statuses of policies show. It saves the additions
// of an enforcing policy, which may be deleted before it is rendered again.
func (r *Reconciler) restoreTaints(ctx context.Context, policies []*objects.Object) {
	taints := r.Evaluation.Taints
	namespaces := make([]string, len(policies))
	for i, object := range policies {
		namespaces[i] = object.Namespace
	}
	taints.Load(ctx, r.log, namespaces...)
	var saveNamespace string
	for _, object := range policies {
		if report.RestoreTaints(taints, object) && v1.RemediationAction(object.Field("spec.remediationAction").Str).IsEnforce() {
			saveNamespace = object.Namespace
		}
	}
	if saveNamespace == "" {
		return
	}
	if err := taints.Save(ctx, saveNamespace); err != nil {
		r.log.Error(err, "Could not save the taints that were restored from the statuses of policies")
	}
}
