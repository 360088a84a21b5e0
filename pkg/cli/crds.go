package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/deploy"
)

func init() { commands = append(commands, newCRDsCommand) }

// crdPolicyName is the name of the Policy and the ConfigurationPolicy that crds --as-policy prints.
const crdPolicyName = "policy-agent-crds"

func newCRDsCommand() *cobra.Command {
	var asPolicy bool
	cmd := &cobra.Command{
		Use:   "crds",
		Short: "Print the CRDs of EnforcementWindow and PolicyExemption",
		Long: `Prints the CRDs that a hub's add-on does not install. They belong on the cluster that holds
the managed objects.`,
		Example: `  # On a managed cluster
  policy-agent crds | kubectl apply -f -

  # On a hub. Bind the Policy to a Placement afterward.
  policy-agent crds --as-policy | kubectl apply -n policies -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			crds := [][]byte{deploy.EnforcementWindowCRD, deploy.PolicyExemptionCRD}
			output := slices.Concat(crds...) // Each starts with a document separator.
			if asPolicy {
				if output, err = buildCRDPolicy(crds); err != nil {
					return err
				}
			}
			_, err = cmd.OutOrStdout().Write(output)
			return err
		},
	}
	cmd.Flags().BoolVar(&asPolicy, "as-policy", false, "print a Policy that installs the CRDs from a hub")
	return cmd
}

// buildCRDPolicy returns the YAML of a Policy that enforces crds. It does not prune: deleting a CRD would end every freeze.
func buildCRDPolicy(crds [][]byte) ([]byte, error) {
	templates := make([]any, len(crds))
	for i, crd := range crds {
		var definition map[string]any
		if err := yaml.Unmarshal(crd, &definition); err != nil {
			return nil, fmt.Errorf("decoding an embedded CRD: %w", err)
		}
		templates[i] = map[string]any{
			"complianceType": "mustonlyhave", "metadataComplianceType": "musthave", "objectDefinition": definition,
		}
	}
	newManifest := func(kind string, spec map[string]any) map[string]any {
		spec["remediationAction"] = "enforce"
		metadata := map[string]any{"name": crdPolicyName}
		return map[string]any{"apiVersion": v1.GroupVersion.String(), "kind": kind, "metadata": metadata, "spec": spec}
	}
	configurationPolicy := newManifest("ConfigurationPolicy", map[string]any{"severity": "medium", "object-templates": templates})
	return yaml.Marshal(newManifest("Policy", map[string]any{
		"disabled": false, "policy-templates": []any{map[string]any{"objectDefinition": configurationPolicy}},
	}))
}
