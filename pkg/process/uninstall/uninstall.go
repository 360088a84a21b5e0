// Package uninstall signals an uninstall to the agent and waits until it has removed its finalizers and admission policies.
package uninstall

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

const (
	pollInterval  = 5 * time.Second
	retryInterval = 500 * time.Millisecond
	// admissionPolicyTimeout limits the wait while no admission policy is removed, because their cluster may no longer exist.
	admissionPolicyTimeout = 20 * time.Second
)

var (
	deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	policies    = v1.GroupVersion.WithResource("configurationpolicies")
)

// IsInProgress reports whether the agent's Deployment is marked as being uninstalled.
func IsInProgress(ctx context.Context, config *rest.Config, deployment types.NamespacedName) (bool, error) {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return false, err
	}

	object, err := client.Resource(deployments).Namespace(deployment.Namespace).
		Get(ctx, deployment.Name, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("reading the Deployment %s: %w", deployment, err)
	}

	annotation := object.Annotations[v1.UninstallingAnnotation]

	return annotation != "" && annotation != "false", nil
}

// Trigger annotates deployment, then annotates the ConfigurationPolicies in namespaces until none has the
// agent's finalizer or an active admission policy. It ignores other finalizers, and stops waiting for
// admission policies after admissionPolicyTimeout without progress.
func Trigger(
	ctx context.Context, log logr.Logger, config *rest.Config, deployment types.NamespacedName, namespaces []string,
) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}

	if err := setUninstallAnnotation(ctx, client.Resource(deployments).Namespace(deployment.Namespace), deployment.Name); err != nil {
		return fmt.Errorf("annotating the Deployment %s: %w", deployment, err)
	}

	log.Info("Marked the Deployment as being uninstalled", "deployment", deployment.String())

	for previousCount, lastProgressTime := 0, time.Now(); ; {
		withFinalizer, withAdmissionPolicy, err := annotatePolicies(ctx, client.Resource(policies), namespaces)
		if err != nil {
			return err
		}

		pendingRemoval, pendingPolicies := "its finalizer from", withFinalizer
		if len(withFinalizer) == 0 {
			pendingRemoval, pendingPolicies = "the admission policies of", withAdmissionPolicy
		}

		if len(pendingPolicies) == 0 {
			log.Info("No ConfigurationPolicy has the agent's finalizer or an admission policy")

			return nil
		}

		if len(withFinalizer) > 0 || len(withAdmissionPolicy) != previousCount {
			previousCount, lastProgressTime = len(withAdmissionPolicy), time.Now()
		} else if time.Since(lastProgressTime) > admissionPolicyTimeout {
			log.Error(nil, "The agent has not removed these policies' admission policies; if their cluster still exists, delete them manually",
				"policies", withAdmissionPolicy)

			return nil
		}

		log.Info("Waiting for the agent to remove its finalizer and admission policies",
			"policies", len(withFinalizer), "preventing", len(withAdmissionPolicy))

		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("waiting for the agent to remove %s %s and %d more policies: %w",
				pendingRemoval, pendingPolicies[0], len(pendingPolicies)-1, ctx.Err())
		}
	}
}

// annotatePolicies annotates each policy that has the agent's finalizer, which triggers its reconciliation.
// It returns the names of those policies, and of the policies that have an active admission policy.
func annotatePolicies(
	ctx context.Context, client dynamic.NamespaceableResourceInterface, namespaces []string,
) (withFinalizer, withAdmissionPolicy []string, err error) {
	for _, namespace := range namespaces {
		list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.Namespace(namespace).List(ctx, options)
		}

		pages := pager.New(list)
		pages.PageSize, pages.PageBufferSize = 50, 1 // A policy can be a megabyte.

		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			policy := item.(*unstructured.Unstructured)
			name := namespace + "/" + policy.GetName()

			if v1.HasAdmissionPolicy(decodePrevention(policy)) {
				withAdmissionPolicy = append(withAdmissionPolicy, name)
			}

			if !slices.ContainsFunc(policy.GetFinalizers(), isAgentFinalizer) {
				return nil
			}

			if err := setUninstallAnnotation(ctx, client.Namespace(namespace), policy.GetName()); err == nil {
				withFinalizer = append(withFinalizer, name)
			} else if !apierrors.IsNotFound(err) {
				return fmt.Errorf("annotating %s: %w", name, err)
			}

			return nil
		})
		if err != nil {
			return nil, nil, fmt.Errorf("listing the ConfigurationPolicies in %s: %w", namespace, err)
		}
	}

	return withFinalizer, withAdmissionPolicy, nil
}

func isAgentFinalizer(name string) bool {
	return name == v1.PruneFinalizer || strings.HasPrefix(name, v1.RecreateFinalizerPrefix)
}

// decodePrevention returns status.prevention. In hosted mode it is the only record of the admission policies that this
// process can read, because only the agent can reach their cluster.
func decodePrevention(policy *unstructured.Unstructured) []v1.PreventionStatus {
	var decoded struct {
		Status struct {
			Prevention []v1.PreventionStatus `json:"prevention"`
		} `json:"status"`
	}

	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(policy.Object, &decoded) // The CRD's schema has validated it.

	return decoded.Status.Prevention
}

// setUninstallAnnotation sets the annotation to the current time. The patch has no resourceVersion,
// so the agent's own writes do not make it conflict.
func setUninstallAnnotation(ctx context.Context, client dynamic.ResourceInterface, name string) error {
	return wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`,
			v1.UninstallingAnnotation, time.Now().Format(time.RFC3339))

		_, err := client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		if apierrors.IsConflict(err) || apierror.IsTimeout(err) {
			return false, nil
		}

		return true, err
	})
}
