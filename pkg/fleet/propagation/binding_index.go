package propagation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/api/fleet/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Binding is a valid PlacementBinding with the clusters that its placement selects.
type Binding struct {
	fleetv1.BoundPlacement
	Subjects   []fleetv1.Subject
	Override   fleetv1.RemediationAction
	Restricted bool
	// Clusters is sorted.
	Clusters []string
	// PlacementErr is set if the placement could not be read. Clusters is then undefined.
	PlacementErr error
}

// ValidateBinding returns the kind of binding's placement, or an error if binding is invalid.
func ValidateBinding(binding *fleetv1.PlacementBinding) (objects.Resource, error) {
	for _, subject := range binding.Subjects {
		if subject.APIGroup != fleetv1.Group || subject.Kind != Policies.Kind && subject.Kind != PolicySets.Kind {
			return objects.Resource{}, fmt.Errorf("a subject must be a Policy or PolicySet of %s, not a %s of %s",
				fleetv1.Group, subject.Kind, subject.APIGroup)
		}
	}
	ref := binding.PlacementRef
	for _, kind := range []objects.Resource{Placements, PlacementRules} {
		if ref.Kind != kind.Kind {
			continue
		}
		if ref.APIGroup != kind.Group {
			return objects.Resource{}, fmt.Errorf("placementRef.apiGroup must be %s for a %s, not %s", kind.Group, kind.Kind, ref.APIGroup)
		}
		return kind, nil
	}
	return objects.Resource{}, fmt.Errorf("placementRef.kind must be Placement or PlacementRule, not %s", ref.Kind)
}

// ReadDecidedClusters returns the sorted cluster names in the status of PlacementDecisions or PlacementRules.
func ReadDecidedClusters(decisions ...*objects.Object) (clusters []string) {
	for _, decision := range decisions {
		for _, name := range decision.Field("status.decisions.#.clusterName").Array() {
			if name.Str != "" {
				clusters = append(clusters, name.Str)
			}
		}
	}
	return sortUnique(clusters)
}

// BindingPath associates a binding with a policy, either directly or through the PolicySet named Set.
type BindingPath struct {
	*Binding
	Set string
	// Excluded holds the sorted clusters that Set excludes for the policy.
	Excluded []string
}

func (p BindingPath) iterateIncludedClusters(yield func(cluster string) bool) {
	for _, cluster := range p.Clusters {
		if !containsSorted(p.Excluded, cluster) && !yield(cluster) {
			return
		}
	}
}

// BindingIndex indexes the bindings and PolicySets of one namespace by policy name. It is immutable.
type BindingIndex struct {
	setSpecs     map[string]v1beta1.PolicySetSpec
	paths        map[string][]BindingPath
	setBindings  map[string][]*Binding
	setsByMember map[string][]string
}

// NewBindingIndex indexes the bindings of a namespace. setSpecs holds its PolicySets by name.
func NewBindingIndex(bindings []*Binding, setSpecs map[string]v1beta1.PolicySetSpec) *BindingIndex {
	x := &BindingIndex{
		setSpecs:     setSpecs,
		paths:        map[string][]BindingPath{},
		setBindings:  map[string][]*Binding{},
		setsByMember: map[string][]string{},
	}
	for _, binding := range bindings {
		seen := sets.New[fleetv1.Subject]()
		for _, subject := range binding.Subjects {
			switch {
			case seen.Has(subject):
			case subject.Kind == PolicySets.Kind:
				x.setBindings[subject.Name] = append(x.setBindings[subject.Name], binding)
			default:
				x.paths[subject.Name] = append(x.paths[subject.Name], BindingPath{Binding: binding})
			}
			seen.Insert(subject)
		}
	}
	for name, set := range setSpecs {
		excluded := indexExclusions(set)
		for _, member := range listMembers(set) {
			x.setsByMember[member] = append(x.setsByMember[member], name)
			for _, binding := range x.setBindings[name] {
				x.paths[member] = append(x.paths[member], BindingPath{Binding: binding, Set: name, Excluded: excluded[member]})
			}
		}
	}
	return x
}

// Paths returns the binding paths of policy, in unspecified order.
func (index *BindingIndex) Paths(policy string) []BindingPath { return index.paths[policy] }

// ListSetsContaining returns the names of the PolicySets that list policy.
func (index *BindingIndex) ListSetsContaining(policy string) []string {
	return index.setsByMember[policy]
}

// Members returns the policy names of set in spec order, and whether set exists.
func (index *BindingIndex) Members(set string) (policies []string, found bool) {
	spec, found := index.setSpecs[set]
	return listMembers(spec), found
}

func listMembers(set v1beta1.PolicySetSpec) (names []string) {
	seen := sets.New[string]()
	for _, name := range set.Policies {
		if !seen.Has(name) && name != "" {
			seen.Insert(name)
			names = append(names, name)
		}
	}
	return names
}

// indexExclusions returns the sorted excluded clusters by policy name.
func indexExclusions(set v1beta1.PolicySetSpec) map[string][]string {
	excluded := map[string][]string{}
	for _, exclusion := range set.Exclusions {
		excluded[exclusion.PolicyName] = append(excluded[exclusion.PolicyName], exclusion.ClusterNames...)
	}
	for policy, clusters := range excluded {
		excluded[policy] = sortUnique(clusters)
	}
	return excluded
}

func sortUnique(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func containsSorted(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}
