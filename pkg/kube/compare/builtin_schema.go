package compare

import (
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// builtinSchemaCache caches the schema of each Go struct type on first use.
var builtinSchemaCache struct {
	sync.Mutex
	structs map[reflect.Type]*Schema
}

// GetBuiltinSchema returns the schema of a kind in k8s.io/api, and nil for any other.
func GetBuiltinSchema(gvk schema.GroupVersionKind) *Schema {
	goType, ok := scheme.Scheme.AllKnownTypes()[gvk]
	if !ok || !strings.HasPrefix(goType.PkgPath(), "k8s.io/api/") {
		return nil
	}

	builtinSchemaCache.Lock()
	defer builtinSchemaCache.Unlock()
	if builtinSchemaCache.structs == nil {
		builtinSchemaCache.structs = map[reflect.Type]*Schema{}
	}

	return buildStructSchema(goType)
}

func buildStructSchema(goType reflect.Type) *Schema {
	if s, ok := builtinSchemaCache.structs[goType]; ok {
		return s
	}
	s := &Schema{builtin: true, fields: map[string]*Schema{}}
	builtinSchemaCache.structs[goType] = s

	for field := range goType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			embedded := buildStructSchema(field.Type)
			maps.Copy(s.fields, embedded.fields)
			s.unions = append(s.unions, embedded.unions...)
		case name != "" && name != "-":
			s.fields[name] = buildFieldSchema(field)
		}
	}
	s.unions = append(s.unions, getBuiltinUnions(getTypeName(goType), s.fields)...)

	return s
}

// getTypeName returns a name such as "core.EnvVar", which is the same in every API version.
func getTypeName(goType reflect.Type) string {
	return path.Base(path.Dir(goType.PkgPath())) + "." + goType.Name()
}

func buildFieldSchema(field reflect.StructField) *Schema {
	s := buildTypeSchema(field.Type)
	s.zeroIsUnset = field.Type.Kind() != reflect.Pointer

	if field.Type.Kind() == reflect.Slice {
		s.listRules = getBuiltinListRules(field.Type.Elem())
		if name := field.Tag.Get("patchMergeKey"); name != "" && s.key == nil {
			s.key = listKey{s.newKeyField(name)}
		}
	}

	return s
}

func buildTypeSchema(goType reflect.Type) *Schema {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}

	s := &Schema{builtin: true}
	switch {
	case goType == reflect.TypeFor[resource.Quantity]():
		s.scalar = quantityNotation
	case goType == reflect.TypeFor[[]byte]():
		s.scalar = base64Notation
	case goType == reflect.TypeFor[metav1.Time](), goType == reflect.TypeFor[metav1.MicroTime]():
		s.scalar = timeNotation
	case goType == reflect.TypeFor[corev1.Protocol]():
		s.defaultValue = string(corev1.ProtocolTCP)
	case goType.Name() == "ScopeType": // of an admission rule, in every API version
		s.defaultValue = "*"
	case goType.Implements(reflect.TypeFor[json.Marshaler]()):
		// Its Go fields do not describe its JSON encoding.
		s.allowsUnknownFields = goType == reflect.TypeFor[runtime.RawExtension]() || goType == reflect.TypeFor[metav1.FieldsV1]()
	case goType.Kind() == reflect.Struct:
		structSchema := buildStructSchema(goType)
		s.fields, s.unions = structSchema.fields, structSchema.unions
		s.isPodSpec = goType == reflect.TypeFor[corev1.PodSpec]()
	case goType.Kind() == reflect.Map:
		s.values = buildTypeSchema(goType.Elem())
	case goType.Kind() == reflect.Slice:
		s.item = buildTypeSchema(goType.Elem())
	}

	return s
}
