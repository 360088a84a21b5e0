package dryrun

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// LoadTaints adds to taints the objects that contain secret values that the agent wrote, from its records and the installed policies.
// It reads them from live or, if that is nil, from files. If it fails and assumeTainted is set, it taints the content of every object.
func LoadTaints(ctx context.Context, taints *taint.Registry, files *manifests.Source, live *objects.Store, assumeTainted bool) error {
	var cluster objects.Source = files
	if live != nil {
		cluster = live
	}
	installed, listErr := listInstalledPolicies(ctx, cluster, "")
	recordErr := readTaintRecords(ctx, taints, files, live, installed)
	for _, policy := range installed {
		report.RestoreTaints(taints, policy)
	}
	err := cmp.Or(listErr, recordErr)
	if err == nil || !assumeTainted {
		return err
	}
	taints.AssumeFlags(taint.InValues | taint.InKeys)
	// Redacting every name would make the output unusable for a user who may not read Secrets.
	for _, policy := range installed {
		report.AssumeSecretNames(taints, policy)
	}
	return err
}

func readTaintRecords(
	ctx context.Context, taints *taint.Registry, files *manifests.Source, live *objects.Store, installed []*objects.Object,
) error {
	if live == nil {
		secrets, _ := files.List(ctx, objects.Secrets, "", nil) // Files cannot fail to list.
		return taints.ImportRecords(secrets)
	}
	err := taints.ReadRecords(ctx, live, "")
	if !apierrors.IsForbidden(err) {
		return err
	}
	if _, resolveErr := live.Resolve(ctx, v1.ConfigurationPolicyKind); apierror.IsUnknownKind(resolveErr) {
		return nil // No agent is installed.
	}
	// The caller may be allowed to get the record only in the namespaces that have policies.
	namespaces := sets.New[string]()
	for _, policy := range installed {
		namespaces.Insert(policy.Namespace)
	}
	if len(namespaces) == 0 {
		return err
	}
	var errs []error
	for _, namespace := range sets.List(namespaces) {
		errs = append(errs, taints.ReadRecords(ctx, live, namespace))
	}
	return errors.Join(errs...)
}

// evaluateUntilTaintsConverge evaluates all policies, and repeats that if one tainted an object that had already been read.
// It terminates because flags are only added.
func (r *runner) evaluateUntilTaintsConverge(ctx context.Context, policies []Policy) []*policyRun {
	for {
		r.taints.TrackReads()
		runs := r.evaluatePolicies(ctx, policies)
		if ctx.Err() != nil || !r.taints.HasStaleReads() {
			return runs
		}
		for _, t := range runs {
			if t.informEvaluation != nil {
				t.informEvaluation.Close()
			}
		}
	}
}
