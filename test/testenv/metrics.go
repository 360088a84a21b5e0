package testenv

import (
	"net/http"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Series are samples of one scrape.
type Series []*model.Sample

// ScrapeMetricsText scrapes the agent over plain HTTP and returns the response body.
func (a *Agent) ScrapeMetricsText() string {
	a.t.Helper()
	var body []byte
	WaitUntil(a.t, "the agent to serve metrics", func() bool {
		var status int
		status, body = sendGetRequest(a.MetricsAddress, "/metrics")
		return status == http.StatusOK
	})
	return string(body)
}

// ScrapeMetrics returns the series of the metric name, or of every metric if name is empty, that have the
// key-value pairs in labels: ScrapeMetrics("config_policy_evaluation_total", "name", "quota").
func (a *Agent) ScrapeMetrics(name string, labels ...string) Series {
	a.t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(a.ScrapeMetricsText()))
	requireNoError(a.t, err, "parsing metrics")
	var found Series
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		requireNoError(a.t, err, "parsing metrics")
		for _, sample := range samples {
			if (name == "" || string(sample.Metric[model.MetricNameLabel]) == name) && hasLabels(sample, labels) {
				found = append(found, sample)
			}
		}
	}
	return found
}

func hasLabels(sample *model.Sample, labels []string) bool {
	for i := 0; i < len(labels); i += 2 {
		if string(sample.Metric[model.LabelName(labels[i])]) != labels[i+1] {
			return false
		}
	}
	return true
}

// Values returns the value of each series.
func (s Series) Values() []float64 {
	values := make([]float64, len(s))
	for i, sample := range s {
		values[i] = float64(sample.Value)
	}
	return values
}

// Sum returns the sum of the values, which is 0 for an empty Series.
func (s Series) Sum() float64 {
	var sum float64
	for _, value := range s.Values() {
		sum += value
	}
	return sum
}
