// Package controllers registers the reconcilers that run on a managed cluster.
package controllers

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/pkg/metrics"
)

// Config holds the reconciler settings from flags and environment variables.
type Config struct {
	// Policies is the client configuration of the cluster that stores the policies.
	Policies *rest.Config
	// Target is the client configuration of the cluster that stores the managed objects. It is nil unless the agent is hosted.
	Target *rest.Config
	// Hub is nil unless hub templates are resolved locally.
	Hub *rest.Config
	// Namespaces lists the namespaces to watch for policies. A single empty name selects all namespaces.
	Namespaces  []string
	ClusterName string
	// Deployment names the agent's Deployment. It is the zero value when the agent runs outside a cluster.
	Deployment types.NamespacedName
	// Concurrency is the maximum number of concurrent policy evaluations. 0 selects the default.
	Concurrency int
	// Backoff is the minimum time between two evaluations of one policy.
	Backoff                   time.Duration
	Denylist                  []string
	DropTerminatingNamespaces bool

	OperatorPolicy           bool
	OperatorDefaultNamespace string
	OperatorHistoryLength    int

	// Prevention enables the translation of spec.prevent into admission policies.
	Prevention bool
	// PreventionByAnnotation does the same for the prevent annotation. Prevention implies it.
	PreventionByAnnotation bool

	// Metrics is nil when policy metrics are disabled.
	Metrics *metrics.Recorder
}
