package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/report"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/process/terminal"
	"github.com/policyagent/policy-agent/pkg/reconciler/policywatch"
)

func init() { commands = append(commands, newApproveCommand) }

// approveFieldManager differs from the field manager of `sync`, which removes its own annotations that a template lacks.
const approveFieldManager = "policy-agent-approve"

var (
	// blockedSetBackoff waits for the status, which the agent writes after the Secret.
	blockedSetBackoff = wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond, Factor: 2}

	errBlockedSetDiffers = fmt.Errorf("%w: the policy's status reports another set than its Secret", remediate.ErrNoDeletionRecord)
)

type approveOptions struct {
	kubeconfig kubeconfigFlags
	namespace  string
	yes        bool
}

func newApproveCommand() *cobra.Command {
	var o approveOptions
	cmd := &cobra.Command{
		Use:   "approve POLICY",
		Short: "Approve the deletions that a ConfigurationPolicy's deletion limits block",
		Long: `Lists the objects whose deletion the policy reports as blocked, asks for confirmation, and approves exactly
those objects by setting an annotation on the policy. An object that joins the set later is not covered.

Exits 0 if the set is approved or nothing is blocked, 1 on an error or without confirmation, and 2 on invalid usage.`,
		Example: `  policy-agent approve tenant-namespaces -n cluster1`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return newUsageError(cmd, errors.New("expected the name of one ConfigurationPolicy"))
			}
			return nil
		},
		RunE: o.run,
	}
	o.kubeconfig.registerFlags(cmd)
	cmd.Flags().StringVarP(&o.namespace, "namespace", "n", "", "`namespace` of the policy; by default all namespaces are searched")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "approve without asking for confirmation")
	return cmd
}

func (o *approveOptions) run(cmd *cobra.Command, args []string) error {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	config, err := o.kubeconfig.loadConfig()
	if err != nil {
		return err
	}
	store, err := objects.NewStore(ctx, config)
	if err != nil {
		return err
	}
	resource, err := store.Resolve(ctx, v1.ConfigurationPolicyKind)
	if err != nil {
		return err
	}

	var policy *objects.Object
	var message, digest string
	var set remediate.BlockedSet
	err = retry.OnError(blockedSetBackoff, func(err error) bool { return errors.Is(err, errBlockedSetDiffers) }, func() (err error) {
		if policy, err = findPolicy(ctx, store, resource, objects.Key{Namespace: o.namespace, Name: args[0]}); err != nil {
			return err
		}
		if message, digest = report.FindBlockedSet(policywatch.DecodeStatus[v1.ConfigurationPolicyStatus](policy)); digest == "" {
			return nil
		}
		if set, err = remediate.FetchBlockedSet(ctx, store, policy); err == nil && set.Digest != digest {
			return errBlockedSetDiffers
		}
		return err
	})
	out := cmd.OutOrStdout()
	switch {
	case errors.Is(err, remediate.ErrNoDeletionRecord):
		printWarning(cmd, err.Error())
		_, _ = fmt.Fprintf(out, "ConfigurationPolicy %s reports: %q\n", policy.Key, message)
	case err != nil:
		return err
	case digest == "":
		_, err = fmt.Fprintf(out, "ConfigurationPolicy %s has no deletions that require approval.\n", policy.Key)
		return err
	default:
		printBlockedSet(out, policy.Key, set)
	}

	if !o.yes && !promptForConfirmation(cmd, "Approve these deletions?") {
		return errors.New("nothing was approved: enter y, or pass --yes")
	}
	// The UID makes the patch fail if the policy was replaced. Marshal cannot fail for maps of strings.
	patch, _ := json.Marshal(map[string]any{
		"metadata": map[string]any{"uid": policy.UID, "annotations": map[string]string{v1.ApprovedDeletionsAnnotation: digest}},
	})
	options := objects.WriteOptions{FieldManager: approveFieldManager, IgnoreUnknownFields: true}
	if _, err := store.Patch(ctx, resource, policy.Key, patch, options); err != nil {
		return fmt.Errorf("annotating ConfigurationPolicy %s: %w", policy.Key, err)
	}
	_, err = fmt.Fprintf(out, "Approved the set %s.\n", digest)
	return err
}

// findPolicy returns the policy with key. If key has no namespace, exactly one namespace must have a policy with its name.
func findPolicy(ctx context.Context, store *objects.Store, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	if key.Namespace == "" {
		view := store.View(nil)
		defer view.Close()
		policies, err := view.List(ctx, resource, "", nil)
		if err != nil {
			return nil, fmt.Errorf("searching all namespaces, because --namespace is not set: %w", err)
		}
		var namespaces []string
		for _, policy := range policies {
			if policy.Name == key.Name {
				namespaces = append(namespaces, policy.Namespace)
			}
		}
		slices.Sort(namespaces)
		switch len(namespaces) {
		case 0:
			return nil, fmt.Errorf("no namespace has a %s named %q", resource.Kind, key.Name)
		case 1:
			key.Namespace = namespaces[0]
		default:
			return nil, fmt.Errorf("the namespaces %s each have a %s named %q: choose one with --namespace",
				strings.Join(namespaces, ", "), resource.Kind, key.Name)
		}
	}
	policy, err := store.Fetch(ctx, resource, key)
	if err == nil && policy == nil {
		err = fmt.Errorf("the namespace %s has no %s named %q", key.Namespace, resource.Kind, key.Name)
	}
	return policy, err
}

func printBlockedSet(out io.Writer, policy objects.Key, set remediate.BlockedSet) {
	_, _ = fmt.Fprintf(out, "ConfigurationPolicy %s requires approval for the deletion of %d objects:\n", policy, len(set.Deletions))
	for _, d := range set.Deletions {
		_, _ = fmt.Fprintln(out, terminal.EscapeControls("  "+d.Action+" "+d.APIVersion+" "+d.String()))
	}
}

// promptForConfirmation prints question, and reports whether the next line of standard input is y or yes.
func promptForConfirmation(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(question + " [y/N] ")
	line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	response := strings.ToLower(strings.TrimSpace(line))
	return response == "y" || response == "yes"
}
