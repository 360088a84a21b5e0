package hub

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
)

type metrics struct {
	failures     *prometheus.CounterVec
	planDuration prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, observations *observationCache, countWatches func() float64) (*metrics, error) {
	m := &metrics{
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "policy_propagation_failure_total", Help: "Failed attempts to propagate a root policy or to write one of its replicas.",
		}, []string{"name", "namespace"}),
		planDuration: prometheus.NewHistogram(prometheus.HistogramOpts{
			// Existing dashboards use this base name, so the bucket series has the _bucket suffix twice.
			Name: "ocm_handle_root_policy_duration_seconds_bucket", Help: "Time taken to compute the targets of a root policy.",
		}),
	}
	return m, errors.Join(
		registry.Register(m.failures),
		registry.Register(m.planDuration),
		registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "hub_templates_active_watches", Help: "Open watches for hub template lookups.",
		}, countWatches)),
		registry.Register(governanceCollector{observations, prometheus.NewDesc("policy_governance_info",
			"Compliance of each enabled policy: 0 is Compliant, 1 NonCompliant and -1 any other state.",
			[]string{"type", "policy", "policy_namespace", "cluster_namespace"}, nil)}),
	)
}

// governanceCollector builds its series on each scrape, because storing one per replica would use far more memory.
type governanceCollector struct {
	observations *observationCache
	desc         *prometheus.Desc
}

func (g governanceCollector) Describe(descs chan<- *prometheus.Desc) { descs <- g.desc }

func (g governanceCollector) Collect(series chan<- prometheus.Metric) {
	for key, policy := range g.observations.iterateAll {
		kind, root, cluster, hasRootName := "root", key, "<null>", true
		if policy.isReplica {
			kind, cluster = "propagated", key.Namespace
			root, hasRootName = propagation.ParseRootKey(key.Name)
		}
		value := -1.0
		switch policy.State {
		case fleetv1.Compliant:
			value = 0
		case fleetv1.NonCompliant:
			value = 1
		}
		if hasRootName && !policy.Disabled {
			series <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, value, kind, root.Name, root.Namespace, cluster)
		}
	}
}
