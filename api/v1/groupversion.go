// Package v1 defines the ConfigurationPolicy API.
//
// +kubebuilder:object:generate=true
// +groupName=policy.open-cluster-management.io
package v1

import "k8s.io/apimachinery/pkg/runtime/schema"

const (
	// Group is the API group of every policy kind.
	Group = "policy.open-cluster-management.io"

	// DisableTemplatesAnnotation makes {{ }} literal text if its value is true.
	DisableTemplatesAnnotation = Group + "/disable-templates"
	// EncryptionIVAnnotation holds the initialization vector of the policy's encrypted values.
	EncryptionIVAnnotation = Group + "/encryption-iv"
	// UninstallingAnnotation marks the agent's Deployment, and then its policies, during an uninstall.
	UninstallingAnnotation = Group + "/uninstalling"
	// PruneFinalizer blocks the deletion of a policy until its objects are pruned.
	PruneFinalizer = Group + "/delete-related-objects"
	// RecreateFinalizerPrefix starts the finalizers that block the deletion of a policy until its recreates are finished.
	RecreateFinalizerPrefix = "recreate." + Group + "/"
)

var (
	// GroupVersion is this package's API version.
	GroupVersion = schema.GroupVersion{Group: Group, Version: "v1"}
	// ConfigurationPolicyKind identifies ConfigurationPolicy.
	ConfigurationPolicyKind = GroupVersion.WithKind("ConfigurationPolicy")
)
