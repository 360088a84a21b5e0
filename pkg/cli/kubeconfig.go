package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/policyagent/policy-agent/pkg/process/version"
)

// kubeconfigFlags select a cluster as kubectl does, for the interactive commands.
type kubeconfigFlags struct{ path, context string }

func (k *kubeconfigFlags) registerFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&k.path, "kubeconfig", "", "kubeconfig `file` to use, instead of $KUBECONFIG or ~/.kube/config")
	cmd.Flags().StringVar(&k.context, "context", "", "`name` of the kubeconfig context to use, instead of the current one")
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		file, _ := k.newLoader().RawConfig()
		return slices.Sorted(maps.Keys(file.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
}

func (k *kubeconfigFlags) newLoader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = k.path, nil // Migration writes to the home directory.
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: k.context})
}

// loadConfig returns the selected cluster's configuration, without a client rate limit.
func (k *kubeconfigFlags) loadConfig() (*rest.Config, error) {
	config, err := k.newLoader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured: set --kubeconfig or $%s", clientcmd.RecommendedConfigPathEnvVar)
	} else if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	config.QPS, config.UserAgent = -1, "policy-agent/"+version.Version
	return config, nil
}
