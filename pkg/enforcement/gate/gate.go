// Package gate decides whether a policy may write an object at a given time. It performs no I/O and reads no clock.
package gate

import (
	"slices"
	"time"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1alpha1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Object identifies the target of a write. Namespace is empty for a cluster-scoped kind.
type Object struct{ Group, Kind, Namespace, Name string }

// NewObject returns the Object with key in resource.
func NewObject(resource objects.Resource, key objects.Key) Object {
	return Object{Group: resource.Group, Kind: resource.Kind, Namespace: key.Namespace, Name: key.Name}
}

// BypassesWindows reports whether the object is a window, an exemption or the CRD of either.
// Writes to those are never deferred, so that a policy can always end a freeze.
func (o Object) BypassesWindows() bool {
	if o.Group == objects.CRDs.Group && o.Kind == objects.CRDs.Kind {
		return o.Name == v1alpha1.EnforcementWindowPlural+"."+v1.Group || o.Name == v1alpha1.PolicyExemptionPlural+"."+v1.Group
	}
	return o.Group == v1.Group && (o.Kind == v1alpha1.EnforcementWindowKind.Kind || o.Kind == v1alpha1.PolicyExemptionKind.Kind)
}

// Request describes a write.
type Request struct {
	Object Object
	// CompletesRecreate marks the create of a recreate that has already deleted its object. It is always allowed.
	CompletesRecreate bool
	// ExceedsDeletionLimit marks a delete or recreate that belongs to a set that requires approval.
	ExceedsDeletionLimit bool
}

// Result is the kind of a Decision.
type Result int

// The values of Result. If several apply, the first one after Allowed takes precedence.
const (
	// Allowed means that the write may be sent now.
	Allowed Result = iota
	// Exempt means that a PolicyExemption covers the object.
	Exempt
	// Blocked means that the deletion requires approval.
	Blocked
	// Deferred means that an EnforcementWindow forbids the write now, or that the windows or exemptions are unknown.
	Deferred
)

// Decision is the response to a Request.
type Decision struct {
	Result Result
	// Exemption is set if Result is Exempt.
	Exemption *Exemption
	// Deferral is set if Result is Deferred.
	Deferral Deferral
}

// Gate holds the windows and exemptions that select one policy. It is immutable. A nil Gate has none, and its methods may be called.
type Gate struct {
	windows        []*Window
	exemptions     []*Exemption
	exemptionIndex exemptionIndex
	readErr        error
	// deferral is the result of computeDeferral for every time in validity.
	deferral Deferral
	validity interval
}

// Decide returns whether the write in request may be sent at now.
func (g *Gate) Decide(request Request, now time.Time) Decision {
	if request.CompletesRecreate {
		return Decision{}
	}
	if exemption := g.FindExemption(request.Object, now); exemption != nil {
		return Decision{Result: Exempt, Exemption: exemption}
	}
	if request.ExceedsDeletionLimit {
		return Decision{Result: Blocked}
	}
	if deferral := g.DeferralAt(now); deferral.IsDeferred() && !request.Object.BypassesWindows() {
		return Decision{Result: Deferred, Deferral: deferral}
	}
	return Decision{}
}

// FindExemption returns the exemption of object that is active at now and expires last, or nil.
func (g *Gate) FindExemption(object Object, now time.Time) *Exemption {
	if g == nil {
		return nil
	}
	return g.exemptionIndex.find(object, now)
}

// DeferralAt returns whether and why the policy's writes are deferred at now.
func (g *Gate) DeferralAt(now time.Time) Deferral {
	switch {
	case g == nil:
		return Deferral{}
	case g.validity.contains(now):
		return g.deferral
	}
	return g.computeDeferral(now)
}

// AllowsManualChanges reports whether a Deny window with allowManualChanges is active at now.
func (g *Gate) AllowsManualChanges(now time.Time) bool {
	return g != nil && slices.ContainsFunc(g.windows, func(window *Window) bool {
		return window.windowType == v1alpha1.Deny && window.allowManualChanges && window.StateAt(now).Active
	})
}

// ListExemptions returns the exemptions that are active at now. An unchanged PolicyExemption keeps its pointer.
func (g *Gate) ListExemptions(now time.Time) []*Exemption {
	if g == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(g.exemptions), func(exemption *Exemption) bool { return !now.Before(exemption.ExpiresAt) })
}

// NextTransition returns the first time after now at which a decision may change, or zero if none will.
func (g *Gate) NextTransition(now time.Time) time.Time {
	var next time.Time
	if g == nil {
		return next
	}
	for _, window := range g.windows {
		next = SelectEarlier(next, window.NextChange(now))
	}
	for _, exemption := range g.exemptions {
		next = SelectEarlier(next, exemption.NextChange(now))
	}
	return next
}
