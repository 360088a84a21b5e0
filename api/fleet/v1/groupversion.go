// Package v1 defines the Policy and PlacementBinding APIs, and the labels and annotations that the hub and
// the managed clusters share. Package pkg/fleet/propagation defines their objects.Resource values.
//
// +groupName=policy.open-cluster-management.io
package v1

// Group is the API group of every policy kind.
const Group = "policy.open-cluster-management.io"

// Labels.
const (
	// RootPolicyLabel marks a replica. Its value is the replica's name.
	RootPolicyLabel = Group + "/root-policy"
	// ClusterNameLabel names the cluster that a replica is for.
	ClusterNameLabel = Group + "/cluster-name"
	// ClusterNamespaceLabel is that cluster's namespace, on the cluster that stores the object.
	ClusterNamespaceLabel = Group + "/cluster-namespace"
	// PolicyLabel names the Policy that a template object belongs to.
	PolicyLabel = Group + "/policy"
	// PolicyTypeLabel, with the value "template" on a CRD, allows its kind in policy-templates.
	PolicyTypeLabel = Group + "/policy-type"
)

// Annotations.
const (
	// TriggerUpdateAnnotation causes a root policy's hub templates to be resolved again when its value changes.
	TriggerUpdateAnnotation = Group + "/trigger-update"
	// HubTemplatesErrorAnnotation is set on a template that the hub could not resolve. Its value is the error.
	HubTemplatesErrorAnnotation = Group + "/hub-templates-error"
	// LastRotatedAnnotation is the time at which an encryption key was generated.
	LastRotatedAnnotation = Group + "/last-rotated"
	// DisableRotationAnnotation, when true, disables the rotation of an encryption key.
	DisableRotationAnnotation = Group + "/disable-rotation"
)

// CleanupFinalizer blocks the deletion of a Policy on a managed cluster until its cluster-scoped objects are deleted.
const CleanupFinalizer = Group + "/cleanup-cluster-scoped-policies"
