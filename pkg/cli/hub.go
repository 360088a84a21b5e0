package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/policyagent/policy-agent/controllers/hub"
	"github.com/policyagent/policy-agent/pkg/process"
)

func init() { commands = append(commands, newHubCommand) }

type hubOptions struct {
	server          serverOptions
	config          hub.Config
	keyRotationDays uint16
}

func newHubCommand() *cobra.Command {
	o := hubOptions{server: newServerOptions("policy-propagator.open-cluster-management.io", ":8383", ":8081")}

	cmd := &cobra.Command{
		Use:   "hub",
		Short: "Propagate Policies to the clusters of a fleet",
		Long: `Keeps a replica of each Policy in the namespace of every cluster that it is bound to, and aggregates
the replicas' compliance on the Policy and its PolicySets.

Exits 0 on SIGTERM or SIGINT, 1 on a fatal error and 2 on an invalid flag.`,
		Example: `  # From outside the hub
  policy-agent hub --leader-elect=false --kubeconfig=hub.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.keyRotationDays == 0 {
				return newUsageError(cmd, errors.New("--encryption-key-rotation must be at least 1"))
			}

			return o.server.run(cmd, args, o.serve)
		},
	}

	flags := cmd.Flags()
	o.server.addFlags(flags)
	flags.Uint16Var(&o.keyRotationDays, "encryption-key-rotation", 30, "days after which a cluster's encryption key is replaced")
	flags.BoolVar(&o.config.DisablePlacementRule, "disable-placementrule", false, "ignore bindings that refer to a PlacementRule")
	flags.StringSliceVar(&o.config.Denylist, "template-function-denylist", nil,
		"additional functions to deny in hub templates; comma-separated, repeatable")

	return cmd
}

func (o *hubOptions) serve(ctx context.Context, log logr.Logger, _ func()) (err error) {
	config := o.config
	config.KeyLifetime, config.Metrics = time.Duration(o.keyRotationDays)*24*time.Hour, ctrlmetrics.Registry

	for i, name := range config.Denylist {
		config.Denylist[i] = strings.TrimSpace(name)
	}

	config.Cluster, err = process.LoadDefaultKubeconfig(o.server.kubeconfig)
	if err != nil {
		return err
	}

	mgr, err := process.NewManager(config.Cluster, log, o.server.manager)
	if err != nil {
		return err
	}

	mgr.FenceWrites(&config.Cluster)

	if err := hub.Setup(ctx, mgr, config); err != nil {
		return fmt.Errorf("setting up the reconcilers: %w", err)
	}

	return mgr.Start(ctx)
}
