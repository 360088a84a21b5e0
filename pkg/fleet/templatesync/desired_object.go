package templatesync

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/kube/crdschema"
	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// FieldManager is the field manager of the sync command's writes.
const FieldManager = "policy-agent-sync"

// DesiredObject is the object that a template specifies.
type DesiredObject struct{ unstructured.Unstructured }

// BuildDesiredObject returns the object of t, which must have no ValidationError, with policy's labels, ownership and action.
func (t Template) BuildDesiredObject(policy *objects.Object, namespaced bool) (*DesiredObject, error) {
	d := &DesiredObject{}
	if err := json.Unmarshal([]byte(t.definition), &d.Object); err != nil {
		return nil, err
	}
	// A definition that was exported from a cluster contains these fields.
	for _, field := range []string{"namespace", "ownerReferences", "resourceVersion", "uid", "managedFields"} {
		unstructured.RemoveNestedField(d.Object, "metadata", field)
	}
	if namespaced {
		d.SetNamespace(policy.Namespace)
		apiVersion, kind := policy.GroupVersionKind().ToAPIVersionAndKind()
		d.SetOwnerReferences([]metav1.OwnerReference{{
			APIVersion: apiVersion, Kind: kind, Name: policy.Name, UID: policy.UID, Controller: new(true), BlockOwnerDeletion: new(true),
		}})
	}
	cluster := policy.Labels()[fleetv1.ClusterNameLabel]
	d.SetLabels(mergeMaps(d.GetLabels(), map[string]string{
		fleetv1.PolicyLabel:      policy.Name,
		fleetv1.ClusterNameLabel: cluster, "cluster-name": cluster,
		fleetv1.ClusterNamespaceLabel: policy.Namespace, "cluster-namespace": policy.Namespace,
	}))
	if field, value := t.resolveActionField(policy.Field("spec.remediationAction").Str); value != "" {
		// If spec is not an object, the server rejects it.
		_ = unstructured.SetNestedField(d.Object, value, "spec", field)
	}
	return d, nil
}

// resolveActionField returns the spec field that policyAction overrides, and its value. An empty value means no override.
func (t Template) resolveActionField(policyAction string) (field, value string) {
	switch {
	case t.Kind.Group == Constraints.Group:
		return "enforcementAction", map[string]string{"inform": "warn", "enforce": "deny"}[strings.ToLower(policyAction)]
	case t.Kind.GroupKind() == ConstraintTemplates.GroupKind():
		return "", ""
	}
	return "remediationAction", ResolveActionOverride(policyAction, gjson.Get(t.definition, "spec.remediationAction").Str)
}

func mergeMaps(base, overrides map[string]string) map[string]string {
	if base == nil {
		return overrides
	}
	maps.Copy(base, overrides)
	return base
}

// extractBody returns content without apiVersion, kind, metadata and status. Usually only spec remains.
func extractBody(content map[string]any) map[string]any {
	content = maps.Clone(content)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	return content
}

// MatchesBody reports whether the body of d, after defaulting by crd, equals that of existing. crd may be nil.
func (d *DesiredObject) MatchesBody(existing, crd *objects.Object) bool {
	desired := applyDefaults(d.Object, crd, d.GroupVersionKind().Version)
	return reflect.DeepEqual(extractBody(desired), extractBody(existing.Content()))
}

// applyDefaults returns content with the defaults of version in crd. Without a usable schema it returns content
// unchanged, so a defaulted field counts as a difference and causes one redundant update.
func applyDefaults(content map[string]any, crd *objects.Object, version string) map[string]any {
	if crd == nil {
		return content
	}
	for _, entry := range crd.Field("spec.versions").Array() {
		if entry.Get("name").Str != version {
			continue
		}
		if schema, err := crdschema.Parse(entry.Get("schema.openAPIV3Schema").Raw); err == nil {
			return schema.WithDefaults(content)
		}
	}
	return content
}

// MatchesMetadata reports whether existing has the labels, annotations and owner of d. Additional entries are ignored.
func (d *DesiredObject) MatchesMetadata(existing *objects.Object) bool {
	live := unstructured.Unstructured{Object: existing.Project([]string{"metadata"})}
	owners, desiredOwners := live.GetOwnerReferences(), d.GetOwnerReferences()
	if len(desiredOwners) > 0 && (len(owners) == 0 || owners[0].UID != desiredOwners[0].UID) {
		return false
	}
	return maps.Equal(live.GetLabels(), mergeMaps(live.GetLabels(), d.GetLabels())) &&
		maps.Equal(live.GetAnnotations(), mergeMaps(live.GetAnnotations(), d.GetAnnotations()))
}

// BuildUpdate returns existing updated to match d. It preserves the metadata of other field managers.
func (d *DesiredObject) BuildUpdate(existing *objects.Object) map[string]any {
	updated := unstructured.Unstructured{Object: existing.Project([]string{"apiVersion", "kind", "metadata", "status"})}
	maps.Copy(updated.Object, extractBody(d.Object))
	updated.SetLabels(mergeMaps(removeManagedKeys(updated.GetLabels(), existing, "labels"), d.GetLabels()))
	updated.SetAnnotations(mergeMaps(removeManagedKeys(updated.GetAnnotations(), existing, "annotations"), d.GetAnnotations()))
	if owners := d.GetOwnerReferences(); len(owners) > 0 {
		otherOwners := updated.GetOwnerReferences()
		updated.SetOwnerReferences(append(owners, otherOwners[min(1, len(otherOwners)):]...))
	}
	return updated.Object
}

// BuildInformUpdate returns existing with only its action changed, if existing enforces and d does not.
// Otherwise it returns nil.
func (d *DesiredObject) BuildInformUpdate(existing *objects.Object) map[string]any {
	field, informActions := "remediationAction", []string{"inform"}
	enforces := fleetv1.RemediationAction(existing.Field("spec." + field).Str).IsEnforce()
	if d.GroupVersionKind().Group == Constraints.Group {
		field, informActions, enforces = "enforcementAction", []string{"warn", "dryrun"}, HasDenyAction(existing)
	}
	action, _, _ := unstructured.NestedString(d.Object, "spec", field)
	if !enforces || !slices.Contains(informActions, strings.ToLower(action)) {
		return nil
	}
	update := existing.Content()
	// SetNestedField fails only if spec is not an object, which has no action to change.
	_ = unstructured.SetNestedField(update, action, "spec", field)
	return update
}

// removeManagedKeys removes from entries the label or annotation keys that FieldManager set for an earlier template version.
func removeManagedKeys(entries map[string]string, existing *objects.Object, field string) map[string]string {
	for _, manager := range existing.Managers() {
		if manager.Name == FieldManager {
			for _, key := range fieldpath.ListOwnedKeys(manager.Fields, "metadata", field) {
				delete(entries, key)
			}
		}
	}
	return entries
}
