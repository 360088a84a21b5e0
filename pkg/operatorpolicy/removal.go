package operatorpolicy

import (
	"slices"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func (e *evaluator) evaluateMustNotHave() {
	behavior, observed := e.policy.Spec.RemovalBehavior, e.observed
	var subscriptions []*objects.Object
	if observed.subscription != nil {
		subscriptions = append(subscriptions, observed.subscription.Object)
	}
	plan := newNoPlansFinding(e.Namespace())
	if observed.plan != nil {
		plan = newNotApplicableFinding(InstallPlans, newRelatedLive(InstallPlans, observed.plan.Object, true, reasonNotHandled))
	}
	crds := newNoCRDsFinding()
	if len(observed.crds) > 0 {
		crds = e.evaluateRemoval(objects.CRDs, observed.crds, behavior.CustomResourceDefinitions != v1beta1.Delete)
	}
	catalog := newNotApplicableFinding(CatalogSources, newRelatedIgnored(CatalogSources, e.newCatalogKey(), observed.catalog))
	e.addFindings(e.evaluateGroupRemoval(), e.evaluateRemoval(Subscriptions, subscriptions, behavior.Subscriptions == v1beta1.Keep), plan,
		e.evaluateRemoval(ClusterServiceVersions, observed.csvs, behavior.ClusterServiceVersions == v1beta1.Keep), crds,
		e.evaluateIgnoredDeployments(), catalog, newMinorChannelSkippedFinding())
	e.addFindings(e.clearUnknownCatalogState(catalog.condition.Reason, catalog.condition.Message)...)
}

func newRelatedIgnored(kind objects.Resource, key objects.Key, live *objects.Object) v1beta1.RelatedObject {
	if live == nil {
		return newRelatedObject(kind, key, true, reasonAbsentAsExpected)
	}
	return newRelatedLive(kind, live, true, reasonNotHandled)
}

func (e *evaluator) evaluateIgnoredDeployments() finding {
	var related []v1beta1.RelatedObject
	for _, d := range e.observed.deployments {
		related = append(related, newRelatedIgnored(objects.Deployments, objects.Key{Namespace: e.Namespace(), Name: d.name}, d.live))
	}
	if related == nil {
		related = newNoDeploymentsFinding().related
	}
	return newNotApplicableFinding(objects.Deployments, related...)
}

func newNotPresentFinding(kind objects.Resource, key objects.Key) finding {
	return newFinding(kind, true, kind.Kind+"NotPresent", "the "+kind.Kind+" is not present",
		newRelatedObject(kind, key, true, reasonAbsentAsExpected))
}

func (e *evaluator) evaluateGroupRemoval() finding {
	behavior, groups := e.policy.Spec.RemovalBehavior, e.observed.groups
	keepsSubscription := behavior.Subscriptions == v1beta1.Keep || e.isExempt(Subscriptions, e.key()) ||
		e.observed.subscription != nil && gate.IsDeletionProtected(e.observed.subscription.Object)
	inUse := len(e.observed.otherSubscriptions) > 0 || e.observed.subscription != nil && keepsSubscription
	switch {
	case e.err != nil:
		return newInvalidPolicyFinding(OperatorGroups)
	case len(groups) == 0:
		return newNotPresentFinding(OperatorGroups, e.newGroupKey())
	case len(groups) > 1:
		return newTooManyGroupsFinding(groups)
	case behavior.OperatorGroups == v1beta1.Keep || inUse:
		return e.evaluateRemoval(OperatorGroups, groups, true)
	case !e.ownsGroup(groups[0]):
		return newNotPresentFinding(OperatorGroups, e.newGroupKey())
	}
	return e.evaluateRemoval(OperatorGroups, groups, groups[0].Field("metadata.ownerReferences.0").Exists())
}

func (e *evaluator) evaluateRemoval(kind objects.Resource, items []*objects.Object, keep bool) finding {
	switch {
	case len(items) == 0:
		return newNotPresentFinding(kind, e.key())
	case keep:
		related := newRelatedList(kind, items, true,
			"The "+kind.Kind+" is attached to a mustnothave policy, but does not need to be removed")
		for n := range related {
			related[n].Compliant = ""
		}
		return newFinding(kind, true, kind.Kind+"Kept", "the policy specifies to keep the "+kind.Kind, related...)
	}

	var toDelete, protected []*objects.Object
	var deletions []Action
	for _, o := range items {
		switch {
		case o.Deleting:
		case gate.IsDeletionProtected(o):
			protected = append(protected, o)
		default:
			toDelete, deletions = append(toDelete, o), append(deletions, newDeleteAction(kind, o))
		}
	}
	if e.isEnforcing() && toDelete == nil {
		if protected != nil {
			return newProtectedFinding(kind, protected)
		}
		return newDeletedFinding(kind, items, nil)
	}
	related := newRelatedList(kind, items, false, reasonShouldNotExist)
	if kind == OperatorGroups {
		related[0].Properties.UID = ""
	}
	present := newFinding(kind, false, kind.Kind+"Present", formatRemovalMessage(kind, items, "is present", "are present"), related...)
	return present.withActions(func(remaining []*objects.Object) finding {
		if protected != nil {
			return newProtectedFinding(kind, protected)
		}
		var deleted []*objects.Object
		for n, o := range toDelete {
			if remaining[n] == nil {
				deleted = append(deleted, o)
			}
		}
		pendingDeletion := slices.DeleteFunc(slices.Clone(items), func(o *objects.Object) bool { return slices.Contains(deleted, o) })
		return newDeletedFinding(kind, pendingDeletion, deleted)
	}, deletions...)
}

func newProtectedFinding(kind objects.Resource, protected []*objects.Object) finding {
	const cause = " not deleted because of the annotation " + v1.DeletionProtectionAnnotation
	return newFinding(kind, false, kind.Kind+"Protected", formatRemovalMessage(kind, protected, "is"+cause, "are"+cause),
		newRelatedList(kind, protected, false, reasonShouldNotExist)...)
}

// newDeletedFinding is compliant only when pendingDeletion is empty, so that the compliance state changes only once.
func newDeletedFinding(kind objects.Resource, pendingDeletion, deleted []*objects.Object) finding {
	var related []v1beta1.RelatedObject
	for _, o := range deleted {
		related = append(related, newRelatedObject(kind, o.Key, true, "K8s deletion success"))
	}
	if len(pendingDeletion) == 0 {
		return newFinding(kind, true, kind.Kind+"Deleted", formatRemovalMessage(kind, deleted, "was deleted", "were deleted"), related...)
	}
	for _, o := range pendingDeletion {
		related = append(related, newRelatedObject(kind, o.Key, false, "The object is being deleted but has not been removed yet"))
	}
	return newFinding(kind, false, kind.Kind+"Deleting",
		formatRemovalMessage(kind, pendingDeletion, "has a deletion timestamp", "have a deletion timestamp"), related...)
}

// formatRemovalMessage includes the names of the objects only if they are CSVs.
func formatRemovalMessage(kind objects.Resource, items []*objects.Object, singular, plural string) string {
	if kind != ClusterServiceVersions {
		return "the " + kind.Kind + " " + singular
	}
	var names []string
	for _, o := range items {
		names = append(names, o.Name)
	}
	if len(names) == 1 {
		return "the " + kind.Kind + " (" + names[0] + ") " + singular
	}
	return "the " + kind.Kind + "s (" + joinWithCommas(names) + ") " + plural
}
