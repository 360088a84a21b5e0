package remediate

import (
	"testing"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func newConfigMap(data map[string]any) map[string]any {
	content := map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}}
	if data != nil {
		content["data"] = data
	}
	return content
}

func newDefinition(data map[string]any) *compare.Definition {
	return compare.Compile(newConfigMap(data), compare.MustHave, compare.MustHave)
}

func TestFindConflictingField(t *testing.T) {
	newClaim := func(key, value string) *claim {
		return &claim{apiVersion: "v1", definition: newDefinition(map[string]any{key: value})}
	}
	requiresNew, requiresOld, forbids := newClaim("key", "new"), newClaim("key", "old"), &claim{mustNotHave: true}
	otherVersion := newClaim("key", "old")
	otherVersion.apiVersion = "v2"
	finding := &evaluate.Finding{
		Live:     newObject(t, newConfigMap(map[string]any{"key": "old"})),
		Proposed: objects.NewDelta(nil, newObject(t, newConfigMap(map[string]any{"key": "new"}))),
	}
	for name, test := range map[string]struct {
		own, other       *claim
		action           evaluate.Action
		expectedField    string
		expectedConflict bool
	}{
		"different values":                {requiresNew, requiresOld, evaluate.Patch, "data.key", true},
		"same value":                      {requiresNew, newClaim("key", "new"), evaluate.Patch, "", false},
		"different fields":                {requiresNew, newClaim("other", "x"), evaluate.Patch, "", false},
		"different API versions":          {requiresNew, otherVersion, evaluate.Patch, "", false},
		"create of a forbidden object":    {requiresNew, forbids, evaluate.Create, "", true},
		"patch of a forbidden object":     {requiresNew, forbids, evaluate.Patch, "", false},
		"delete of a required object":     {forbids, requiresOld, evaluate.Delete, "", true},
		"delete that both claims require": {forbids, forbids, evaluate.Delete, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			field, conflicts := findConflictingField(test.own, test.other, finding, test.action)
			if field != test.expectedField || conflicts != test.expectedConflict {
				t.Errorf("field %q and conflict %t, expected %q and %t", field, conflicts, test.expectedField, test.expectedConflict)
			}
		})
	}
}

// countingTarget is a claimTarget that counts the calls to Invalidate.
type countingTarget struct{ invalidationCount int }

func (c *countingTarget) Invalidate()                         { c.invalidationCount++ }
func (c *countingTarget) IsOutdated(*compare.Definition) bool { return false }

func TestClaimIndexInvalidatesAffectedTargets(t *testing.T) {
	for name, test := range map[string]struct {
		// change runs after blocked has been blocked by blocker, on the field "a".
		change func(index *claimIndex, blocker, blocked *claim)
		// expectedCounts are the invalidations that change causes, of blocker and of blocked.
		expectedCounts [2]int
		expectedField  string
	}{
		"same conflict":   {func(i *claimIndex, blocker, blocked *claim) { i.setBlocker(blocked, blocker, "a") }, [2]int{0, 0}, "a"},
		"different field": {func(i *claimIndex, blocker, blocked *claim) { i.setBlocker(blocked, blocker, "b") }, [2]int{1, 0}, "b"},
		"conflict ends":   {func(i *claimIndex, _, blocked *claim) { i.setBlocker(blocked, nil, "") }, [2]int{1, 0}, ""},
		"blocked removed": {func(i *claimIndex, _, blocked *claim) { i.removeClaim(blocked) }, [2]int{1, 0}, ""},
		"blocker removed": {func(i *claimIndex, blocker, _ *claim) { i.removeClaim(blocker) }, [2]int{0, 1}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			var index claimIndex
			var blockerTarget, blockedTarget countingTarget
			blocker, blocked := &claim{target: &blockerTarget}, &claim{target: &blockedTarget}
			index.addClaim(blocker)
			index.addClaim(blocked)
			index.setBlocker(blocked, blocker, "a")
			blockerTarget.invalidationCount = 0

			test.change(&index, blocker, blocked)

			counts := [2]int{blockerTarget.invalidationCount, blockedTarget.invalidationCount}
			owner, _ := index.findBlockedOwner(blocker)
			if counts != test.expectedCounts || owner.Field != test.expectedField {
				t.Errorf("invalidations %v and field %q, expected %v and %q", counts, owner.Field, test.expectedCounts, test.expectedField)
			}
		})
	}
}
