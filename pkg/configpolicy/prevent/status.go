package prevent

import (
	"context"
	"slices"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// getActiveAction returns the action of the stored binding called name, or "" if the binding or its admission policy is missing.
func (r *PolicyReconciler) getActiveAction(ctx context.Context, name string) (v1.PreventAction, error) {
	var bindingAndPolicy [2]*objects.Object
	for i, resource := range []objects.Resource{admission.Bindings, admission.Policies} {
		// removeUnplanned reads the same lists, so this needs no further watch.
		installed, err := r.view.List(ctx, resource, "", r.buildLabels().AsSelector())
		index := slices.IndexFunc(installed, func(o *objects.Object) bool { return o.Name == name })
		if index < 0 {
			return "", err
		}
		bindingAndPolicy[i] = installed[index]
	}
	for _, action := range []v1.PreventAction{v1.PreventDeny, v1.PreventWarn, v1.PreventAudit} {
		if bindingAndPolicy[0].Field(`spec.validationActions.#(=="` + string(action) + `")`).Exists() {
			return action, nil
		}
	}
	return "", nil
}

// addRetainedEntries adds to status the admission policies that are still active from an earlier Install.
func (r *PolicyReconciler) addRetainedEntries(ctx context.Context, status []v1.PreventionStatus) []v1.PreventionStatus {
	markRetained := func(entry *v1.PreventionStatus) bool {
		name := BuildName(r.key, entry.Template)
		action, err := r.getActiveAction(ctx, name)
		if last := slices.IndexFunc(r.status, func(e v1.PreventionStatus) bool { return e.Name == name }); err != nil && last >= 0 {
			action = r.status[last].Action // A read error does not mean that the binding is absent.
		}
		if action != "" {
			entry.Name = name
			entry.Action = action
			entry.Message += "; the admission policy installed earlier stays"
		}
		return action != ""
	}
	for i := range status {
		if status[i].Action == "" {
			markRetained(&status[i])
		}
	}
	for i := len(status); r.partial && i < MaxTemplates; i++ {
		entry := v1.PreventionStatus{Template: i, State: v1.PreventionError, Message: "the policy could not be evaluated"}
		if markRetained(&entry) {
			status = append(status, entry)
		}
	}
	return status
}
