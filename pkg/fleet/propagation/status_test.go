package propagation

import (
	"strings"
	"testing"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/api/fleet/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// statesByLetter abbreviates each state to one letter. Any other letter means unknown.
var statesByLetter = map[byte]fleetv1.ComplianceState{'C': fleetv1.Compliant, 'P': fleetv1.Pending, 'N': fleetv1.NonCompliant}

func TestRootCompliance(t *testing.T) {
	for letters, expected := range map[string]fleetv1.ComplianceState{
		"": "", "CC": fleetv1.Compliant, "C?": "", "CP?": fleetv1.Pending, "CP?N": fleetv1.NonCompliant,
	} {
		const clusters = "abcd"
		// Cluster f, which only a restricted binding selects, must not count.
		paths, targets := mustComputeTargets(t, "inform", parseBindings("RE:f plain:"+clusters[:len(letters)]))
		replicas := map[string]PolicyState{}
		for i := range letters {
			replicas[clusters[i:i+1]] = PolicyState{State: statesByLetter[letters[i]]}
		}
		actual := BuildRootStatus(paths, targets, replicas)
		if actual.Compliant != expected || len(actual.Status) != len(letters) || len(actual.Placement) != 1 {
			t.Errorf("%q: actual %+v, expected %q", letters, actual, expected)
		}
	}
}

func TestSetStatus(t *testing.T) {
	// The name of each policy encodes its states on clusters a and b.
	readState := func(key objects.Key) (PolicyState, error) {
		if root, isReplica := ParseRootKey(key.Name); isReplica {
			return PolicyState{Exists: true, State: statesByLetter[root.Name[key.Namespace[0]-'a']]}, nil
		}
		return PolicyState{Exists: key.Name != "gone", Disabled: key.Name == "off"}, nil
	}
	const allReportingMessage = "All policies are reporting status"
	for _, c := range []struct {
		members, excludedOnB string
		state                fleetv1.ComplianceState
		message              string
	}{
		{"", "", "", ""},
		{"CC C?", "", fleetv1.Compliant, allReportingMessage},
		{"CC PN", "", fleetv1.NonCompliant, allReportingMessage},
		{"PC CP CC", "", fleetv1.Pending, "Policies awaiting pending dependencies: PC, CP"},
		{"CC off gone", "", fleetv1.Compliant, "Disabled policies: off; Deleted policies: gone"},
		{"off", "", "", "Disabled policies: off"},
		{"gone ?? NN off PP", "", "", "Policies awaiting pending dependencies: PP; Disabled policies: off; " +
			"No status provided while awaiting policy status: ??; Deleted policies: gone"},
		{"CN", "CN", fleetv1.Compliant, allReportingMessage + "; One or more policies were excluded. For details, see status.exclusions."},
	} {
		set := v1beta1.PolicySetSpec{Policies: strings.Fields(c.members)}
		if c.excludedOnB != "" {
			set.Exclusions = []v1beta1.Exclusion{{PolicyName: c.excludedOnB, ClusterNames: []string{"b"}}}
		}
		index := NewBindingIndex(parseBindings("plain:a:s plain:b:s"), map[string]v1beta1.PolicySetSpec{"s": set})
		actual, err := index.BuildSetStatus(objects.Key{Namespace: "ns", Name: "s"}, readState)
		if err != nil || actual.Compliant != c.state || actual.StatusMessage != c.message {
			t.Errorf("%q: actual %+v, %v; expected %q, %q", c.members, actual, err, c.state, c.message)
		}
	}
}
