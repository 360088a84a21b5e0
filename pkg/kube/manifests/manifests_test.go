package manifests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func buildConfigMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  day: 2024-01-01\n  city: Zürich\n"
}

func getNames(documents []Document) (names []string) {
	for _, d := range documents {
		names = append(names, d.Object.Name)
	}
	return names
}

func TestDecodeEncodingsAndFormats(t *testing.T) {
	plainText := buildConfigMap("a") + "---\n" + buildConfigMap("b")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainText)
	const item = `{%s"metadata": {"name": %q}, "data": {"day": "2024-01-01", "city": "Z\u00fcrich"}}`
	const typed = `"apiVersion": "v1", "kind": "ConfigMap", `
	for format, text := range map[string]string{
		"plain": plainText, "BOM": "\ufeff" + plainText, "UTF-16": utf16,
		"CRLF": strings.ReplaceAll(plainText, "\n", "\r\n"), "CR": strings.ReplaceAll(plainText, "\n", "\r"),
		"empty documents": "---\n# nothing\n---\n" + plainText + "--- # end\n",
		"JSON stream":     fmt.Sprintf(item+"\n"+item, typed, "a", typed, "b"),
		"JSON array":      fmt.Sprintf("["+item+","+item+"]", typed, "a", typed, "b"),
		"List":            fmt.Sprintf("apiVersion: v1\nkind: List\nitems:\n- "+item+"\n- "+item, typed, "a", typed, "b"),
		"typed list":      fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMapList", "items": [`+item+","+item+"]}", "", "a", "", "b"),
	} {
		t.Run(format, func(t *testing.T) {
			g := NewWithT(t)
			documents, errs := Decode("f", []byte(text))
			g.Expect(errs).To(BeEmpty())
			g.Expect(getNames(documents)).To(Equal([]string{"a", "b"}))
			g.Expect(documents[1].Object.GroupVersionKind().Kind).To(Equal("ConfigMap"))
			g.Expect(documents[1].Object.Content()["data"]).To(Equal(map[string]any{"day": "2024-01-01", "city": "Zürich"}))
		})
	}
}

func TestInvalidDocumentDoesNotAffectOthers(t *testing.T) {
	for invalidDocument, expected := range map[string]string{
		"a: 1\nb: c: d\n":                         "invalid YAML near line 10: mapping values are not allowed in this context",
		"kind: Pod\n":                             "the Pod has no apiVersion",
		"text\n":                                  ErrNotAnObject.Error(),
		"password: {{ hunter2 }}\n":               "invalid YAML: a key is not a string; a value that starts with {{ needs quotes",
		"password: *hunter2\n":                    "invalid YAML: an alias has no usable anchor; a value that starts with * needs quotes",
		"password: !!int hunter2\n":               "invalid YAML: a value does not match its tag; a value that starts with ! needs quotes",
		"--- {password: hunter2}\n":               "invalid YAML near line 9: only a comment may follow ---",
		"kind: List\nitems: [{apiVersion: v1}]\n": "item 1: the object has no kind",
	} {
		g := NewWithT(t)
		documents, errs := Decode("f", []byte(buildConfigMap("a")+"---\n"+invalidDocument+"---\n"+buildConfigMap("b")))
		g.Expect(getNames(documents)).To(Equal([]string{"a", "b"}))
		g.Expect(errs).To(ConsistOf(MatchError("f, document 2: " + expected)))
	}
	before, _ := Decode("f", []byte(buildConfigMap("a")+"--- !!map\n"+buildConfigMap("b")))
	NewWithT(t).Expect(getNames(before)).To(Equal([]string{"a"}))
	_, errs := Decode("f", []byte("city: Z\xfcrich\n"))
	NewWithT(t).Expect(errs).To(ConsistOf(MatchError(ContainSubstring("save the file as UTF-8"))))
}

func TestReadDirectories(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": buildConfigMap("a"), "b.YML": buildConfigMap("b"), "README.md": "# hello: [", ".lint.yaml": "[",
		"sub/c.yaml": buildConfigMap("c"), ".git/d.yaml": "[", "empty.json": "",
	} {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
	}
	var warnings []string
	documents, errs := Read([]string{dir, filepath.Join(dir, "a.yaml"), "absent.yaml", Stdin},
		Options{Stdin: strings.NewReader(buildConfigMap("in")), Warn: func(warning string) { warnings = append(warnings, warning) }})
	g.Expect(warnings).To(ConsistOf(MatchRegexp(`^skipping directory ".*sub"`), HaveSuffix("empty.json: the file is empty")))
	g.Expect(getNames(documents)).To(Equal([]string{"a", "b", "in"}))
	g.Expect(errs).To(ConsistOf(MatchError("absent.yaml: no such file or directory")))
	documents, errs = Read([]string{dir}, Options{Recursive: true})
	g.Expect(errs).To(BeEmpty())
	g.Expect(getNames(documents)).To(Equal([]string{"a", "b", "c"}))

	externalDir := t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(externalDir, "e.yaml"), []byte(buildConfigMap("linked")), 0o600)).To(Succeed())
	g.Expect(os.Symlink(externalDir, filepath.Join(dir, "link"))).To(Succeed())
	g.Expect(os.Symlink(dir, filepath.Join(externalDir, "loop"))).To(Succeed())
	documents, errs = Read([]string{dir}, Options{Recursive: true})
	g.Expect(errs).To(BeEmpty())
	g.Expect(getNames(documents)).To(Equal([]string{"a", "b", "linked", "c"}))

	g.Expect(os.Truncate(filepath.Join(dir, "b.YML"), MaxBytes)).To(Succeed())
	documents, errs = Read([]string{dir}, Options{})
	g.Expect(documents).To(BeEmpty())
	g.Expect(errs).To(ConsistOf(MatchError(ErrTooLarge)))
}

func TestSource(t *testing.T) {
	g := NewWithT(t)
	documents, _ := Decode("f", []byte(`
{apiVersion: v1, kind: Secret, metadata: {name: s, uid: u}, stringData: {k: first}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: default}, stringData: {k: second}}
---
{apiVersion: a.io/v1, kind: Gateway, metadata: {name: g, namespace: n1}}
---
{apiVersion: a.io/v1, kind: Zone, metadata: {name: z}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mice.a.io}
spec: {group: a.io, scope: Cluster, names: {kind: Mouse, plural: mice}, versions: [{name: v1, served: true}]}
`))
	source, errs := NewSource(documents, nil)
	g.Expect(errs).To(BeEmpty())
	g.Expect(source.Duplicates).To(ConsistOf(MatchError("f, document 2: ignoring Secret default/s, which is already in f, document 1")))
	secret, _ := source.Get(t.Context(), objects.Secrets, objects.Key{Namespace: "default", Name: "s"})
	g.Expect(secret.Field("@this").Raw).
		To(MatchJSON(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s","namespace":"default"},"data":{"k":"Zmlyc3Q="}}`))

	g.Expect(source.IsInferredClusterScoped(schema.GroupVersionKind{Group: "a.io", Version: "v1", Kind: "Zone"})).To(BeTrue())
	g.Expect(source.IsInferredClusterScoped(objects.CRDs.GroupVersionKind)).To(BeFalse())

	for _, expected := range []objects.Resource{
		objects.NewResource("v1", "Node", "nodes", false), objects.NewResource("networking.k8s.io/v1", "Ingress", "ingresses", true),
		objects.NewResource("a.io/v1", "Gateway", "gateways", true), objects.NewResource("a.io/v1", "Zone", "zones", false),
		objects.NewResource("a.io/v1", "Mouse", "mice", false), objects.NewResource("b.io/v1", "Box", "boxes", true),
	} {
		g.Expect(source.View(nil).Resolve(t.Context(), expected.GroupVersionKind)).To(Equal(expected))
	}
	for _, kind := range []schema.GroupVersionKind{
		{Version: "v1", Kind: "Configmap"}, {Group: "a.io", Version: "v2", Kind: "Mouse"},
		{Group: "extensions", Version: "v1beta1", Kind: "Ingress"}, {Group: "rbac.authorization.k8s.io", Version: "v2", Kind: "Role"},
	} {
		_, err := source.Resolve(t.Context(), kind)
		g.Expect(err).To(Equal(apierror.UnknownKindError{GroupVersionKind: kind}))
	}
}
