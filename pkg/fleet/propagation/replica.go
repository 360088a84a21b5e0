package propagation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	templatesField  = "policy-templates"
	definitionField = "objectDefinition"
)

// BuildReplicaKey returns the key of root's replica for cluster.
func BuildReplicaKey(root objects.Key, cluster string) objects.Key {
	return objects.Key{Namespace: cluster, Name: root.Namespace + "." + root.Name}
}

// ParseRootKey returns the root key encoded in replicaName. ok is false if replicaName is not "<namespace>.<name>".
func ParseRootKey(replicaName string) (root objects.Key, ok bool) {
	root.Namespace, root.Name, _ = strings.Cut(replicaName, ".")
	return root, root.Namespace != "" && root.Name != ""
}

// ValidateRootKey returns an error if the replica name of root would not fit in a label value.
func ValidateRootKey(root objects.Key) error {
	if length, maxLength := len(root.Namespace)+len(root.Name), content.LabelValueMaxLength-1; length > maxLength {
		return fmt.Errorf("the namespace and name have %d characters together, and may have %d", length, maxLength)
	}
	return nil
}

// Replica is the part of a replica that the hub owns. Spec is untyped so that fields of later API versions
// are preserved. Values nested in Spec may be shared and must not be modified.
type Replica struct {
	Labels, Annotations map[string]string
	Spec                map[string]any
}

// NewReplicaTemplate returns the content that all replicas of root share.
func NewReplicaTemplate(root *objects.Object, readSet SetReader) (Replica, error) {
	replica := readReplica(root)
	if replica.Spec["copyPolicyMetadata"] == false {
		isOutsidePolicyGroup := func(key, _ string) bool { return !strings.HasPrefix(key, fleetv1.Group+"/") }
		maps.DeleteFunc(replica.Labels, isOutsidePolicyGroup)
		maps.DeleteFunc(replica.Annotations, isOutsidePolicyGroup)
	}
	delete(replica.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(replica.Annotations, fleetv1.TriggerUpdateAnnotation)
	replica.Annotations["argocd.argoproj.io/compare-options"] = "IgnoreExtraneous"
	replica.Labels[fleetv1.RootPolicyLabel] = BuildReplicaKey(root.Key, "").Name

	err := rewriteDependencies(replica.Spec, "dependencies", root.Namespace, readSet)
	for _, template := range getObjectList(replica.Spec, templatesField) {
		if err == nil {
			err = rewriteDependencies(template, "extraDependencies", root.Namespace, readSet)
		}
	}
	return replica, err
}

func readReplica(policy *objects.Object) Replica {
	content := unstructured.Unstructured{Object: policy.Project([]string{"metadata", "spec"})}
	r := Replica{Labels: map[string]string{}, Annotations: map[string]string{}, Spec: map[string]any{}}
	maps.Copy(r.Labels, content.GetLabels())
	maps.Copy(r.Annotations, content.GetAnnotations())
	if spec, ok := content.Object["spec"].(map[string]any); ok {
		r.Spec = spec
	}
	return r
}

// getObjectList returns the items of the list parent[field]. An item that is not an object is nil.
func getObjectList(parent map[string]any, field string) []map[string]any {
	list, _ := parent[field].([]any)
	items := make([]map[string]any, len(list))
	for i, item := range list {
		items[i], _ = item.(map[string]any)
	}
	return items
}

// CloneForCluster returns the replica for cluster from a replica template. A nonempty action replaces spec.remediationAction.
func (r Replica) CloneForCluster(cluster string, action fleetv1.RemediationAction) Replica {
	r = Replica{maps.Clone(r.Labels), maps.Clone(r.Annotations), maps.Clone(r.Spec)}
	r.Labels[fleetv1.ClusterNameLabel], r.Labels[fleetv1.ClusterNamespaceLabel] = cluster, cluster
	if action != "" {
		r.Spec["remediationAction"] = string(action)
	}
	if templates, ok := r.Spec[templatesField].([]any); ok {
		r.Spec[templatesField] = slices.Clone(templates)
	}
	return r
}

// Definitions returns the objectDefinition of each template. The caller must not modify them.
func (r Replica) Definitions() (definitions []map[string]any) {
	for _, template := range getObjectList(r.Spec, templatesField) {
		definition, _ := template[definitionField].(map[string]any)
		definitions = append(definitions, definition)
	}
	return definitions
}

// SetDefinition sets the objectDefinition at index to definition plus annotations. r must be a result of CloneForCluster.
func (r Replica) SetDefinition(index int, definition map[string]any, annotations map[string]string) {
	if len(annotations) > 0 {
		definition = maps.Clone(definition)
		added := cloneChildMap(cloneChildMap(definition, "metadata"), "annotations")
		for name, value := range annotations {
			added[name] = value
		}
	}
	templates := r.Spec[templatesField].([]any)
	template := maps.Clone(templates[index].(map[string]any))
	template[definitionField], templates[index] = definition, template
}

// cloneChildMap replaces the map parent[field] with a shallow copy, and returns the copy.
func cloneChildMap(parent map[string]any, field string) map[string]any {
	shared, _ := parent[field].(map[string]any)
	child := map[string]any{}
	maps.Copy(child, shared)
	parent[field] = child
	return child
}

// Matches reports whether stored has the labels, annotations and spec of r.
func (r Replica) Matches(stored *objects.Object) bool {
	other := readReplica(stored)
	return maps.Equal(r.Labels, other.Labels) && maps.Equal(r.Annotations, other.Annotations) &&
		bytes.Equal(encodeCanonical(r.Spec), encodeCanonical(other.Spec))
}

// encodeCanonical encodes spec without the empty optional fields that a typed client omits.
func encodeCanonical(spec map[string]any) []byte {
	omitEmptyFields := func(parent map[string]any, dependenciesField string) map[string]any {
		parent = maps.Clone(parent)
		if len(getObjectList(parent, dependenciesField)) == 0 {
			delete(parent, dependenciesField)
		}
		if parent["ignorePending"] == false {
			delete(parent, "ignorePending")
		}
		return parent
	}
	templates := getObjectList(spec, templatesField)
	for i, template := range templates {
		templates[i] = omitEmptyFields(template, "extraDependencies")
	}
	spec = omitEmptyFields(spec, "dependencies")
	spec[templatesField] = templates
	encoded, _ := json.Marshal(spec) // Marshal cannot fail: spec was decoded from JSON.
	return encoded
}

// BuildObject returns the object to write at key. It preserves the other metadata of stored, which may be nil.
func (r Replica) BuildObject(key objects.Key, stored *objects.Object) map[string]any {
	content := unstructured.Unstructured{Object: map[string]any{}}
	if stored != nil {
		content.Object = stored.Project([]string{"metadata"})
	}
	content.SetGroupVersionKind(Policies.GroupVersionKind)
	content.SetNamespace(key.Namespace)
	content.SetName(key.Name)
	content.SetLabels(r.Labels)
	content.SetAnnotations(r.Annotations)
	content.Object["spec"] = r.Spec
	return content.Object
}
