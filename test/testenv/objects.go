package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	yamlutil "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// FieldManager is the field manager of the helpers' writes.
const FieldManager = "testenv"

// Ref identifies an object.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

// NewCoreRef returns the Ref of an object in the core API group.
func NewCoreRef(kind, namespace, name string) Ref { return Ref{"v1", kind, namespace, name} }

// NewConfigurationPolicyRef returns the Ref of a ConfigurationPolicy.
func NewConfigurationPolicyRef(namespace, name string) Ref {
	return Ref{"policy.open-cluster-management.io/v1", "ConfigurationPolicy", namespace, name}
}

func (r Ref) String() string { return fmt.Sprintf("%s %s/%s", r.Kind, r.Namespace, r.Name) }

func (r Ref) toUnstructured() *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": r.APIVersion, "kind": r.Kind}}
	u.SetNamespace(r.Namespace)
	u.SetName(r.Name)
	return u
}

// Object is a snapshot of an API object. A nil *Object represents one that does not exist.
type Object struct{ unstructured.Unstructured }

// Ref returns the object's Ref.
func (o *Object) Ref() Ref { return Ref{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()} }

// Field returns the value at a gjson path, such as "status.conditions.0.message". A nil object has no fields.
func (o *Object) Field(path string) gjson.Result {
	if o == nil {
		return gjson.Result{}
	}
	data, _ := o.MarshalJSON() // It was decoded from JSON.
	return gjson.GetBytes(data, path)
}

func newContext() context.Context { return context.Background() }

// ParseManifest decodes the documents of a YAML manifest.
func ParseManifest(t T, manifest string) []*Object {
	t.Helper()
	var objects []*Object
	for decoder := yamlutil.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		object := &Object{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		requireNoError(t, err, "decoding\n"+manifest+"\n")
		if object.Object != nil {
			objects = append(objects, object)
		}
	}
}

// Apply applies each document of a YAML manifest with forced server-side apply, and returns the last one's Ref.
// Applying an object again removes the fields that the new manifest omits.
func (c *Cluster) Apply(manifest string) Ref {
	c.t.Helper()
	return c.ApplyIn("", manifest)
}

// ApplyIn is Apply with a namespace for the documents that have none.
func (c *Cluster) ApplyIn(namespace, manifest string) Ref {
	c.t.Helper()
	ref, err := c.TryApplyIn(namespace, manifest)
	requireNoError(c.t, err, "applying "+ref.String())
	return ref
}

// ApplyFile is ApplyIn for the manifest in a file.
func (c *Cluster) ApplyFile(namespace, path string) Ref {
	c.t.Helper()
	manifest, err := os.ReadFile(path)
	requireNoError(c.t, err, "reading a manifest")
	return c.ApplyIn(namespace, string(manifest))
}

// TryApplyIn is ApplyIn for a manifest that the server may reject.
func (c *Cluster) TryApplyIn(namespace, manifest string) (Ref, error) {
	c.t.Helper()
	var ref Ref
	for _, object := range ParseManifest(c.t, manifest) {
		object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
		ref = object.Ref()
		err := c.Client.Apply(newContext(), client.ApplyConfigurationFromUnstructured(&object.Unstructured),
			client.FieldOwner(FieldManager), client.ForceOwnership)
		if err != nil {
			return ref, err
		}
		ref = object.Ref()
		if ref.Kind == "CustomResourceDefinition" {
			c.waitUntilServed(object)
		}
	}
	return ref, nil
}

// waitUntilServed waits until objects of a new CRD can be written.
func (c *Cluster) waitUntilServed(crd *Object) {
	c.t.Helper()
	for _, version := range crd.Field("spec.versions.#(served==true)#.name").Array() {
		kind := Ref{APIVersion: crd.Field("spec.group").Str + "/" + version.Str, Kind: crd.Field("spec.names.kind").Str}
		WaitUntil(c.t, kind.Kind+" to be served", func() bool {
			_, err := c.listObjects(kind)
			return err == nil
		})
	}
}

// Get reads an object, and returns nil if it or its kind does not exist.
func (c *Cluster) Get(ref Ref) *Object {
	c.t.Helper()
	object := ref.toUnstructured()
	err := c.Client.Get(newContext(), client.ObjectKeyFromObject(object), object)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	requireNoError(c.t, err, "reading "+ref.String())
	return &Object{*object}
}

// NewFieldGetter returns a function that reads the field at path as text, for Gomega's Eventually.
// The function returns "" if the field or the object does not exist.
func (c *Cluster) NewFieldGetter(ref Ref, path string) func() string {
	return func() string { return c.Get(ref).Field(path).String() }
}

// WaitForField waits until the field at path equals expected, and returns the object that matched.
func (c *Cluster) WaitForField(ref Ref, path, expected string) *Object {
	c.t.Helper()
	var object *Object
	WaitUntil(c.t, fmt.Sprintf("%s of %s to be %q", path, ref, expected), func() bool {
		object = c.Get(ref)
		return object.Field(path).String() == expected
	})
	return object
}

// WaitUntilCRDsEstablished replaces kubectl wait, which fails on a CRD that has no conditions yet.
func (c *Cluster) WaitUntilCRDsEstablished() {
	c.t.Helper()
	for _, crd := range c.List(Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}) {
		ref := Ref{APIVersion: crd.GetAPIVersion(), Kind: crd.GetKind(), Name: crd.GetName()}
		c.WaitForField(ref, `status.conditions.#(type=="Established").status`, "True")
	}
}

// List lists the objects of kind.Kind in kind.Namespace, or in all namespaces if that is empty.
func (c *Cluster) List(kind Ref, opts ...client.ListOption) []*Object {
	c.t.Helper()
	objects, err := c.listObjects(kind, opts...)
	requireNoError(c.t, err, "listing "+kind.Kind)
	return objects
}

func (c *Cluster) listObjects(kind Ref, opts ...client.ListOption) ([]*Object, error) {
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind.APIVersion, "kind": kind.Kind + "List"}}
	err := c.Client.List(newContext(), list, append(opts, client.InNamespace(kind.Namespace))...)
	objects := make([]*Object, len(list.Items))
	for i, item := range list.Items {
		objects[i] = &Object{item}
	}
	return objects, err
}

// Patch sends a merge patch, written in YAML, and returns the patched object.
func (c *Cluster) Patch(ref Ref, patch string) *Object {
	c.t.Helper()
	return c.PatchAs(FieldManager, ref, patch)
}

// PatchAs is Patch by another field manager.
func (c *Cluster) PatchAs(manager string, ref Ref, patch string) *Object {
	c.t.Helper()
	object := ref.toUnstructured()
	requireNoError(c.t, c.Client.Patch(newContext(), object, c.newMergePatch(patch), client.FieldOwner(manager)), "patching "+ref.String())
	return &Object{*object}
}

// PatchStatus sends a merge patch to the status subresource. The patch includes the top-level key: "status: {...}".
func (c *Cluster) PatchStatus(ref Ref, patch string) *Object {
	c.t.Helper()
	object := ref.toUnstructured()
	err := c.Client.Status().Patch(newContext(), object, c.newMergePatch(patch), client.FieldOwner(FieldManager))
	requireNoError(c.t, err, "patching the status of "+ref.String())
	return &Object{*object}
}

func (c *Cluster) newMergePatch(patch string) client.Patch {
	c.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	requireNoError(c.t, err, "decoding the patch "+patch)
	return client.RawPatch(types.MergePatchType, data)
}

// Delete deletes an object if it exists. It does not wait for finalizers.
func (c *Cluster) Delete(ref Ref) {
	c.t.Helper()
	err := c.Client.Delete(newContext(), ref.toUnstructured(), client.PropagationPolicy(metav1.DeletePropagationBackground))
	requireNoError(c.t, client.IgnoreNotFound(err), "deleting "+ref.String())
}

// CreateNamespace creates a namespace whose name is prefix and a random suffix, and returns that name.
func (c *Cluster) CreateNamespace(prefix string) string {
	c.t.Helper()
	return c.EnsureNamespace(prefix + "-" + rand.String(6))
}

// EnsureNamespace creates the namespace unless it exists, and returns its name.
func (c *Cluster) EnsureNamespace(name string) string {
	c.t.Helper()
	err := c.Client.Create(newContext(), NewCoreRef("Namespace", "", name).toUnstructured(), client.FieldOwner(FieldManager))
	requireNoError(c.t, client.IgnoreAlreadyExists(err), "creating namespace "+name)
	return name
}

// RemoveNamespace deletes and finalizes a namespace, as the namespace controller would once it is empty.
// Delete alone leaves it Terminating.
func (c *Cluster) RemoveNamespace(name string) {
	c.t.Helper()
	c.Delete(NewCoreRef("Namespace", "", name))
	_, err := c.Clientset.CoreV1().Namespaces().
		Finalize(newContext(), &corev1.Namespace{Name: name}, metav1.UpdateOptions{})
	requireNoError(c.t, err, "finalizing namespace "+name)
}

// ListEvents returns the Events of involvedObject, sorted by resourceVersion.
func (c *Cluster) ListEvents(involvedObject Ref) []corev1.Event {
	c.t.Helper()
	var list corev1.EventList
	requireNoError(c.t, c.Client.List(newContext(), &list, client.InNamespace(involvedObject.Namespace),
		client.MatchingFields{"involvedObject.kind": involvedObject.Kind, "involvedObject.name": involvedObject.Name}), "listing events")
	slices.SortFunc(list.Items, func(a, b corev1.Event) int {
		return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	return list.Items
}
