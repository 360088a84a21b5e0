package operatorpolicy

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const invalidReason = "InvalidPolicySpec"

// Decision is the result of comparing a DesiredState with the observed objects.
type Decision struct {
	// Stale means that an object changed during the evaluation. The decision must not be recorded.
	Stale bool
	// Retry means that an operation failed, and that no watch event may signal its recovery.
	Retry bool
	// RecheckAt, if set, is the time at which the policy must be evaluated again.
	RecheckAt time.Time

	desired  *DesiredState
	now      time.Time
	findings []finding
	withheld []WithheldAction
	// overrideMessage, if set, replaces the compliance message and makes the policy NonCompliant.
	overrideMessage  string
	overlapping      []string
	interventionTime *metav1.Time
}

// Actions returns the writes that enforce the policy, in order.
func (d *Decision) Actions() (actions []Action) {
	for _, f := range d.findings {
		actions = append(actions, f.actions...)
	}
	return actions
}

// Namespace returns the operator's namespace.
func (d *Decision) Namespace() string { return d.desired.subscription.Namespace }

// evaluator computes one Decision. It does no I/O and reads no clock.
type evaluator struct {
	*DesiredState
	*Decision
	observed *observedState
}

func makeDecision(ds *DesiredState, o *observedState) *Decision {
	e := &evaluator{ds, &Decision{desired: ds, now: o.now, overlapping: o.overlapping, Retry: ds.renderFailed}, o}
	switch canContinue := e.evaluateValidity(); {
	case !canContinue:
	case ds.isMustNotHave():
		e.evaluateMustNotHave()
	case o.copiedCSV != nil:
		e.evaluateExistingInstallation()
	default:
		e.evaluateMustHave()
	}
	if !ds.isEnforcing() {
		for n := range e.findings {
			e.findings[n].actions = nil
		}
	}
	e.applyGate()
	return e.Decision
}

func (e *evaluator) addFindings(findings ...finding) { e.findings = append(e.findings, findings...) }

// evaluateValidity adds the findings for the policy's validity and reports whether the evaluation can continue.
func (e *evaluator) evaluateValidity() bool {
	p := e.err
	if p == nil {
		if e.observed.namespaceMissing && !e.isExempt(objects.Namespaces, objects.Key{Name: e.Namespace()}) {
			e.addFindings(newCondition(validType, false, invalidReason, "the operator namespace ('"+e.Namespace()+"') does not exist"))
		} else {
			e.addFindings(newCondition(validType, true, "PolicyValidated", "the policy spec is valid"))
		}
		return true
	}

	e.overrideMessage = p.message
	switch p.scope {
	case scopeReadFailed:
		e.Retry, e.interventionTime = true, e.observed.previous.SubscriptionInterventionTime
		if p.kind != objects.Namespaces {
			e.addFindings(newUnknownCondition(getConditionType(p.kind), "ReadFailed", p.message))
		}
		return false
	case scopeOLMMissing:
		for _, kind := range listEvaluatedKinds() {
			e.addFindings(newUnknownCondition(getConditionType(kind), "OLMMissing", p.message))
		}
		e.addFindings(newUnknownCondition(validType, "OLMMissing", p.message))
		return false
	}
	e.addFindings(newCondition(validType, false, invalidReason, p.message))
	switch p.scope {
	case scopeTransient:
		e.Retry, e.interventionTime = true, e.observed.previous.SubscriptionInterventionTime
	case scopeWholePolicy:
		e.addUnknownFindings()
	}
	return p.scope == scopeGroupOnly
}

// listEvaluatedKinds returns the kinds that have a condition, in the order of the compliance message.
func listEvaluatedKinds() []objects.Resource {
	return []objects.Resource{OperatorGroups, Subscriptions, InstallPlans, ClusterServiceVersions, objects.CRDs,
		objects.Deployments, CatalogSources}
}

func newInvalidPolicyFinding(kind objects.Resource) finding {
	return newUnknownCondition(getConditionType(kind), invalidReason,
		"the status of the "+kind.Kind+" could not be determined because the policy is invalid")
}

func (e *evaluator) addUnknownFindings() {
	e.addFindings(newInvalidPolicyFinding(OperatorGroups), newInvalidPolicyFinding(Subscriptions), newInvalidPolicyFinding(InstallPlans),
		newFinding(ClusterServiceVersions, false, "RelevantCSVNotFound", "a relevant installed ClusterServiceVersion could not be found",
			newRelatedInapplicable(ClusterServiceVersions, "No relevant ClusterServiceVersion found")),
		newNoCRDsFinding(), newMinorChannelSkippedFinding())
	if e.isMustNotHave() {
		e.addFindings(newNotApplicableFinding(objects.Deployments, newNoDeploymentsFinding().related...),
			newNotApplicableFinding(CatalogSources))
	} else {
		e.addFindings(newNoDeploymentsFinding(), newInvalidPolicyFinding(CatalogSources))
	}
}

// isTolerated interprets a complianceConfig field whose default is Compliant.
func isTolerated(impact v1beta1.ComplianceImpact) bool { return impact != v1beta1.ImpactNonCompliant }

func (e *evaluator) config() v1beta1.ComplianceConfig { return e.policy.Spec.ComplianceConfig }
