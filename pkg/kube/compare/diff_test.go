package compare

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pmezard/go-difflib/difflib"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestDiff(t *testing.T) {
	live := parseObject(t, `data: {a: old}, metadata: {uid: u, generation: 1, managedFields: [x]}`)
	updated := parseObject(t, `data: {a: new}, metadata: {uid: u, generation: 2, annotations: {}}`)

	const hunk = "@@ -1,5 +1,5 @@\n data:\n-  a: old\n+  a: new\n metadata:\n   uid: u\n \n"
	for namespace, id := range map[string]string{"shop": "shop/web", "": "web"} {
		actual, expected := Diff(namespace, "web", live, updated), "--- "+id+" : existing\n+++ "+id+" : updated\n"+hunk
		if actual != expected {
			t.Errorf("got\n%sexpected\n%s", actual, expected)
		}
	}
	if actual := Diff("", "web", live, live); actual != "" {
		t.Errorf("equal objects have the diff %q", actual)
	}
	if actual := Diff("", "web", live, map[string]any{"a": "\x7f\u0080"}); !strings.Contains(actual, `+a: "\x7F\x80"`) {
		t.Errorf("diff with control characters is %q", actual)
	}
}

func TestObjectsPrintAsKubectlPrintsThem(t *testing.T) {
	content := parseObject(t, `a10: "yes", a9: "1", B: 0.5, c: "x\ny\n", d: [{}, [], null, 10737418240],
		e: "2020-01-01T00:00:00Z", f: "<é>"`)
	content["g"] = strings.Repeat("long text ", 30)

	expected, err := yaml.Marshal(content)
	if err != nil {
		t.Fatal(err)
	}
	if lines, err := encodeYAMLLines(content); err != nil || strings.Join(lines, "") != string(expected)+"\n" {
		t.Errorf("got\n%s\nexpected\n%s\nerror %v", lines, expected, err)
	}
}

// drawEditedLines generates a text of n lines and an edited copy.
func drawEditedLines(t *rapid.T, n int) (a, b []string) {
	distinctCount := rapid.SampledFrom([]int{3, 50, n}).Draw(t, "variety")
	for i := range n {
		a = append(a, fmt.Sprintln(i%distinctCount))
	}
	b = slices.Clone(a)
	for range rapid.IntRange(0, 5).Draw(t, "edits") {
		index := rapid.IntRange(0, len(b)-1).Draw(t, "at")
		b = slices.Replace(b, index, index+rapid.IntRange(0, 1).Draw(t, "removed"),
			rapid.SliceOfN(rapid.SampledFrom(a), 0, 3).Draw(t, "added")...)
	}

	return a, b
}

func TestSmallDiffsMatchDifflib(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := drawEditedLines(t, 40)
		expected, err := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: a, B: b, Context: diffContext})
		if actual := formatUnifiedDiff(a, b); err != nil || actual != expected {
			t.Fatalf("got\n%sexpected\n%serror %v", actual, expected, err)
		}
	})
}

func TestLargeDiffsTransformSourceIntoTarget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := drawEditedLines(t, maxFullDiffLines+1)
		for _, c := range slices.Backward(computeChanges(a, b)) {
			a = slices.Replace(a, c.a1, c.a2, b[c.b1:c.b2]...)
		}
		if !slices.Equal(a, b) {
			t.Fatalf("applying the changes to a does not produce b")
		}
	})
}

func TestLargeDiffsShowOnlyChanges(t *testing.T) {
	live, updated := newLargeRoleBinding(2000), newLargeRoleBinding(2000)
	updated["subjects"] = slices.Delete(updated["subjects"].([]any), 1500, 1501)[1:]

	diff := Diff("", "big", live, updated)
	if removed, hunks := strings.Count(diff, "\n-"), strings.Count(diff, "\n@@"); removed != 6 || hunks != 2 {
		t.Errorf("%d lines removed in %d hunks:\n%s", removed, hunks, diff)
	}
}
