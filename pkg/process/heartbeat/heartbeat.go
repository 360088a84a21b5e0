// Package heartbeat renews the Lease that reports an add-on's liveness to Open Cluster Management.
package heartbeat

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

const (
	periodSeconds = 60
	jitter        = 0.25
	// renewTimeout is shorter than the period, so that a stalled request cannot delay the next renewal.
	renewTimeout = 30 * time.Second
)

// LeaseLocation is a namespace of a cluster.
type LeaseLocation struct {
	Cluster   *rest.Config
	Namespace string
}

// Heartbeat renews one Lease.
type Heartbeat struct {
	Name  string
	Local LeaseLocation
	// Hub is used only while the Local namespace or the Lease API does not exist. Its Cluster may be nil.
	Hub LeaseLocation
	Log logr.Logger
}

// Run renews the Lease immediately and then every 60 to 75 seconds, until ctx ends. Failures are only logged.
func (h Heartbeat) Run(ctx context.Context) {
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if err := h.renewWithFallback(ctx); err != nil && ctx.Err() == nil {
			h.Log.Error(err, "Failed to renew the heartbeat", "lease", h.Name)
		}
	}, periodSeconds*time.Second, jitter, false)
}

func (h Heartbeat) renewWithFallback(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()

	err := renewLease(ctx, h.Local, h.Name)
	if !apierrors.IsNotFound(err) || h.Hub.Cluster == nil {
		return err
	}

	if err := renewLease(ctx, h.Hub, h.Name); err != nil {
		return fmt.Errorf("on the hub: %w", err)
	}

	return nil
}

func renewLease(ctx context.Context, location LeaseLocation, name string) error {
	client, err := coordinationclient.NewForConfig(location.Cluster)
	if err != nil {
		return err
	}

	leases := client.Leases(location.Namespace)

	// Every replica renews the same Lease.
	return retry.OnError(retry.DefaultRetry, apierror.IsWriteConflict, func() error {
		now := metav1.NowMicro()

		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = leases.Create(ctx, &coordinationv1.Lease{
				Name: name,
				Spec: coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(periodSeconds)), RenewTime: &now},
			}, metav1.CreateOptions{})
		} else if err == nil {
			lease.Spec.RenewTime = &now
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}

		return err
	})
}
