// Package v1beta1 defines the OperatorPolicy API.
//
// +kubebuilder:object:generate=true
// +groupName=policy.open-cluster-management.io
package v1beta1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

const (
	// ManagedMetadataKey is the key of a label and an annotation on each Subscription that a policy enforces.
	// The annotation's value identifies the policy.
	ManagedMetadataKey = "operatorpolicy." + v1.Group + "/managed"
)

var (
	// GroupVersion is this package's API version.
	GroupVersion = schema.GroupVersion{Group: v1.Group, Version: "v1beta1"}
	// OperatorPolicyKind identifies OperatorPolicy.
	OperatorPolicyKind = GroupVersion.WithKind("OperatorPolicy")
)
