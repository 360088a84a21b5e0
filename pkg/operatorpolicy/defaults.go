package operatorpolicy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

const defaultsErrorPrefix = "the subscription defaults could not be determined because "

// Cluster is the cluster on which the operator is managed.
type Cluster struct {
	Objects objects.Reader
	// DryRuns confirms drift with the API server. If it is nil, the local comparison decides.
	DryRuns *DryRunCache
	// DefaultNamespace is used if neither the policy nor the PackageManifest specifies a namespace.
	DefaultNamespace string
	// Taints may be nil.
	Taints *taint.Registry
	// Gates may be nil.
	Gates GateSource
}

// ApplyDefaults returns a copy of ds with defaults for the unset Subscription fields. previous is the policy's
// status, which records the namespace.
func (ds *DesiredState) ApplyDefaults(ctx context.Context, cluster Cluster, previous *v1beta1.OperatorPolicyStatus) *DesiredState {
	defaulted := *ds
	if defaulted.err == nil {
		defaulted.err = defaulted.resolveDefaults(ctx, cluster, previous)
	}
	if defaulted.hasSubscriptionKey {
		defaulted.addTaints(cluster.Taints)
		if cluster.Taints.HasKind(Subscriptions.GroupKind()) || cluster.Taints.HasKind(OperatorGroups.GroupKind()) {
			defaulted.addLiveSecrets(ctx, cluster)
		}
	}
	return &defaulted
}

func (ds *DesiredState) resolveDefaults(ctx context.Context, cluster Cluster, previous *v1beta1.OperatorPolicyStatus) *evaluationError {
	for _, kind := range []objects.Resource{Subscriptions, OperatorGroups, InstallPlans, ClusterServiceVersions, CatalogSources} {
		if _, err := cluster.Objects.Resolve(ctx, kind.GroupVersionKind); err != nil {
			return newReadError(kind, err)
		}
	}
	var err error
	ds.manifest, err = readManifest(ctx, cluster.Objects, ds.subscription.Name)
	if err != nil {
		return newEvaluationError(scopeTransient, "%v", err)
	}
	if s := ds.subscription; s.Channel == "" || s.Source == "" || s.SourceNamespace == "" || s.Namespace == "" {
		if p := ds.applySubscriptionDefaults(ctx, cluster, previous); p != nil {
			return p
		}
	}
	namespace := ds.subscription.Namespace
	ds.hasSubscriptionKey = namespace != ""
	if ds.hasSubscriptionKey && ds.group != nil && ds.group.Namespace != "" && ds.group.Namespace != namespace {
		return newEvaluationError(scopeGroupOnly,
			"the namespace specified in spec.operatorGroup ('%s') must match the namespace used for the subscription ('%s')",
			ds.group.Namespace, namespace)
	}
	return ds.groupErr
}

func newReadError(kind objects.Resource, err error) *evaluationError {
	if kind.Group == olmGroup && apierror.IsNotServed(err) {
		return newEvaluationError(scopeOLMMissing, "the Operator Lifecycle Manager (OLM) is missing: the cluster does not serve %s %s",
			kind.GroupVersion(), kind.Kind)
	}
	return &evaluationError{scopeReadFailed, fmt.Sprintf("the status of the %s could not be determined: %v", kind.Kind, err), kind}
}

func readManifest(ctx context.Context, reader objects.Reader, name string) (*packageManifest, error) {
	var found *objects.Object
	_, err := reader.Resolve(ctx, PackageManifests.GroupVersionKind)
	if err == nil {
		// The packages of the global catalogs are visible in every namespace.
		found, err = reader.Get(ctx, PackageManifests, objects.Key{Namespace: metav1.NamespaceDefault, Name: name})
	}
	switch {
	case found != nil:
		return &packageManifest{found.Field("status")}, nil
	case apierror.IsNotServed(err):
		return nil, nil
	}
	return nil, err
}

func (ds *DesiredState) applySubscriptionDefaults(ctx context.Context, cluster Cluster,
	previous *v1beta1.OperatorPolicyStatus,
) *evaluationError {
	s, m := &ds.subscription, ds.manifest
	s.Namespace = cmp.Or(s.Namespace, ds.findPreviousNamespace(previous))
	if m != nil {
		channel := m.findChannel(cmp.Or(s.Channel, m.Get("defaultChannel").Str))
		s.Namespace = cmp.Or(s.Namespace, channel.Get(`currentCSVDesc.annotations.operatorframework\.io/suggested-namespace`).Str,
			cluster.DefaultNamespace)
	}

	var existing *objects.Object
	var orphanedCSVs []*objects.Object
	if s.Namespace != "" {
		if !isNamespace(s.Namespace) {
			return newInvalidNamespaceError(s.Namespace)
		}
		r := &observer{Cluster: cluster, ctx: ctx}
		existing = r.getObject(Subscriptions, s.Namespace, s.Name)
		if existing == nil {
			orphanedCSVs = r.listObjects(ClusterServiceVersions, s.Namespace, buildOperatorLabel(ds.key()))
		}
		if r.err != nil {
			return r.err
		}
		ds.defaultedFrom = new(getRawSpec(existing))
	}
	if p := ds.setDefaultSourceAndChannel(existing, orphanedCSVs); p != nil || s.Namespace != "" {
		return p
	}
	if m == nil {
		// No catalog provides the mustnothave package. It is absent if no namespace has any of its objects.
		if found, p := ds.searchAllNamespaces(ctx, cluster); !found {
			return p
		}
	}
	return newEvaluationError(scopeWholePolicy, "namespace is required in spec.subscription")
}

// getRawSpec returns the JSON of the spec of o, or "" if o is nil.
func getRawSpec(o *objects.Object) string {
	if o == nil {
		return ""
	}
	return o.Field("spec").Raw
}

// searchAllNamespaces reports whether any object of the package exists. CRDs remain after an uninstall, so they count
// only if removalBehavior deletes them.
func (ds *DesiredState) searchAllNamespaces(ctx context.Context, cluster Cluster) (bool, *evaluationError) {
	r, name := &observer{Cluster: cluster, ctx: ctx}, ds.subscription.Name
	isPackageSubscription := func(o *objects.Object) bool { return o.Name == name || o.Field("spec.name").Str == name }
	belongsToPackage := func(o *objects.Object) bool {
		return hasOperatorLabel(name, o) || slices.Contains(getCSVPackages(o), name)
	}
	found := slices.ContainsFunc(r.listObjects(Subscriptions, "", ""), isPackageSubscription) ||
		slices.ContainsFunc(r.listObjects(ClusterServiceVersions, "", "!"+copiedFromLabel), belongsToPackage) ||
		ds.policy.Spec.RemovalBehavior.CustomResourceDefinitions == v1beta1.Delete &&
			slices.ContainsFunc(r.listObjects(objects.CRDs, "", ""), belongsToPackage)
	return found, r.err
}

func (ds *DesiredState) findPreviousNamespace(previous *v1beta1.OperatorPolicyStatus) string {
	for _, r := range previous.RelatedObjects {
		metadata := r.Object.Metadata
		if r.Object.Kind == Subscriptions.Kind && metadata.Name == ds.secrets.RedactName(ds.subscription.Name) &&
			isNamespace(metadata.Namespace) {
			return metadata.Namespace
		}
	}
	return ""
}

// setDefaultSourceAndChannel prefers the values of the existing Subscription to those of the PackageManifest, whose
// default channel changes over time and whose catalog is any that provides the package. orphanedCSVs remain from a
// deleted Subscription.
func (ds *DesiredState) setDefaultSourceAndChannel(existing *objects.Object, orphanedCSVs []*objects.Object) *evaluationError {
	s, m := &ds.subscription, ds.manifest
	matchesCatalog := func(source, namespace string) bool {
		return cmp.Or(s.Source, source) == source && cmp.Or(s.SourceNamespace, namespace) == namespace
	}
	if existing != nil {
		s.Channel = cmp.Or(s.Channel, existing.Field("spec.channel").Str)
		source, namespace := existing.Field("spec.source").Str, existing.Field("spec.sourceNamespace").Str
		if m == nil || matchesCatalog(source, namespace) {
			s.Source, s.SourceNamespace = cmp.Or(s.Source, source), cmp.Or(s.SourceNamespace, namespace)
			return nil
		}
	}
	if m == nil {
		if ds.isMustNotHave() {
			return nil
		}
		return newEvaluationError(scopeTransient, defaultsErrorPrefix+"the PackageManifest was not found")
	}
	source, namespace := m.Get("catalogSource").Str, m.Get("catalogSourceNamespace").Str
	switch {
	case source == "" || namespace == "":
		return newEvaluationError(scopeWholePolicy, defaultsErrorPrefix+"the PackageManifest didn't specify a catalog")
	case !matchesCatalog(source, namespace):
		return newEvaluationError(scopeWholePolicy,
			defaultsErrorPrefix+"the catalog specified in the policy does not match what was found in the PackageManifest on the cluster")
	}
	s.Source, s.SourceNamespace = source, namespace
	if s.Channel == "" && existing == nil {
		s.Channel = m.selectChannel(orphanedCSVs)
		if s.Channel == "" {
			return newEvaluationError(scopeWholePolicy,
				"the default channel could not be determined because the PackageManifest didn't specify one")
		}
	}
	return nil
}
