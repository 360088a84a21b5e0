package process

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/policyagent/policy-agent/pkg/process/tlsprofile"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// ManagerOptions configure a manager's servers and leader election. An empty address or "0" disables a server.
type ManagerOptions struct {
	LeaderElection bool
	LeaseName      string
	// LeaseNamespace is empty outside a cluster, where there can be no election.
	LeaseNamespace string

	MetricsAddress string
	SecureMetrics  bool
	MetricsCertDir string
	TLS            tlsprofile.Settings

	ProbeAddress string
	// Liveness, if set, is the check that /healthz runs.
	Liveness healthz.Checker

	PprofAddress string
}

// Manager is a controller-runtime manager that can restrict writes to the leader.
type Manager struct {
	manager.Manager
	// fence is nil without leader election.
	fence *writeFence
}

// FenceWrites replaces each configuration that is not nil with a copy whose clients send writes only while this process
// holds the leader Lease. Reconcilers must use such a copy for every cluster.
func (m *Manager) FenceWrites(configs ...**rest.Config) {
	for _, config := range configs {
		if m.fence != nil && *config != nil {
			*config = rest.CopyConfig(*config)
			(*config).Wrap(func(next http.RoundTripper) http.RoundTripper { return fencedTransport{m.fence, next} })
		}
	}
}

// NewManager returns a manager whose only own API requests are those of leader election.
// The manager releases its Lease when it stops, so the process must then exit, which Run ensures.
func NewManager(config *rest.Config, log logr.Logger, o ManagerOptions) (*Manager, error) {
	if o.LeaderElection && o.LeaseNamespace == "" {
		return nil, errors.New("leader election requires a Pod's namespace; outside a cluster, pass --leader-elect=false")
	}

	// The library reads an empty address as port 8080 on every interface.
	metrics := metricsserver.Options{BindAddress: cmp.Or(o.MetricsAddress, "0")}

	if o.SecureMetrics {
		metrics.SecureServing = true
		metrics.CertDir = o.MetricsCertDir
		metrics.FilterProvider = newScrapeFilter
		metrics.TLSOpts = []func(*tls.Config){func(c *tls.Config) {
			o.TLS.Apply(c)
			// HTTP/2 forbids some of the ciphers that a profile may specify.
			c.NextProtos = []string{"http/1.1"}
		}}
	}

	// The fence's lock is set below, because it records Events through the manager.
	fence := &writeFence{clock: clock.RealClock{}}

	mgr, err := manager.New(config, manager.Options{
		Logger:                              log,
		LeaderElection:                      o.LeaderElection,
		LeaderElectionID:                    o.LeaseName,
		LeaderElectionResourceLockInterface: fence,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       new(leaseDuration),
		RenewDeadline:                       new(renewDeadline),
		RetryPeriod:                         new(retryPeriod),
		GracefulShutdownTimeout:             new(drainTimeout),
		Metrics:                             metrics,
		HealthProbeBindAddress:              o.ProbeAddress,
		PprofBindAddress:                    o.PprofAddress,
	})
	if err != nil {
		return nil, fmt.Errorf("setting up the manager: %w", err)
	}

	checkLiveness := func(r *http.Request) error {
		if o.Liveness == nil {
			return nil
		}

		// The probe's HTTP response omits the reason, so it is logged.
		err := o.Liveness(r)
		if err != nil {
			log.Info("Failing the liveness probe in order to be restarted", "reason", err.Error())
		}

		return err
	}

	if err := errors.Join(mgr.AddHealthzCheck("healthz", checkLiveness), mgr.AddReadyzCheck("readyz", healthz.Ping)); err != nil {
		return nil, fmt.Errorf("setting up the probes: %w", err)
	}

	if !o.LeaderElection {
		return &Manager{Manager: mgr}, nil
	}

	// A low --client-max-qps must not delay Lease renewals.
	election := rest.CopyConfig(config)
	election.QPS = -1

	fence.Interface, err = leaderelection.NewResourceLock(election, mgr, leaderelection.Options{
		LeaderElection: true, LeaderElectionID: o.LeaseName, LeaderElectionNamespace: o.LeaseNamespace, RenewDeadline: renewDeadline,
	})
	if err != nil {
		return nil, fmt.Errorf("setting up leader election: %w", err)
	}

	return &Manager{Manager: mgr, fence: fence}, nil
}

// AllReplicasTask is a manager.Runnable that runs on every replica, regardless of leader election.
type AllReplicasTask func(ctx context.Context)

// Start implements manager.Runnable.
func (task AllReplicasTask) Start(ctx context.Context) error {
	task(ctx)

	return nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (AllReplicasTask) NeedLeaderElection() bool { return false }
