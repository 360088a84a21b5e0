package dryrun

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// newServer returns nil without a live cluster.
func (run *policyRun) newServer() evaluate.Server {
	if run.Live == nil {
		return nil
	}
	return warningServer{run.Live, run}
}

// warningServer adds a warning when the user's dry run is forbidden. The agent's may succeed, with a different result.
type warningServer struct {
	evaluate.Server
	run *policyRun
}

func (s warningServer) Update(
	ctx context.Context, resource objects.Resource, key objects.Key, content map[string]any, options objects.WriteOptions,
) (*objects.Object, error) {
	o, err := s.Server.Update(ctx, resource, key, content, options)
	if run := s.run; apierrors.IsForbidden(err) {
		warning := fmt.Sprintf(
			"%s: %s: the server forbids a dry-run update of %s, "+
				"so a difference that server-side defaulting would remove counts as a violation",
			run.policy.Position, run.result.Title(), resource.Plural)
		run.mu.Lock()
		defer run.mu.Unlock()
		if !slices.Contains(run.warnings, warning) {
			run.warnings = append(run.warnings, warning)
		}
	}
	return o, err
}
