package operatorpolicy

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func (e *evaluator) evaluateMustHave() {
	group := e.evaluateOperatorGroup()
	e.addFindings(group, e.evaluateSubscription(group.condition.Status == metav1.ConditionTrue || group.actions != nil),
		e.evaluateInstallPlan())
	e.addFindings(e.evaluateInstalledCSV(), e.evaluateCRDs(), e.evaluateDeployments())
	e.addFindings(e.evaluateCatalog()...)
	e.evaluatePackageManifest(dereferenceOrZero(e.observed.subscription).installedCSV)
}

// prependNamespaceCreate returns create, preceded by the creation of the namespace if that is missing.
func (e *evaluator) prependNamespaceCreate(create Action) []Action {
	if !e.observed.namespaceMissing {
		return []Action{create}
	}
	content := map[string]any{"apiVersion": "v1", "kind": objects.Namespaces.Kind, "metadata": map[string]any{"name": e.Namespace()}}
	return []Action{{Verb: Create, Resource: objects.Namespaces, Key: objects.Key{Name: e.Namespace()}, Content: content}, create}
}

func (e *evaluator) newGroupKey() objects.Key {
	return objects.Key{Namespace: e.Namespace(), Name: dereferenceOrZero(e.group).Name}
}

// ownsGroup reports whether group is the OperatorGroup that the policy specifies, or has the generateName of its default one.
func (e *evaluator) ownsGroup(group *objects.Object) bool {
	if e.group != nil {
		return group.Name == e.group.Name
	}
	return group.Field("metadata.generateName").Str == e.formatDefaultGroupPrefix()
}

func (e *evaluator) evaluateOperatorGroup() finding {
	groups := e.observed.groups
	switch {
	case e.err != nil:
		return newInvalidPolicyFinding(OperatorGroups)
	case len(groups) == 0:
		create := Action{Verb: Create, Resource: OperatorGroups, Key: e.newGroupKey(), Content: e.buildDesiredGroup()}
		return newMissingFinding(OperatorGroups, e.newGroupKey()).
			withActions(newCreatedFindingFunc(OperatorGroups), e.prependNamespaceCreate(create)...)
	case len(groups) > 1:
		return newTooManyGroupsFinding(groups)
	case e.ownsGroup(groups[0]):
		return e.evaluateDrift(OperatorGroups, groups[0], e.observed.groupDrift)
	case e.group == nil:
		return newFinding(OperatorGroups, true, "PreexistingOperatorGroupFound",
			"the policy does not specify an OperatorGroup but one already exists in the namespace - "+
				"assuming that OperatorGroup is correct",
			newRelatedLive(OperatorGroups, groups[0], true, reasonFoundAsExpected))
	}
	// A second OperatorGroup would break every operator in the namespace.
	f := newMismatchFinding(OperatorGroups, groups[0])
	f.related = append(f.related, newRelatedObject(OperatorGroups, e.newGroupKey(), false, reasonShouldExist))
	return f
}

func (e *evaluator) evaluateDrift(kind objects.Resource, live *objects.Object, d *drift) finding {
	if d == nil {
		return newMatchFinding(kind, live)
	}
	f := newMismatchFinding(kind, live)
	if d.forbidden && e.isEnforcing() {
		f.condition.Message += " and can't be enforced"
		e.Retry = true
		return f
	}
	return f.withActions(func([]*objects.Object) finding { return newUpdatedFinding(kind, live) },
		Action{Verb: Update, Resource: kind, Key: live.Key, Live: live, Content: d.updated})
}

func (e *evaluator) evaluateSubscription(groupReady bool) finding {
	s := e.observed.subscription
	if s == nil {
		f := newMissingFinding(Subscriptions, e.key())
		if groupReady {
			f = f.withActions(newCreatedFindingFunc(Subscriptions), Action{
				Verb: Create, Resource: Subscriptions, Key: e.key(), Content: e.buildDesiredSubscription(),
			})
		}
		return f
	}
	f := e.evaluateDrift(Subscriptions, s.Object, e.observed.subscriptionDrift)
	if e.observed.subscriptionDrift != nil {
		return f
	}
	switch failure := s.failure; {
	case s.isNamedInFailure():
		f = newFinding(Subscriptions, false, reasonUnsatisfiable,
			"constraints not satisfiable: refer to the Subscription for more details",
			newRelatedLive(Subscriptions, s.Object, false, reasonUnsatisfiable))
	case failure != nil && failure.reason != reasonUnsatisfiable:
		reason := sanitizeReason(failure.reason, "ResolutionFailed")
		f = newFinding(Subscriptions, false, reason, failure.message, newRelatedLive(Subscriptions, s.Object, false, reason)).
			withTransitionTime(failure.since)
	}
	if e.isEnforcing() && e.scheduleIntervention(s) {
		status := map[string]any{
			"currentCSV":  e.observed.orphanedCSV.Name,
			"lastUpdated": cmp.Or(s.Field("status.lastUpdated").Str, e.now.UTC().Format(time.RFC3339)),
		}
		return f.withUnreportedAction(newUpdatedFinding(Subscriptions, s.Object),
			newPatchAction(Relink, Subscriptions, s.Object, "status", status))
	}
	return f
}

// evaluateExistingInstallation handles an operator that serves this namespace from another. A second installation
// would conflict with it.
func (e *evaluator) evaluateExistingInstallation() {
	copied := e.observed.copiedCSV
	installedMessage := "the operator is installed in namespace " + copied.Labels()[copiedFromLabel] +
		" and is available via AllNamespaces mode"
	if s := e.observed.subscription; s != nil && s.managingPolicy == e.formatManagedByValue() && !s.Deleting &&
		!gate.IsDeletionProtected(s.Object) {
		after := finding{kind: Subscriptions.Kind, related: newDeletedFinding(Subscriptions, nil, []*objects.Object{s.Object}).related}
		e.addFindings(finding{}.withUnreportedAction(after, newDeleteAction(Subscriptions, s.Object)))
	}
	e.addFindings(e.evaluateCSV(copied))
	if e.listAllowedVersions().allows(copied.Name) {
		for _, kind := range listEvaluatedKinds() {
			f := newFinding(kind, true, "ExistingInstallation", installedMessage)
			switch kind {
			case ClusterServiceVersions:
				continue
			case objects.Deployments:
				f.kind = kind.Kind // Clear the related Deployments, which belong to a previous CSV.
			}
			e.addFindings(f)
		}
	}
	e.addFindings(e.clearUnknownCatalogState("ExistingInstallation", installedMessage)...)
	e.evaluatePackageManifest(copied.Name)
}
