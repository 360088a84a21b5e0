package compare

import (
	"maps"
	"slices"
	"strings"
)

// assignment adds to desired, a map in a definition, the values that the cluster assigned in live, the corresponding map of the
// live object. addOmitted is false if the comparison ignores the fields that desired omits.
type assignment func(desired *copyOnWriteMap, live map[string]any, addOmitted bool)

const (
	limitRangerAnnotation = "kubernetes.io/limit-ranger"
	tokenVolumePrefix     = "kube-api-access-"
)

var jobLabels = keepKeys("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")

// assignments lists, by kind, the values that the API server, an admission plugin or a built-in controller sets once, and that
// defaulting does not restore. Removing one is either rejected, which would cause a recreate, or breaks the object.
var assignments = map[objectType]assignment{
	{"v1", "PersistentVolumeClaim"}: combineAssignments(
		assignInMap("spec", keepFields("volumeName"), keepKeys("storageClassName", "volumeAttributesClassName")),
		assignInMetadata(annotationsField, keepKeys(
			"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node",
			"volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"))),
	{"v1", "PersistentVolume"}: combineAssignments(
		assignInMap("spec", keepFields("claimRef")),
		assignInMetadata(annotationsField, keepKeys("pv.kubernetes.io/bound-by-controller", "pv.kubernetes.io/provisioned-by"))),
	{"v1", "Service"}: assignInMap("spec", assignIf(hasAllocatedIP, keepFields("clusterIP", "clusterIPs")),
		keepFields("healthCheckNodePort")),
	{"v1", "Node"}: assignInMap("spec", keepFields("podCIDR", "podCIDRs", "providerID")),
	{"batch/v1", "Job"}: combineAssignments(
		assignInMap("spec", assignIf(hasGeneratedSelector, keepFields("selector"),
			assignInMap("template", assignInMap(metadataField, assignInMap(labelsField, jobLabels))))),
		assignInMetadata(labelsField, jobLabels)),
	secretType: assignIf(isTokenSecret,
		assignInMap("data", keepKeys("token", "ca.crt", "namespace")),
		assignInMetadata(annotationsField, keepKeys("kubernetes.io/service-account.uid"))),
	podType: combineAssignments(
		assignInMap("spec",
			keepFields("nodeName", "priorityClassName"),
			keepKeys("priority", "preemptionPolicy", "overhead", "imagePullSecrets", "ephemeralContainers"),
			assignIf(hasDefaultServiceAccount, keepFields("serviceAccountName", "serviceAccount")),
			keepItems("tolerations", isDefaultToleration),
			keepItems("volumes", isTokenVolume),
			assignInContainers(keepItems("volumeMounts", isTokenVolume))),
		assignIf(hasLimitRangeDefaults,
			assignInMap("spec", assignInContainers(assignInMap("resources",
				assignInMap("limits", keepAllKeys), assignInMap("requests", keepAllKeys))))),
		assignInMetadata(annotationsField, keepKeys(limitRangerAnnotation)),
		assignInMetadata(labelsField, keepKeys("topology.kubernetes.io/region", "topology.kubernetes.io/zone"))),
}

// withAssignedValues returns d with the assigned values of live that it leaves unspecified, or d itself if there are none.
func (d *Definition) withAssignedValues(live map[string]any) *Definition {
	assign := assignments[d.objectType]
	if assign == nil {
		return d
	}
	content := copyOnWriteMap{base: d.content}
	assign(&content, live, d.mode == MustOnlyHave)
	if !content.isModified() {
		return d
	}

	next := Compile(content.modified, d.mode, d.metadataMode)
	next.viaStringData, next.replacedMetadata = d.viaStringData, d.replacedMetadata

	return next
}

func hasAllocatedIP(spec map[string]any) bool       { return spec["clusterIP"] != "None" }
func hasGeneratedSelector(spec map[string]any) bool { return spec["manualSelector"] != true }
func isTokenSecret(secret map[string]any) bool {
	return secret["type"] == "kubernetes.io/service-account-token"
}
func hasDefaultServiceAccount(spec map[string]any) bool {
	return spec["serviceAccountName"] == "default"
}

func hasLimitRangeDefaults(pod map[string]any) bool {
	return metadataMap{field: annotationsField}.getValues(pod)[limitRangerAnnotation] != nil
}

func isDefaultToleration(toleration map[string]any) bool {
	key := toleration["key"]

	return toleration["effect"] == "NoExecute" && (key == "node.kubernetes.io/not-ready" || key == "node.kubernetes.io/unreachable")
}

func isTokenVolume(volumeOrMount map[string]any) bool {
	name, _ := volumeOrMount["name"].(string)

	return strings.HasPrefix(name, tokenVolumePrefix)
}

// lookUp returns the current value of key.
func (m *copyOnWriteMap) lookUp(key string) (value any, present bool) {
	value, present = m.getCurrent()[key]

	return value, present
}

func combineAssignments(parts ...assignment) assignment {
	return func(desired *copyOnWriteMap, live map[string]any, addOmitted bool) {
		for _, assign := range parts {
			assign(desired, live, addOmitted)
		}
	}
}

func assignIf(condition func(live map[string]any) bool, parts ...assignment) assignment {
	assign := combineAssignments(parts...)

	return func(desired *copyOnWriteMap, live map[string]any, addOmitted bool) {
		if condition(live) {
			assign(desired, live, addOmitted)
		}
	}
}

// assignInMap applies parts to the map in field, and adds that map to the definition if necessary.
func assignInMap(field string, parts ...assignment) assignment {
	assign := combineAssignments(parts...)

	return func(desired *copyOnWriteMap, live map[string]any, addOmitted bool) {
		value, _ := desired.lookUp(field)
		desiredMap, isDesiredMap := value.(map[string]any)
		liveMap, isLiveMap := live[field].(map[string]any)
		if !isLiveMap || !isDesiredMap && value != nil {
			return
		}
		nested := copyOnWriteMap{base: desiredMap}
		assign(&nested, liveMap, addOmitted)
		if nested.isModified() {
			desired.ensureCopy()[field] = nested.modified
		}
	}
}

// assignInMetadata applies assign to the labels or annotations, if the definition has that map. They are not compared otherwise.
func assignInMetadata(field string, assign assignment) assignment {
	assignNested := assignInMap(metadataField, assignInMap(field, assign))

	return func(desired *copyOnWriteMap, live map[string]any, _ bool) {
		if (metadataMap{field: field}).getValues(desired.base) != nil {
			assignNested(desired, live, true) // metadataComplianceType may be stricter than complianceType.
		}
	}
}

// assignInContainers applies assign to each container of a Pod spec that the live spec also has.
func assignInContainers(assign assignment) assignment {
	return func(desired *copyOnWriteMap, live map[string]any, addOmitted bool) {
		for _, field := range []string{"initContainers", "containers"} {
			value, _ := desired.lookUp(field)
			containers, _ := value.([]any)
			liveContainers, _ := live[field].([]any)
			liveByName := make(map[string]map[string]any, len(liveContainers))
			for _, item := range liveContainers {
				container, _ := item.(map[string]any)
				name, _ := container["name"].(string)
				liveByName[name] = container
			}
			containers = slices.Clone(containers)
			for i, item := range containers {
				var container copyOnWriteMap
				container.base, _ = item.(map[string]any)
				name, _ := container.base["name"].(string)
				assign(&container, liveByName[name], addOmitted)
				if container.isModified() {
					containers[i] = container.modified
					desired.ensureCopy()[field] = containers
				}
			}
		}
	}
}

// keepKeys keeps the live value of each key that the definition omits. An empty value in the definition is significant.
func keepKeys(keys ...string) assignment {
	return func(desired *copyOnWriteMap, live map[string]any, addOmitted bool) {
		for _, key := range keys {
			if _, present := desired.lookUp(key); !present && addOmitted && live[key] != nil {
				desired.ensureCopy()[key] = live[key]
			}
		}
	}
}

func keepAllKeys(desired *copyOnWriteMap, live map[string]any, addOmitted bool) {
	keepKeys(slices.Collect(maps.Keys(live))...)(desired, live, addOmitted)
}

// keepFields keeps the live value of each field that the definition omits, leaves empty, or specifies in part.
func keepFields(fields ...string) assignment {
	return func(desired *copyOnWriteMap, live map[string]any, addOmitted bool) {
		for _, field := range fields {
			value, present := desired.lookUp(field)
			if live[field] == nil || !present && !addOmitted {
				continue
			}
			if isZero(value) || isMap(value) && (matchOptions{mode: MustHave}).matchesValue(field, value, live[field], nil) {
				desired.ensureCopy()[field] = live[field]
			}
		}
	}
}

// keepItems keeps the items of the live list in field for which isAssigned is true, unless the definition
// has an item with the same name, or for a toleration the same key.
func keepItems(field string, isAssigned func(item map[string]any) bool) assignment {
	return func(desired *copyOnWriteMap, live map[string]any, addOmitted bool) {
		value, _ := desired.lookUp(field)
		items, isDesiredList := value.([]any)
		liveItems, _ := live[field].([]any)
		if !addOmitted || !isDesiredList && value != nil {
			return
		}
		var added []any
		for _, liveItem := range liveItems {
			assigned, _ := liveItem.(map[string]any)
			isSameItem := func(item any) bool {
				fields, _ := item.(map[string]any)

				return isIdentical(fields["name"], assigned["name"]) && isIdentical(fields["key"], assigned["key"])
			}
			if isAssigned(assigned) && !slices.ContainsFunc(items, isSameItem) {
				added = append(added, liveItem)
			}
		}
		if len(added) > 0 {
			desired.ensureCopy()[field] = slices.Concat(items, added)
		}
	}
}
