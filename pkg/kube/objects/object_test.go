package objects

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

// TestMain sets a fixed seed. -rapid.seed and -rapid.checks on the command line override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var configMaps = Resource{schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, "configmaps", true, true}

const sampleJSON = `{"data":{"a":"x\ny"},"metadata":{"annotations":{"a.b/c":"d"},"deletionTimestamp":"2024-01-01T00:00:00Z",
"finalizers":["f"],"generation":3,"labels":{"app":"web"},"managedFields":[{"fieldsV1":{"f:data":{}},"manager":"kubectl",
"subresource":"status","time":"2024-05-06T07:08:09Z"}],"name":"n","namespace":"ns","resourceVersion":"7","uid":"u"}}`

func TestObjectAccessors(t *testing.T) {
	g := NewWithT(t)
	o, err := Parse(configMaps.GroupVersionKind, []byte(sampleJSON))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(fmt.Sprint(o.Key, " ", o.UID, " ", o.ResourceVersion, " ", o.Generation, o.Deleting)).To(Equal("ns/n u 7 3 true"))
	g.Expect(o.GroupVersionKind()).To(Equal(configMaps.GroupVersionKind))
	g.Expect(o.Labels()).To(Equal(labels.Set{"app": "web"}))
	g.Expect(o.Annotation("a.b/c")).To(Equal("d"))
	g.Expect(o.Annotation("a.*")).To(BeEmpty())
	g.Expect(o.Finalizers()).To(Equal([]string{"f"}))
	g.Expect(o.Managers()).To(Equal([]Manager{{"kubectl", "status", time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC), `{"f:data":{}}`}}))
	g.Expect(o.Project([]string{"data", "spec"})).To(Equal(map[string]any{"data": map[string]any{"a": "x\ny"}}))

	var typed corev1.ConfigMap
	g.Expect(o.Decode(&typed)).To(Succeed())
	g.Expect(typed.Data).To(Equal(map[string]string{"a": "x\ny"}))
	g.Expect(typed.ManagedFields).To(BeEmpty())
}

func TestParseRemovesManagedFieldsAndAddsTypeMeta(t *testing.T) {
	const typeMeta = `"apiVersion":"v1","kind":"ConfigMap"`
	for text, expected := range map[string]string{
		`{}`:                                  `{` + typeMeta + `}`,
		` { } `:                               `{` + typeMeta + `}`,
		`{"\u006bind":"Scale"}`:               `{"apiVersion":"v1","kind":"Scale"}`,
		`{"metadata":null}`:                   `{` + typeMeta + `,"metadata":null}`,
		`{"kind":"Scale"}`:                    `{"apiVersion":"v1","kind":"Scale"}`,
		`{"metadata":{"managedFields":null}}`: `{` + typeMeta + `,"metadata":{}}`,
		`{"metadata":{ "managedFields" : [] , "name":"a"}}`: `{` + typeMeta + `,"metadata":{"name":"a"}}`,
		`{"metadata":{"name":"a" , "managedFields":[{}] }}`: `{` + typeMeta + `,"metadata":{"name":"a"}}`,
		`{"spec":{"metadata":{"managedFields":[]}}}`:        `{` + typeMeta + `,"spec":{"metadata":{"managedFields":[]}}}`,
	} {
		o, err := Parse(configMaps.GroupVersionKind, []byte(text))
		NewWithT(t).Expect(err).NotTo(HaveOccurred(), text)
		NewWithT(t).Expect(o.text).To(MatchJSON(expected), text)
	}
}

func TestParseRejectsNonObjects(t *testing.T) {
	for _, text := range []string{"", "null", "[]", `"a"`, `{"a":`, `{} {}`, "<html>"} {
		if _, err := Parse(configMaps.GroupVersionKind, []byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestParseWatchEvent(t *testing.T) {
	g := NewWithT(t)
	for _, line := range []string{
		`{"type":"ADDED","object":{"metadata":{"name":"a"}}}` + "\n", `{"object":{"metadata":{"name":"\u0061"}},"type":"ADDED"}`,
	} {
		eventType, o := parseWatchEvent(configMaps.GroupVersionKind, []byte(line))
		g.Expect(eventType).To(BeEquivalentTo("ADDED"), line)
		g.Expect(o.Name).To(Equal("a"), line)
	}
	for _, line := range []string{"", `{"type":"ADDED"}`, `{"type":"ADDED","object":[]}`, `{"object":{},"type":`, `{"object":{}} x`} {
		_, o := parseWatchEvent(configMaps.GroupVersionKind, []byte(line))
		g.Expect(o).To(BeNil(), line)
	}
}

func newValueGenerator(depth int) *rapid.Generator[any] {
	choices := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Float64Range(-1e30, 1e30).AsAny(), rapid.String().AsAny(),
	}
	if depth > 0 {
		inner := newValueGenerator(depth - 1)
		choices = append(choices, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 4).AsAny())
	}
	return rapid.OneOf(choices...)
}

func TestContentMatchesKubernetesDecoder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		spec := newValueGenerator(3).Draw(t, "spec")
		for range rapid.IntRange(0, maxScanDepth).Draw(t, "depth") {
			spec = []any{spec}
		}
		content := map[string]any{"apiVersion": "v1", "kind": "K", "spec": spec, "z": true}
		data, err := json.Marshal(content)
		if rapid.Bool().Draw(t, "indented") {
			data, err = json.MarshalIndent(content, "", "  ")
		}
		g.Expect(err).NotTo(HaveOccurred())
		var expected map[string]any
		g.Expect(kubejson.Unmarshal(data, &expected)).To(Succeed())
		o, err := Parse(schema.GroupVersionKind{}, data)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(o.Content()).To(Equal(expected))
	})
}

func TestSnapshot(t *testing.T) {
	g := NewWithT(t)
	nodes := Resource{schema.GroupVersionKind{Version: "v1", Kind: "Node"}, "nodes", false, true}
	newObject := func(kind, namespace, name, app string) *Object {
		o, err := FromContent(map[string]any{"apiVersion": "v1", "kind": kind, "metadata": map[string]any{
			"namespace": namespace, "name": name, "labels": map[string]any{"app": app}}})
		g.Expect(err).NotTo(HaveOccurred())
		return o
	}
	b1, a2, a1 := newObject("ConfigMap", "b", "1", "web"), newObject("ConfigMap", "a", "2", "db"), newObject("ConfigMap", "a", "1", "web")
	view := NewSnapshot([]Resource{configMaps, nodes}, []*Object{b1, a2, a1, newObject("Node", "stray", "n", "")}).View(nil)

	g.Expect(view.List(t.Context(), configMaps, "", nil)).To(Equal([]*Object{a1, a2, b1}))
	g.Expect(view.List(t.Context(), configMaps, "a", labels.Set{"app": "web"}.AsSelector())).To(Equal([]*Object{a1}))
	g.Expect(view.List(t.Context(), configMaps, "", labels.Nothing())).To(BeEmpty())
	g.Expect(view.Get(t.Context(), configMaps, Key{"b", "2"})).To(BeNil())
	g.Expect(view.Get(t.Context(), nodes, Key{"any", "n"})).To(HaveField("Key", Key{Name: "n"}))
	g.Expect(view.Resolve(t.Context(), nodes.GroupVersionKind)).To(Equal(nodes))
	pod := corev1.SchemeGroupVersion.WithKind("Pod")
	g.Expect(view.Resolve(t.Context(), pod)).Error().To(Equal(apierror.UnknownKindError{GroupVersionKind: pod}))
}

func BenchmarkObject(b *testing.B) {
	data := []byte(strings.Replace(sampleJSON, `"uid":"u"}`, `"uid":"u"},"spec":{"tier":"gold","size":3}`, 1))
	o, _ := Parse(configMaps.GroupVersionKind, data)
	for name, operation := range map[string]func(){
		"Parse":   func() { _, _ = Parse(configMaps.GroupVersionKind, data) },
		"Content": func() { o.Content() },
		"Project": func() { o.Project([]string{"spec"}) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				operation()
			}
		})
	}
}
