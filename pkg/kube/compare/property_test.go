package compare

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
)

// TestMain fixes the seed; -rapid.seed and -rapid.checks on the command line take precedence.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// The key and value sets are small, so that the desired and live objects often overlap.
var (
	keyGenerator    = rapid.SampledFrom([]string{"name", "port", "protocol", "q", "ports", "sizes", "args"})
	scalarGenerator = rapid.SampledFrom([]any{"a", "b", "TCP", int64(1), 1.0, int64(2), "1Gi", "1024Mi", true, false, "", nil})
	modeGenerator   = rapid.SampledFrom([]Mode{mustHave, mustOnlyHave})
)

func drawMap(t *rapid.T, depth int) map[string]any {
	fields := map[string]any{}
	for range rapid.IntRange(0, 3).Draw(t, "fields") {
		fields[keyGenerator.Draw(t, "key")] = drawValue(t, depth)
	}

	return fields
}

func drawList(t *rapid.T, depth, length int) []any {
	list := make([]any, rapid.IntRange(0, length).Draw(t, "items"))
	for i := range list {
		if rapid.Bool().Draw(t, "of maps") {
			list[i] = drawMap(t, depth)
		} else {
			list[i] = drawValue(t, depth)
		}
	}

	return list
}

func drawValue(t *rapid.T, depth int) any {
	switch valueKind := rapid.IntRange(0, 3).Draw(t, "shape"); {
	case depth == 0 || valueKind < 2:
		return scalarGenerator.Draw(t, "scalar")
	case valueKind == 2:
		return drawMap(t, depth-1)
	default:
		return drawList(t, depth-1, 3)
	}
}

func drawObject(t *rapid.T) map[string]any {
	spec := drawMap(t, 2)
	spec["ports"] = drawList(t, 1, 2*minIndexedLength)

	return map[string]any{"spec": spec}
}

// checkProperty checks property on random definitions and live objects, with and without a schema.
func checkProperty(t *testing.T, property func(t *rapid.T, desired, live map[string]any, s *Schema)) {
	schemas := rapid.SampledFrom([]*Schema{nil, getSchema(t, "Gadget"), getSchema(t, "Service")})
	rapid.Check(t, func(t *rapid.T) { property(t, drawObject(t), drawObject(t), schemas.Draw(t, "schema")) })
}

func applyDefinition(t testReporter, d *Definition, live map[string]any, s *Schema) map[string]any {
	if candidate := mustCompare(t, d, live, s).Candidate; candidate != nil {
		return candidate
	}

	return live
}

func TestMergeIsIdempotent(t *testing.T) {
	checkProperty(t, func(t *rapid.T, desired, live map[string]any, s *Schema) {
		d := Compile(desired, modeGenerator.Draw(t, "mode"), mustHave)
		if secondResult := mustCompare(t, d, applyDefinition(t, d, live, s), s); secondResult.Candidate != nil {
			t.Fatalf("still differs: %v", secondResult.Differences)
		}
	})
}

func TestMergedObjectSatisfiesTheDefinition(t *testing.T) {
	checkProperty(t, func(t *rapid.T, desired, live map[string]any, s *Schema) {
		d := Compile(desired, modeGenerator.Draw(t, "mode"), mustHave)
		if merged := applyDefinition(t, d, live, s); !d.Matches(merged, s) {
			t.Fatalf("%v does not match %v", merged, desired)
		}
	})
}

// preservesLive reports whether merged has, in the same order, every part of live that desired does not specify.
func preservesLive(desired, live, merged any) bool {
	switch desired := desired.(type) {
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		mergedFields, _ := merged.(map[string]any)
		for key, value := range liveFields {
			after, present := mergedFields[key]
			desiredValue, isSpecified := desired[key]
			if !present || isSpecified && !preservesLive(desiredValue, value, after) || !isSpecified && !isIdentical(value, after) {
				return false
			}
		}
	case []any:
		liveItems, _ := live.([]any)
		mergedItems, _ := merged.([]any)
		for _, item := range liveItems {
			index := slices.IndexFunc(mergedItems, func(mergedItem any) bool {
				return isIdentical(item, mergedItem) || slices.ContainsFunc(desired, func(desiredItem any) bool {
					return isMap(desiredItem) && isMap(item) && preservesLive(desiredItem, item, mergedItem)
				})
			})
			if index < 0 {
				return false
			}
			mergedItems = mergedItems[index+1:]
		}
	}

	return true
}

func TestMustHaveNeverRemovesOrReorders(t *testing.T) {
	checkProperty(t, func(t *rapid.T, desired, live map[string]any, s *Schema) {
		if merged := applyDefinition(t, Compile(desired, mustHave, mustHave), live, s); !preservesLive(desired, live, merged) {
			t.Fatalf("%v on %v produced %v", desired, live, merged)
		}
	})
}

// shuffleLists reorders every list in value whose order is not significant.
func shuffleLists(t *rapid.T, value any) any {
	switch v := value.(type) {
	case map[string]any:
		fields := maps.Clone(v)
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if key != "args" {
				fields[key] = shuffleLists(t, v[key])
			}
		}

		return fields
	case []any:
		items := append([]any{}, rapid.Permutation(v).Draw(t, "order")...)
		for i, item := range items {
			if !isList(item) {
				items[i] = shuffleLists(t, item)
			}
		}

		return items
	}

	return value
}

func TestResultIgnoresListOrder(t *testing.T) {
	checkProperty(t, func(t *rapid.T, desired, live map[string]any, s *Schema) {
		mode := modeGenerator.Draw(t, "mode")
		d, reordered := Compile(desired, mode, mode), Compile(shuffleLists(t, desired).(map[string]any), mode, mode)
		for _, live := range []map[string]any{live, applyDefinition(t, d, live, s)} {
			other := shuffleLists(t, live).(map[string]any)
			if mustCompare(t, d, live, s).NeedsUpdate != mustCompare(t, reordered, other, s).NeedsUpdate ||
				d.Matches(live, s) != reordered.Matches(other, s) {
				t.Fatalf("definition %v has different results for %v and %v", desired, live, other)
			}
		}
	})
}

func TestMergePatchProducesCandidate(t *testing.T) {
	checkProperty(t, func(t *rapid.T, desired, live map[string]any, s *Schema) {
		live["metadata"] = map[string]any{"resourceVersion": "1"}
		candidate := applyDefinition(t, Compile(desired, modeGenerator.Draw(t, "mode"), mustHave), live, s)
		if patchContainsNull(live, candidate) {
			return
		}

		patch, err := MergePatch(live, candidate)
		if err != nil {
			t.Fatal(err)
		}
		original, _ := json.Marshal(live)
		patched, err := jsonpatch.MergePatch(original, patch)
		if err != nil {
			t.Fatal(err)
		}
		var actual map[string]any
		if err := kjson.Unmarshal(patched, &actual); err != nil || !isIdentical(actual, candidate) {
			t.Fatalf("%s produced %s, expected %v", patch, patched, candidate)
		}
	})
}

func FuzzCompare(f *testing.F) {
	kinds := []string{"Widget", "Gadget", "Pod", "Service", "Secret", "Namespace", "ClusterRole"}
	schemas := make([]*Schema, len(kinds))
	for i, kind := range kinds {
		schemas[i] = getSchema(f, kind)
	}
	for kind, seedInputs := range [][2]string{
		{`{"spec":{"l":[{"a":1},{"a":1,"b":null},[1]]},"status":{"a":0}}`, `{"spec":{"l":[{"a":1,"b":2},{"name":"c"}]},"status":{}}`},
		{`{"spec":{"limits":{"a":"1e3"},"ports":[{"port":1.0}]}}`, `{"spec":{"limits":{"a":"1k"},"ports":[{"port":1,"protocol":"UDP"}]}}`},
		{`{"spec":{"initContainers":[{"name":"a","args":["b",""]}]}}`, `{"spec":{"initContainers":[{"name":"a","args":["c"]}]}}`},
		{`{"spec":{"ports":[{"name":"a","port":2}]}}`, `{"spec":{"ports":[{"name":"a","port":1}]}}`},
		{`{"stringData":{"a":"b"},"data":{"c":"ZA=="}}`, `{"data":{"a":"Yg=="}}`},
		{`{"metadata":{"labels":{"a":"b"},"annotations":{}}}`, `{"metadata":{"annotations":{"a":"b"}}}`},
		{`{"aggregationRule":{"a":[]},"rules":[]}`, `{"rules":[{"verbs":["get"]}]}`},
	} {
		f.Add(seedInputs[0], seedInputs[1], uint8(kind), false)
		f.Add(seedInputs[0], seedInputs[1], uint8(kind), true)
	}

	f.Fuzz(func(t *testing.T, desiredJSON, liveJSON string, kind uint8, exact bool) {
		var desired, live map[string]any
		if kjson.Unmarshal([]byte(desiredJSON), &desired) != nil || kjson.Unmarshal([]byte(liveJSON), &live) != nil || live == nil {
			return
		}
		mode, s := mustHave, schemas[int(kind)%len(kinds)]
		if exact {
			mode = mustOnlyHave
		}
		d := Compile(withKind(kinds[int(kind)%len(kinds)], desired), mode, mode)
		d.Matches(live, s)
		if _, err := d.Compare(live, s); err != nil {
			return
		}

		merged := applyDefinition(t, d, live, s)
		if !d.Matches(merged, s) {
			t.Fatalf("%v does not match", merged)
		}
		// Only a Secret's malformed data, once merged, can make this an error.
		if secondResult, err := d.Compare(merged, s); secondResult.Candidate != nil || err != nil && !d.viaStringData {
			t.Fatalf("%v still differs: %v, error %v", merged, secondResult.Differences, err)
		}
		if HasChanged(live, merged) != (len(ListDifferences(live, merged, s)) > 0) {
			t.Fatalf("HasChanged and ListDifferences disagree on %v", merged)
		}
		if Diff("", "a", live, merged) == encodingFailureMessage {
			t.Fatalf("%v cannot be printed", merged)
		}
	})
}
