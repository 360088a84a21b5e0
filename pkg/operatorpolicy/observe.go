package operatorpolicy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// observedState is every input of a decision other than the DesiredState.
type observedState struct {
	now         time.Time
	previous    *v1beta1.OperatorPolicyStatus
	overlapping []string
	gates       GateSource

	namespaceMissing bool
	groups           []*objects.Object
	subscription     *subscription
	// groupDrift and subscriptionDrift are computed only under musthave.
	groupDrift, subscriptionDrift *drift
	// otherSubscriptions are the other Subscriptions in the namespace, read only if needed. approvers are their policies' claims.
	otherSubscriptions []*subscription
	approvers          map[string]claim
	plan               *installPlan
	// csvs and crds have the operator's label. csv is the installed CSV.
	csvs, crds []*objects.Object
	csv        *objects.Object
	// copiedCSV is OLM's copy of the operator's CSV from another namespace.
	copiedCSV *objects.Object
	// orphanedCSV is a CSV of the package that the Subscription no longer references.
	orphanedCSV *objects.Object
	deployments []deployment
	catalog     *objects.Object
}

type deployment struct {
	name string
	// live is nil if the Deployment does not exist.
	live *objects.Object
}

// observer reads objects until the first error, which it stores in err. The observed state is then incomplete and must not be used.
type observer struct {
	Cluster
	ctx   context.Context
	err   *evaluationError
	stale bool
}

func (ob *observer) recordError(kind objects.Resource, err error) {
	if err != nil {
		ob.err = newReadError(kind, err)
	}
}

func (ob *observer) getObject(kind objects.Resource, namespace, name string) *objects.Object {
	if ob.err != nil || name == "" || kind.Namespaced && namespace == "" {
		return nil
	}
	object, err := ob.Objects.Get(ob.ctx, kind, objects.Key{Namespace: namespace, Name: name})
	ob.recordError(kind, err)
	return object
}

func (ob *observer) listObjects(kind objects.Resource, namespace, requirement string) []*objects.Object {
	if ob.err != nil {
		return nil
	}
	var selector labels.Selector
	if requirement != "" {
		var err error
		selector, err = labels.Parse(requirement)
		if err != nil {
			ob.recordError(kind, err)
			return nil
		}
	}
	items, err := ob.Objects.List(ob.ctx, kind, namespace, selector)
	ob.recordError(kind, err)
	return items
}

func (ob *observer) findDrift(kind objects.Resource, live *objects.Object, computeFunc func(*objects.Object) (*drift, error)) *drift {
	if ob.err != nil {
		return nil
	}
	d, err := computeFunc(live)
	if err == nil {
		d, err = ob.DryRuns.confirmDrift(ob.ctx, kind, live, d)
	}
	ob.stale = apierror.IsStaleWrite(err)
	ob.recordError(kind, err)
	return d
}

// Decide reads the operator's objects and evaluates them. ds must be a result of ApplyDefaults, and claims must be updated with it.
func (ds *DesiredState) Decide(ctx context.Context, cluster Cluster, claims *ClaimIndex, previous *v1beta1.OperatorPolicyStatus,
	now time.Time,
) *Decision {
	o := &observedState{now: now, previous: previous, gates: cluster.Gates}
	if ds.hasSubscriptionKey && ds.isEnforcing() {
		o.overlapping = claims.findOverlapping(ds.buildClaim())
		if o.overlapping != nil {
			ds = ds.withError(newEvaluationError(scopeWholePolicy, "the specified operator is managed by multiple enforced policies (%s)",
				strings.Join(o.overlapping, ", ")))
		}
	}
	r := &observer{Cluster: cluster, ctx: ctx}
	if ds.hasSubscriptionKey && (ds.err == nil || ds.err.scope == scopeGroupOnly) {
		r.observeState(ds, o, claims)
		if r.err != nil {
			ds = ds.withError(r.err)
		}
	}
	d := makeDecision(ds, o)
	d.Stale = r.stale
	return d
}

func (ds *DesiredState) withError(p *evaluationError) *DesiredState {
	failed := *ds
	failed.err = p
	return &failed
}

func (ob *observer) observeState(ds *DesiredState, o *observedState, claims *ClaimIndex) {
	namespace, label := ds.subscription.Namespace, buildOperatorLabel(ds.key())
	live := ob.getObject(Subscriptions, namespace, ds.subscription.Name)
	if ob.err == nil && ds.defaultedFrom != nil && *ds.defaultedFrom != getRawSpec(live) {
		// A concurrent edit would otherwise be reported as drift from the defaults.
		ob.stale = true
		ob.recordError(Subscriptions, errors.New("it changed while it was being read"))
	}
	o.subscription = parseSubscription(live)
	if !ds.isMustNotHave() {
		o.namespaceMissing = ob.getObject(objects.Namespaces, "", namespace) == nil
		if ds.group == nil || len(ds.group.TargetNamespaces) == 0 {
			o.copiedCSV = findCopiedCSV(ds.subscription.Name, ob.listObjects(ClusterServiceVersions, namespace, copiedFromLabel))
			if o.copiedCSV != nil {
				return
			}
		}
	}
	o.groups = ob.listObjects(OperatorGroups, namespace, "")
	o.csvs = ob.listObjects(ClusterServiceVersions, namespace, label)
	o.crds = ob.listObjects(objects.CRDs, "", label)
	o.catalog = ob.getObject(CatalogSources, ds.subscription.SourceNamespace, ds.subscription.Source)
	if s := o.subscription; s != nil {
		o.plan = findRelevantPlan(ob.listObjects(InstallPlans, namespace, ""), s)
		if index := slices.IndexFunc(o.csvs, func(csv *objects.Object) bool { return csv.Name == s.installedCSV }); index >= 0 {
			o.csv = o.csvs[index]
		}
	}
	if o.csv != nil {
		for _, name := range slices.Sorted(slices.Values(getStrings(o.csv.Field("spec.install.spec.deployments.#.name")))) {
			o.deployments = append(o.deployments, deployment{name, ob.getObject(objects.Deployments, namespace, name)})
		}
	}

	mayApprove := ds.isEnforcing() && o.plan != nil && o.plan.phase == phaseRequiresApproval
	if mayApprove || ds.isMustNotHave() && len(o.groups) == 1 {
		for _, other := range ob.listObjects(Subscriptions, namespace, "") {
			if other.Name != ds.subscription.Name {
				o.otherSubscriptions = append(o.otherSubscriptions, parseSubscription(other))
			}
		}
		o.approvers = claims.findApprovers(namespace)
	}
	if !ds.isMustNotHave() {
		ob.observeDrift(ds, o)
	}
}

func (ob *observer) observeDrift(ds *DesiredState, o *observedState) {
	if ds.err == nil && ds.group != nil && len(o.groups) == 1 && o.groups[0].Name == ds.group.Name {
		o.groupDrift = ob.findDrift(OperatorGroups, o.groups[0], ds.computeGroupDrift)
	}
	s := o.subscription
	if s == nil {
		return
	}
	o.subscriptionDrift = ob.findDrift(Subscriptions, s.Object, ds.computeSubscriptionDrift)
	for _, name := range s.findUnreferencedCSVs() {
		// The failure may also name the orphaned CSV of another operator.
		if csv := ob.getObject(ClusterServiceVersions, s.Namespace, name); csv != nil && !csv.Labels().Has(copiedFromLabel) {
			if packages := getCSVPackages(csv); len(packages) == 0 || slices.Contains(packages, ds.subscription.Name) {
				o.orphanedCSV = csv
				return
			}
		}
	}
}

// findCopiedCSV returns the copied CSV of the package name. During an upgrade there are two, and the Succeeded one is preferred.
func findCopiedCSV(name string, copies []*objects.Object) (found *objects.Object) {
	for _, csv := range copies {
		if slices.Contains(getCSVPackages(csv), name) && (found == nil || csv.Field("status.phase").Str == phaseSucceeded) {
			found = csv
		}
	}
	return found
}
