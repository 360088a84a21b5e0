package v1

import "time"

// Interval is watch (the default), never, or a duration such as 10m.
//
// +kubebuilder:validation:Pattern=`^(?:(?:(?:[0-9]+(?:.[0-9])?)(?:h|m|s|(?:ms)|(?:us)|(?:ns)))|never|watch)+$`
type Interval string

// fallbackPeriod is the period of an Interval that matches the pattern but is not a duration, such as "neverwatch".
const fallbackPeriod = 10 * time.Second

// IsWatch reports whether every change causes an evaluation.
func (i Interval) IsWatch() bool { return i == "" || i == "watch" }

// IsNever reports whether reevaluation is disabled.
func (i Interval) IsNever() bool { return i == "never" }

// Period returns the time between evaluations, and false if i is watch or never.
func (i Interval) Period() (time.Duration, bool) {
	if i.IsWatch() || i.IsNever() {
		return 0, false
	}
	period, err := time.ParseDuration(string(i))
	if err != nil {
		return fallbackPeriod, true
	}
	return period, true
}
