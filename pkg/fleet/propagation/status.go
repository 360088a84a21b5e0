package propagation

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/api/fleet/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// PolicyState holds the fields of a Policy that the hub's statuses depend on. It is zero if the Policy does not exist.
type PolicyState struct {
	State                       fleetv1.ComplianceState
	Exists, Disabled, Enforcing bool
}

// ReadPolicyState returns the state of policy, which may be nil.
func ReadPolicyState(policy *objects.Object) PolicyState {
	if policy == nil {
		return PolicyState{}
	}
	spec := policy.Field("spec")
	return PolicyState{
		// The string is cloned so that PolicyState does not retain the whole object.
		State:     fleetv1.ComplianceState(strings.Clone(policy.Field("status.compliant").Str)),
		Exists:    true,
		Disabled:  spec.Get("disabled").Bool(),
		Enforcing: fleetv1.RemediationAction(spec.Get("remediationAction").Str).IsEnforce(),
	}
}

// stateCounts counts compliance states. The empty state means unknown.
type stateCounts map[fleetv1.ComplianceState]int32

// findFirstPresent returns the first of states that has a nonzero count.
func (c stateCounts) findFirstPresent(states ...fleetv1.ComplianceState) fleetv1.ComplianceState {
	for _, state := range states {
		if c[state] > 0 {
			return state
		}
	}
	return ""
}

// BuildRootStatus aggregates the status of a root. replicas holds the state of its replicas by cluster name.
func BuildRootStatus(paths []BindingPath, targets Targets, replicas map[string]PolicyState) fleetv1.PolicyStatus {
	status := fleetv1.PolicyStatus{Placement: buildPlacements(paths, targets), Summary: &fleetv1.Summary{}}
	remaining, states := findRemainingBindings(paths), stateCounts{}
	for _, cluster := range slices.Sorted(maps.Keys(targets)) {
		replica := replicas[cluster]
		entry := fleetv1.ClusterStatus{ClusterName: cluster, ClusterNamespace: cluster, Compliant: replica.State}
		for _, binding := range sortUnique(remaining[cluster]) {
			entry.RemainingBindings = append(entry.RemainingBindings, fleetv1.RemainingBinding{PlacementBinding: binding})
		}
		status.Status = append(status.Status, entry)
		states[replica.State]++
		status.Summary.Clusters++
		if replica.Enforcing {
			status.Summary.Enforcing++
		}
	}
	status.Summary.Compliant, status.Summary.NonCompliant = states[fleetv1.Compliant], states[fleetv1.NonCompliant]
	status.Compliant = states.findFirstPresent(fleetv1.NonCompliant, fleetv1.Pending, "", fleetv1.Compliant)
	return status
}

func buildPlacements(paths []BindingPath, targets Targets) (entries []fleetv1.Placement) {
	isTarget := func(cluster string) bool {
		_, found := targets[cluster]
		return found
	}
	for _, path := range paths {
		if path.Restricted && !slices.ContainsFunc(path.Clusters, isTarget) {
			continue
		}
		entry := fleetv1.Placement{BoundPlacement: path.BoundPlacement, PolicySet: path.Set}
		for _, cluster := range path.Excluded {
			entry.Exclusions = append(entry.Exclusions, fleetv1.ExcludedCluster{ClusterName: cluster})
		}
		entries = append(entries, entry)
	}
	// A binding has one placement, so the placement name is not a sort key.
	slices.SortFunc(entries, func(a, b fleetv1.Placement) int {
		return cmp.Or(cmp.Compare(a.PlacementBinding, b.PlacementBinding), cmp.Compare(a.PolicySet, b.PolicySet))
	})
	return entries
}

// findRemainingBindings returns, for each cluster that a PolicySet excludes, the bindings that still propagate the policy to it.
func findRemainingBindings(paths []BindingPath) map[string][]string {
	remaining := map[string][]string{}
	for _, path := range paths {
		for _, cluster := range path.Excluded {
			remaining[cluster] = nil
		}
	}
	for _, path := range paths {
		for cluster := range path.iterateIncludedClusters {
			if bindings, excluded := remaining[cluster]; excluded && !path.Restricted {
				remaining[cluster] = append(bindings, path.PlacementBinding)
			}
		}
	}
	return remaining
}

// StateReader returns the state of any Policy on the hub.
type StateReader func(policy objects.Key) (PolicyState, error)

// BuildSetStatus aggregates the status of a PolicySet.
func (index *BindingIndex) BuildSetStatus(set objects.Key, readState StateReader) (status v1beta1.PolicySetStatus, _ error) {
	spec := index.setSpecs[set.Name]
	if len(spec.Policies) == 0 {
		return status, nil
	}
	var clusters []string
	for _, binding := range index.setBindings[set.Name] {
		if binding.PlacementErr != nil {
			return status, binding.PlacementErr
		}
		clusters = append(clusters, binding.Clusters...)
		status.Placement = append(status.Placement, binding.BoundPlacement)
	}
	slices.SortFunc(status.Placement, func(a, b fleetv1.BoundPlacement) int { return cmp.Compare(a.PlacementBinding, b.PlacementBinding) })
	merged, excluded := &Binding{Clusters: sortUnique(clusters)}, indexExclusions(spec)
	for _, policy := range slices.Sorted(maps.Keys(excluded)) {
		status.Exclusions = append(status.Exclusions, v1beta1.ExclusionStatus{PolicyName: policy, Clusters: excluded[policy]})
	}

	var summary setSummary
	for _, name := range listMembers(spec) {
		root := objects.Key{Namespace: set.Namespace, Name: name}
		member, err := readMemberState(root, BindingPath{Binding: merged, Excluded: excluded[name]}, readState)
		if err != nil {
			return status, err
		}
		summary.addMember(name, member)
	}
	status.Compliant = summary.states.findFirstPresent("", fleetv1.NonCompliant, fleetv1.Pending, fleetv1.Compliant)
	status.StatusMessage = summary.formatMessage(len(excluded) > 0)
	return status, nil
}

// readMemberState returns the state of root, with State set to the most severe known state of its replicas on path's clusters.
func readMemberState(root objects.Key, path BindingPath, readState StateReader) (PolicyState, error) {
	member, err := readState(root)
	if err != nil || !member.Exists || member.Disabled {
		return member, err
	}
	states := stateCounts{}
	for cluster := range path.iterateIncludedClusters {
		replica, err := readState(BuildReplicaKey(root, cluster))
		if err != nil {
			return member, err
		}
		states[replica.State]++
	}
	member.State = states.findFirstPresent(fleetv1.NonCompliant, fleetv1.Pending, fleetv1.Compliant)
	return member, nil
}

// setSummary groups the members of a PolicySet by their section in the status message.
type setSummary struct {
	states                                 stateCounts
	pending, disabled, unreported, deleted []string
}

func (s *setSummary) addMember(name string, member PolicyState) {
	switch {
	case !member.Exists:
		s.deleted = append(s.deleted, name)
		return
	case member.Disabled:
		s.disabled = append(s.disabled, name)
		return
	case member.State == "":
		s.unreported = append(s.unreported, name)
	case member.State == fleetv1.Pending:
		s.pending = append(s.pending, name)
	}
	if s.states == nil {
		s.states = stateCounts{}
	}
	s.states[member.State]++
}

func (s *setSummary) formatMessage(hasExclusions bool) string {
	var parts []string
	appendSection := func(heading string, names []string) {
		if len(names) > 0 {
			parts = append(parts, heading+": "+strings.Join(names, ", "))
		}
	}
	appendSection("Policies awaiting pending dependencies", s.pending)
	appendSection("Disabled policies", s.disabled)
	appendSection("No status provided while awaiting policy status", s.unreported)
	appendSection("Deleted policies", s.deleted)
	if parts == nil {
		parts = append(parts, "All policies are reporting status")
	}
	if hasExclusions {
		parts = append(parts, "One or more policies were excluded. For details, see status.exclusions.")
	}
	return strings.Join(parts, "; ")
}
