package compare

import (
	"fmt"
	"slices"
	"testing"
)

func compareSampleDeployment(t *testing.T) []Difference {
	desired := parseObject(t, `metadata: {labels: {a.b/c: d}}, spec: {paused: false, template: {spec: {containers: [
		{name: app, image: new, args: [""], ports: [{containerPort: 80, name: web}]}]}}}`)
	live := parseObject(t, `spec: {template: {spec: {containers: [
		{name: proxy}, {name: app, image: old, args: [a], ports: [{containerPort: 80, protocol: TCP}]}]}}}`)

	return mustCompare(t, Compile(desired, mustHave, mustHave), live, getSchema(t, "Deployment")).Differences
}

func TestDifferencesNameTheirFields(t *testing.T) {
	var actual []string
	for _, d := range compareSampleDeployment(t) {
		actual = append(actual, fmt.Sprintln(d.Path, d.Path.StringWithIndexes(), d.Desired, d.Live, d.Absent, d.AddsZero()))
	}

	const containers = "spec.template.spec.containers"
	expected := []string{
		`metadata.labels["a.b/c"] metadata.labels["a.b/c"] d <nil> true false` + "\n",
		"spec.paused spec.paused false <nil> true true\n",
		containers + "[name=app].args[1] " + containers + "[1].args[1]  <nil> true false\n",
		containers + "[name=app].image " + containers + "[1].image new old false false\n",
		containers + "[name=app].ports[containerPort=80,protocol=TCP].name " + containers + "[1].ports[0].name web <nil> true false\n",
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("got\n%sexpected\n%s", actual, expected)
	}
}

func TestIsOwnedIn(t *testing.T) {
	buildContainerFields := func(name, fields string) string {
		return `{"f:spec":{"f:template":{"f:spec":{"f:containers":{"k:{\"name\":\"` + name + `\"}":{".":{},` + fields + `}}}}}}`
	}
	differences := compareSampleDeployment(t)

	for fields, expected := range map[string][]int{
		`{"f:metadata":{"f:labels":{"f:a.b/c":{}}}}`:                                                             {0},
		`{"f:metadata":{"f:labels":{"f:other":{}}}}`:                                                             nil,
		buildContainerFields("app", `"f:args":{}`):                                                               {2},
		buildContainerFields("app", `"f:args":{"v:\"\"":{}}`):                                                    {2},
		buildContainerFields("app", `"f:image":{}`):                                                              {3},
		buildContainerFields("proxy", `"f:image":{}`):                                                            nil,
		buildContainerFields("app", `"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{"f:name":{}}}`): {4},
		`{}`:       nil,
		`not JSON`: nil,
	} {
		var actual []int
		for i, d := range differences {
			if d.Path.CountOwnedSteps(fields) > 0 {
				actual = append(actual, i)
			}
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s owns differences %v, expected %v", fields, actual, expected)
		}
	}
}

func TestDifferenceListIsTruncatedButMergeIsComplete(t *testing.T) {
	spec := map[string]any{"z": "certain"}
	for i := range 2 * MaxDifferences {
		spec[fmt.Sprint("a", i)] = false
	}
	result := mustCompare(t, Compile(map[string]any{"spec": spec}, mustHave, mustHave), parseObject(t, `spec: {}`), nil)
	if len(result.Differences) != MaxDifferences || !result.Definite || !isIdentical(result.Candidate["spec"], spec) {
		t.Errorf("%d differences, Definite is %v", len(result.Differences), result.Definite)
	}
}

func TestHasChangedAndListDifferences(t *testing.T) {
	for _, c := range []struct{ live, response, paths string }{
		{`metadata: {generation: 1, managedFields: [a]}`, `metadata: {generation: 2, annotations: {}}`, `[]`},
		{`metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: a}}`, `metadata: {}`, `[]`},
		{`a: 1`, `a: 1, status: {b: 1}`, `[]`},
		{`status: {}`, `status: {b: 0}`, `[status.b]`},
		{`l: [a, b]`, `l: [b, a]`, `[l]`},
		{`spec: {}`, `spec: {a: [], b: null}`, `[spec.a spec.b]`},
		{`l: [{name: a, b: 1}, {name: c}], d: 1`, `l: [{name: a, b: 2}]`, `[l[name=a].b l[name=c] d]`},
	} {
		live, response := parseObject(t, c.live), parseObject(t, c.response)

		var paths []string
		for _, d := range ListDifferences(live, response, nil) {
			paths = append(paths, d.Path.String())
		}
		if fmt.Sprint(paths) != c.paths || HasChanged(live, response) != (paths != nil) {
			t.Errorf("%s to %s: paths are %v, HasChanged is %v", c.live, c.response, paths, HasChanged(live, response))
		}
		if !isIdentical(live, parseObject(t, c.live)) {
			t.Errorf("%s was modified", c.live)
		}
	}
}

func TestMergePatch(t *testing.T) {
	live := parseObject(t, `metadata: {name: a, resourceVersion: "7", labels: {a: b}}, kept: 1, gone: 1,
		spec: {a: 1, l: [{id: 9007199254740993}]}`)
	candidate := parseObject(t, `metadata: {name: a, resourceVersion: "7", labels: {}}, kept: 1,
		spec: {a: 1, l: [{id: 9007199254740993}, b]}`)

	const expected = `{"gone":null,"metadata":{"labels":{"a":null},"resourceVersion":"7"},"spec":{"l":[{"id":9007199254740993},"b"]}}`
	if patch, err := MergePatch(live, candidate); err != nil || string(patch) != expected {
		t.Errorf("patch is %s, error is %v", patch, err)
	}
	if _, err := MergePatch(parseObject(t, `a: 1`), candidate); err == nil {
		t.Error("expected an error for a live object without a resourceVersion")
	}
}
