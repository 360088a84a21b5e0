package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/policyagent/policy-agent/controllers/managedsync"
	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/pkg/process/heartbeat"
)

func init() { commands = append(commands, newSyncCommand) }

type syncOptions struct {
	server serverOptions

	namespace, hubNamespace          string
	hubKubeconfig, managedKubeconfig string
	noGatekeeper, onHub, heartbeat   bool
}

func newSyncCommand() *cobra.Command {
	o := syncOptions{server: newServerOptions(managedsync.Component+"-addon.open-cluster-management.io", "localhost:8383", ":8081")}

	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Copy a managed cluster's Policies from the hub, and report their compliance",
		Long: `Copies the Policies in this cluster's namespace on the hub, converts their templates to
ConfigurationPolicies and other objects, and reports their compliance to the hub.
Do not run it together with Open Cluster Management's governance-policy-framework add-on.

Exits 0 on SIGTERM or SIGINT, 1 on a fatal error and 2 on an invalid flag.`,
		Example: `  # From outside the cluster
  policy-agent sync --cluster-namespace=east --leader-elect=false \
    --hub-cluster-configfile=hub.yaml --managed-cluster-configfile=east.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.completeOptions(); err != nil {
				return newUsageError(cmd, err)
			}

			return o.server.run(cmd, args, o.serve)
		},
	}

	o.addFlags(cmd.Flags())

	return cmd
}

func (o *syncOptions) addFlags(flags *pflag.FlagSet) {
	o.server.addFlags(flags)

	flags.StringVar(&o.namespace, "cluster-namespace", "", "namespace of the Policies on this cluster (required)")
	flags.StringVar(&o.hubNamespace, "cluster-namespace-on-hub", "", "this cluster's namespace on the hub; else --cluster-namespace")
	flags.StringVar(&o.hubKubeconfig, "hub-cluster-configfile", "", "kubeconfig of the hub; else HUB_CONFIG")
	flags.StringVar(&o.managedKubeconfig, "managed-cluster-configfile", "",
		"kubeconfig of the managed cluster; else MANAGED_CONFIG, then as for --kubeconfig")
	flags.BoolVar(&o.noGatekeeper, "disable-gatekeeper-sync", false, "reject Gatekeeper's ConstraintTemplates and constraints")
	flags.BoolVar(&o.onHub, "on-multicluster-hub", false, "this cluster is the hub: use the replicas as they are, and copy nothing")
	flags.BoolVar(&o.heartbeat, "enable-lease", false, "renew the Lease that reports the add-on's liveness to the hub")
}

// completeOptions defaults unset flags from other flags and environment variables, then validates them.
func (o *syncOptions) completeOptions() error {
	o.hubNamespace = cmp.Or(o.hubNamespace, o.namespace)
	o.hubKubeconfig = cmp.Or(o.hubKubeconfig, os.Getenv("HUB_CONFIG"))
	o.managedKubeconfig = cmp.Or(o.managedKubeconfig, os.Getenv("MANAGED_CONFIG"), o.server.kubeconfig)

	switch {
	case len(validation.IsDNS1123Label(o.namespace)) > 0:
		return fmt.Errorf("--cluster-namespace must be the name of a namespace, not %q", o.namespace)
	case len(validation.IsDNS1123Label(o.hubNamespace)) > 0:
		return fmt.Errorf("--cluster-namespace-on-hub must be the name of a namespace, not %q", o.hubNamespace)
	case o.hubKubeconfig == "" && !o.onHub:
		return errors.New("--hub-cluster-configfile or HUB_CONFIG must name the hub's kubeconfig, unless --on-multicluster-hub is set")
	}

	return nil
}

func (o *syncOptions) serve(ctx context.Context, log logr.Logger, _ func()) (err error) {
	config := managedsync.Config{
		Namespace: o.namespace, HubNamespace: o.hubNamespace, Gatekeeper: !o.noGatekeeper, Metrics: ctrlmetrics.Registry,
	}

	config.Managed, err = process.LoadDefaultKubeconfig(o.managedKubeconfig)
	if err != nil {
		return err
	}

	var credentials process.Credentials

	if !o.onHub {
		config.Hub, err = credentials.Load(o.hubKubeconfig)
		if err != nil {
			return fmt.Errorf("--hub-cluster-configfile: %w", err)
		}
	}

	options := o.server.manager
	options.Liveness = credentials.Check

	mgr, err := process.NewManager(config.Managed, log, options)
	if err != nil {
		return err
	}

	if o.heartbeat && options.LeaseNamespace == "" {
		log.Info("The heartbeat is disabled outside a cluster")
	} else if o.heartbeat {
		if err := mgr.Add(process.AllReplicasTask(heartbeat.Heartbeat{
			Name:  managedsync.Component,
			Local: heartbeat.LeaseLocation{Cluster: config.Managed, Namespace: options.LeaseNamespace},
			Hub:   heartbeat.LeaseLocation{Cluster: config.Hub, Namespace: o.hubNamespace},
			Log:   log.WithName("heartbeat"),
		}.Run)); err != nil {
			return err
		}
	}

	mgr.FenceWrites(&config.Managed, &config.Hub)

	if err := managedsync.Setup(ctx, mgr, config); err != nil {
		return fmt.Errorf("setting up the reconcilers: %w", err)
	}

	return mgr.Start(ctx)
}
