// Package managedsync runs on a managed cluster. It copies Policies from the hub, applies their templates,
// and writes their compliance status back to the hub.
//
// It has three controllers. hub-sync and key-sync access the hub. template-sync does not, so a hub outage does not block it.
package managedsync

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Component is the name of this add-on in Open Cluster Management.
const Component = "governance-policy-framework"

const (
	workers         = 8
	minRequeueDelay = 20 * time.Millisecond
	maxBackoff      = 10 * time.Second
)

var (
	// Template objects use strict field validation. Policies do not, because the other cluster's CRD may be newer.
	strictWrite  = objects.WriteOptions{FieldManager: templatesync.FieldManager}
	lenientWrite = objects.WriteOptions{FieldManager: templatesync.FieldManager, IgnoreUnknownFields: true}
	statusWrite  = objects.StatusOptions{FieldManager: templatesync.FieldManager}
)

// Config holds the options of the sync command.
type Config struct {
	Managed   *rest.Config
	Namespace string
	// Hub is nil on the hub itself, where a replica is its own local copy.
	Hub          *rest.Config
	HubNamespace string
	Gatekeeper   bool
	Metrics      prometheus.Registerer
}

// Setup adds the controllers to mgr. They run only while mgr is the leader.
func Setup(ctx context.Context, mgr manager.Manager, config Config) error {
	localStore, err := objects.NewStore(ctx, config.Managed)
	if err != nil {
		return fmt.Errorf("connecting to the managed cluster: %w", err)
	}
	local := namespacedClient{Store: localStore, namespace: config.Namespace}
	if err := setupTemplateSync(mgr, local, config); err != nil {
		return err
	}
	if config.Hub == nil {
		return nil
	}
	hubStore, err := objects.NewStore(ctx, config.Hub)
	if err != nil {
		return fmt.Errorf("connecting to the hub: %w", err)
	}
	hub := namespacedClient{Store: hubStore, namespace: config.HubNamespace}
	if err := setupReplicaSync(mgr, hub, local); err != nil {
		return err
	}
	return setupKeySync(mgr, hub, local)
}
