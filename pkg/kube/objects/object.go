package objects

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
)

// Object is one version of a Kubernetes object. It is immutable, and is stored as
// JSON text, which takes a fraction of the memory of decoded maps.
type Object struct {
	Key
	UID             types.UID
	ResourceVersion string
	Generation      int64
	// Deleting is true if the object has a deletionTimestamp.
	Deleting bool

	text     string // without managedFields; empty in a stub
	labels   string // the JSON of metadata.labels
	managers []managerEntry
}

// Manager is an entry of an object's managedFields.
type Manager struct {
	Name, Subresource string
	Time              time.Time
	// Fields is the JSON of fieldsV1.
	Fields string
}

// managerEntry interns every field of a Manager except Time, because many objects have equal entries.
type managerEntry struct {
	shared      unique.Handle[Manager]
	unixSeconds int64
}

// GroupVersionKind returns the object's apiVersion and kind.
func (o *Object) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(o.Field("apiVersion").Str, o.Field("kind").Str)
}

// Content returns a decoded copy, without managedFields. Numbers are int64 or float64.
func (o *Object) Content() map[string]any {
	return decodeMap(gjson.Parse(o.text), 0)
}

// Project is Content restricted to topLevelKeys. Keys that the object lacks are omitted.
func (o *Object) Project(topLevelKeys []string) map[string]any {
	return o.ProjectByShape(topLevelKeys, nil)
}

// ProjectByShape is Project that also omits the keys that shape lacks, wherever both the object and shape have a map.
func (o *Object) ProjectByShape(topLevelKeys []string, shape map[string]any) map[string]any {
	content := make(map[string]any, len(topLevelKeys))
	for key, value := range gjson.Parse(o.text).ForEach {
		if slices.Contains(topLevelKeys, key.Str) {
			content[key.Str] = decodeByShape(value, shape[key.Str])
		}
		if len(content) == len(topLevelKeys) {
			break
		}
	}
	return content
}

func decodeByShape(value gjson.Result, shape any) any {
	fields, isMap := shape.(map[string]any)
	if !isMap || !value.IsObject() {
		return decodeValue(value, 0)
	}
	content := make(map[string]any, len(fields))
	for key, item := range value.ForEach {
		if inner, inShape := fields[key.Str]; inShape {
			content[key.Str] = decodeByShape(item, inner)
		}
	}
	return content
}

// maxScanDepth is the depth from which values are decoded in a single pass. gjson is faster
// on typical objects, but it scans a value once for each level above it.
const maxScanDepth = 16

func decodeMap(object gjson.Result, depth int) map[string]any {
	content := map[string]any{}
	for key, value := range object.ForEach {
		content[key.Str] = decodeValue(value, depth+1)
	}
	return content
}

func decodeValue(value gjson.Result, depth int) any {
	if depth == maxScanDepth {
		var decoded any
		if json.Unmarshal([]byte(value.Raw), &decoded) == nil {
			return decoded
		}
	}
	switch {
	case value.IsObject():
		return decodeMap(value, depth)
	case value.IsArray():
		items := []any{}
		for _, item := range value.ForEach {
			items = append(items, decodeValue(item, depth+1))
		}
		return items
	case value.Type == gjson.Number:
		if integer, err := strconv.ParseInt(value.Raw, 10, 64); err == nil {
			return integer
		}
	}
	return value.Value()
}

// Field returns the value at gjsonPath.
func (o *Object) Field(gjsonPath string) gjson.Result {
	// For an absent field, gjson would scan everything after the metadata, such as a long status.
	if rest, inMetadata := strings.CutPrefix(gjsonPath, "metadata."); inMetadata {
		return gjson.Get(o.text, "metadata").Get(rest)
	}
	return gjson.Get(o.text, gjsonPath)
}

// Decode unmarshals the object into target.
func (o *Object) Decode(target any) error { return json.Unmarshal([]byte(o.text), target) }

// Size is the length of the object's JSON, without managedFields.
func (o *Object) Size() int { return len(o.text) }

// Labels returns a copy of the labels, or nil if there are none.
func (o *Object) Labels() labels.Set {
	var set labels.Set
	if object := gjson.Parse(o.labels); object.IsObject() {
		set = labels.Set{}
		for key, value := range object.ForEach {
			set[key.Str] = value.String()
		}
	}
	return set
}

// Annotation returns an annotation's value, or "".
func (o *Object) Annotation(name string) string {
	for key, value := range o.Field("metadata.annotations").ForEach {
		if key.Str == name {
			return value.String()
		}
	}
	return ""
}

// Finalizers returns a copy of the finalizers.
func (o *Object) Finalizers() []string {
	var names []string
	for _, name := range o.Field("metadata.finalizers").Array() {
		names = append(names, strings.Clone(name.Str))
	}
	return names
}

// Managers returns the entries of managedFields.
func (o *Object) Managers() []Manager {
	managers := make([]Manager, len(o.managers))
	for i, entry := range o.managers {
		managers[i] = entry.shared.Value()
		managers[i].Time = time.Unix(entry.unixSeconds, 0).UTC()
	}
	return managers
}

// toStub returns a copy without content. It keeps the identity and the labels, which selectors need.
func (o *Object) toStub() *Object {
	stub := *o
	stub.text, stub.managers = "", nil
	return &stub
}

func (o *Object) isStub() bool { return o != nil && o.text == "" }

// matchesSelector reports whether o matches selector. A nil selector matches every object, and a nil o matches none.
func (o *Object) matchesSelector(selector labels.Selector) bool {
	return o != nil && (selector == nil || selector.Empty() || selector.Matches(o.Labels()))
}

// isSameState reports whether a and b are the same version of an object. Either may be nil or a stub.
func isSameState(a, b *Object) bool {
	if a == nil || b == nil {
		return a == b
	}
	if a.UID != b.UID || a.ResourceVersion != b.ResourceVersion {
		return false
	}
	// Content can differ at one resourceVersion: some kinds have none, and the server applies defaults on read.
	return a.isStub() || b.isStub() || a.text == b.text || reflect.DeepEqual(a.Content(), b.Content())
}

func sortByKey(items []*Object) {
	slices.SortFunc(items, func(a, b *Object) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
}
