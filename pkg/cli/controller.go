package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/policyagent/policy-agent/controllers"
	"github.com/policyagent/policy-agent/pkg/metrics"
	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/pkg/process/heartbeat"
	"github.com/policyagent/policy-agent/pkg/process/tlsprofile"
	"github.com/policyagent/policy-agent/pkg/process/uninstall"
)

func init() { commands = append(commands, newControllerCommand) }

// Open Cluster Management identifies the agent's add-ons and Lease by these names.
const (
	addonName          = "config-policy-controller"
	templatesAddonName = "governance-standalone-hub-templating"
	leaderLeaseName    = addonName + ".open-cluster-management.io"
)

func newControllerCommand() *cobra.Command {
	o := controllerOptions{server: newServerOptions(leaderLeaseName, "localhost:8383", ":8081")}

	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Evaluate and enforce the policies on a cluster",
		Long: `Evaluates and enforces the policies in the namespace that WATCH_NAMESPACE names, or in all
namespaces if it is empty. In a cluster, OPERATOR_NAME must name the agent's own Deployment.

Exits 0 on SIGTERM or SIGINT, 1 on a fatal error and 2 on an invalid flag.`,
		Example: `  # From outside the cluster
  WATCH_NAMESPACE=policies policy-agent controller --leader-elect=false

  # Policies on one cluster, their objects on another
  WATCH_NAMESPACE=policies policy-agent controller --leader-elect=false \
    --kubeconfig=hosting.yaml --target-kubeconfig-path=managed.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.validateFlags(); err != nil {
				return newUsageError(cmd, err)
			}

			return o.server.run(cmd, args, o.serve)
		},
	}

	o.addFlags(cmd.Flags())

	return cmd
}

func (o *controllerOptions) serve(ctx context.Context, log logr.Logger, stop func()) error {
	options := o.server.manager

	config, err := o.buildConfig(options.LeaseNamespace)
	if err != nil {
		return err
	}

	var credentials process.Credentials

	if err := o.loadClusters(ctx, log, &config, &credentials); err != nil {
		return err
	}

	tasks := o.buildHeartbeatTasks(log.WithName("heartbeat"), config, &credentials)
	options.Liveness = credentials.Check

	if config.Deployment.Namespace != "" && o.server.tlsVersion == "" && o.server.tlsCiphers == "" {
		profile, err := tlsprofile.Load(ctx, log.WithName("tls"), config.Policies, config.Deployment.Namespace)
		if err != nil {
			return fmt.Errorf("loading the TLS profile: %w", err)
		}

		options.TLS = profile.Settings()
		tasks = append(tasks, func(ctx context.Context) {
			if profile.WaitForChange(ctx) {
				log.Info("The TLS profile has changed; exiting in order to be restarted")
				stop()
			}
		})
	}

	mgr, err := process.NewManager(config.Policies, log, options)
	if err != nil {
		return err
	}

	for _, task := range tasks {
		if err := mgr.Add(task); err != nil {
			return err
		}
	}

	if o.policyMetrics {
		config.Metrics = metrics.New(ctrlmetrics.Registry)
	}

	mgr.FenceWrites(&config.Policies, &config.Target, &config.Hub)

	if err := controllers.Setup(ctx, mgr, config); err != nil {
		return fmt.Errorf("setting up the reconcilers: %w", err)
	}

	return mgr.Start(ctx)
}

// loadClusters sets the client configurations config.Policies, config.Target and config.Hub.
func (o *controllerOptions) loadClusters(
	ctx context.Context, log logr.Logger, config *controllers.Config, credentials *process.Credentials,
) (err error) {
	config.Policies, err = process.LoadDefaultKubeconfig(o.server.kubeconfig)
	if err != nil {
		return err
	}

	loadCluster := func(path string, read func(string) (*rest.Config, error)) (*rest.Config, error) {
		if path == "" {
			return nil, nil
		}

		cluster, err := read(path)
		if err == nil || !isBeingUninstalled(ctx, log, *config) {
			return cluster, err
		}

		// The other cluster's credentials may already be deleted, and removing finalizers does not require them.
		log.Info("Continuing without a cluster's kubeconfig, because the agent is being uninstalled", "reason", err.Error())
		_, _ = credentials.Load(path) // Tracking path fails the liveness probe when the file is restored.

		return &rest.Config{Host: "https://unavailable.invalid", Transport: failingTransport{err}}, nil
	}

	config.Target, err = loadCluster(o.targetKubeconfig, credentials.Load)
	if err != nil {
		return fmt.Errorf("--target-kubeconfig-path: %w", err)
	}

	config.Hub, err = loadCluster(o.templatesKubeconfig, process.LoadKubeconfig)
	if err != nil {
		return fmt.Errorf("--standalone-hub-templates-kubeconfig-path: %w", err)
	}

	for _, cluster := range []*rest.Config{config.Policies, config.Target, config.Hub} {
		if cluster != nil {
			cluster.QPS, cluster.Burst = o.rateLimit()
		}
	}

	return nil
}

func isBeingUninstalled(ctx context.Context, log logr.Logger, config controllers.Config) bool {
	if config.Deployment.Name == "" {
		return false
	}

	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()

	inProgress, err := uninstall.IsInProgress(ctx, config.Policies, config.Deployment)
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Error(err, "Failed to determine whether the agent is being uninstalled")
	}

	return inProgress
}

// failingTransport fails every request without sending it.
type failingTransport struct{ reason error }

func (t failingTransport) RoundTrip(*http.Request) (*http.Response, error) { return nil, t.reason }

func (o *controllerOptions) buildHeartbeatTasks(
	log logr.Logger, config controllers.Config, credentials *process.Credentials,
) (tasks []process.AllReplicasTask) {
	if !o.heartbeat {
		return nil
	}

	if config.Deployment.Namespace == "" {
		log.Info("The heartbeat is disabled outside a cluster")

		return nil
	}

	addHeartbeat := func(name, hubKubeconfig string) {
		hub, err := credentials.Load(hubKubeconfig)
		if err != nil {
			log.Error(err, "The heartbeat cannot fall back to the hub", "lease", name)
		}

		tasks = append(tasks, heartbeat.Heartbeat{
			Name:  name,
			Local: heartbeat.LeaseLocation{Cluster: config.Policies, Namespace: config.Deployment.Namespace},
			Hub:   heartbeat.LeaseLocation{Cluster: hub, Namespace: o.clusterName},
			Log:   log,
		}.Run)
	}

	addHeartbeat(addonName, o.hubKubeconfig)

	if o.templatesKubeconfig != "" {
		addHeartbeat(templatesAddonName, o.templatesKubeconfig)
	}

	return tasks
}
