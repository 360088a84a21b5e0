// Package process provides the runtime of a long-running command: Pod detection, kubeconfig loading,
// signal handling, and a manager that serves probes and metrics.
package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ServiceAccountDirVariable names the environment variable that overrides the directory of a Pod's
// namespace, token and ca.crt. With it, a process on any machine behaves as it would in a Pod.
const ServiceAccountDirVariable = "POLICY_AGENT_SERVICE_ACCOUNT_DIR"

func getServiceAccountPath(name string) string {
	dir := cmp.Or(os.Getenv(ServiceAccountDirVariable), "/var/run/secrets/kubernetes.io/serviceaccount")

	return filepath.Join(dir, name)
}

// ReadPodNamespace returns the namespace that the process runs in. It is empty outside a cluster.
func ReadPodNamespace() (string, error) {
	if os.Getenv("OSDK_FORCE_RUN_MODE") == "local" {
		return "", nil
	}

	path := getServiceAccountPath("namespace")

	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("reading the Pod's namespace: %w", err)
	}

	namespace := strings.TrimSpace(string(content))
	if namespace == "" {
		return "", fmt.Errorf("reading the Pod's namespace: %s is empty", path)
	}

	return namespace, nil
}
