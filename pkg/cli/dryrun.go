package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/policyagent/policy-agent/pkg/dryrun"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func init() { commands = append(commands, newDryrunCommand) }

// dryrunFlags are the flags of dryrun. Flags that need no conversion are bound directly to options.
type dryrunFlags struct {
	options    dryrun.Options
	kubeconfig kubeconfigFlags

	desiredPath, statusPath, messagesPath, mappingsPath, logPath, format string
	printDiffs, noColors, fromCluster, log, desiredSetsExitCode          bool
}

func newDryrunCommand() *cobra.Command {
	f := &dryrunFlags{}
	cmd := &cobra.Command{
		Use:   "dryrun -p POLICY [flags] [FILE | DIR | -]...",
		Short: "Evaluate policies against files or a cluster, changing nothing",
		Long: `Evaluate policies against files or a cluster, changing nothing.

The arguments are the cluster's objects, as YAML or JSON. Without any, they are read from stdin.
The exit status is 0 if all policies are compliant, 2 if any is not, and 1 after any error.`,
		Example: `  # Check one policy against some objects
  policy-agent dryrun -p policy.yaml namespaces.yaml deployments.yaml

  # Check a repository in CI
  policy-agent dryrun -p policies/ --cluster-name prod-1 --hub-objects hub/ -o junit cluster/ > report.xml

  # See what enforcing a policy would do to a cluster
  policy-agent dryrun -p policy.yaml --plan --from-cluster --context staging

  # See a policy with its templates resolved
  kubectl get configmaps -A -o yaml | policy-agent dryrun -p policy.yaml --render`,
		Args: cobra.ArbitraryArgs,
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
		},
		RunE: f.run,
	}
	f.registerFlags(cmd)
	// Exit status 2 means NonCompliant here.
	cmd.SetFlagErrorFunc(appendUsage)
	cmd.AddCommand(newGenerateCommand())
	return cmd
}

func appendUsage(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\n%s", err, cmd.UsageString())
}

func (f *dryrunFlags) registerFlags(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &f.options
	fromCluster, _ := strconv.ParseBool(os.Getenv("DRYRUN_FROM_CLUSTER"))
	flags.StringArrayVarP(&o.Policies, "policy", "p", nil,
		"`path` of a file or directory of policies, or - for stdin; required, and may be repeated")
	flags.BoolVarP(&o.ReadOptions.Recursive, "recursive", "R", false,
		"also read subdirectories of objects; policy directories are always read recursively")
	flags.StringVar(&o.ClusterName, "cluster-name", "", "the managed cluster's `name`, for hub templates")
	flags.StringArrayVar(&o.HubObjects, "hub-objects", nil,
		"`path` of a file or directory of the objects that hub templates look up; may be repeated")
	flags.StringVar(&o.OperatorNamespace, "operator-policy-default-namespace", "",
		"`namespace` of the operators whose OperatorPolicy names none")
	flags.StringVar(&f.mappingsPath, "mappings-file", os.Getenv("DRYRUN_MAPPINGS_FILE"),
		"`file` of the kinds that the cluster serves, from 'dryrun generate' ($DRYRUN_MAPPINGS_FILE)")
	flags.BoolVar(&f.fromCluster, "from-cluster", fromCluster, "read a live cluster and ignore the arguments ($DRYRUN_FROM_CLUSTER)")
	f.kubeconfig.registerFlags(cmd)

	flags.BoolVar(&o.Plan, "plan", false, "show what enforcing the policies would create, patch, recreate, delete and prune")
	flags.Func("now", "evaluate enforcement windows and exemptions at this RFC 3339 `time` (default: the current time)", f.parseNow)
	flags.BoolVar(&o.Render, "render", false, "print the policies with their templates resolved")
	flags.StringVarP(&f.desiredPath, "desired-status", "c", "", "YAML `file` to compare the resulting status with")
	flags.BoolVar(&f.desiredSetsExitCode, "desired-status-decides", false,
		"exit 0 if the desired status matches and 2 if not, regardless of compliance")

	flags.StringVarP(&f.format, "output", "o", "text", "output `format`: text, json or junit")
	flags.StringVar(&f.statusPath, "status-path", "", "write the resulting status to this `file`, as YAML")
	flags.StringVar(&f.messagesPath, "messages-path", "", "write the compliance messages to this `file` instead of printing them")
	flags.BoolVar(&f.printDiffs, "print-diffs", true, "print the diff of each related object")
	flags.BoolVar(&o.FullDiffs, "full-diffs", false, "do not truncate long diffs")
	flags.BoolVar(&o.ShowSecrets, "show-secrets", false, "show secret values in diffs, plans and rendered policies")
	flags.BoolVar(&f.noColors, "no-colors", false, "never color the output")
	flags.BoolVar(&f.log, "log", false, "print logs")
	flags.StringVar(&f.logPath, "log-path", "", "append logs to this `file`")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(listDryrunFormats(), cobra.ShellCompDirectiveNoFileComp))
}

func (f *dryrunFlags) parseNow(value string) (err error) {
	if f.options.Now, err = time.Parse(time.RFC3339, value); err != nil {
		return errors.New("expected an RFC 3339 time, such as 2030-01-31T02:00:00Z")
	}
	return nil
}

func listDryrunFormats() []string { return []string{"text", "json", "junit"} }

func (f *dryrunFlags) validateFlags(cmd *cobra.Command) error {
	o, stdinUses := &f.options, 0
	for _, paths := range [][]string{o.Policies, o.Objects, o.HubObjects} {
		if slices.Contains(paths, manifests.Stdin) {
			stdinUses++
		}
	}
	switch {
	case len(o.Policies) == 0:
		return errors.New(`required flag(s) "policy" not set`)
	case !slices.Contains(listDryrunFormats(), f.format):
		return fmt.Errorf("--output must be text, json or junit, not %q", f.format)
	case stdinUses > 1:
		return errors.New("only one of --policy, --hub-objects and the arguments can be stdin")
	case f.logPath != "" && !f.log && cmd.Flags().Changed("log"):
		return errors.New("--log-path cannot be used with --log=false")
	case f.desiredSetsExitCode && f.desiredPath == "":
		return errors.New("--desired-status-decides requires --desired-status")
	case !f.fromCluster && f.kubeconfig != kubeconfigFlags{}:
		return errors.New("--kubeconfig and --context require --from-cluster")
	case o.Render && f.format == "junit", o.Render && f.format == "text" && (o.Plan || f.desiredPath != ""):
		return errors.New("--render prints only the policies: use --output json to combine them with other output")
	}
	if stdinUses == 0 && len(o.Objects) == 0 && !f.fromCluster && !isTerminal(cmd.InOrStdin()) {
		o.Objects = []string{manifests.Stdin}
	}
	return nil
}

func (f *dryrunFlags) run(cmd *cobra.Command, args []string) error {
	o := &f.options
	if len(o.Policies) == 0 && len(args) > 0 && (args[0] == "help" || args[0] == "completion") {
		// Scripts call help and completion as subcommands of dryrun, but cobra registers them only on the root command.
		if args[0] == "help" {
			args = slices.Insert(args, 1, cmd.Name())
		}
		cmd.Root().SetArgs(args)
		return cmd.Root().Execute()
	}
	o.ReadOptions.Stdin = cmd.InOrStdin()
	if !f.fromCluster {
		o.Objects = args
	}
	if err := f.validateFlags(cmd); err != nil {
		return appendUsage(cmd, err)
	}
	if err := f.loadInputs(cmd); err != nil {
		return err
	}
	closeLog, err := f.openLog(cmd)
	if err != nil {
		return err
	}
	defer closeLog()
	if os.Getenv("GOGC") == "" {
		// A run is short and mostly allocates temporary parser data, so fewer collections save time.
		defer debug.SetGCPercent(debug.SetGCPercent(300))
	}

	o.NoDiffs = f.format == "text" && (!f.printDiffs || o.Render) && f.statusPath == "" && f.desiredPath == ""
	o.Progress = &dryrun.Progress{}
	stop := showProgress(cmd.ErrOrStderr(), o.Progress)
	report := dryrun.Run(cmd.Context(), *o)
	stop()
	if err := f.printReport(cmd, report); err != nil {
		return err
	}
	return f.reportExitStatus(cmd, report)
}

// loadInputs loads the desired status, and the cluster connection or the mappings file.
func (f *dryrunFlags) loadInputs(cmd *cobra.Command) (err error) {
	o := &f.options
	if f.desiredPath != "" {
		o.DesiredStatus, err = dryrun.ReadDesiredStatus(f.desiredPath)
		if err != nil {
			return fmt.Errorf("%s: %w", dryrun.CompareStatus, err)
		}
	}
	if f.fromCluster {
		config, err := f.kubeconfig.loadConfig()
		if err == nil {
			o.Live, err = objects.NewStore(cmd.Context(), config)
		}
		return err
	}
	if f.mappingsPath != "" {
		o.Kinds, err = dryrun.ReadMappings(f.mappingsPath)
		if err != nil {
			return fmt.Errorf("unable to read the mappings file: %w", err)
		}
	}
	return nil
}
