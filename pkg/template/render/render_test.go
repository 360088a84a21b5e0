package render

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const password = "hunter2-Zebra"

type object = map[string]any

func newManifest(apiVersion, kind, namespace, name string, labels object, field string, content object) object {
	return object{"apiVersion": apiVersion, "kind": kind, field: content,
		"metadata": object{"name": name, "namespace": namespace, "labels": labels}}
}

func newConfigMap(name string, data object) object {
	return newManifest("v1", "ConfigMap", "ns", name, object{"name": name}, "data", data)
}

func newNode(name string, roles ...string) object {
	labels := object{}
	for _, role := range roles {
		labels[rolePrefix+role] = ""
	}
	return newManifest("v1", "Node", "", name, labels, "spec", nil)
}

func newClusterReader(extra ...object) objects.Reader {
	var clusterObjects []*objects.Object
	for _, content := range append(extra,
		newConfigMap("cm", object{"k": "v", "lines": "one\ntwo"}),
		newConfigMap("empty", nil),
		newManifest("v1", "Secret", "ns", "login", nil, "data", object{"pw": encodeBase64(password)}),
		newManifest(claimVersion, "ClusterClaim", "", "env", nil, "spec", object{"value": "prod"}),
		newNode("a", "infra"), newNode("b", "infra", "worker"), newNode("c", "infra", "storage"),
	) {
		o, err := objects.FromContent(content)
		if err != nil {
			panic(err)
		}
		clusterObjects = append(clusterObjects, o)
	}
	newResource := func(apiVersion, kind string, namespaced bool) objects.Resource {
		return objects.Resource{GroupVersionKind: schema.FromAPIVersionAndKind(apiVersion, kind), Plural: strings.ToLower(kind) + "s",
			Namespaced: namespaced}
	}
	return objects.NewSnapshot([]objects.Resource{newResource("v1", "ConfigMap", true), newResource("v1", "Secret", true),
		newResource("v1", "Node", false), newResource(claimVersion, "ClusterClaim", false)}, clusterObjects)
}

// renderSource compiles and renders src, which is raw text or an object definition.
func renderSource(src any, o Options, r objects.Reader, target Target) (Output, error) {
	var t *Template
	var err error
	engine := NewEngine([]string{"sha1sum"})
	if text, raw := src.(string); raw {
		t, err = engine.CompileRaw(text, o)
	} else {
		t, err = engine.CompileObject(src.(object), o)
	}
	if err != nil {
		return Output{}, err
	}
	return t.Render(context.Background(), r, target)
}

func renderWithDefaults(src any) (Output, error) {
	return renderSource(src, Options{}, newClusterReader(), Target{})
}

func encodeJSON(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err.Error()
	}
	return strings.TrimSpace(out.String())
}

func TestFunctions(t *testing.T) {
	for _, c := range [][2]string{
		{`(lookup "v1" "ConfigMap" "ns" "cm").data.k`, "v"},
		{`(lookup "v1" "ConfigMap" "" "cm").data.k`, "v"},
		{`(lookup "v1" "Node" "ignored" "a").kind`, "Node"},
		{`lookup "v1" "ConfigMap" "ns" "none"`, "map[]"},
		{`(lookup "v1" "ConfigMap" "ns" "none").data.k`, "<no value>"},
		{`len (lookup "v1" "ConfigMap" "" "").items`, "2"},
		{`len (lookup "v1" "ConfigMap" "ns" "" "name" "name!=cm").items`, "1"},
		{`len (lookup "v1" "ConfigMap" "ns" "" "" "name=cm").items`, "2"},
		{`lookup "v1" "ConfigMap" "other" ""`, "map[items:[]]"},
		{`$_ := unset (lookup "v1" "ConfigMap" "ns" "cm").data "k" }}{{ fromConfigMap "ns" "cm" "k"`, "v"},
		{`fromConfigMap "ns" "cm" "none"`, ""},
		{`fromSecret "ns" "login" "pw"`, encodeBase64(password)},
		{`fromClusterClaim "env"`, "prod"},
		{`lookupClusterClaim "env"`, "prod"},
		{`lookupClusterClaim "none"`, ""},
		{`range (getNodesWithExactRoles "infra").items }}{{ .metadata.name }}{{ end`, "ab"},
		{`hasNodesWithExactRoles "infra" "storage"`, "true"},
		{`hasNodesWithExactRoles "storage"`, "false"},
		{`"a" | base64enc | b64dec | b64enc | base64dec`, "a"},
		{`base64dec "!"`, "illegal base64 data at input byte 0"},
		{`indent 2 " a\nb\n"`, "a\n  b"},
		{`nindent 1 "a"`, "\n a"},
		{`list (toInt "010") (toInt "1.9") (toInt "x") (atoi "010") (atoi "x")`, "[8 1 0 10 0]"},
		{`list (toBool "yes") (toBool "T")`, "[false true]"},
		{`toYaml (dict "a" (list 1 "yes"))`, "a:\n  - 1\n  - \"yes\""},
		{`(fromYAML "a: &x [1]\nb: *x").b | toYAML`, "- 1"},
		{`"[\"<\"]" | mustFromJSON | mustToRawJSON | fromJSON | toRawJSON`, `["<"]`},
		{`list (toJSON "<") (mustToJSON 1)`, `["\u003c" 1]`},
		{`$d := dict "c" 3 "a" 1 "b" 2 }}{{ keys $d }}{{ values $d`, "[a b c][1 2 3]"},
		{`list (eq 1 (add 1)) (eq "a" "b" "a") (ne 1.5 1.5) (eq (dict).x "a") (eq nil nil) (ne "a" (dict).x)`,
			"[true true false false true true]"},
		{`mergeOverwrite (dict "a" (dict "x" 1)) (dict "a" (dict "y" 2))`, "map[a:map[x:1 y:2]]"},
		{`printf "%03d|%*s|%[1]d" 7 2 "a"`, "007| a|7"},
		{`regexReplaceAll "a(.)" (repeat 3000 "ab") "$1" | len`, "3000"},
		{`(toDate "2006" "2020").Format "06" | print`, "20"},
		{`list (until 2) (seq 3 1) (untilStep 0 9 4) (seq) (untilStep 0 9 -1)`, "[[0 1] 3 2 1 [0 4 8]  []]"},
		{`skipObject false`, ""},
		{`"it's" | replace "'" "’'"`, "it’'s"},
	} {
		out, err := renderWithDefaults(object{"v": "{{ " + c[0] + " }}"})
		if expected := (object{"v": c[1]}); err != nil || !reflect.DeepEqual(out.Value, expected) {
			t.Errorf("%s: got %q, %v; expected %q", c[0], out.Value, err, c[1])
		}
	}
}

func TestValuesAndTypes(t *testing.T) {
	const lines = `fromConfigMap "ns" "cm" "lines"`
	for _, c := range []struct {
		value    any
		expected string
	}{
		{`{{ add 1 2 }}`, `"3"`},
		{`{{ "6" | toInt }}`, `6`},
		{`{{ "6" | toInt | add 1 }}`, `7`},
		{`{{ "true" | toBool }}`, `true`},
		{`{{ "[1, 2.5, 'a']" | toLiteral }}`, `[1,2.5,"a"]`},
		{`{{ "" | toLiteral }}`, `null`},
		{`{{ "yes" | toLiteral }}`, `"yes"`},
		{`{{ "2024-01-01" | toLiteral }}`, `"2024-01-01"`},
		{`{{ toInt "6" }}`, `"6"`},
		{`{{ "6" | atoi }}`, `"6"`},
		{[]any{`{{ "6" | toInt }}`}, `["6"]`},
		{`{{ "6" | toInt }}x`, `"6x"`},
		{`{{ "6" | toInt }} o'clock`, `"6 o'clock"`},
		{"{{ \"6\" | toInt }}\n", `6`},
		{`n: {{ "6" | toInt }}`, `"n: 6"`},
		{`{{ if true }} {{ 3 | toInt }} {{ else }} {{ 1 | toInt }} {{ end }}`, `3`},
		{`{{ copyConfigMapData "ns" "cm" }}`, `{"k":"v","lines":"one\ntwo"}`},
		{`{{ copyConfigMapData "ns" "empty" }}`, `null`},
		{`{{ copySecretData "ns" "login" }}`, `{"pw":"` + encodeBase64(password) + `"}`},
		{`{{ ` + lines + ` }}`, `"one\ntwo"`},
		{`{{ ` + lines + ` | autoindent }}`, `"one\ntwo"`},
		{"x:\n  {{ " + lines + " | autoindent }}\n", `"x:\n  one\n  two\n"`},
		{"x:\t \n  {{ " + lines + " | autoindent }}\n", `"x:\t \n  one\n  two\n"`},
		{"x:\n  {{ " + lines + " | indent 4 }}\n", `"x:\n  one\n  two\n"`},
		{"x:\n  {{- " + lines + " | nindent 3 }}\n", `"x:\n one\n two\n"`},
		{"x: {{ " + lines + " }}\n", `"x: one\ntwo\n"`},
		{"{{ range until 2 -}}\nn{{ . }}\n{{ end -}}\nend\n", `"n0\nn1\nend\n"`},
		{"a \n  {{- \"b\" -}}\n c", `"abc"`},
		{object{"{{ \"a: b\" }}": 1}, `{"a: b":1}`},
		{object{"a": `{{ $x := "1" }}`, "b": `{{ $x }}`}, `{"a":"","b":"1"}`},
		{[]any{`{{ range until 2 }}{{ . }}`, `{{ end }}end`}, `["0","1","end"]`},
		{`{{ "{{ 1 }}" }}`, `"{{ 1 }}"`},
	} {
		out, err := renderWithDefaults(object{"v": c.value, "z": true})
		if actual, expected := encodeJSON(out.Value), `{"v":`+c.expected+`,"z":true}`; err != nil || actual != expected {
			t.Errorf("%q: got %s, %v; expected %s", c.value, actual, err, expected)
		}
	}
}

func TestRawText(t *testing.T) {
	for _, c := range [][2]string{
		{`{{ if false }}- a{{ end }}`, `null`},
		{"a: '{{ 6 | toInt }}' # it's\nb: \"{{ 6 | toInt }}\"\nc: {{ 6 | toInt }}\nd: yes", `{"a":6,"b":"6","c":6,"d":"yes"}`},
		{"a: >-\n  {{ 6 | toInt }}\nb: 1.0", `{"a":6,"b":1}`},
		{"{a: '{{ 6 | toInt }}', b: '{{ 7 }}'}", `{"a":6,"b":"7"}`},
		{"a: |\n  {{ \"x\\ny\" | autoindent }}\n", `{"a":"x\ny\n"}`},
		{"a: &a {x: {{ 1 }}, z: 0}\nb: {<<: *a, z: 2024-01-01, 1: 2}", `{"a":{"x":1,"z":0},"b":{"1":2,"x":1,"z":"2024-01-01"}}`},
	} {
		if out, err := renderWithDefaults(c[0]); err != nil || encodeJSON(out.Value) != c[1] {
			t.Errorf("%q: got %s, %v; expected %s", c[0], encodeJSON(out.Value), err, c[1])
		}
	}
	if actual, err := ParseRaw("- {a: yes, b: 1}"); err != nil || !reflect.DeepEqual(actual, []any{object{"a": true, "b": int64(1)}}) {
		t.Errorf("without templates: got %#v, %v", actual, err)
	}
	if _, err := ParseRaw("- [a"); err == nil || !strings.HasPrefix(err.Error(), "Error parsing object-templates-raw YAML: ") {
		t.Errorf("invalid syntax: got %v", err)
	}
}

func TestAnyValueIsPreserved(t *testing.T) {
	specialCharacters := rapid.StringOf(rapid.RuneFrom([]rune("ab1 \n\t\r'\"\\:#-|>{}*&!%é😀\u0085\u2028\x00")))
	rapid.Check(t, func(t *rapid.T) {
		value := specialCharacters.Draw(t, "value")
		format := rapid.SampledFrom([]string{"%s", "x%s.x", "x\n%s\n", "%s\nx", " x\n%s", "'%s'", "x \n%s", "\t\n%s"}).Draw(t, "frame")
		expected := object{"a": []any{object{"v": fmt.Sprintf(format, value)}}}
		buildDefinition := func(action string) object { return object{"a": []any{object{"v": fmt.Sprintf(format, action)}}} }
		r := newClusterReader(newConfigMap("source", object{"k": value}))

		out, err := renderSource(buildDefinition(`{{ fromConfigMap "ns" "source" "k" }}`), Options{}, r, Target{})
		if value == "" {
			return // The action has no output, and a block scalar's last line may be empty.
		}
		if err != nil || !reflect.DeepEqual(out.Value, expected) {
			t.Fatalf("managed: got %q, %v", out.Value, err)
		}
		out, err = renderSource(buildDefinition(mustEncrypt(value)), Options{Decryption: newDecryption()}, r, Target{})
		if err != nil || !reflect.DeepEqual(out.Value, expected) {
			t.Fatalf("encrypted: got %q, %v", out.Value, err)
		}
		spec, _, err := renderHubSpec(buildDefinition(`{{hub fromConfigMap "ns" "source" "k" hub}}`), r, HubTarget{})
		if err != nil || !reflect.DeepEqual(spec, expected) {
			t.Fatalf("hub: got %q, %v", spec, err)
		}
	})
}

func TestCompleteErrorMessages(t *testing.T) {
	newLabeledPod := func(value string) object {
		return object{"kind": "Pod", "metadata": object{"labels": object{"image": value}}}
	}
	const src = `{"kind":"Pod","metadata":{"labels":{"image":"`
	for _, c := range []struct {
		src      any
		expected string
	}{
		{newLabeledPod(`{{ index .Object.spec.containers 0 }}`),
			`failed to resolve the template ` + src + `{{ index .Object.spec.containers 0 }}"}}}: ` +
				`template: tmpl:4:15: executing "tmpl" at <index .Object.spec.containers 0>: error calling index: index of untyped nil`},
		{newLabeledPod(`{{ .ObjectNamespace }}`),
			`failed to resolve the template ` + src + `{{ .ObjectNamespace }}"}}}: template: tmpl:4:15: executing "tmpl" at ` +
				`<.ObjectNamespace>: can't evaluate field ObjectNamespace in type ` +
				`struct { Object map[string]interface {}; ObjectName string }`},
		{newLabeledPod(`{{ shout }}`), `failed to parse the template JSON string ` + src +
			`{{ shout }}"}}}: template: tmpl:4: function "shout" not defined`},
		{object{"a": strings.Repeat("word ", 30) + "x", "b": `{{ fail "x" | toInt }}`},
			`failed to resolve the template {"a":"` + strings.Repeat("word ", 30) +
				`x","b":"{{ fail \"x\" | toInt }}"}: template: tmpl:2:6: executing "tmpl" at <fail "x">: error calling fail: x`},
		{`{{ skipObject }}`,
			`failed to parse the template JSON string {{ skipObject }}: template: tmpl:1: function "skipObject" not defined`},
		{`{{ _step 1 }}`, `failed to parse the template JSON string {{ _step 1 }}: template: tmpl:1: function "_step" not defined`},
		{`a: {{ "*x" }}`, conversionErrorPrefix + `yaml: unknown anchor 'x' referenced`},
		{"a: 1\na: {{ 2 }}", conversionErrorPrefix + "yaml: unmarshal errors:\n  line 2: mapping key \"a\" already defined at line 1"},
	} {
		_, err := renderSource(c.src, Options{}, newClusterReader(), Target{Name: "n", HasName: true})
		if err == nil || err.Error() != c.expected {
			t.Errorf("actual   %v\nexpected %s", err, c.expected)
		}
	}
}

// Each error text must also be unredacted in a rendering that has read a Secret.
func TestFunctionErrors(t *testing.T) {
	for _, c := range [][2]string{
		{`fromConfigMap "ns" "x" "k"`, `failed getting the ConfigMap x from ns: configmaps "x" not found`},
		{`copyConfigMapData "ns" (printf "%s-%s" "x" "y")`, `failed getting the ConfigMap x-y from ns: configmaps "x-y" not found`},
		{`fromSecret "ns" "x" "k"`, `failed to get the secret x from ns: secrets "x" not found`},
		{`fromClusterClaim "x"`, `clusterclaims.cluster.open-cluster-management.io "x" not found`},
		{`lookup "a/v1" "Thing" "" ""`, `one or more API resources are not installed on the API server`},
		{`fromSecret "" "x" "k"`, `the input is invalid: namespace, name, and key must be specified`},
		{`copySecretData "ns" ""`, `the input is invalid: namespace and name must be specified`},
		{`getNodesWithExactRoles " "`, `the input is invalid: at least one name must be specified`},
		{`lookup "" "Pod" "" ""`, `the apiVersion and kind are required`},
		{`lookupClusterClaim ""`, `a claim name must be provided`},
		{`sha1sum "x"`, `use of denylisted template function: function 'sha1sum' is not allowed`},
		{`env "HOME"`, `use of denylisted template function: function 'env' is considered a security risk`},
		{`expandenv "x"`, `use of denylisted template function: function 'expandenv' is considered a security risk`},
		{`protect "x"`, `the protect template function is not enabled in this mode`},
		{`toLiteral "a\nb"`, `new lines are not allowed in the string passed to the toLiteral function`},
		{`skipObject "x"`, `expected boolean but received 'x'`},
		{`skipObject true true`, `expected one optional boolean argument but received 2 arguments`},
		{`fail "no mode"`, `no mode`},
		{`len 1`, `len of type int`},
	} {
		for _, prefix := range []string{"", `{{ $s := fromSecret "ns" "login" "pw" }}`} {
			name, _, _ := strings.Cut(c[0], " ")
			_, err := renderWithDefaults(object{"v": prefix + "{{ " + c[0] + " }}"})
			if err == nil || !strings.HasSuffix(err.Error(), "error calling "+name+": "+c[1]) {
				t.Errorf("%s: got %v; expected %s", c[0], err, c[1])
			}
		}
	}
}

type failingReader struct {
	objects.Reader
	err error
}

func (r failingReader) Get(context.Context, objects.Resource, objects.Key) (*objects.Object, error) {
	return nil, r.err
}

func TestFailedReadIsNotAbsence(t *testing.T) {
	readErr := errors.New("connection refused")
	for _, call := range []string{`lookup "v1" "ConfigMap" "ns" "cm"`, `lookupClusterClaim "env"`, `fromSecret "ns" "login" "pw"`} {
		_, err := renderSource("{{ "+call+" }}", Options{}, failingReader{newClusterReader(), readErr}, Target{})
		if !errors.Is(err, readErr) {
			t.Errorf("%s: got %v", call, err)
		}
	}
}

func TestSkipOverridesLaterErrors(t *testing.T) {
	if out, err := renderWithDefaults(object{"v": `{{ skipObject }}{{ skipObject false }}{{ fail "x" }}`}); err != nil || !out.Skipped {
		t.Errorf("got %+v, %v", out, err)
	}
	if _, err := renderSource(object{"v": `{{ skipObject }}`}, Options{NoSkip: true}, newClusterReader(), Target{}); err == nil {
		t.Error("skipObject is defined under NoSkip")
	}
}

func TestDependencies(t *testing.T) {
	clusterObjects := Dependencies{Object: true, Name: true, Namespace: true}
	for text, expected := range map[string]Dependencies{
		`.Object {{ range list 1 }}{{ . }}{{ end }}`: {},
		`{{ .Object.a }}`:                         {Object: true},
		`{{ with 1 }}{{ $.ObjectName }}{{ end }}`: {Name: true},
		`{{ (.ObjectNamespace) }}`:                {Namespace: true},
		`{{ toJson . }}`:                          clusterObjects,
		`{{ with 1 }}{{ $ }}{{ end }}`:            clusterObjects,
		`{{ skipObject }}{{ randAlpha 1 }}`:       {Skip: true, Volatile: true},
	} {
		if compiled, err := NewEngine(nil).CompileObject(object{"v": text}, Options{}); err != nil || compiled.Dependencies() != expected {
			t.Errorf("%s: expected %+v (%v)", text, expected, err)
		}
	}
}

func TestConcurrentRenderingsShareNothing(t *testing.T) {
	compiled, err := NewEngine(nil).CompileObject(object{"v": `{{ set .Object.metadata .ObjectName .ObjectNamespace }}`}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	live := object{"metadata": object{"managedFields": 1}}
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() {
			name := fmt.Sprint("n", i)
			out, err := compiled.Render(t.Context(), nil, Target{name, "ns", true, true, live, nil})
			if err != nil || encodeJSON(out.Value) != `{"v":"map[`+name+`:ns]"}` {
				t.Errorf("got %v, %v", out.Value, err)
			}
		})
	}
	group.Wait()
	if encodeJSON(live) != `{"metadata":{"managedFields":1}}` {
		t.Errorf("the live object was modified to %v", live)
	}
}

func TestMessages(t *testing.T) {
	for text, expected := range map[string]string{
		`{{ .DefaultMessage | upper }} {{ .Policy.kind }} {{ .Policy.x }}{{ indent 1 "'" }}`: `OK P <no value> '`,
		`{{ lookup }}`: `failed to parse custom template: template: custom-msg:1: function "lookup" not defined`,
		`{{ lower "" }}`: `failed to execute: template: custom-msg:1:3: executing "custom-msg" at <lower "">: error calling lower: ` +
			`use of denylisted template function: function 'lower' is not allowed`,
		`{{ until 3000000000 }}`: `failed to execute: the template exceeds a limit: it makes a value of more than 16 MiB`,
		``:                       ``,
	} {
		actual := ""
		m, err := NewEngine([]string{"lower"}).CompileMessage(text)
		if err == nil {
			if m.UsesPolicy() != strings.Contains(text, ".Policy") {
				t.Errorf("%s: UsesPolicy() = %t", text, m.UsesPolicy())
			}
			actual, err = m.Render(t.Context(), MessageData{"ok", object{"kind": "P"}})
		}
		if err != nil {
			actual = err.Error()
		}
		if actual != expected {
			t.Errorf("actual   %s\nexpected %s", actual, expected)
		}
	}
}

func renderHubSpec(spec object, r objects.Reader, target HubTarget) (object, Options, error) {
	compiled, err := NewEngine(nil).CompileHub(spec, HubOptions{DefaultNamespace: "ns"})
	if err != nil {
		return nil, Options{}, err
	}
	resolved, secrets, err := compiled.Render(context.Background(), r, target)
	return resolved, Options{Secrets: secrets}, err
}

func TestHubResolvesOnlyItsOwnActions(t *testing.T) {
	actual, o, err := renderHubSpec(object{
		"a": `{{ fromConfigMap "{{hub .ManagedClusterName hub}}" | toInt }}`,
		"b": `{{hub .ManagedClusterLabels.n | toInt hub}}`,
		"object-templates-raw": "{{hub $n := 1 | toInt -hub}}\n- n: '{{hub $n | toInt hub}}'\n" +
			"  t: |\n    {{hub fromConfigMap \"\" \"cm\" \"lines\" | autoindent hub}}\n",
	}, newClusterReader(), HubTarget{ClusterName: "east", ClusterLabels: map[string]string{"n": "3"}})
	expected := object{"a": `{{ fromConfigMap "east" | toInt }}`, "b": int64(3),
		"object-templates-raw": "- n: 1\n  t: |\n    one\n    two\n"}
	if err != nil || !reflect.DeepEqual(actual, expected) || o.Secrets.IsSensitive() {
		t.Errorf("got %q, %v", actual, err)
	}
}
