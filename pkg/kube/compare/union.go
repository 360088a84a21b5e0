package compare

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

// union describes fields of one struct that the API server does not accept together.
type union struct {
	// alternatives are groups of fields. Fields of different groups are mutually exclusive.
	alternatives [][]string

	// discriminator is the field whose value selects a member. members maps each member to that value.
	discriminator string
	members       map[string]string
	// infersDiscriminator means that a definition that adds a member also selects it.
	infersDiscriminator bool
}

// newOneOf returns the union in which each of fields excludes the others.
func newOneOf(fields ...string) union {
	return union{alternatives: slices.Collect(slices.Chunk(fields, 1))}
}

func newDiscriminated(discriminator string, members map[string]string) union {
	return union{discriminator: discriminator, members: members, infersDiscriminator: true}
}

// oneOfStructs lists the built-in structs, by getTypeName, in which every field excludes the others.
var oneOfStructs = []string{
	"core.EnvVarSource", "core.LifecycleHandler", "core.PersistentVolumeSource", "core.ProbeHandler", "core.VolumeProjection",
	"core.VolumeSource", "networking.IngressBackend", "networking.ServiceBackendPort", "resource.DeviceAttribute",
	"storage.VolumeAttachmentSource",
}

var rollingUpdateMember = map[string]string{"rollingUpdate": "RollingUpdate"}

// builtinUnions holds the unions of the other built-in structs, by getTypeName.
var builtinUnions = map[string]union{
	"admissionregistration.ParamRef":            newOneOf("name", "selector"),
	"admissionregistration.WebhookClientConfig": newOneOf("url", "service"),
	// A DaemonSet is valid with both OnDelete and rollingUpdate, so its type is never inferred.
	"apps.DaemonSetUpdateStrategy":   {discriminator: "type", members: rollingUpdateMember},
	"apps.DeploymentStrategy":        newDiscriminated("type", rollingUpdateMember),
	"apps.StatefulSetUpdateStrategy": newDiscriminated("type", rollingUpdateMember),
	"autoscaling.MetricTarget": newDiscriminated("type",
		map[string]string{"value": "Value", "averageValue": "AverageValue", "averageUtilization": "Utilization"}),
	"batch.PodFailurePolicyRule":        newOneOf("onExitCodes", "onPodConditions"),
	"core.AppArmorProfile":              newDiscriminated("type", map[string]string{"localhostProfile": "Localhost"}),
	"core.ClusterTrustBundleProjection": {alternatives: [][]string{{"name"}, {"signerName", "labelSelector"}}},
	"core.DownwardAPIVolumeFile":        newOneOf("fieldRef", "resourceFieldRef"),
	"core.EnvFromSource":                newOneOf("configMapRef", "secretRef"),
	"core.EnvVar":                       newOneOf("value", "valueFrom"),
	"core.FCVolumeSource":               {alternatives: [][]string{{"wwids"}, {"targetWWNs", "lun"}}},
	"core.FlockerVolumeSource":          newOneOf("datasetName", "datasetUUID"),
	"core.PodResourceClaim":             newOneOf("resourceClaimName", "resourceClaimTemplateName"),
	"core.SeccompProfile":               newDiscriminated("type", map[string]string{"localhostProfile": "Localhost", "oci": "OCI"}),
	// The server clears a Service's other type-dependent fields. An inferred type could expose the Service.
	"core.ServiceSpec": {
		discriminator: "type", members: map[string]string{"loadBalancerSourceRanges": "LoadBalancer", "externalName": "ExternalName"},
	},
	"core.VolumeMount":                           newOneOf("subPath", "subPathExpr"),
	"flowcontrol.LimitResponse":                  newDiscriminated("type", map[string]string{"queuing": "Queue"}),
	"flowcontrol.PriorityLevelConfigurationSpec": newDiscriminated("type", map[string]string{"limited": "Limited", "exempt": "Exempt"}),
	"networking.IngressClassParametersReference": newDiscriminated("scope", map[string]string{"namespace": "Namespace"}),
	"policy.PodDisruptionBudgetSpec":             newOneOf("minAvailable", "maxUnavailable"),
	"resource.Device":                            newOneOf("nodeName", "nodeSelector", "allNodes"),
	"resource.DeviceRequest":                     newOneOf("exactly", "firstAvailable"),
	"resource.DeviceSubRequest":                  newDiscriminated("allocationMode", map[string]string{"count": "ExactCount"}),
	"resource.ExactDeviceRequest":                newDiscriminated("allocationMode", map[string]string{"count": "ExactCount"}),
	"resource.ResourceSliceSpec":                 newOneOf("nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"),
}

// getBuiltinUnions returns the unions that the struct typeName declares itself.
func getBuiltinUnions(typeName string, fields map[string]*Schema) []union {
	if u, ok := builtinUnions[typeName]; ok {
		return []union{u}
	}
	if slices.Contains(oneOfStructs, typeName) {
		return []union{newOneOf(slices.Sorted(maps.Keys(fields))...)}
	}

	return nil
}

// getUnionsByFieldName returns the unions for kinds outside k8s.io/api: those of a pod template, which
// many custom kinds embed, and those of a CustomResourceDefinition. The suffix [] denotes a list's items.
var getUnionsByFieldName = sync.OnceValue(func() map[string][]union {
	pod := GetBuiltinSchema(corev1.SchemeGroupVersion.WithKind("Pod")).Field("spec")
	container := pod.Field("containers").Item()
	env, probe, handler := container.Field("env").Item(), container.Field("livenessProbe"), container.Field("lifecycle").Field("preStop")

	return map[string][]union{
		"env[]": env.unions, "valueFrom": env.Field("valueFrom").unions,
		"livenessProbe": probe.unions, "readinessProbe": probe.unions, "startupProbe": probe.unions,
		"preStop": handler.unions, "postStart": handler.unions,
		"volumes[]":    pod.Field("volumes").Item().unions,
		"clientConfig": {builtinUnions["admissionregistration.WebhookClientConfig"]},
		"conversion":   {{discriminator: "strategy", members: map[string]string{"webhook": "Webhook"}}},
	}
})

// findUnions returns the unions of the map at m.path.
func (m *merger) findUnions(schema *Schema) []union {
	if schema.isBuiltin() {
		return schema.unions
	}
	last := len(m.path) - 1
	if m.path[last].Item != nil {
		return getUnionsByFieldName()[m.path[last-1].Field+"[]"]
	}

	return getUnionsByFieldName()[m.path[last].Field]
}

// switchUnions removes the live fields that conflict with a field that desired adds or changes.
// It never removes a field for which desired has a value.
func (m *merger) switchUnions(desired map[string]any, merged *copyOnWriteMap, schema *Schema) {
	isAdded := func(field string) bool {
		return merged.base[field] == nil && selectsMember(desired[field], schema.Field(field)) ||
			isEnvValueOverridden(field, desired[field], merged.base)
	}
	for _, u := range m.findUnions(schema) {
		for _, field := range slices.Concat(u.findExcludedAlternatives(isAdded), m.selectMember(u, desired, merged, isAdded)) {
			if desired[field] == nil && merged.base[field] != nil && merged.ensureCopy()[field] != nil {
				m.removeField(field, merged, true)
			}
		}
	}
}

// selectsMember reports whether the server treats a union's field with this value as set, as it does emptyDir: {} and maxUnavailable: 0.
func selectsMember(value any, schema *Schema) bool {
	return !isZero(value) || isMap(value) || isIdentical(value, int64(0)) && !schema.isZeroAbsent()
}

func (u union) findExcludedAlternatives(isAdded func(field string) bool) []string {
	selected := slices.IndexFunc(u.alternatives, func(group []string) bool { return slices.ContainsFunc(group, isAdded) })
	if selected < 0 {
		return nil
	}

	return slices.Concat(slices.Concat(u.alternatives[:selected]...), slices.Concat(u.alternatives[selected+1:]...))
}

// selectMember sets u's discriminator if desired only implies it. It returns the members that a changed discriminator excludes.
func (m *merger) selectMember(u union, desired map[string]any, merged *copyOnWriteMap, isAdded func(field string) bool) []string {
	members := slices.Sorted(maps.Keys(u.members))
	value := getStringField(desired, u.discriminator)
	if _, isSpecified := desired[u.discriminator]; !isSpecified && u.infersDiscriminator {
		if added := slices.IndexFunc(members, isAdded); added >= 0 {
			value = u.members[members[added]]
		}
	}
	if value == "" || value == merged.base[u.discriminator] {
		return nil
	}
	if desired[u.discriminator] == nil {
		m.mergeField(u.discriminator, value, merged, nil)
	}

	return slices.DeleteFunc(members, func(member string) bool { return u.members[member] == value })
}

// mergeServiceAccountAlias keeps a PodSpec's serviceAccountName and its deprecated alias serviceAccount consistent.
// Otherwise the server restores the field that desired changes from the other one.
func mergeServiceAccountAlias(desired map[string]any, merged *copyOnWriteMap) {
	const nameField, aliasField = "serviceAccountName", "serviceAccount"
	name, hasName := desired[nameField]
	alias, hasAlias := desired[aliasField]
	switch {
	case !isZero(name) || !hasName && !hasAlias:
	case !isZero(alias):
		if !hasName && merged.base[nameField] != nil && alias != merged.base[nameField] {
			merged.ensureCopy()[nameField] = alias
		}
	default:
		for _, field := range []string{nameField, aliasField} {
			if _, isSpecified := desired[field]; !isSpecified {
				delete(merged.ensureCopy(), field)
			}
		}
	}
}

// removeMovedKeys removes from a ConfigMap's data the keys that the definition has in binaryData, and vice versa.
func (d *Definition) removeMovedKeys(m *merger, candidate *copyOnWriteMap) {
	for _, fields := range [][2]string{{"data", "binaryData"}, {"binaryData", "data"}} {
		desired, _ := d.body[fields[0]].(map[string]any)
		desiredOther, _ := d.body[fields[1]].(map[string]any)
		var other copyOnWriteMap
		if other.base, _ = candidate.modified[fields[1]].(map[string]any); len(other.base) == 0 {
			continue
		}
		m.pushStep(fieldpath.Step{Field: fields[1]})
		for _, key := range findExtraKeys(desiredOther, other.base) {
			if desired[key] != nil {
				m.removeField(key, &other, true)
			}
		}
		m.popStep()
		if other.isModified() {
			candidate.modified[fields[1]] = other.modified
		}
	}
}
