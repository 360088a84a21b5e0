// Package fleet tests the hub, sync and controller commands together, on a hub and a managed cluster.
package fleet
