package testenv

import (
	"fmt"
	"time"

	"github.com/policyagent/policy-agent/api/v1alpha1"
)

// ExemptPolicy applies a PolicyExemption that selects only policy, until the test ends. patterns are the items of spec.objects.
func (c *Cluster) ExemptPolicy(policy Ref, name string, expiresAt time.Time, patterns string) Ref {
	c.t.Helper()
	return c.applyControl(v1alpha1.PolicyExemptionKind.Kind, name, policy,
		fmt.Sprintf("objects: [%s], expiresAt: %q, reason: test", patterns, expiresAt.UTC().Format(time.RFC3339)))
}

// FreezePolicy applies an active Deny window that selects only policy, until the test ends.
func (c *Cluster) FreezePolicy(policy Ref, name string, allowManualChanges bool) Ref {
	c.t.Helper()
	return c.applyControl(v1alpha1.EnforcementWindowKind.Kind, name, policy,
		fmt.Sprintf("type: Deny, allowManualChanges: %t", allowManualChanges))
}

// applyControl waits until an agent has observed the object, which it reports only after the object has taken effect.
func (c *Cluster) applyControl(kind, name string, policy Ref, specFields string) Ref {
	c.t.Helper()
	ref := c.Apply(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n"+
		"spec: {policySelector: {namespaces: [%s], names: [%s]}, %s}",
		v1alpha1.GroupVersion, kind, name, policy.Namespace, policy.Name, specFields))
	c.t.Cleanup(func() { c.Delete(ref) })
	c.WaitForField(ref, "status.observedGeneration", fmt.Sprint(c.Get(ref).GetGeneration()))
	return ref
}
