//go:build tools

package testenv

// This import keeps the module whose CRDs ListHubCRDPaths lists in go.mod, without compiling it.
import _ "open-cluster-management.io/api/cluster/v1"
