// Package hub tests `policy-agent hub` alone on a real API server, with the RBAC permissions of deploy/fleet/hub.
// The specs simulate the placement scheduler and the managed clusters.
package hub
