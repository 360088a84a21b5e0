// Package evaluation tests the evaluator in process against a real API server, for behavior that is not externally observable.
package evaluation
