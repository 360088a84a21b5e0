package dryrun

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Mapping is an entry of a mappings file.
type Mapping struct {
	Group    string `json:"group"`
	Version  string `json:"version"`
	Kind     string `json:"kind"`
	Singular string `json:"singular"`
	Plural   string `json:"plural"`
	// Scope is "namespace" or "root".
	Scope string `json:"scope"`
	// Verbs is omitted if it is the default set.
	Verbs []string `json:"verbs,omitempty"`
}

func (m Mapping) formatAPIVersion() string {
	return schema.GroupVersion{Group: m.Group, Version: m.Version}.String()
}

// ReadMappings reads the kinds in a mappings file. The result is not nil.
func ReadMappings(path string) ([]objects.Resource, error) {
	text, err := manifests.ReadText(path)
	if err != nil {
		return nil, err
	}
	var mappings []Mapping
	if err := yaml.Unmarshal(text, &mappings); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	resources := make([]objects.Resource, len(mappings))
	for i, m := range mappings {
		if m.Kind == "" || m.Version == "" || m.Plural == "" || m.Scope != "namespace" && m.Scope != "root" {
			return nil, fmt.Errorf("%s: entry %d needs a kind, a version, a plural, and a scope of namespace or root", path, i+1)
		}
		resources[i] = objects.NewResource(m.formatAPIVersion(), m.Kind, m.Plural, m.Scope == "namespace")
	}
	return resources, nil
}

// DiscoverMappings lists the kinds that a cluster serves. If discovery of an API fails, it returns the others and an error.
func DiscoverMappings(config *rest.Config) ([]Mapping, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	_, lists, err := client.ServerGroupsAndResources()
	defaultVerbs := []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	var mappings []Mapping
	for _, r := range objects.ParseDiscovery(lists...) {
		m := Mapping{
			Group: r.Group, Version: r.Version, Kind: r.Kind,
			Singular: cmp.Or(r.Singular, strings.ToLower(r.Kind)), Plural: r.Plural, Scope: "root",
		}
		if r.Namespaced {
			m.Scope = "namespace"
		}
		if verbs := slices.Sorted(slices.Values(r.Verbs)); !slices.Equal(verbs, defaultVerbs) {
			m.Verbs = verbs
		}
		mappings = append(mappings, m)
	}
	sortKey := func(m Mapping) string { return m.Group + "/" + m.Version + " " + m.Plural }
	slices.SortFunc(mappings, func(a, b Mapping) int { return cmp.Compare(sortKey(a), sortKey(b)) })
	return mappings, err
}
