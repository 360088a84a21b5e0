package configurationpolicy

import (
	"errors"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

var errOldCRD = errors.New("the installed ConfigurationPolicy CRD has no spec.prevent or validations, so the API server drops them; " +
	"install this agent's CRD")

// crdCheck caches the result of lacksCELFields for one version of the CRD.
type crdCheck struct {
	crd      *policywatch.CRD
	dropsCEL bool
}

// checkCRD returns an error if the API server dropped CEL fields that kubectl's last-applied annotation shows in the policy.
func (p *policy) checkCRD() *evaluate.EvaluationError {
	if !p.dropsCELFields(p.inputs.crd) {
		return nil
	}
	applied := gjson.Get(p.object.Annotation(corev1.LastAppliedConfigAnnotation), "spec")
	if applied.Get("prevent").Exists() || applied.Get("object-templates.#(validations)").Exists() {
		return &evaluate.EvaluationError{Reason: evaluate.InternalError, Err: errOldCRD}
	}
	return nil
}

// dropsCELFields returns the cached lacksCELFields(crd). It logs errOldCRD once per version of the CRD.
func (r *Reconciler) dropsCELFields(crd *policywatch.CRD) bool {
	previous := r.lastCRDCheck.Load()
	if previous != nil && previous.crd == crd {
		return previous.dropsCEL
	}
	check := &crdCheck{crd: crd, dropsCEL: lacksCELFields(crd)}
	if r.lastCRDCheck.CompareAndSwap(previous, check) && check.dropsCEL {
		r.log.Error(errOldCRD, "Rules and prevention are not available")
	}
	return check.dropsCEL
}

func lacksCELFields(crd *policywatch.CRD) bool {
	if crd.Object == nil {
		return false
	}
	spec := crd.Object.Field(`spec.versions.#(name=="v1").schema.openAPIV3Schema.properties.spec.properties`)
	return spec.Exists() && (!spec.Get("prevent").Exists() || !spec.Get("object-templates.items.properties.validations").Exists())
}
