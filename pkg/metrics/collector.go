package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
)

// family is a metric family whose series are generated at scrape time.
type family struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

type sample struct {
	family *family
	value  float64
	labels []string
}

// collector exports the per-policy values and the store and queue sizes.
type collector struct {
	recorder *Recorder
	families []*family

	compliance, violations, writeConflicts *family
	deferredWrites                         *family
	blockedDeletions                       *family
	exemptViolations                       *family
	evaluations, evaluationSeconds         *family
	comparisons, comparisonSeconds         *family
	userErrors, systemErrors               *family
	watches, storedObjects, eventQueue     *family
}

func newCollector(r *Recorder) *collector {
	c := &collector{recorder: r}

	addFamily := func(valueType prometheus.ValueType, name, help string, labels ...string) *family {
		f := &family{prometheus.NewDesc(name, help, labels, nil), valueType}
		c.families = append(c.families, f)

		return f
	}

	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

	c.compliance = addFamily(gauge, "cluster_policy_governance_info",
		"The compliance state of a policy: 0 Compliant, 1 NonCompliant, -1 neither.",
		"kind", "policy", "policy_namespace", "severity")
	c.violations = addFamily(gauge, "config_policy_violations",
		"The number of violations that a policy has.",
		"kind", "policy", "policy_namespace")
	c.writeConflicts = addFamily(gauge, "config_policy_fights",
		"The number of objects on which a policy has a write conflict with another field manager.",
		"kind", "policy", "policy_namespace")
	c.deferredWrites = addFamily(gauge, "config_policy_deferred_writes",
		"The number of writes of a policy that an EnforcementWindow defers.",
		"kind", "policy", "policy_namespace")
	c.blockedDeletions = addFamily(gauge, "config_policy_blocked_deletions",
		"The number of objects whose deletion by a policy requires approval.",
		"kind", "policy", "policy_namespace")
	c.exemptViolations = addFamily(gauge, "config_policy_exempt_violations",
		"The number of objects of a policy that would be violations without their PolicyExemptions.",
		"kind", "policy", "policy_namespace")
	c.evaluations = addFamily(counter, "config_policy_evaluation_total",
		"Evaluations of a ConfigurationPolicy.", "name")
	c.evaluationSeconds = addFamily(counter, "config_policy_evaluation_seconds_total",
		"Time spent evaluating a ConfigurationPolicy.", "name")
	c.comparisons = addFamily(counter, "compare_objects_evaluation_total",
		"Comparisons of an existing object with its definition.",
		"config_policy_name", "namespace", "object")
	c.comparisonSeconds = addFamily(counter, "compare_objects_seconds_total",
		"Time spent comparing an existing object with its definition.",
		"config_policy_name", "namespace", "object")
	c.userErrors = addFamily(counter, "policy_user_errors_total",
		"Errors caused by a policy's content.", "policy", "template", "type")
	c.systemErrors = addFamily(counter, "policy_system_errors_total",
		"Errors in handling a policy that its content did not cause.", "policy", "template", "type")
	c.watches = addFamily(gauge, "config_policy_watches", "Watches open on managed objects.")
	c.storedObjects = addFamily(gauge, "config_policy_stored_objects", "Managed objects held in memory.")
	c.eventQueue = addFamily(gauge, "config_policy_event_queue_depth", "Events waiting to be delivered.")

	return c
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range c.families {
		out <- f.desc
	}
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, s := range append(c.collectPolicySamples(), c.collectGaugeSamples()...) {
		// NewConstMetric fails only for a label that is not valid UTF-8. Skip that sample instead of failing the scrape.
		if m, err := prometheus.NewConstMetric(s.family.desc, s.family.valueType, s.value, s.labels...); err == nil {
			out <- m
		}
	}
}

func (c *collector) collectGaugeSamples() []sample {
	var watches, objects, events int

	if size := c.recorder.store.Load(); size != nil {
		watches, objects = (*size)()
	}

	if depth := c.recorder.eventQueue.Load(); depth != nil {
		events = (*depth)()
	}

	return []sample{
		{family: c.watches, value: float64(watches)},
		{family: c.storedObjects, value: float64(objects)},
		{family: c.eventQueue, value: float64(events)},
	}
}

// collectPolicySamples only copies values while it holds the lock, so that a scrape blocks evaluations only briefly.
func (c *collector) collectPolicySamples() []sample {
	set := &c.recorder.policies

	set.mu.Lock()
	defer set.mu.Unlock()

	samples := make([]sample, 0, 4*len(set.handles)+2*set.objects)

	addSample := func(f *family, value float64, labels ...string) {
		samples = append(samples, sample{f, value, labels})
	}
	addDurationCounter := func(count, seconds *family, t durationCounter, labels ...string) {
		if t.count > 0 {
			addSample(count, float64(t.count), labels...)
			addSample(seconds, t.total.Seconds(), labels...)
		}
	}

	for key, p := range set.handles {
		if p.deferredWrites > 0 {
			addSample(c.deferredWrites, float64(p.deferredWrites), key.kind, key.name, key.namespace)
		}

		if p.blockedDeletions > 0 {
			addSample(c.blockedDeletions, float64(p.blockedDeletions), key.kind, key.name, key.namespace)
		}

		if p.hasState {
			addSample(c.compliance, p.compliance, key.kind, key.name, key.namespace, p.severity)
			addSample(c.violations, float64(p.violationCount), key.kind, key.name, key.namespace)
		}

		if p.exemptViolations > 0 {
			addSample(c.exemptViolations, float64(p.exemptViolations), key.kind, key.name, key.namespace)
		}

		if p.writeConflicts > 0 {
			addSample(c.writeConflicts, float64(p.writeConflicts), key.kind, key.name, key.namespace)
		}
	}

	for name, shared := range set.byName {
		addDurationCounter(c.evaluations, c.evaluationSeconds, shared.evaluations, name)
		addDurationCounter(c.comparisons, c.comparisonSeconds, shared.overflow, name, "", overflowObject)

		for object, t := range shared.objects {
			addDurationCounter(c.comparisons, c.comparisonSeconds, *t, name, object.namespace, object.plural+"."+object.name)
		}

		for key, n := range shared.errors {
			f := c.userErrors
			if key.system {
				f = c.systemErrors
			}

			addSample(f, float64(n), key.owner, name, key.errorType)
		}
	}

	return samples
}
