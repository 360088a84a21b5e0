package operatorpolicy

import (
	"cmp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// The condition types that are not a kind's name followed by Compliant.
const (
	compliantType      = "Compliant"
	validType          = "ValidPolicySpec"
	catalogType        = "CatalogSourcesUnhealthy"
	catalogUnknownType = "CatalogSourcesUnknownState"
	deprecationType    = "NoDeprecations"
	minorChannelType   = "MinorChannelUpgradeAvailable"
	enforcementType    = "EnforcementFailed"
)

// The reasons of related objects that several kinds share.
const (
	reasonFoundAsExpected  = "Resource found as expected"
	reasonShouldExist      = "Resource not found but should exist"
	reasonMismatch         = "Resource found but does not match"
	reasonShouldNotExist   = "Resource found but should not exist"
	reasonAbsentAsExpected = "Resource not found as expected"
	reasonNotHandled       = "Resource found but will not be handled in mustnothave mode"
	unknownName            = "-"
)

// finding is one condition, its related objects, and the actions that enforce it.
type finding struct {
	// condition has an empty Type in a finding that only has related objects.
	condition metav1.Condition
	// kind is the kind whose related objects are replaced by related. If it is empty, all are kept.
	kind    string
	related []v1beta1.RelatedObject

	actions []Action
	// afterActions returns the finding after the actions have succeeded, given the server's response to each.
	afterActions func(responses []*objects.Object) finding
	// skipReport means that the state before the actions is not reported.
	skipReport bool
}

func getConditionType(kind objects.Resource) string {
	if kind == CatalogSources {
		return catalogType
	}
	return kind.Kind + compliantType
}

// getConditionStatus converts compliant to a condition status. It is inverted for catalogType.
func getConditionStatus(conditionType string, compliant bool) metav1.ConditionStatus {
	if compliant != (conditionType == catalogType) {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

func newCondition(conditionType string, compliant bool, reason, message string) finding {
	return finding{
		condition: metav1.Condition{
			Type: conditionType, Status: getConditionStatus(conditionType, compliant), Reason: reason, Message: message,
		},
	}
}

func newFinding(kind objects.Resource, compliant bool, reason, message string, related ...v1beta1.RelatedObject) finding {
	f := newCondition(getConditionType(kind), compliant, reason, message)
	if len(related) > 0 {
		f.kind, f.related = kind.Kind, related
	}
	return f
}

func newUnknownCondition(conditionType, reason, message string) finding {
	return finding{condition: metav1.Condition{Type: conditionType, Status: metav1.ConditionUnknown, Reason: reason, Message: message}}
}

func (f finding) withTransitionTime(transitionTime time.Time) finding {
	f.condition.LastTransitionTime = metav1.NewTime(transitionTime)
	return f
}

func (f finding) withActions(afterActions func([]*objects.Object) finding, actions ...Action) finding {
	f.actions, f.afterActions = actions, afterActions
	return f
}

func (f finding) withUnreportedAction(after finding, action Action) finding {
	f.skipReport = true
	return f.withActions(func([]*objects.Object) finding { return after }, action)
}

// sanitizeReason returns reason, which another controller set, or fallback if the policy's CRD would reject it.
func sanitizeReason(reason, fallback string) string {
	probe := metav1.Condition{Type: compliantType, Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.Unix(1, 0)}
	if len(metav1validation.ValidateCondition(probe, nil)) > 0 {
		return fallback
	}
	return reason
}

func newRelatedObject(kind objects.Resource, key objects.Key, compliant bool, reason string) v1beta1.RelatedObject {
	return v1beta1.RelatedObject{
		Object: v1.ObjectReference{
			APIVersion: kind.GroupVersion().String(), Kind: kind.Kind,
			Metadata: v1.ObjectName{Name: cmp.Or(key.Name, unknownName), Namespace: key.Namespace},
		},
		Compliant: string(v1.ToComplianceState(compliant)), Reason: reason,
	}
}

func newRelatedLive(kind objects.Resource, o *objects.Object, compliant bool, reason string) v1beta1.RelatedObject {
	r := newRelatedObject(kind, o.Key, compliant, reason)
	r.Properties.UID = string(o.UID)
	return r
}

func newRelatedList(kind objects.Resource, items []*objects.Object, compliant bool, reason string) (related []v1beta1.RelatedObject) {
	for _, o := range items {
		related = append(related, newRelatedLive(kind, o, compliant, reason))
	}
	return related
}

func newRelatedInapplicable(kind objects.Resource, reason string) v1beta1.RelatedObject {
	r := newRelatedObject(kind, objects.Key{}, true, reason)
	r.Compliant = "Inapplicable"
	return r
}

func joinWithCommas(names []string) string { return strings.Join(names, ", ") }

func newMissingFinding(kind objects.Resource, key objects.Key) finding {
	return newFinding(kind, false, kind.Kind+"Missing", "the "+kind.Kind+" required by the policy was not found",
		newRelatedObject(kind, key, false, reasonShouldExist))
}

func newCreatedFindingFunc(kind objects.Resource) func([]*objects.Object) finding {
	return func(responses []*objects.Object) finding {
		r := newRelatedLive(kind, responses[len(responses)-1], true, "K8s creation success")
		r.Properties.CreatedByPolicy = true
		return newFinding(kind, true, kind.Kind+"Created", "the "+kind.Kind+" required by the policy was created", r)
	}
}

func newMatchFinding(kind objects.Resource, o *objects.Object) finding {
	return newFinding(kind, true, kind.Kind+"Matches", "the "+kind.Kind+" matches what is required by the policy",
		newRelatedLive(kind, o, true, reasonFoundAsExpected))
}

func newMismatchFinding(kind objects.Resource, o *objects.Object) finding {
	return newFinding(kind, false, kind.Kind+"Mismatch", "the "+kind.Kind+" found on the cluster does not match the policy",
		newRelatedLive(kind, o, false, reasonMismatch))
}

func newUpdatedFinding(kind objects.Resource, o *objects.Object) finding {
	return newFinding(kind, true, kind.Kind+"Updated", "the "+kind.Kind+" was updated to match the policy",
		newRelatedLive(kind, o, true, "K8s update success"))
}

func newNotApplicableFinding(kind objects.Resource, related ...v1beta1.RelatedObject) finding {
	return newFinding(kind, true, kind.Kind+"NotApplicable", "MustNotHave policies ignore kind "+kind.Kind, related...)
}

func newNoPlansFinding(namespace string) finding {
	return newFinding(InstallPlans, true, "NoInstallPlansFound", "there are no relevant InstallPlans in the namespace",
		newRelatedObject(InstallPlans, objects.Key{Namespace: namespace}, true, "There are no relevant InstallPlans in this namespace"))
}

func newNoCRDsFinding() finding {
	return newFinding(objects.CRDs, true, "RelevantCRDNotFound", "no CRDs were found for the operator",
		newRelatedInapplicable(objects.CRDs, "No relevant CustomResourceDefinitions found"))
}

func newNoDeploymentsFinding() finding {
	return newFinding(objects.Deployments, true, "NoRelevantDeployments",
		"there are no relevant deployments because the ClusterServiceVersion is missing",
		newRelatedInapplicable(objects.Deployments, "No relevant deployments found"))
}

func newTooManyGroupsFinding(groups []*objects.Object) finding {
	return newFinding(OperatorGroups, false, "TooManyOperatorGroups", "there is more than one OperatorGroup in the namespace",
		newRelatedList(OperatorGroups, groups, false, "There is more than one OperatorGroup in this namespace")...)
}

func newMinorChannelSkippedFinding() finding {
	return newCondition(minorChannelType, true, "Skipped", "skipping check for minor channel upgrades")
}
