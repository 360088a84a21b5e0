package propagation

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/api/fleet/v1beta1"
)

// testSets holds PolicySets that list the policy p, except for "others".
var testSets = map[string]v1beta1.PolicySetSpec{
	"whole":     {Policies: []string{"p", "q"}, Exclusions: []v1beta1.Exclusion{{PolicyName: "q", ClusterNames: []string{"a"}}}},
	"without-b": {Policies: []string{"p"}, Exclusions: []v1beta1.Exclusion{{PolicyName: "p", ClusterNames: []string{"b"}}}},
	"others":    {Policies: []string{"q"}},
}

// parseBindings parses fields of the form type:clusters[:set], such as "plain:abcd RE:ab:without-b".
// In type, R means restricted and E means enforce. Each letter of clusters is a cluster name.
func parseBindings(text string) (bindingList []*Binding) {
	for i, field := range strings.Fields(text) {
		parts := strings.Split(field, ":")
		b := &Binding{
			PlacementBinding: fmt.Sprint("b", i),
			Subjects:         []fleetv1.Subject{{Kind: "Policy", Name: "p"}},
			Restricted:       strings.Contains(parts[0], "R"), Clusters: strings.Split(parts[1], ""),
		}
		if strings.Contains(parts[0], "E") {
			b.Override = "enforce"
		}
		if len(parts) > 2 {
			b.Subjects = []fleetv1.Subject{{Kind: "PolicySet", Name: parts[2]}}
		}
		bindingList = append(bindingList, b)
	}
	return bindingList
}

func mustComputeTargets(t rapid.TB, action fleetv1.RemediationAction, bindingList []*Binding) ([]BindingPath, Targets) {
	t.Helper()
	paths := NewBindingIndex(bindingList, testSets).Paths("p")
	targets, err := ComputeTargets(action, paths)
	if err != nil {
		t.Fatal(err)
	}
	return paths, targets
}

func TestEveryCombinationOfBindingTypes(t *testing.T) {
	const none, inherited, enforced = "none", "the root's", "enforce"
	for types, outcome := range map[string]string{
		"": none, "RE": none,
		"plain":    inherited,
		"plain RE": enforced,
		"E":        enforced, "E RE": enforced, "plain E": enforced, "plain E RE": enforced,
	} {
		for _, action := range []fleetv1.RemediationAction{"", "inform", "Inform", "Enforce"} {
			expected := Targets{"a": action}
			if outcome == none {
				expected = Targets{}
			} else if outcome == enforced && action != "Enforce" {
				expected["a"] = "enforce"
			}
			for _, extra := range []string{"", " R"} {
				for _, suffix := range []string{":a ", ":a:whole "} {
					text := ""
					for kind := range strings.FieldsSeq(types + extra) {
						text += kind + suffix
					}
					if _, actual := mustComputeTargets(t, action, parseBindings(text)); !maps.Equal(actual, expected) {
						t.Errorf("root %q with %s: actual %v, expected %v", action, text, actual, expected)
					}
				}
			}
		}
	}
}

func TestSelectiveEnforcement(t *testing.T) {
	for _, c := range []struct{ bindings, enforce, inform string }{
		{"plain:abcd E:ab", "ab", "cd"},
		{"plain:abcd E:abef", "abef", "cd"},
		{"plain:abcd RE:abef", "ab", "cd"},
		{"plain:abcd plain:ef RE:abef", "abef", "cd"},
		{"plain:abcd RE:ef", "", "abcd"},
		{"plain:abcd E:e RE:af", "ae", "bcd"},
		{"plain:abcd RE:ab:without-b", "a", "bcd"},
		{"RE:ab", "", ""},
		{"plain:ab:without-b RE:ab", "a", ""},
		{"plain:a E:ab:others E:ab:missing", "", "a"},
	} {
		_, targets := mustComputeTargets(t, "inform", parseBindings(c.bindings))
		actual := map[fleetv1.RemediationAction]string{}
		for _, cluster := range slices.Sorted(maps.Keys(targets)) {
			actual[targets[cluster]] += cluster
		}
		if actual["enforce"] != c.enforce || actual["inform"] != c.inform || len(targets) != len(c.enforce+c.inform) {
			t.Errorf("%s: actual %v, expected enforce on %q and inform on %q", c.bindings, actual, c.enforce, c.inform)
		}
	}
}

func TestOverrideCaseIsPreserved(t *testing.T) {
	bindingList := parseBindings("E:a")
	bindingList[0].Override = "Enforce"
	if _, actual := mustComputeTargets(t, "inform", bindingList); actual["a"] != "Enforce" {
		t.Errorf("actual %v, expected Enforce on a", actual)
	}
}

func TestComputeTargetsFailsOnPlacementError(t *testing.T) {
	bindingList := parseBindings("plain:a RE:")
	bindingList[1].PlacementErr = errors.New("forbidden")
	if targets, err := ComputeTargets("inform", NewBindingIndex(bindingList, nil).Paths("p")); !errors.Is(err, bindingList[1].PlacementErr) {
		t.Errorf("actual %v, %v; expected the placement error", targets, err)
	}
}

func TestTargetsAndStatusAreIndependentOfBindingOrder(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	subject := rapid.SampledFrom([]fleetv1.Subject{
		{Kind: "Policy", Name: "p"}, {Kind: "Policy", Name: "q"},
		{Kind: "PolicySet", Name: "whole"}, {Kind: "PolicySet", Name: "without-b"}, {Kind: "PolicySet", Name: "others"},
	})
	binding := rapid.Custom(func(t *rapid.T) *Binding {
		return &Binding{
			Subjects:   rapid.SliceOfN(subject, 1, 3).Draw(t, "subjects"),
			Override:   rapid.SampledFrom([]fleetv1.RemediationAction{"", "enforce", "Enforce"}).Draw(t, "override"),
			Restricted: rapid.Bool().Draw(t, "restricted"),
			Clusters:   sortUnique(rapid.SliceOf(rapid.SampledFrom([]string{"a", "b", "c", "d"})).Draw(t, "clusters")),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		action := rapid.SampledFrom([]fleetv1.RemediationAction{"", "inform", "Inform", "Enforce"}).Draw(t, "action")
		bindingList := rapid.SliceOfN(binding, 2, 8).Draw(t, "bindings")
		for i, b := range bindingList {
			b.PlacementBinding = fmt.Sprint("b", i)
		}
		paths, targets := mustComputeTargets(t, action, bindingList)
		otherPaths, otherTargets := mustComputeTargets(t, action, rapid.Permutation(bindingList).Draw(t, "order"))
		if !maps.Equal(targets, otherTargets) {
			t.Fatalf("the replicas differ: %v and %v", targets, otherTargets)
		}
		if one, other := BuildRootStatus(paths, targets, nil), BuildRootStatus(otherPaths, otherTargets, nil); !reflect.DeepEqual(one, other) {
			t.Fatalf("the statuses differ: %+v and %+v", one, other)
		}
	})
}

func TestPartitionOverrides(t *testing.T) {
	for text, expected := range map[string]string{
		"plain:ab R:a":         "[] []",
		"E:ab RE:a RE:b":       "[b0 b2] [b1]",
		"RE:a:without-b":       "[] []",
		"RE:a:whole E:b:whole": "[b1] [b0]",
		"RE:rule":              "[] []",
	} {
		bindingList := parseBindings(text)
		for _, binding := range bindingList {
			if !strings.HasSuffix(text, "rule") {
				binding.Placement = "placement"
			}
		}
		listBindingNames := func(overrides []fleetv1.BoundPlacement) (listBindingNames []string) {
			for _, override := range overrides {
				listBindingNames = append(listBindingNames, override.PlacementBinding)
			}
			return sortUnique(listBindingNames)
		}
		matching, nonMatching := PartitionOverrides(NewBindingIndex(bindingList, testSets).Paths("p"), "b")
		if actual := fmt.Sprint(listBindingNames(matching), listBindingNames(nonMatching)); actual != expected {
			t.Errorf("%s: actual %s, expected %s", text, actual, expected)
		}
	}
}
