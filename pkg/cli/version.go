package cli

import (
	"github.com/spf13/cobra"

	"github.com/policyagent/policy-agent/pkg/process/version"
)

func init() { commands = append(commands, newVersionCommand) }

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  policy-agent version",
		Args:    cobra.NoArgs,
		Run:     func(cmd *cobra.Command, _ []string) { cmd.Println("policy-agent", version.Version) },
	}
}
