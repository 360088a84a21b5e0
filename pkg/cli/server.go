package cli

import (
	"context"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/pkg/process/logging"
	"github.com/policyagent/policy-agent/pkg/process/tlsprofile"
)

// serverOptions are the flags that every long-running command has.
type serverOptions struct {
	logging    logging.Options
	kubeconfig string
	// manager is valid for process.NewManager after completeOptions has run.
	manager                process.ManagerOptions
	tlsVersion, tlsCiphers string
}

// newServerOptions returns options with a command's leader Lease name and default bind addresses.
func newServerOptions(leaseName, metricsAddress, probeAddress string) serverOptions {
	return serverOptions{manager: process.ManagerOptions{
		LeaseName: leaseName, MetricsAddress: metricsAddress, ProbeAddress: probeAddress,
	}}
}

func addKubeconfigFlag(flags *pflag.FlagSet, path *string) {
	flags.StringVar(path, "kubeconfig", "",
		"kubeconfig of the cluster that holds the policies; else KUBECONFIG, the service account, ~/.kube/config")
}

func (o *serverOptions) addFlags(flags *pflag.FlagSet) {
	m := &o.manager

	o.logging.AddFlags(flags)
	addKubeconfigFlag(flags, &o.kubeconfig)
	flags.BoolVar(&m.LeaderElection, "leader-elect", true,
		"enable leader election between replicas; must be false outside a cluster")
	flags.StringVar(&m.ProbeAddress, "health-probe-bind-address", m.ProbeAddress,
		"address of /healthz and /readyz; 0 disables them")
	flags.StringVar(&m.MetricsAddress, "metrics-bind-address", m.MetricsAddress, "address of /metrics; 0 disables it")
	flags.BoolVar(&m.SecureMetrics, "secure-metrics", false,
		"serve metrics over HTTPS, only to callers that may get /metrics")
	flags.StringVar(&m.MetricsCertDir, "metrics-cert-dir", "/var/run/metrics-cert",
		"directory with tls.crt and tls.key for --secure-metrics; without them the certificate is self-signed")
	flags.StringVar(&o.tlsVersion, "tls-min-version", "",
		"minimum TLS version served: VersionTLS10 to VersionTLS13, or TLSv1.0 to TLSv1.3; else 1.2")
	flags.StringVar(&o.tlsCiphers, "tls-cipher-suites", "",
		"comma-separated IANA names of the ciphers served below TLS 1.3; else Go's defaults")
	flags.StringVar(&m.PprofAddress, "pprof-bind-address", "",
		"address of /debug/pprof, which has no authentication; disabled if unset")
}

// run sets up logging and signals around serve, which ends the process with 0 by calling stop.
func (o *serverOptions) run(
	cmd *cobra.Command, args []string, serve func(ctx context.Context, log logr.Logger, stop func()) error,
) error {
	log := o.logging.Install(cmd.ErrOrStderr())
	logIgnoredArguments(log, args)

	err := process.Run(cmd.Context(), log, func(ctx context.Context, stop func()) error {
		if err := o.completeOptions(log); err != nil {
			return err
		}

		return serve(ctx, log, stop)
	})
	if err != nil {
		log.Error(err, "Exiting")

		return exitWithoutMessage(exitFailure)
	}

	return nil
}

func (o *serverOptions) completeOptions(log logr.Logger) (err error) {
	o.manager.TLS, err = tlsprofile.Parse(log, o.tlsVersion, o.tlsCiphers)
	if err != nil {
		return err
	}

	o.manager.LeaseNamespace, err = process.ReadPodNamespace()

	return err
}

// logIgnoredArguments logs args instead of rejecting them: a Pod whose args repeat the image's command must still start.
func logIgnoredArguments(log logr.Logger, args []string) {
	if len(args) > 0 {
		log.Info("Ignoring arguments that are not flags; a boolean flag is disabled with --flag=false", "arguments", args)
	}
}
