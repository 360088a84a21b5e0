package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/policyagent/policy-agent/pkg/dryrun"
)

func newGenerateCommand() *cobra.Command {
	var kubeconfig kubeconfigFlags
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Print the kinds that a cluster serves, for --mappings-file",
		Example: `  # Restrict dry runs to the kinds that production serves
  policy-agent dryrun generate --context production > mappings.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := kubeconfig.loadConfig()
			if err != nil {
				return err
			}
			mappings, err := dryrun.DiscoverMappings(config)
			if len(mappings) == 0 && err != nil {
				return fmt.Errorf("unable to list the cluster's kinds: %w", err)
			} else if err != nil {
				printWarning(cmd, err.Error())
			}
			text, err := yaml.Marshal(mappings)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
	kubeconfig.registerFlags(cmd)
	return cmd
}
