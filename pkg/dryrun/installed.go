package dryrun

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// listInstalledPolicies lists a cluster's ConfigurationPolicies in a namespace, or in all.
func listInstalledPolicies(ctx context.Context, cluster objects.Source, namespace string) ([]*objects.Object, error) {
	view := cluster.View(nil)
	defer view.Close()
	resource, err := view.Resolve(ctx, v1.ConfigurationPolicyKind)
	if apierror.IsUnknownKind(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return view.List(ctx, resource, namespace, nil)
}

// findInstalledPolicies lists the cluster's ConfigurationPolicies for which matches returns true, in the policy's
// namespace or the one named ClusterName, or else in the only namespace that has any.
func (run *policyRun) findInstalledPolicies(ctx context.Context, matches func(*objects.Object) bool) ([]*objects.Object, error) {
	namespace := ""
	if run.policy.Parent == nil {
		namespace = run.policy.Object.Namespace
	}
	policies, err := listInstalledPolicies(ctx, run.newSource(), namespace)
	if err != nil {
		return nil, err
	}
	policies = slices.DeleteFunc(slices.Clone(policies), func(o *objects.Object) bool { return !matches(o) })
	if slices.ContainsFunc(policies, func(o *objects.Object) bool { return o.Namespace == run.ClusterName }) {
		return slices.DeleteFunc(policies, func(o *objects.Object) bool { return o.Namespace != run.ClusterName }), nil
	}
	if i := slices.IndexFunc(policies, func(o *objects.Object) bool { return o.Namespace != policies[0].Namespace }); i > 0 {
		return nil, fmt.Errorf("the namespaces %s and %s both have one of that name: choose with --cluster-name", policies[0].Namespace,
			policies[i].Namespace)
	}
	return policies, nil
}

// findReplacedPolicy returns the installed policy that this one would replace, or an empty policy.
func (run *policyRun) findReplacedPolicy(ctx context.Context) (*v1.ConfigurationPolicy, error) {
	installed := &v1.ConfigurationPolicy{}
	installedPolicies, err := run.findInstalledPolicies(ctx, func(o *objects.Object) bool { return o.Name == run.configuration.Name })
	switch {
	case len(installedPolicies) > 0:
		return installed, installedPolicies[0].Decode(installed)
	case run.Live == nil && len(run.configuration.Status.RelatedObjects) > 0:
		return run.configuration.DeepCopy(), err // The file was exported from a cluster.
	}
	return installed, err
}

// restoreInstalledClaims registers the claims of the installed policies that runs does not replace, from their statuses.
func (r *runner) restoreInstalledClaims(ctx context.Context, shared *remediate.Cluster, runs []*policyRun) {
	var cluster objects.Source = r.files
	if r.Live != nil {
		cluster = r.Live
	}
	installed, _ := listInstalledPolicies(ctx, cluster, "") // findReplacedPolicy reports the error for each policy that prunes.
	replaced := sets.New[string]()
	for _, run := range runs {
		if run.configuration != nil {
			replaced.Insert(run.configuration.Name)
		}
	}
	for key, claims := range report.DeriveClaims(installed) {
		if !replaced.Has(key.Name) {
			shared.RestoreClaims(key, claims, nil)
		}
	}
}

// removal holds the installed policies that a parent Policy no longer contains.
type removal struct {
	planner  *planner
	policies []*objects.Object
}

// planPrunes plans the pruning that the deletion of the policies causes.
func (r *removal) planPrunes(ctx context.Context, shared *remediate.Cluster) {
	r.planner.runStep(ctx, func(ctx context.Context) error {
		for _, o := range r.policies {
			if err := r.planner.newPlanner(r.planner.overlay).planPolicyRemoval(ctx, shared, o); err != nil {
				return err
			}
		}
		return nil
	})
}

// findRemovedTemplates returns the installed policies that the parent Policy no longer contains, and discards their claims.
func (run *policyRun) findRemovedTemplates(ctx context.Context, overlay *overlayStore, shared *remediate.Cluster) *removal {
	removed := &removal{planner: run.newPlanner(overlay)}
	removed.planner.runStep(ctx, func(ctx context.Context) error {
		installedPolicies, err := run.listRemovedTemplates(ctx)
		if apierrors.IsForbidden(err) {
			run.warnings = append(run.warnings, fmt.Sprintf("%s: the plan lacks the prunes of templates that Policy %s no longer has: %v",
				run.policy.Position, run.policy.Parent.Name, err))
			return nil
		}
		if err != nil {
			return fmt.Errorf("finding the installed policies to compute their prunable objects: %w", err)
		}
		for _, o := range installedPolicies {
			shared.DiscardRestoredClaims(o.Key)
		}
		removed.policies = installedPolicies
		return nil
	})
	return removed
}

// listRemovedTemplates lists the installed policies that the parent Policy owns and would delete.
func (run *policyRun) listRemovedTemplates(ctx context.Context) ([]*objects.Object, error) {
	parent := run.policy.Parent
	installedPolicies, err := run.findInstalledPolicies(ctx, func(o *objects.Object) bool {
		// A replica's name is prefixed with its root's namespace, which a file may omit.
		owner, cluster := templatesync.GetOwnerName(o), o.Labels()[fleetv1.ClusterNameLabel]
		namespace, name, _ := strings.Cut(owner, ".")
		isOwned := owner == parent.Name || name == parent.Name && (parent.Namespace == "" || parent.Namespace == namespace)
		return isOwned && (run.ClusterName == "" || cluster == "" || cluster == run.ClusterName)
	})
	if i := slices.IndexFunc(installedPolicies, func(o *objects.Object) bool {
		return templatesync.GetOwnerName(o) != templatesync.GetOwnerName(installedPolicies[0])
	}); i > 0 {
		return nil, fmt.Errorf("the Policy may be %s or %s: set its metadata.namespace", templatesync.GetOwnerName(installedPolicies[0]),
			templatesync.GetOwnerName(installedPolicies[i]))
	}
	templates, _ := templatesync.ParseTemplates(parent)
	return slices.DeleteFunc(installedPolicies, func(o *objects.Object) bool {
		return !run.policy.isDisabled() && slices.ContainsFunc(templates, func(template templatesync.Template) bool {
			return template.MayMatch(v1.ConfigurationPolicyKind.GroupKind(), o.Name)
		})
	}), err
}

// planPolicyRemoval plans the deletion of an installed policy as an update that removes all its templates.
func (p *planner) planPolicyRemoval(ctx context.Context, shared *remediate.Cluster, o *objects.Object) error {
	installed := &v1.ConfigurationPolicy{}
	if err := o.Decode(installed); err != nil || !installed.Spec.PruneObjectBehavior.ShouldPrune() {
		return err
	}
	emptied := installed.DeepCopy()
	// No deletion limit applies to a deleted policy.
	metav1.SetMetaDataAnnotation(&emptied.ObjectMeta, v1.MaxDeletionsAnnotation, gate.UnlimitedDeletions)
	emptied.Spec.ObjectTemplates, emptied.Spec.ObjectTemplatesRaw = nil, ""
	if err := p.replaceInstalledPolicy(ctx, shared, installed, emptied); err != nil {
		return err
	}
	defer p.evaluation.Close()
	defer p.appendUnexecuted()
	p.pruneNote = "ConfigurationPolicy " + o.Name + " is removed"
	return errors.Join(p.runEvaluation(ctx), p.pruneStaleEntries(ctx))
}
