package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/policyagent/policy-agent/pkg/cel/audit"
	"github.com/policyagent/policy-agent/pkg/dryrun"
	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/process/terminal"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

func init() { commands = append(commands, newAdmissionCommand) }

type admissionOptions struct {
	files, groups    []string
	recursive, live  bool
	showSecrets      bool
	username, output string
	cluster          kubeconfigFlags
}

func newAdmissionCommand() *cobra.Command {
	o := new(admissionOptions)
	cmd := &cobra.Command{
		Use:   "admission -f FILE... [--live]",
		Short: "List every failure of ValidatingAdmissionPolicies, on files or a cluster's objects",
		Long: "Evaluate ValidatingAdmissionPolicies as the API server would, changing nothing.\n" +
			"The exit code is 1 if any object would be denied, and 2 on invalid input.",
		Example: `  # Check manifests against policies, bindings and params
  policy-agent admission -f policies/ -f app.yaml

  # Evaluate a draft policy against a cluster's existing objects
  policy-agent admission -f draft.yaml --live`,
		RunE: func(cmd *cobra.Command, extraFiles []string) error {
			// The shell expands -f *.yaml to one value and some arguments.
			o.files = append(o.files, extraFiles...)
			if err := o.validateFlags(); err != nil {
				return newUsageError(cmd, err)
			}
			result, err := o.runAudit(cmd)
			if err == nil {
				err = o.printResult(cmd.OutOrStdout(), result)
			}
			if err != nil {
				return exitWithError(exitUsage, err)
			}
			if result.Summary.Denied > 0 {
				return exitWithoutMessage(exitFailure)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil,
		"`file` or directory of policies, bindings, params, Namespaces and objects; - is stdin; repeatable")
	flags.BoolVarP(&o.recursive, "recursive", "R", false, "also read subdirectories")
	flags.BoolVar(&o.live, "live", false, "read the objects that are not in the files from the cluster")
	flags.BoolVar(&o.showSecrets, "show-secrets", false, "show the names and messages of objects in which a policy put a secret value")
	flags.StringVar(&o.username, "as", "", "`user` who makes the requests, for policies that read request.userInfo or authorizer")
	flags.StringArrayVar(&o.groups, "as-group", nil, "`group` of that user; repeatable")
	flags.StringVarP(&o.output, "output", "o", "text", "`format`: text or json")
	o.cluster.registerFlags(cmd)
	return cmd
}

func (o *admissionOptions) validateFlags() error {
	switch {
	case len(o.files) == 0 && !o.live:
		return errors.New("pass -f, --live, or both")
	case o.output != "text" && o.output != "json":
		return fmt.Errorf("--output must be text or json, not %q", o.output)
	case len(o.groups) > 0 && o.username == "":
		return errors.New("--as-group requires --as")
	}
	return nil
}

func (o *admissionOptions) runAudit(cmd *cobra.Command) (*audit.Report, error) {
	documents, readErrors := manifests.Read(o.files, manifests.Options{Stdin: cmd.InOrStdin(), Recursive: o.recursive})
	if len(readErrors) > 0 {
		return nil, audit.JoinFileErrors(readErrors)
	}
	if len(o.files) > 0 && len(documents) == 0 {
		return nil, errors.New("the files contain no objects")
	}
	ctx, cancel := context.WithCancel(objects.WithoutLogging(cmd.Context()))
	defer cancel()
	scan := audit.Scan{Documents: documents, User: o.buildImpersonatedUser()}
	if !o.showSecrets {
		scan.LoadTaints = func(ctx context.Context, taints *taint.Registry, files *manifests.Source, live *objects.Store) error {
			return dryrun.LoadTaints(ctx, taints, files, live, true)
		}
	}
	if o.live {
		config, err := o.cluster.loadConfig()
		if err != nil {
			return nil, err
		}
		scan.Cluster, err = audit.Connect(ctx, config)
		if err != nil {
			return nil, fmt.Errorf("connecting to the cluster: %w", err)
		}
	}
	return scan.Run(ctx)
}

// buildImpersonatedUser returns the --as user, with the groups that the API server adds during impersonation.
func (o *admissionOptions) buildImpersonatedUser() user.Info {
	if o.username == "" {
		return nil
	}
	groups := o.groups
	if namespace, _, err := serviceaccount.SplitUsername(o.username); err == nil && len(groups) == 0 {
		groups = serviceaccount.MakeGroupNames(namespace)
	}
	implicitGroup := user.AllAuthenticated
	if o.username == user.Anonymous {
		implicitGroup = user.AllUnauthenticated
	}
	if !slices.Contains(groups, implicitGroup) {
		groups = append(groups, implicitGroup)
	}
	return &user.DefaultInfo{Name: o.username, Groups: groups}
}

func (o *admissionOptions) printResult(out io.Writer, result *audit.Report) error {
	if o.output == "text" {
		_, err := io.WriteString(out, terminal.EscapeControls(result.FormatText()))
		return err
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return err
	}
	_, err := io.WriteString(out, terminal.EscapeControls(text.String()))
	return err
}
