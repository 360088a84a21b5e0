package operatorpolicy

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// Revision identifies one generation of a policy.
type Revision struct {
	Policy     objects.Key
	UID        types.UID
	Generation int64
}

// claim is the state of an enforcing policy that affects other policies.
type claim struct {
	Revision
	operatorKey string
	// cluster holds the values of the cluster-name and cluster-namespace labels that a hub sets.
	cluster      [2]string
	subscription objects.Key
	// canApprove is false if the policy may not approve any InstallPlan.
	canApprove, allowsUpgrades bool
	allowedVersions            versionList
}

func newClaim(policy *v1beta1.OperatorPolicy, operatorKey string) claim {
	return claim{
		Revision:    Revision{objects.Key{Namespace: policy.Namespace, Name: policy.Name}, policy.UID, policy.Generation},
		operatorKey: operatorKey,
		cluster:     [2]string{policy.Labels[v1.Group+"/cluster-name"], policy.Labels[v1.Group+"/cluster-namespace"]},
	}
}

func (ds *DesiredState) buildClaim() claim {
	c := newClaim(ds.policy, buildOperatorKey(ds.key()))
	c.subscription = ds.key()
	c.canApprove = ds.isEnforcing() && !ds.isMustNotHave()
	c.allowsUpgrades = ds.allowsUpgrades()
	c.allowedVersions = ds.listAllowedVersions()
	return c
}

// formatName returns the policy's name in the format of status.overlappingPolicies.
func (c claim) formatName() string { return c.Policy.Name + "." + c.Policy.Namespace }

// overlaps reports whether two claims are for the same operator. A policy without the cluster labels matches any cluster.
func (c claim) overlaps(other claim) bool {
	for n, label := range c.cluster {
		if label != "" && other.cluster[n] != "" && label != other.cluster[n] {
			return false
		}
	}
	return c.operatorKey == other.operatorKey
}

// approvesCSV reports whether the policy approves the currentCSV of s.
func (c claim) approvesCSV(s *subscription) bool {
	return c.canApprove && s.Key == c.subscription && s.currentCSV != "" && c.allowedVersions.allows(s.currentCSV) &&
		(s.installedCSV == "" || c.allowsUpgrades)
}

// ClaimIndex maps each enforcing policy to its Subscription, to detect overlapping policies and to approve
// InstallPlans that several policies share. It is safe for concurrent use, and the zero value is ready to use.
type ClaimIndex struct {
	// OnChange, if set, is called with each policy that a change to another's claim may affect. It must not call the ClaimIndex.
	OnChange func(policy objects.Key)

	mu     sync.Mutex
	claims map[objects.Key]claim
	// restoredOverlaps holds the pairs of policy names from the restored status.overlappingPolicies.
	restoredOverlaps sets.Set[[2]string]
}

// hasOverlap uses restoredOverlaps if either operatorKey is redacted, and so cannot be compared.
func (c *ClaimIndex) hasOverlap(a, b claim) bool {
	if strings.Contains(a.operatorKey, redact.Placeholder) || strings.Contains(b.operatorKey, redact.Placeholder) {
		return c.restoredOverlaps.HasAny([2]string{a.formatName(), b.formatName()}, [2]string{b.formatName(), a.formatName()})
	}
	return a.overlaps(b)
}

// Restore adds the claim that policy's status records. The policy's first evaluation replaces it.
func (c *ClaimIndex) Restore(policy *v1beta1.OperatorPolicy) {
	if key := policy.Status.ResolvedSubscriptionLabel; key != "" && policy.Spec.RemediationAction.IsEnforce() {
		c.mu.Lock()
		defer c.mu.Unlock()
		restored := newClaim(policy, key)
		if c.restoredOverlaps == nil {
			c.restoredOverlaps = sets.New[[2]string]()
		}
		for _, other := range policy.Status.OverlappingPolicies {
			c.restoredOverlaps.Insert([2]string{restored.formatName(), other})
		}
		c.setClaim(restored.Policy, &restored)
	}
}

// keepsClaim reports whether ds enforces but its Subscription is unknown. The previous claim is then kept, so that a
// failed lookup or an invalid edit does not unblock an overlapping policy.
func (ds *DesiredState) keepsClaim() bool {
	return !ds.hasSubscriptionKey && ds.err != nil && ds.policy.Spec.RemediationAction.IsEnforce()
}

// Update records the claim of ds, which must be a result of ApplyDefaults.
func (c *ClaimIndex) Update(ds *DesiredState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	current := ds.buildClaim()
	old, exists := c.claims[current.Policy]
	switch {
	case ds.hasSubscriptionKey && ds.policy.Spec.RemediationAction.IsEnforce():
		c.setClaim(current.Policy, &current)
	case exists && ds.keepsClaim():
		old.canApprove, old.cluster = false, current.cluster
		c.setClaim(current.Policy, &old)
	default:
		c.setClaim(current.Policy, nil)
	}
}

// Remove deletes the claim of a deleted policy.
func (c *ClaimIndex) Remove(policy objects.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setClaim(policy, nil)
}

func (c *ClaimIndex) setClaim(policy objects.Key, current *claim) {
	var versions []claim
	if old, exists := c.claims[policy]; exists {
		versions = append(versions, old)
	}
	delete(c.claims, policy)
	if current != nil {
		versions = append(versions, *current)
	}
	if unchanged := len(versions) == 2 && reflect.DeepEqual(versions[0], versions[1]); !unchanged && c.OnChange != nil {
		// An overlap changes which policies can approve, so policies with a Subscription in the same namespace are notified too.
		for _, other := range c.claims {
			if slices.ContainsFunc(versions, func(v claim) bool {
				return c.hasOverlap(v, other) || v.subscription.Namespace != "" && v.subscription.Namespace == other.subscription.Namespace
			}) {
				c.OnChange(other.Policy)
			}
		}
	}
	if current != nil {
		if c.claims == nil {
			c.claims = map[objects.Key]claim{}
		}
		c.claims[policy] = *current
	}
}

// findOverlapping returns the sorted names of the policies that overlap own, including its own, or nil if no other does.
func (c *ClaimIndex) findOverlapping(own claim) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.findOverlappingLocked(own)
}

func (c *ClaimIndex) findOverlappingLocked(own claim) (names []string) {
	for _, other := range c.claims {
		if other.Policy != own.Policy && c.hasOverlap(own, other) {
			names = append(names, other.formatName())
		}
	}
	if names != nil {
		names = append(names, own.formatName())
	}
	slices.Sort(names)
	return names
}

// findApprovers returns the claims of the policies that may approve in namespace, keyed by their managed annotation value.
func (c *ClaimIndex) findApprovers(namespace string) map[string]claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	byManagedValue := map[string]claim{}
	for _, other := range c.claims {
		if other.canApprove && other.subscription.Namespace == namespace && c.findOverlappingLocked(other) == nil {
			byManagedValue[other.Policy.Namespace+"."+other.Policy.Name] = other
		}
	}
	return byManagedValue
}
