package compare

import (
	"reflect"
	"slices"
	"strings"
)

// listRules determines which items of two lists are the same item.
type listRules struct {
	key listKey
	// alternateKey also identifies an item, if the key finds none.
	alternateKey listKey
	// qualifiers are fields that distinguish items with the same key, if the desired item sets them.
	qualifiers listKey
	// isPreferred selects among live items with the same key. It may be nil.
	isPreferred func(desired, live any) bool
	// lastItemEffective means that the last item with a name overrides the earlier ones.
	lastItemEffective bool
}

// builtinListRules holds the rules for lists whose struct tags define no key or an incomplete one, by getTypeName of the item.
var builtinListRules = map[string]listRules{
	"admissionregistration.AuditAnnotation": {key: requireFields("key")},
	"admissionregistration.Validation":      {key: requireFields("expression")},
	"autoscaling.HPAScalingPolicy":          {key: requireFields("type", "periodSeconds")},
	"autoscaling.MetricSpec": {
		key: allowFields("resource.name", "containerResource.name", "pods.metric.name", "object.metric.name", "external.metric.name"),
		qualifiers: requireFields("containerResource.container", "pods.metric.selector", "external.metric.selector",
			"object.metric.selector", "object.describedObject.kind", "object.describedObject.name"),
	},
	"core.ContainerPort":            {key: append(requireFields("containerPort"), protocolField), alternateKey: newNameKey()},
	"core.ContainerResizePolicy":    {key: requireFields("resourceName")},
	"core.DownwardAPIVolumeFile":    {key: requireFields("path")},
	"core.EnvFromSource":            {key: allowFields("configMapRef.name", "secretRef.name", "prefix")},
	"core.KeyToPath":                {key: requireFields("path")},
	"core.LimitRangeItem":           {key: requireFields("type")},
	"core.PersistentVolumeClaim":    {key: requireFields("metadata.name")},
	"core.PodDNSConfigOption":       {key: newNameKey(), lastItemEffective: true},
	"core.ServicePort":              {key: append(requireFields("port"), protocolField), alternateKey: newNameKey()},
	"core.Taint":                    {key: requireFields("key", "effect")},
	"core.Toleration":               {key: allowFields("key", "value", "effect")},
	"core.TopologySpreadConstraint": {key: requireFields("topologyKey", "whenUnsatisfiable")},
	"core.VolumeProjection": {
		key: allowFields("configMap.name", "secret.name", "serviceAccountToken.path", "clusterTrustBundle.path"),
	},
	"networking.HTTPIngressPath": {key: allowFields("path"), isPreferred: hasSamePathType},
	"networking.IngressRule":     {key: allowFields("host"), isPreferred: hasCommonPath},
	"networking.IngressTLS":      {key: listKey{{name: "hosts", isSet: true}}, alternateKey: requireFields("secretName")},
	"rbac.Subject":               {key: slices.Concat(requireFields("kind", "name"), allowFields("namespace"))},
	"storage.TokenRequest":       {key: allowFields("audience")},
}

var protocolField = keyField{name: "protocol", defaultValue: "TCP"}

// requireFields returns a key of fields that an item must set. A dot in a name selects a nested field.
func requireFields(names ...string) listKey {
	key := make(listKey, len(names))
	for i, name := range names {
		key[i] = keyField{name: name, isNested: strings.Contains(name, ".")}
	}

	return key
}

// allowFields is requireFields for fields that default to "".
func allowFields(names ...string) listKey {
	key := requireFields(names...)
	for i := range key {
		key[i].defaultValue = ""
	}

	return key
}

func getBuiltinListRules(item reflect.Type) listRules {
	if item.Kind() == reflect.Struct && strings.HasSuffix(item.Name(), "Condition") {
		if _, ok := item.FieldByName("Type"); ok {
			return listRules{key: requireFields("type")}
		}
	}

	return builtinListRules[getTypeName(item)]
}

// matchesQualifiers reports whether live has the same value for each qualifier that desired sets.
func (s *Schema) matchesQualifiers(desired, live any) bool {
	return s == nil || s.qualifiers.matchesSpecifiedFields(desired, live)
}

func hasSamePathType(desired, live any) bool {
	return getStringField(desired, "pathType") == getStringField(live, "pathType")
}

// hasCommonPath reports whether two Ingress rules route the same path.
func hasCommonPath(desired, live any) bool {
	paths := keyField{name: "http.paths", isNested: true}
	desiredPaths, _ := paths.getValue(desired).([]any)
	livePaths, _ := paths.getValue(live).([]any)

	return len(indexByKey(desiredPaths, livePaths, allowFields("path")).live) > 0
}
