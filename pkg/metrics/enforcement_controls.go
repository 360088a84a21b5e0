package metrics

import "github.com/prometheus/client_golang/prometheus"

// controlGauges describe the EnforcementWindows and PolicyExemptions, by kind.
type controlGauges struct{ invalid, unreadable *prometheus.GaugeVec }

func newControlGauges(reg prometheus.Registerer) controlGauges {
	gauges := controlGauges{
		invalid: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "config_policy_enforcement_controls_invalid",
			Help: "The number of invalid EnforcementWindows or PolicyExemptions.",
		}, []string{"kind"}),
		unreadable: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "config_policy_enforcement_controls_unreadable",
			Help: "1 while the EnforcementWindows or PolicyExemptions cannot be read, which defers all writes.",
		}, []string{"kind"}),
	}
	reg.MustRegister(gauges.invalid, gauges.unreadable)
	return gauges
}

// SetEnforcementControls records the result of the latest read of kind, which is EnforcementWindow or PolicyExemption.
func (r *Recorder) SetEnforcementControls(kind string, invalidCount int, isUnreadable bool) {
	if r == nil {
		return
	}
	unreadable := 0.0
	if isUnreadable {
		unreadable = 1
	}
	r.controls.invalid.WithLabelValues(kind).Set(float64(invalidCount))
	r.controls.unreadable.WithLabelValues(kind).Set(unreadable)
}

// SetDeferredWrites records the number of the policy's writes that are deferred by a window, or because windows cannot be read.
func (p *Policy) SetDeferredWrites(count int) {
	p.update(func(*policySet) { p.deferredWrites = count })
}
