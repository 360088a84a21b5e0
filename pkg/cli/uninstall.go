package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/pkg/process/logging"
	"github.com/policyagent/policy-agent/pkg/process/uninstall"
)

func init() { commands = append(commands, newTriggerUninstallCommand) }

const exitUninstallFailed = 255

type uninstallOptions struct {
	logging                              logging.Options
	kubeconfig                           string
	deployment                           types.NamespacedName
	policyNamespace, additionalNamespace string
	timeoutSeconds                       uint32
}

func newTriggerUninstallCommand() *cobra.Command {
	var o uninstallOptions

	cmd := &cobra.Command{
		Use:   "trigger-uninstall",
		Short: "Make a running agent remove its finalizers and admission policies before it is uninstalled",
		Long: `Marks the agent's Deployment as being uninstalled and waits until the agent has removed its
finalizer and its admission policies for every ConfigurationPolicy. Nothing is pruned.

Exits 0 when that is done, 1 on invalid input, 2 on an invalid flag, and 255 on a timeout or an API error.`,
		Example: `  policy-agent trigger-uninstall --policy-namespace=cluster1 \
    --additional-namespace=open-cluster-management-policies`,
		RunE: o.run,
	}

	flags := cmd.Flags()
	o.logging.AddFlags(flags)
	addKubeconfigFlag(flags, &o.kubeconfig)
	flags.StringVar(&o.deployment.Name, "deployment-name", addonName, "name of the agent's Deployment")
	flags.StringVar(&o.deployment.Namespace, "deployment-namespace", "open-cluster-management-agent-addon",
		"namespace of the agent's Deployment")
	flags.StringVar(&o.policyNamespace, "policy-namespace", "", "namespace of the policies (required)")
	flags.StringVar(&o.additionalNamespace, "additional-namespace", "", "a second namespace with policies")
	flags.Uint32Var(&o.timeoutSeconds, "timeout-seconds", 300, "how long to wait for the agent; at least 30")

	return cmd
}

func (o *uninstallOptions) run(cmd *cobra.Command, args []string) error {
	if o.deployment.Name == "" || o.deployment.Namespace == "" || o.policyNamespace == "" {
		cmd.PrintErrln("--deployment-name, --deployment-namespace, --policy-namespace must all have values")

		return exitWithoutMessage(exitFailure)
	}

	if o.timeoutSeconds < 30 {
		cmd.PrintErrln("--timeout-seconds must be set to at least 30 seconds")

		return exitWithoutMessage(exitFailure)
	}

	log := o.logging.Install(cmd.ErrOrStderr())
	logIgnoredArguments(log, args)

	config, err := process.LoadDefaultKubeconfig(o.kubeconfig)
	if err != nil {
		log.Error(err, "Failed to load the kubeconfig")

		return exitWithoutMessage(exitFailure)
	}

	namespaces := []string{o.policyNamespace}
	if o.additionalNamespace != "" {
		namespaces = slices.Compact(append(namespaces, o.additionalNamespace))
	}

	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	ctx, cancel := context.WithTimeout(ctx, time.Duration(o.timeoutSeconds)*time.Second)
	defer cancel()

	if err := uninstall.Trigger(ctx, log, config, o.deployment, namespaces); err != nil {
		log.Error(err, "Failed to prepare for the uninstall")

		return exitWithoutMessage(exitUninstallFailed)
	}

	return nil
}
