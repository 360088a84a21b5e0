package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/api/v1alpha1"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Withholding is the reason why a step is not executed. It is empty for a step that is.
type Withholding string

// The values of Withholding.
const (
	Deferred Withholding = "deferred"
	Exempt   Withholding = "exempt"
	Blocked  Withholding = "blocked"
)

// withDecision returns s marked as withheld by decision, which does not allow it.
func (s Step) withDecision(decision gate.Decision) Step {
	s.Confirmed = false
	switch decision.Result {
	case gate.Deferred:
		s.Withheld, s.Reason = Deferred, decision.Deferral.String()
	case gate.Exempt:
		s.Withheld, s.Reason = Exempt, decision.Exemption.String()
	default:
		s.Withheld, s.Reason = Blocked, "the deletion requires approval"
	}
	return s
}

// appendWithheld adds steps to the plan, sorted by object.
func (p *Plan) appendWithheld(steps []Step) {
	slices.SortFunc(steps, func(a, b Step) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.Action, b.Action))
	})
	p.Steps = append(p.Steps, steps...)
}

// fixedClock is a clock whose Now always returns now.
type fixedClock struct {
	clock.RealClock
	now time.Time
}

func (c fixedClock) Now() time.Time { return c.now }

func isControl(o *objects.Object) bool {
	kind := o.GroupVersionKind()
	return kind == v1alpha1.EnforcementWindowKind || kind == v1alpha1.PolicyExemptionKind
}

// loadGates compiles the windows and exemptions. One among the policy files replaces one with its name on the cluster.
func (r *runner) loadGates(ctx context.Context, report *Report, policyDocuments []manifests.Document) {
	var windows []*gate.Window
	for _, o := range r.listControls(ctx, report, v1alpha1.EnforcementWindowKind, policyDocuments) {
		window := gate.DecodeWindow(o)
		if window.Err != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("EnforcementWindow %s is invalid: %v", o.Name, window.Err))
		}
		windows = append(windows, window)
	}
	var exemptions []*gate.Exemption
	for _, o := range r.listControls(ctx, report, v1alpha1.PolicyExemptionKind, policyDocuments) {
		exemption := gate.DecodeExemption(o)
		if exemption.Err != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("PolicyExemption %s is invalid: %v", o.Name, exemption.Err))
		}
		exemptions = append(exemptions, exemption)
	}
	r.gates = gate.NewSnapshot(windows, exemptions, nil)
}

// listControls returns the objects of kind, sorted by name. A failed read is a warning: the
// caller's permissions may differ from the agent's, and the result then overstates violations and writes.
func (r *runner) listControls(
	ctx context.Context, report *Report, kind schema.GroupVersionKind, policyDocuments []manifests.Document,
) []*objects.Object {
	var cluster objects.Source = r.files
	if r.Live != nil {
		cluster = r.Live
	}
	view := cluster.View(nil)
	defer view.Close()
	var gateObjects []*objects.Object
	resource, err := view.Resolve(ctx, kind)
	if err == nil {
		gateObjects, err = view.List(ctx, resource, "", nil)
	}
	if err != nil && !apierror.IsUnknownKind(err) {
		report.Warnings = append(report.Warnings, fmt.Sprintf("ignoring the cluster's %ss, which cannot be read: %v", kind.Kind, err))
	}
	byName := map[string]*objects.Object{}
	for _, o := range gateObjects {
		byName[o.Name] = o
	}
	for _, document := range policyDocuments {
		if document.Object.GroupVersionKind() == kind {
			byName[document.Object.Name] = document.Object
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *objects.Object) int { return cmp.Compare(a.Name, b.Name) })
}

// getGate returns the gate of policy at r.Now.
func (r *runner) getGate(policy *metav1.ObjectMeta) *gate.Gate {
	return r.gates.ForPolicy(gate.Policy{Namespace: policy.Namespace, Name: policy.Name, Labels: policy.Labels}, r.Now)
}
