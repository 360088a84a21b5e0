// Package v1alpha1 defines the EnforcementWindow and PolicyExemption APIs.
//
// +kubebuilder:object:generate=true
// +groupName=policy.open-cluster-management.io
package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

// The plural resource names of the kinds.
const (
	EnforcementWindowPlural = "enforcementwindows"
	PolicyExemptionPlural   = "policyexemptions"
)

var (
	// GroupVersion is this package's API version.
	GroupVersion = schema.GroupVersion{Group: v1.Group, Version: "v1alpha1"}
	// EnforcementWindowKind identifies EnforcementWindow.
	EnforcementWindowKind = GroupVersion.WithKind("EnforcementWindow")
	// PolicyExemptionKind identifies PolicyExemption.
	PolicyExemptionKind = GroupVersion.WithKind("PolicyExemption")
)
