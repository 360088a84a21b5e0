package operatorpolicy

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// DryRunCache sends dry-run updates to check whether they change an object, and caches one policy's latest response for each kind.
type DryRunCache struct {
	Server    *objects.Store
	responses map[string]dryRunResponse
}

type dryRunResponse struct {
	// patch includes the object's resourceVersion.
	patch         string
	changesObject bool
}

// confirmDrift returns d, or nil if a dry run shows that the update changes nothing. An error means that live has changed.
func (r *DryRunCache) confirmDrift(ctx context.Context, kind objects.Resource, live *objects.Object, d *drift) (*drift, error) {
	if r == nil || d == nil {
		return d, nil
	}
	content := live.Content()
	patch, err := compare.MergePatch(content, d.updated)
	if err != nil {
		return nil, err
	}
	response := r.responses[kind.Kind]
	if response.patch != string(patch) {
		result, err := r.Server.Patch(ctx, kind, live.Key, patch, objects.WriteOptions{DryRun: true})
		if apierror.IsStaleWrite(err) {
			return nil, err
		}
		if err != nil {
			d.forbidden = apierrors.IsForbidden(err)
			return d, nil
		}
		if r.responses == nil {
			r.responses = map[string]dryRunResponse{}
		}
		response = dryRunResponse{string(patch), compare.HasChanged(content, result.Content())}
		r.responses[kind.Kind] = response
	}
	if !response.changesObject {
		return nil, nil
	}
	return d, nil
}
