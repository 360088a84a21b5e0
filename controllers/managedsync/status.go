package managedsync

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

var webhookConfigurations = objects.NewResource(
	"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false)

// reportStatus sends an Event for each changed template message, and patches the Policy's status if it differs.
func (rec *reconciliation) reportStatus(ctx context.Context, templates []*template) error {
	var status fleetv1.PolicyStatus
	stored := policywatch.DecodeStatus[fleetv1.PolicyStatus](rec.policy)
	histories := map[string][]templatesync.Entry{}
	for _, details := range stored.Details {
		histories[details.TemplateMeta.Name] = details.History
	}

	var failures []error
	var states []fleetv1.ComplianceState
	for _, t := range templates {
		history := rec.mergeHistory(ctx, t, histories[t.Name])
		failures = append(failures, rec.observeTemplate(ctx, t, templatesync.GetLatestEntry(history)))
		if rec.prepareEvent(t, templatesync.GetLatestEntry(history)) {
			history = rec.mergeHistory(ctx, t, histories[t.Name])
		}
		failures = append(failures, rec.sendEvent(ctx, t))

		details := fleetv1.TemplateDetails{Compliant: templatesync.ComputeTemplateState(history), History: history}
		details.TemplateMeta.Name = t.Name
		status.Details = append(status.Details, details)
		states = append(states, details.Compliant)
	}
	templatesync.TruncateHistories(status.Details)
	status.Compliant = templatesync.ComputePolicyState(states, stored.Compliant)

	if status.Compliant != stored.Compliant || !equality.Semantic.DeepEqual(status.Details, stored.Details) {
		failures = append(failures, rec.writeStatus(ctx, status))
	}
	return errors.Join(failures...)
}

// writeStatus replaces status.compliant and status.details of the Policy, and removes either if it is empty in status.
func (rec *reconciliation) writeStatus(ctx context.Context, status fleetv1.PolicyStatus) error {
	fields := patchFields{"compliant": nil, "details": status.Details}
	if status.Compliant != "" {
		fields["compliant"] = status.Compliant
	}
	changes, err := objects.SplitStatus(fields)
	if err != nil {
		return err
	}
	patched, err := rec.local.PatchStatus(ctx, propagation.Policies, rec.policy, changes, statusWrite)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	rec.policy = patched
	return nil
}

func (rec *reconciliation) mergeHistory(ctx context.Context, t *template, stored []templatesync.Entry) []templatesync.Entry {
	observed := rec.events.listEntries(ctx, rec.policy.UID, t.Name)
	// The last generated Event is included before the watch delivers it, and even if the server rejects it.
	if t.event != nil {
		observed = append(observed, templatesync.NewEntry(t.event.Name, t.event.LastTimestamp.Time, t.event.Message))
	}
	if t.object != nil {
		observed = append(observed, templatesync.ReadObjectHistory(rec.policy.Name, t.object)...)
	}
	if t.ownerConflict {
		stored = nil
	}
	return templatesync.MergeHistory(observed, stored)
}

// observeTemplate ensures that an applied template gets a compliance message. Gatekeeper sends no Events,
// so its results are read from the status of its objects.
func (rec *reconciliation) observeTemplate(ctx context.Context, t *template, latest templatesync.Entry) (err error) {
	switch {
	case !t.applied:
	case t.Kind.GroupKind() == templatesync.ConstraintTemplates.GroupKind():
		t.message = templatesync.FormatConstraintTemplateMessage(t.object, latest.Message, t.updated)
	case t.Kind.Group == templatesync.Constraints.Group:
		var webhooks *objects.Object
		if templatesync.HasDenyAction(t.object) {
			key := objects.Key{Name: templatesync.GatekeeperWebhookConfigurationName}
			webhooks, err = rec.view.Get(ctx, webhookConfigurations, key)
			if err != nil {
				return rec.countSystemError(t.Name, getError, fmt.Errorf("reading Gatekeeper's webhooks: %w", err))
			}
		}
		t.message = templatesync.FormatConstraintMessage(t.object, webhooks)
	default:
		return rec.requestReevaluation(ctx, t, latest)
	}
	return nil
}

// prepareEvent sets t.event from t.message, unless the message is empty or equals latest.Message. It reports whether it did.
func (rec *reconciliation) prepareEvent(t *template, latest templatesync.Entry) (prepared bool) {
	next := compliance.NewReport(strings.TrimSpace(t.message))
	if t.message == "" || next.Message == latest.Message {
		return false
	}
	t.event, t.eventSent = rec.buildComplianceEvent(t, next, templatesync.GetPreciseTime(latest)), false
	if t.userErrorType != "" {
		rec.counters.user.WithLabelValues(rec.policy.Name, t.Name, t.userErrorType).Inc()
	}
	return true
}

func (rec *reconciliation) sendEvent(ctx context.Context, t *template) error {
	if t.event == nil || t.eventSent {
		return nil
	}
	if err := rec.local.PostEvent(ctx, t.event); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("sending the Event of template %s: %w", t.Name, err)
	}
	t.eventSent = true
	return nil
}
