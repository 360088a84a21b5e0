// Package metrics exports the agent's compliance results and activity to Prometheus.
// Every method is a no-op on a nil receiver, so callers need not check whether metrics are enabled.
package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	resultSuccess = "success"
	resultError   = "error"
)

// Recorder holds the agent's metrics.
type Recorder struct {
	policies policySet
	controls controlGauges

	evaluationTime    prometheus.Histogram
	repairTime        prometheus.Histogram
	remediations      *prometheus.CounterVec
	failedEvaluations prometheus.Counter
	droppedEvents     prometheus.Counter

	store      atomic.Pointer[func() (watches, objects int)]
	eventQueue atomic.Pointer[func() int]
}

// New registers the agent's metrics with reg. It panics if they are already registered.
func New(reg prometheus.Registerer) *Recorder {
	buckets := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

	r := &Recorder{
		policies: newPolicySet(),
		controls: newControlGauges(reg),
		evaluationTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "config_policy_evaluation_duration_seconds",
			Help:    "Duration of one evaluation of a policy.",
			Buckets: buckets,
		}),
		repairTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "config_policy_repair_duration_seconds",
			Help:    "Time from detecting an object's drift to completing its repair.",
			Buckets: buckets,
		}),
		remediations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "config_policy_remediations_total",
			Help: "Writes to managed objects, by action and result.",
		}, []string{"action", "result"}),
		failedEvaluations: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "config_policy_evaluation_errors_total",
			Help: "Evaluations that had a read error, a template error or a panic.",
		}),
		droppedEvents: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "config_policy_events_dropped_total",
			Help: "Events that were dropped without being delivered.",
		}),
	}

	// rate() misses the first increment of a series that did not exist before it.
	for _, action := range []string{"create", "patch", "recreate", "delete", "prune"} {
		r.remediations.WithLabelValues(action, resultSuccess)
		r.remediations.WithLabelValues(action, resultError)
	}

	reg.MustRegister(r.evaluationTime, r.repairTime, r.remediations, r.failedEvaluations, r.droppedEvents,
		newCollector(r))

	return r
}

// RecordRemediation counts a write. action is create, patch, recreate, delete or prune.
func (r *Recorder) RecordRemediation(action string, err error) {
	if r == nil {
		return
	}

	result := resultSuccess
	if err != nil {
		result = resultError
	}

	r.remediations.WithLabelValues(action, result).Inc()
}

// RecordRepair records the time from detecting an object's drift to completing its repair.
func (r *Recorder) RecordRepair(sinceDrift time.Duration) {
	if r != nil {
		r.repairTime.Observe(sinceDrift.Seconds())
	}
}

// RecordEvaluationError counts an evaluation that had a read error, a template error or a panic.
func (r *Recorder) RecordEvaluationError() {
	if r != nil {
		r.failedEvaluations.Inc()
	}
}

// RecordDroppedEvent counts an Event that will never be delivered.
func (r *Recorder) RecordDroppedEvent() {
	if r != nil {
		r.droppedEvents.Inc()
	}
}

// ObserveStore sets the function that each scrape calls for the store's size. It replaces the previous function.
func (r *Recorder) ObserveStore(size func() (watches, objects int)) {
	if r != nil {
		r.store.Store(&size)
	}
}

// ObserveEventQueue sets the function that each scrape calls for the Event queue's depth. It replaces the previous function.
func (r *Recorder) ObserveEventQueue(depth func() int) {
	if r != nil {
		r.eventQueue.Store(&depth)
	}
}
