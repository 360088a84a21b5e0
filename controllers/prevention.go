package controllers

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/controllers/configurationpolicy"
	"github.com/policyagent/policy-agent/pkg/configpolicy/prevent"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// setUpPrevention sets r's installer of admission policies. If prevention is disabled, it instead adds a runnable
// that removes the admission policies installed by an earlier process.
func setUpPrevention(mgr manager.Manager, config Config, target *objects.Store, r *configurationpolicy.Reconciler) error {
	installer := &prevent.Installer{
		Store: target, Hosted: config.Target != nil, IsRequired: r.RequiresPrevention, Log: mgr.GetLogger().WithName("prevention"),
		Installation: "watching " + config.Namespaces[0],
	}
	if config.Deployment.Name != "" {
		installer.Installation = config.Deployment.String()
		installer.Namespaces = []string{config.Deployment.Namespace}
	}
	r.RemovePrevention = installer.Remove
	if !config.Prevention && !config.PreventionByAnnotation {
		return mgr.Add(manager.RunnableFunc(installer.RemoveAll))
	}
	r.Prevention = installer
	if !config.Prevention {
		r.PreventionRequiresAnnotation = true
		return mgr.Add(manager.RunnableFunc(installer.StartOnDemand))
	}
	return mgr.Add(installer)
}
