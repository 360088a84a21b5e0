// Package deploy embeds the CRD manifests in the binary.
package deploy

import _ "embed" // for the variables below

// The CRDs, as generated from the API types.
var (
	//go:embed crds/policy.open-cluster-management.io_configurationpolicies.yaml
	ConfigurationPolicyCRD []byte
	//go:embed crds/policy.open-cluster-management.io_operatorpolicies.yaml
	OperatorPolicyCRD []byte
	//go:embed crds/policy.open-cluster-management.io_enforcementwindows.yaml
	EnforcementWindowCRD []byte
	//go:embed crds/policy.open-cluster-management.io_policyexemptions.yaml
	PolicyExemptionCRD []byte
)
