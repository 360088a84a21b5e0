package operatorpolicy

import (
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// drift is the difference between an OperatorGroup or Subscription and the policy. It is nil if they match.
type drift struct {
	updated map[string]any
	// forbidden means that the API server rejected a dry run of the update with Forbidden.
	forbidden bool
}

func buildManifest(kind objects.Resource, metadata map[string]any, spec any) map[string]any {
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(spec) // It was decoded from JSON.
	return map[string]any{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "metadata": metadata, "spec": content}
}

// formatDefaultGroupPrefix is the generateName of the OperatorGroup that is created if spec.operatorGroup is not set.
func (ds *DesiredState) formatDefaultGroupPrefix() string { return ds.subscription.Namespace + "-" }

func (ds *DesiredState) buildDesiredGroup() map[string]any {
	metadata, spec := map[string]any{"namespace": ds.subscription.Namespace}, groupSpec{}
	if ds.group == nil {
		metadata["generateName"] = ds.formatDefaultGroupPrefix()
	} else {
		metadata["name"], spec = ds.group.Name, *ds.group
	}
	spec.Name, spec.Namespace = "", ""
	return buildManifest(OperatorGroups, metadata, &spec)
}

func (ds *DesiredState) buildDesiredSubscription() map[string]any {
	spec := ds.subscription
	metadata := map[string]any{"name": spec.Name, "namespace": spec.Namespace}
	spec.Namespace = ""
	if ds.isEnforcing() {
		metadata["labels"] = map[string]any{v1beta1.ManagedMetadataKey: ""}
		metadata["annotations"] = map[string]any{v1beta1.ManagedMetadataKey: ds.formatManagedByValue()}
		spec.InstallPlanApproval = "Manual"
		if ds.allowsUpgrades() && len(ds.versions) == 0 {
			spec.InstallPlanApproval = "Automatic"
		}
	}
	return buildManifest(Subscriptions, metadata, &spec)
}

func (ds *DesiredState) computeGroupDrift(live *objects.Object) (*drift, error) {
	desired := ds.buildDesiredGroup()
	if spec := desired["spec"].(map[string]any); spec["staticProvidedAPIs"] == false && !live.Field("spec.staticProvidedAPIs").Bool() {
		delete(spec, "staticProvidedAPIs") // OLM drops it whenever it writes.
	}
	return computeDrift(live, desired, map[string]bool{
		"targetNamespaces": isFieldEqual(live, "targetNamespaces", ds.group.TargetNamespaces),
		"selector":         isFieldEqual(live, "selector", dereferenceOrZero(ds.group.Selector)),
	})
}

func (ds *DesiredState) computeSubscriptionDrift(live *objects.Object) (*drift, error) {
	return computeDrift(live, ds.buildDesiredSubscription(), map[string]bool{
		"config": isFieldEqual(live, "config", dereferenceOrZero(ds.subscription.Config)),
	})
}

func dereferenceOrZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// isFieldEqual decodes a field of live's spec as T before comparing, so that quantities are equal by value. An empty
// desired always matches.
func isFieldEqual[T any](live *objects.Object, field string, desired T) bool {
	var found T
	if equality.Semantic.DeepEqual(desired, found) {
		return true
	}
	return json.Unmarshal([]byte(live.Field("spec."+field).Raw), &found) == nil && equality.Semantic.DeepEqual(desired, found)
}

// computeDrift compares as musthave does, except for the spec fields in exact: each one that maps to false is replaced entirely.
func computeDrift(live *objects.Object, desired map[string]any, exact map[string]bool) (*drift, error) {
	spec, replaced := desired["spec"].(map[string]any), map[string]any{}
	for field, isEqual := range exact {
		if !isEqual {
			replaced[field] = spec[field]
		}
		delete(spec, field)
	}
	if len(spec) == 0 {
		delete(desired, "spec")
	}
	updated := live.Project([]string{"apiVersion", "kind", "metadata", "spec"})
	result, err := compare.Compile(desired, compare.MustHave, compare.MustHave).Compare(updated, nil)
	if err != nil || !result.NeedsUpdate && len(replaced) == 0 {
		return nil, err
	}
	if result.NeedsUpdate {
		updated = maps.Clone(result.Candidate)
	}
	merged := map[string]any{}
	current, _ := updated["spec"].(map[string]any)
	maps.Copy(merged, current)
	maps.Copy(merged, replaced)
	updated["spec"] = merged
	maps.Copy(updated, live.Project([]string{"status"}))
	return &drift{updated: updated}, nil
}
