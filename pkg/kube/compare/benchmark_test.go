package compare

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func newLargeList(kind, field string, n int, item func(i int) any) map[string]any {
	items := make([]any, n)
	for i := range items {
		items[i] = item(i)
	}

	return withKind(kind, map[string]any{"metadata": map[string]any{"resourceVersion": "1"}, field: items})
}

func newLargeRoleBinding(n int) map[string]any {
	return newLargeList("RoleBinding", "subjects", n, func(i int) any {
		return map[string]any{"kind": "ServiceAccount", "name": fmt.Sprint("account-", i), "namespace": "shop"}
	})
}

func newLargeRole(n int) map[string]any {
	return newLargeList("Role", "rules", n, func(i int) any {
		return map[string]any{"apiGroups": []any{""}, "resources": []any{fmt.Sprint("things-", i)}, "verbs": []any{"get", "list"}}
	})
}

func newIdenticalItems(n int) map[string]any {
	return newLargeList("Widget", "items", n, func(int) any { return map[string]any{"name": "same"} })
}

// newLargeConfigMap returns a ConfigMap of about 1 MB, in which each line whose index is a multiple of interval ends in "true".
func newLargeConfigMap(interval int) map[string]any {
	var text strings.Builder
	for i := range 25000 {
		fmt.Fprintf(&text, "setting.number.%06d=some-value-%t\n", i, i%interval == 0)
	}

	return withKind("ConfigMap", map[string]any{"metadata": map[string]any{"resourceVersion": "1"},
		"data": map[string]any{"a": text.String()}})
}

func reverseField(object map[string]any, field string) map[string]any {
	slices.Reverse(object[field].([]any))

	return object
}

func BenchmarkCompare(b *testing.B) {
	for _, c := range []struct {
		name          string
		mode          Mode
		desired, live map[string]any
	}{
		{"subjects in order", mustHave, newLargeRoleBinding(2000), newLargeRoleBinding(2000)},
		{"subjects reversed, one missing", mustHave, newLargeRoleBinding(2000), reverseField(newLargeRoleBinding(1999), "subjects")},
		{"rules reversed", mustOnlyHave, newLargeRole(2000), reverseField(newLargeRole(2000), "rules")},
		{"rules reversed, half missing", mustOnlyHave, newLargeRole(2000), reverseField(newLargeRole(1000), "rules")},
		{"identical items, half missing", mustHave, newIdenticalItems(2000), newIdenticalItems(1000)},
		{"1 MB ConfigMap", mustHave, newLargeConfigMap(2), newLargeConfigMap(2)},
	} {
		b.Run(c.name, func(b *testing.B) {
			d, s := Compile(c.desired, c.mode, c.mode), getSchema(b, c.desired["kind"].(string))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := d.Compare(c.live, s); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkMatches(b *testing.B) {
	d := Compile(parseObject(b, `metadata: {labels: {a: b}}, spec: {hostNetwork: false, containers: [{image: b}]}`), mustHave, mustHave)
	live, s := parseObject(b, `metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}, {name: b, image: b}]}`),
		getSchema(b, "Pod")
	b.ReportAllocs()
	for b.Loop() {
		if !d.Matches(live, s) {
			b.Fatal("no match")
		}
	}
}

func BenchmarkDiff(b *testing.B) {
	for name, inputs := range map[string][2]map[string]any{
		"1 MB ConfigMap, every other line": {newLargeConfigMap(1), newLargeConfigMap(2)},
		"nested 4,000 deep":                {{"spec": newNestedMap(4000, "a")}, {"spec": newNestedMap(4000, "a"), "b": "c"}},
		"subjects reversed":                {newLargeRoleBinding(2000), reverseField(newLargeRoleBinding(2000), "subjects")},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Diff("shop", "big", inputs[0], inputs[1])
			}
		})
	}
}

func BenchmarkListDifferencesOfIdenticalItems(b *testing.B) {
	live, updated := newIdenticalItems(80000), newIdenticalItems(80001)
	for b.Loop() {
		ListDifferences(live, updated, nil)
	}
}

func BenchmarkMergePatch(b *testing.B) {
	live, candidate := newLargeRoleBinding(1999), newLargeRoleBinding(2000)
	for b.Loop() {
		if _, err := MergePatch(live, candidate); err != nil {
			b.Fatal(err)
		}
	}
}
