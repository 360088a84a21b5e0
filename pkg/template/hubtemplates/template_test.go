package hubtemplates

import (
	"errors"
	"strings"
	"testing"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

func newObject(t *testing.T, resource objects.Resource, namespace, name string, spec map[string]any) *objects.Object {
	t.Helper()
	object, err := objects.FromContent(map[string]any{
		"apiVersion": resource.GroupVersion().String(), "kind": resource.Kind, "spec": spec,
		"metadata": map[string]any{"namespace": namespace, "name": name, "labels": map[string]any{"id": name}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestRootPolicyConfinesLookups(t *testing.T) {
	configMaps := objects.NewResource("v1", "ConfigMap", "configmaps", true)
	policies := objects.NewResource("policy.open-cluster-management.io/v1", "Policy", "policies", true)
	cluster := newObject(t, ManagedClusters, "", "east", nil)
	hub := objects.NewSnapshot([]objects.Resource{configMaps, ManagedClusters}, []*objects.Object{
		newObject(t, configMaps, "team", "own", nil), newObject(t, configMaps, "other", "foreign", nil),
		cluster, newObject(t, ManagedClusters, "", "west", nil),
	})
	target := Target{ClusterName: "east", GetCluster: func() (*objects.Object, error) { return cluster, nil }}
	namespacedRoot := newObject(t, policies, "team", "root", nil)
	withoutNamespace := newObject(t, policies, "", "root", nil)
	withAccount := newObject(t, policies, "team", "root", map[string]any{"hubTemplateOptions": map[string]any{"serviceAccountName": "a"}})

	const (
		foreignName   = `(lookup "v1" "ConfigMap" "other" "foreign").metadata.name`
		countAll      = `len (lookup "v1" "ConfigMap" "" "").items`
		lookupCluster = `(lookup "cluster.open-cluster-management.io/v1" "ManagedCluster" "" `
		restricted    = "the namespace argument is restricted to team"
	)
	for name, test := range map[string]struct {
		policy                          *objects.Object
		action, expected, expectedError string
	}{
		"own namespace":           {namespacedRoot, `(lookup "v1" "ConfigMap" "team" "own").metadata.name`, "own", ""},
		"empty namespace":         {namespacedRoot, countAll, "1", ""},
		"get in other namespace":  {namespacedRoot, foreignName, "", restricted},
		"list in other namespace": {namespacedRoot, `lookup "v1" "ConfigMap" "other" ""`, "", restricted},
		"target cluster":          {namespacedRoot, lookupCluster + `"east").metadata.name`, "east", ""},
		"other cluster":           {namespacedRoot, lookupCluster + `"west")`, "", "'ManagedCluster/west' is not allowed"},
		"cluster list":            {namespacedRoot, lookupCluster + `"")`, "", "'ManagedCluster/' is not allowed"},
		"cluster labels":          {namespacedRoot, `.ManagedClusterLabels.id`, "east", ""},
		"policy metadata":         {namespacedRoot, `print .PolicyMetadata.labels.id .PolicyMetadata.annotations`, "rootmap[]", ""},
		"account, namespace":      {withAccount, foreignName, "foreign", ""},
		"account, all namespaces": {withAccount, countAll, "2", ""},
		"account, other cluster":  {withAccount, lookupCluster + `"west").metadata.name`, "west", ""},
		"file, namespace":         {withoutNamespace, foreignName, "foreign", ""},
		"file, other cluster":     {withoutNamespace, lookupCluster + `"west")`, "", "'ManagedCluster/west' is not allowed"},
		"file, policy metadata":   {withoutNamespace, `.PolicyMetadata.namespace`, "default", ""},
	} {
		t.Run(name, func(t *testing.T) {
			template, err := NewRootPolicy(test.policy).Compile(render.NewEngine(nil),
				map[string]any{"v": "{{hub " + test.action + " hub}}"})
			if err != nil {
				t.Fatal(err)
			}
			definition, _, err := template.Resolve(t.Context(), hub, target)
			if test.expectedError != "" {
				if err == nil || !strings.HasSuffix(err.Error(), test.expectedError) {
					t.Errorf("got error %v, expected suffix %q", err, test.expectedError)
				}
			} else if err != nil || definition["v"] != test.expected {
				t.Errorf("got %v, %v; expected %q", definition, err, test.expected)
			}
		})
	}
}

func TestClusterIsReadOnlyForItsLabels(t *testing.T) {
	readErr := errors.New("connection refused")
	target := Target{ClusterName: "east", GetCluster: func() (*objects.Object, error) { return nil, readErr }}
	for action, expected := range map[string]error{".ManagedClusterName": nil, ".ManagedClusterLabels": readErr} {
		template, err := compileTemplate(render.NewEngine(nil), map[string]any{"v": "{{hub " + action + " hub}}"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, _, err := template.Resolve(t.Context(), nil, target); !errors.Is(err, expected) {
			t.Errorf("%s: got error %v, expected %v", action, err, expected)
		}
	}
}
