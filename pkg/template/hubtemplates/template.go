// Package hubtemplates resolves {{hub ... hub}} templates for the hub, the agent and dryrun.
//
// A RootPolicy compiles the templates of a Policy, and confines their lookups to its namespace unless it names a
// service account. A Resolver serves the policies that reach a managed cluster with their hub templates unresolved.
package hubtemplates

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// ManagedClusters is the hub's ManagedCluster resource.
var ManagedClusters = objects.NewResource("cluster.open-cluster-management.io/v1", "ManagedCluster", "managedclusters", false)

// RootPolicy holds the settings of a Policy that apply to all of its hub templates.
type RootPolicy struct {
	serviceAccountName string
	namespace          string
	// anyNamespace is set for a Policy in a file that does not specify its namespace.
	anyNamespace bool
	// metadata is the value of .PolicyMetadata.
	metadata map[string]any
}

// NewRootPolicy reads the hub template settings of policy.
func NewRootPolicy(policy *objects.Object) *RootPolicy {
	root := &RootPolicy{
		serviceAccountName: policy.Field("spec.hubTemplateOptions.serviceAccountName").Str,
		namespace:          cmp.Or(policy.Namespace, metav1.NamespaceDefault),
		anyNamespace:       policy.Namespace == "",
	}
	root.metadata = map[string]any{"name": policy.Name, "namespace": root.namespace}
	metadata, _ := policy.Project([]string{"metadata"})["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		value := metadata[field]
		if value == nil {
			value = map[string]any{}
		}
		root.metadata[field] = value
	}
	return root
}

// ServiceAccount returns the account whose permissions the reader passed to Template.Resolve must have.
// Its Name is empty if the Policy names none. The reader may then have the hub's own permissions.
func (p *RootPolicy) ServiceAccount() objects.Key {
	return objects.Key{Namespace: p.namespace, Name: p.serviceAccountName}
}

// Compile compiles the hub templates in definition, one of the Policy's object definitions.
func (p *RootPolicy) Compile(engine *render.Engine, definition map[string]any) (*Template, error) {
	return compileTemplate(engine, definition, p)
}

// Template is a definition with its hub templates compiled. It is safe for concurrent use.
type Template struct {
	compiled *render.HubTemplate
	// root is nil for a policy that the agent resolves, with its own permissions on the hub.
	root *RootPolicy
	// namespaceFilters lists the namespaceSelector fields that must not resolve to null.
	namespaceFilters []string
}

func compileTemplate(engine *render.Engine, definition map[string]any, root *RootPolicy) (*Template, error) {
	template := &Template{root: root}
	template.namespaceFilters = listNamespaceFilters(template.getSelectingSpec(definition))
	var options render.HubOptions
	if template.isConfined() {
		options.DefaultNamespace = root.namespace
	}
	compiled, err := engine.CompileHub(definition, options)
	if err != nil {
		return nil, err
	}
	template.compiled = compiled
	return template, nil
}

func (t *Template) isConfined() bool { return t.root != nil && t.root.serviceAccountName == "" }

// UsesEncryption reports whether the template calls a function that encrypts with Target.Encryption.
func (t *Template) UsesEncryption() bool { return t.compiled.UsesEncryption() }

// Target is the managed cluster that a template is resolved for.
type Target struct {
	ClusterName string
	// GetCluster returns the ManagedCluster or an error. It is called only if the template uses .ManagedClusterLabels.
	GetCluster func() (*objects.Object, error)
	// Encryption is nil to disable protect and leave Secret values unencrypted.
	Encryption *render.Encryption
}

// Resolve returns the definition for target and the secret values in it. Lookups go through reader.
func (t *Template) Resolve(ctx context.Context, reader objects.Reader, target Target) (map[string]any, *redact.Set, error) {
	renderTarget := render.HubTarget{ClusterName: target.ClusterName, Encryption: target.Encryption}
	if t.root != nil {
		renderTarget.PolicyMetadata = t.root.metadata
	}
	if t.compiled.UsesClusterLabels() {
		cluster, err := target.GetCluster()
		if err != nil {
			return nil, nil, err
		}
		renderTarget.ClusterLabels = cluster.Labels()
	}
	if t.isConfined() {
		reader = confinedReader{reader: reader, root: t.root, clusterName: target.ClusterName}
	}
	definition, secrets, err := t.compiled.Render(ctx, reader, renderTarget)
	if err == nil {
		err = checkSelectors(t.getSelectingSpec(definition), t.namespaceFilters)
	}
	if err != nil {
		return nil, nil, err
	}
	return definition, secrets, nil
}
