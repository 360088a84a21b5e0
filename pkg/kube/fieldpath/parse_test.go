package fieldpath

import (
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain sets a fixed seed. -rapid.seed and -rapid.checks on the command line override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value)
	}
	os.Exit(m.Run())
}

func TestParse(t *testing.T) {
	newSelector := func(key ...KeyField) Item { return Item{Index: AnyIndex, Key: key} }
	for text, expected := range map[string]Path{
		`spec.replicas`:            newPath("spec", "replicas"),
		`metadata.labels["a.b/c"]`: newPath("metadata", "labels", "a.b/c"),
		`data["0"]`:                newPath("data", "0"),
		`rules[2].verbs`:           newPath("rules", Item{Index: 2}, "verbs"),
		`containers[*].image`:      newPath("containers", newSelector(), "image"),
		`args[="--a=b"]`:           newPath("args", newSelector(KeyField{"", "--a=b"})),
		`args[=-v]`:                newPath("args", newSelector(KeyField{"", "-v"})),
		`ports[port=80,a.b="]"]`:   newPath("ports", newSelector(KeyField{"port", "80"}, KeyField{"a.b", "]"})),
	} {
		if actual, err := Parse(text); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("Parse(%s) = %s, %v", text, actual, err)
		}
	}
}

func TestParseRejectsInvalidText(t *testing.T) {
	for _, text := range []string{
		``, `.spec`, `spec.`, `a..b`, `a b`, `a, b`, `labels.a/b`, `a[`, `a[]`, `a[b]`, `a[-1]`, `a[1`, `a[b=]`, `a[b=c,]`,
		`a[b=c,d]`, `a[=b,c=d]`,
		`a["b]`, `a['b']`, `a[*]b`, `a[**]`, `a.*`, `a[99999999999999999999]`, "a" + strings.Repeat(".a", MaxSteps),
	} {
		if path, err := Parse(text); err == nil {
			t.Errorf("Parse(%s) = %s, expected an error", text, path)
		}
	}
}

func TestParseInvertsString(t *testing.T) {
	texts := rapid.OneOf(rapid.String(), rapid.StringOfN(rapid.RuneFrom([]rune(`a0-.*=,[]"\ /`)), 0, 4, -1))
	nonEmptyTexts := texts.Filter(func(text string) bool { return text != "" })
	steps := rapid.Custom(func(t *rapid.T) Step {
		item := &Item{Index: AnyIndex}
		switch rapid.SampledFrom([]string{"field", "index", "wildcard", "scalar", "key"}).Draw(t, "form") {
		case "field":
			return Step{Field: texts.Draw(t, "field")}
		case "index":
			item.Index = rapid.IntMin(0).Draw(t, "index")
		case "scalar":
			item.Key = []KeyField{{Value: texts.Draw(t, "value")}}
		case "key":
			for _, name := range rapid.SliceOfN(nonEmptyTexts, 1, 3).Draw(t, "names") {
				item.Key = append(item.Key, KeyField{name, texts.Draw(t, "value")})
			}
		}
		return Step{Item: item}
	})
	rapid.Check(t, func(t *rapid.T) {
		path := Path(rapid.SliceOfN(steps, 1, 6).Draw(t, "path"))
		if parsed, err := Parse(path.String()); err != nil || !reflect.DeepEqual(parsed, path) {
			t.Fatalf("Parse(%s) = %s, %v", path, parsed, err)
		}
	})
}
