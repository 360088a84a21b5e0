// Package e2e tests ConfigurationPolicy from outside: the agent's binary runs against real API servers.
//
// Each spec has its own namespace for objects, written $NS in manifests and expected messages.
// Most specs share one agent. Those that need flags, permissions or injected faults start their own.
package e2e
