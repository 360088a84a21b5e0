package managedsync

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

// Values of the type label: user errors, then system errors.
const (
	formatError     = "format-error"
	crdError        = "crd-error"
	dependencyError = "dependency-error"

	getError    = "get-error"
	createError = "create-error"
	patchError  = "patch-error"
	deleteError = "delete-error"
)

// errorCounters counts errors by Policy, template and type.
type errorCounters struct{ user, system *prometheus.CounterVec }

func newErrorCounters(registry prometheus.Registerer) errorCounters {
	registerCounter := func(name, help string) *prometheus.CounterVec {
		vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"policy", "template", "type"})
		registry.MustRegister(vector)
		return vector
	}
	return errorCounters{
		user:   registerCounter("policy_user_errors_total", "User errors reported on a Policy's templates."),
		system: registerCounter("policy_system_errors_total", "Failed requests for a Policy's templates."),
	}
}

func (c errorCounters) deletePolicySeries(policy string) {
	c.user.DeletePartialMatch(prometheus.Labels{"policy": policy})
	c.system.DeletePartialMatch(prometheus.Labels{"policy": policy})
}

// countSystemError counts err, unless it is nil or a write conflict, and returns it.
func (rec *reconciliation) countSystemError(template, errorType string, err error) error {
	if err != nil && !apierror.IsWriteConflict(err) {
		rec.counters.system.WithLabelValues(rec.policy.Name, template, errorType).Inc()
	}
	return err
}
