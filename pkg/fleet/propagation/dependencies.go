package propagation

import (
	"cmp"
	"strings"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// SetReader returns the members of a PolicySet, and whether it exists.
type SetReader func(set objects.Key) (members []string, found bool, err error)

// rewriteDependencies replaces the Policies and PolicySets in parent[field] with replica names,
// because a managed cluster has only replicas.
func rewriteDependencies(parent map[string]any, field, rootNamespace string, readSet SetReader) error {
	dependencies := getObjectList(parent, field)
	if len(dependencies) == 0 {
		return nil
	}
	rewritten := []any{}
	for _, dependency := range dependencies {
		getString := func(field string) string {
			value, _ := dependency[field].(string)
			return value
		}
		key := objects.Key{Namespace: cmp.Or(getString("namespace"), rootNamespace), Name: getString("name")}
		switch {
		case !strings.HasPrefix(getString("apiVersion"), fleetv1.Group+"/"):
		case getString("kind") == Policies.Kind && (getString("namespace") != "" || !strings.Contains(key.Name, ".")):
			dependency["name"] = BuildReplicaKey(key, "").Name
			delete(dependency, "namespace")
		case getString("kind") == PolicySets.Kind:
			members, found, err := readSet(key)
			if err != nil {
				return err
			}
			for _, member := range members {
				rewritten = append(rewritten, map[string]any{
					"apiVersion": Policies.GroupVersion().String(), "kind": Policies.Kind, "compliance": getString("compliance"),
					"name": BuildReplicaKey(objects.Key{Namespace: key.Namespace, Name: member}, "").Name,
				})
			}
			if found {
				continue
			}
			dependency["namespace"] = key.Namespace
		}
		rewritten = append(rewritten, dependency)
	}
	parent[field] = rewritten
	return nil
}
