package compare

import (
	"slices"
	"strings"
	"testing"
)

func newNestedMap(depth int, leaf any) any {
	for range depth {
		leaf = map[string]any{"a": leaf}
	}

	return leaf
}

func TestCostlyDiffsAreAbbreviated(t *testing.T) {
	deepMap, longList := newNestedMap(4000, "x"), slices.Repeat([]any{int64(0)}, 100000)
	multiWordMap := newNestedMap(50, strings.Repeat("a ", 200000))
	for name, c := range map[string]struct {
		live, updated any
		expected      string
	}{
		"next to a deep value": {map[string]any{"a": deepMap}, map[string]any{"a": deepMap, "b": "c"}, "\n+  b: c\n"},
		"next to folded text":  {map[string]any{"a": multiWordMap}, map[string]any{"a": multiWordMap, "b": "c"}, "\n+  b: c\n"},
		"deep value removed":   {deepMap, "b", "\n+spec: b\n"},
		"inside a deep value":  {deepMap, newNestedMap(4000, "y"), ""},
		"item appended":        {longList, append(slices.Clone(longList), "b"), "\n - <100000 unchanged items>\n+- b\n"},
		"item changed":         {longList, slices.Replace(slices.Clone(longList), 5, 6, "b"), "\n-- 0\n+- b\n - <99994 unchanged items>\n"},
		"long list removed":    {longList, "b", "\n+spec: b\n"},
	} {
		live := map[string]any{"spec": c.live}
		diff := Diff("", "a", live, map[string]any{"spec": c.updated})
		if !strings.HasPrefix(diff, abbreviationMessage) || !strings.Contains(diff, c.expected) || len(diff) > maxDiffCost {
			t.Errorf("%s: the diff has %d bytes:\n%.1000s", name, len(diff), diff)
		}
		if Diff("", "a", live, live) != "" {
			t.Errorf("%s: equal objects have a diff", name)
		}
	}
}

func TestMergeDepthIsLimited(t *testing.T) {
	for depth, expectsError := range map[int]bool{maxMergeDepth - 1: false, maxMergeDepth: true} {
		d := Compile(map[string]any{"spec": newNestedMap(depth, "x")}, mustHave, mustHave)
		if _, err := d.Compare(map[string]any{"spec": newNestedMap(depth, "y")}, nil); (err != nil) != expectsError {
			t.Errorf("depth %d: error is %v", depth, err)
		}
		if result, err := d.Compare(d.Content(), nil); err != nil || result.NeedsUpdate {
			t.Errorf("depth %d: an equal object differs, error is %v", depth, err)
		}
	}
}
