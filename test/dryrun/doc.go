// Package dryrun tests the dryrun command, on files and against the agent's results on a real API server.
package dryrun
