// Package operator tests OperatorPolicy on a real API server with OLM's real CRDs. Package olm simulates OLM.
package operator
