package process

import (
	"errors"
	"fmt"
	"net"
	"os"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // A kubeconfig may name this provider.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/policyagent/policy-agent/pkg/process/version"
)

// LoadDefaultKubeconfig loads the first available of: the kubeconfig at path, the kubeconfigs in
// KUBECONFIG, the Pod's service account, and ~/.kube/config. Its clients have no rate limit.
func LoadDefaultKubeconfig(path string) (*rest.Config, error) {
	if path != "" {
		return LoadKubeconfig(path)
	}

	if os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		if config := loadServiceAccountConfig(); config != nil {
			return applyDefaults(config), nil
		}
	}

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil // Migration writes to the home directory.

	config, err := loadWithRules(rules)
	if err != nil {
		return nil, fmt.Errorf("finding a cluster in KUBECONFIG, the service account or ~/.kube/config: %w", err)
	}

	return config, nil
}

// LoadKubeconfig reads the kubeconfig at path and nothing else. Its clients have no rate limit.
func LoadKubeconfig(path string) (*rest.Config, error) {
	config, err := loadWithRules(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path})
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig %s: %w", path, err)
	}

	return config, nil
}

// loadWithRules avoids client-go's deferred loader, which treats an empty file as the in-cluster configuration:
// a hosted agent would then enforce its policies on the cluster that hosts it.
func loadWithRules(rules *clientcmd.ClientConfigLoadingRules) (*rest.Config, error) {
	file, err := rules.Load()
	if err != nil {
		return nil, err
	}

	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured")
	} else if err != nil {
		return nil, err
	}

	return applyDefaults(config), nil
}

// loadServiceAccountConfig returns nil outside a Pod. It replaces rest.InClusterConfig, whose directory is fixed.
func loadServiceAccountConfig() *rest.Config {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	token := getServiceAccountPath("token")

	if _, err := os.Stat(token); err != nil || host == "" || port == "" {
		return nil
	}

	return &rest.Config{
		Host:            "https://" + net.JoinHostPort(host, port),
		BearerTokenFile: token,
		CAFile:          getServiceAccountPath("ca.crt"),
	}
}

func applyDefaults(config *rest.Config) *rest.Config {
	config.QPS = -1
	// The API server derives the field manager from UserAgent, so it must not depend on the binary's file name.
	config.UserAgent = "policy-agent/" + version.Version

	return config
}
