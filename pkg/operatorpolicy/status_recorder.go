package operatorpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// StatusRecorder maintains one policy's status across evaluations. It redacts sensitive values from everything that it records.
type StatusRecorder struct {
	// Status is replaced by each method, never changed in place.
	Status *v1beta1.OperatorPolicyStatus
	// HistoryLength is the maximum length of status.history. 0 selects the default.
	HistoryLength int
}

// MergeStoredStatus copies from stored, which another client wrote, the fields that an evaluation cannot recompute:
// history, createdByPolicy and subscriptionInterventionTime. It reports whether that time changed. Conditions are not
// copied, so the next Record changes the status only if this agent's result has changed.
func (sr *StatusRecorder) MergeStoredStatus(stored *v1beta1.OperatorPolicyStatus) (rescheduled bool) {
	sr.Status = sr.Status.DeepCopy()
	sr.Status.History = stored.History
	created := getCreatedUIDs(stored.RelatedObjects)
	for n := range sr.Status.RelatedObjects {
		properties := &sr.Status.RelatedObjects[n].Properties
		properties.CreatedByPolicy = properties.CreatedByPolicy || created.Has(properties.UID)
	}
	interventionTime := stored.SubscriptionInterventionTime
	rescheduled = interventionTime != nil && !interventionTime.Equal(sr.Status.SubscriptionInterventionTime)
	if rescheduled {
		sr.Status.SubscriptionInterventionTime = interventionTime
	}
	return rescheduled
}

// ForceNextReport makes the next Record report the compliance state even if nothing has changed.
func (sr *StatusRecorder) ForceNextReport() {
	sr.Status = sr.Status.DeepCopy()
	sr.Status.Compliant = ""
}

// getCreatedUIDs returns the UIDs of the related objects that have createdByPolicy set.
func getCreatedUIDs(related []v1beta1.RelatedObject) sets.Set[string] {
	uids := sets.New[string]()
	for _, r := range related {
		if r.Properties.CreatedByPolicy && r.Properties.UID != "" {
			uids.Insert(r.Properties.UID)
		}
	}
	return uids
}

// RecordResult is the result of recording a decision.
type RecordResult struct {
	Reports []compliance.Report
	// Failure is the redacted error of the first write that failed.
	Failure error
	// WriteConflict means that a write was rejected because its object, a policy or the gate had changed.
	WriteConflict bool
}

// statusUpdate is the state of one call to Record.
type statusUpdate struct {
	*Decision
	RecordResult
	status        *v1beta1.OperatorPolicyStatus
	historyLength int
	// statusChanged means that the status has changed since the last report.
	statusChanged bool
}

// Record applies the findings of d in order. It calls perform for each finding's actions, and first reports the state
// before them if that has changed. If perform is nil, no action is performed and the status describes the current
// objects.
func (sr *StatusRecorder) Record(d *Decision, perform func(Action) (*objects.Object, error)) RecordResult {
	u := &statusUpdate{Decision: d, status: sr.Status.DeepCopy(), historyLength: cmp.Or(sr.HistoryLength, compliance.HistoryLength)}
	status, ds := u.status, d.desired
	edited := status.ObservedGeneration != ds.policy.Generation
	u.statusChanged = edited || status.Compliant == ""
	if ds.hasSubscriptionKey {
		status.ResolvedSubscriptionLabel = buildOperatorKey(ds.key())
		if name := ds.key().Name + "." + ds.key().Namespace; ds.secrets.RedactName(name) != name {
			status.ResolvedSubscriptionLabel = ds.secrets.RedactName(name) // Truncating first could leave part of a secret unredacted.
		}
	} else if edited && !ds.keepsClaim() {
		status.ResolvedSubscriptionLabel = ""
	}
	status.ObservedGeneration = ds.policy.Generation
	status.OverlappingPolicies = d.overlapping
	status.SubscriptionInterventionTime = d.interventionTime
	status.EventsPendingSince = nil // The publisher maintains this field.

	for _, f := range d.findings {
		if perform != nil && f.actions != nil {
			f = u.enforceFinding(f, perform)
		}
		u.applyFinding(f)
	}
	if u.Failure != nil {
		// Only the first failure is reported, because the server's message may differ on each retry.
		u.statusChanged = u.statusChanged || meta.FindStatusCondition(status.Conditions, enforcementType) == nil
		u.setCondition(newCondition(enforcementType, true, "WriteFailed", u.Failure.Error()).condition)
	} else if perform != nil || d.Actions() == nil {
		meta.RemoveStatusCondition(&status.Conditions, enforcementType)
	}
	u.setCompliance()
	sr.Status = status
	return u.RecordResult
}

// enforceFinding performs the actions of f and returns the resulting finding. After a failed write it performs only
// updates, because the other verbs depend on the preceding writes.
func (u *statusUpdate) enforceFinding(f finding, perform func(Action) (*objects.Object, error)) finding {
	if (u.Failure != nil || u.WriteConflict) && f.actions[0].Verb != Update {
		return f
	}
	if !f.skipReport && u.applyFinding(f) {
		message, _ := u.summarizeConditions()
		u.addReport(message)
	}
	responses := make([]*objects.Object, len(f.actions))
	for n, action := range f.actions {
		response, err := perform(action)
		if err != nil {
			u.recordWriteError(action, err)
			return f
		}
		responses[n] = response
	}
	return f.afterActions(responses)
}

// recordWriteError sets WriteConflict if the object or a policy has changed. Otherwise it keeps the first error in Failure.
func (u *statusUpdate) recordWriteError(action Action, err error) {
	switch {
	case apierror.IsStaleWrite(err) || errors.Is(err, ErrSuperseded):
		u.WriteConflict = true
	case u.Failure == nil:
		message := fmt.Sprintf("could not %s the %s: %v", action.Verb, action.Resource.Kind, err)
		u.Failure = errors.New(u.desired.secrets.RedactText(message))
	}
}

// applyFinding writes f to the status and reports whether that changed it.
func (u *statusUpdate) applyFinding(f finding) bool {
	changed := f.condition.Type != "" && u.setCondition(f.condition)
	if f.kind != "" {
		changed = u.setRelated(f.kind, f.related) || changed
	}
	u.statusChanged = u.statusChanged || changed
	return changed
}

func (u *statusUpdate) setCondition(c metav1.Condition) (changed bool) {
	if c.Type != compliantType {
		c.Message = compliance.Truncate(u.desired.secrets.RedactText(c.Message), compliance.MaxMessageBytes)
	}
	c.ObservedGeneration = u.status.ObservedGeneration
	old := meta.FindStatusCondition(u.status.Conditions, c.Type)
	if u.desired.hasUnknownSecrets && c.Type != compliantType && old != nil && redact.IsRedactionOf(old.Message, c.Message) {
		c.Message = old.Message // OLM still quotes a value that an earlier process redacted.
	}
	switch {
	case !c.LastTransitionTime.IsZero():
	case old != nil && old.Status == c.Status:
		c.LastTransitionTime = old.LastTransitionTime
	default:
		c.LastTransitionTime = metav1.NewTime(u.now.Truncate(time.Second))
	}
	if old == nil {
		u.status.Conditions = append(u.status.Conditions, c)
		slices.SortFunc(u.status.Conditions, func(a, b metav1.Condition) int { return cmp.Compare(a.Type, b.Type) })
		return true
	}
	changed = old.Status != c.Status || old.Reason != c.Reason || old.Message != c.Message
	*old = c
	return changed
}

func (u *statusUpdate) setRelated(kind string, related []v1beta1.RelatedObject) (changed bool) {
	old, secrets := u.status.RelatedObjects, u.desired.secrets
	createdUIDs := getCreatedUIDs(old)
	merged := slices.DeleteFunc(slices.Clone(old), func(r v1beta1.RelatedObject) bool { return r.Object.Kind == kind })
	for _, r := range related {
		metadata := &r.Object.Metadata
		metadata.Name = secrets.RedactName(metadata.Name)
		metadata.Namespace = secrets.RedactName(metadata.Namespace)
		r.Reason = secrets.RedactName(r.Reason)
		r.Properties.CreatedByPolicy = r.Properties.CreatedByPolicy || createdUIDs.Has(r.Properties.UID)
		merged = append(merged, r)
	}
	slices.SortStableFunc(merged, func(a, b v1beta1.RelatedObject) int {
		return cmp.Or(cmp.Compare(a.Object.Kind, b.Object.Kind), cmp.Compare(a.Object.Metadata.Name, b.Object.Metadata.Name))
	})
	u.status.RelatedObjects = merged
	return !slices.Equal(old, merged)
}

// summarizeConditions returns the compliance message, and the number of counted conditions that are noncompliant or absent.
func (u *statusUpdate) summarizeConditions() (message string, violationCount int) {
	if u.overrideMessage != "" {
		return compliance.Truncate(string(v1.NonCompliant)+"; "+u.desired.secrets.RedactText(u.overrideMessage),
			compliance.MaxMessageBytes), 1
	}
	countedTypes := []string{validType}
	for _, kind := range listEvaluatedKinds() {
		countedTypes = append(countedTypes, getConditionType(kind))
	}
	if config := u.desired.policy.Spec.ComplianceConfig; !u.desired.isMustNotHave() {
		if !isTolerated(config.DeprecationsPresent) {
			countedTypes = append(countedTypes, deprecationType)
		}
		if !isTolerated(config.MinorChannelUpgradeAvailable) {
			countedTypes = append(countedTypes, minorChannelType)
		}
	}
	var parts []string
	for _, conditionType := range countedTypes {
		c := meta.FindStatusCondition(u.status.Conditions, conditionType)
		compliant := c != nil && c.Status == getConditionStatus(conditionType, true)
		if !compliant {
			violationCount++
		}
		if c != nil && (!compliant || conditionType != minorChannelType) {
			parts = append(parts, c.Message)
		}
	}
	counts := compliance.ObjectCounts{Total: len(u.status.RelatedObjects)}
	for _, related := range u.status.RelatedObjects {
		if related.Compliant == string(v1.NonCompliant) {
			counts.NonCompliant++
		}
	}
	deferral := u.formatDeferral()
	return counts.Truncate(string(v1.ToComplianceState(violationCount == 0))+"; "+joinWithCommas(parts),
		compliance.MaxMessageBytes-len(deferral)) + deferral, violationCount
}

func (u *statusUpdate) setCompliance() {
	message, violationCount := u.summarizeConditions()
	state := v1.ToComplianceState(violationCount == 0)
	changed := u.setCondition(newCondition(compliantType, violationCount == 0, string(state), message).condition)
	reported := len(u.Reports) > 0 && u.Reports[len(u.Reports)-1].Message == message
	if u.statusChanged || (changed || state != u.status.Compliant) && !reported {
		u.addReport(message)
	}
	u.status.Compliant, u.status.Violations = state, &violationCount
	u.status.History = u.status.History[:min(len(u.status.History), u.historyLength)]
}

func (u *statusUpdate) addReport(message string) {
	r := compliance.NewReport(message)
	u.Reports, u.statusChanged = append(u.Reports, r), false
	if history := u.status.History; len(history) == 0 || history[0].Message != r.Message {
		u.status.History = compliance.PrependHistory(history, r.HistoryEntry, u.historyLength)
	}
}
