// Package cel tests rules, prevention and the admission command on a real API server.
package cel
