// Package cli is the command line of policy-agent. Each command is in a file of its own.
package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/policyagent/policy-agent/pkg/process/terminal"
	"github.com/policyagent/policy-agent/pkg/process/version"
)

// commands holds the constructors that each command's file registers.
var commands []func() *cobra.Command

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "policy-agent",
		Short: "Keep a Kubernetes cluster configured as its policies specify",
		Example: `  # Handle the policies in one namespace of the current cluster
  WATCH_NAMESPACE=policies policy-agent controller --leader-elect=false`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		// Accept any arguments and flags, so that a missing or misspelled command is the error reported.
		Args:                       cobra.ArbitraryArgs,
		FParseErrWhitelist:         cobra.FParseErrWhitelist{UnknownFlags: true},
		SuggestionsMinimumDistance: 2,
		RunE:                       rejectUnknownCommand,
	}

	// Declared here because cobra's default flag would claim -v, which is the verbosity flag of the subcommands.
	root.Flags().Bool("version", false, "print the version")
	root.SetVersionTemplate("policy-agent {{.Version}}\n")

	// A command with other exit codes overrides this function.
	root.SetFlagErrorFunc(newUsageError)

	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}

	return root
}

// rejectUnknownCommand returns an error that suggests the commands nearest to args[0], or lists all commands.
func rejectUnknownCommand(root *cobra.Command, args []string) error {
	const helpHint = "Run 'policy-agent --help' for usage"

	message := "a command is required"
	if len(args) > 0 {
		message = fmt.Sprintf("unknown command %q", args[0])
		if suggestions := root.SuggestionsFor(args[0]); len(suggestions) > 0 {
			return fmt.Errorf("%s: did you mean %s?\n%s", message, strings.Join(suggestions, " or "), helpHint)
		}
	}

	var names []string
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}

	return fmt.Errorf("%s: expected one of %s\n%s", message, strings.Join(names, ", "), helpHint)
}

// Run runs the command that args name and returns the process's exit code.
func Run(args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra reads nil as os.Args.
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.Execute()
	if err == nil {
		return 0
	}

	exit, found := errors.AsType[*exitError](err)
	if !found {
		exit = &exitError{code: exitFailure, cause: err}
	}

	if exit.cause != nil {
		root.PrintErrln("Error:", terminal.EscapeControls(err.Error()))
	}

	return exit.code
}

const (
	exitFailure = 1
	exitUsage   = 2
)

// exitError sets a command's exit code. Any other error is printed and exits 1.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}

	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// exitWithError returns an error that makes Run print cause and return code.
func exitWithError(code int, cause error) error { return &exitError{code, cause} }

// exitWithoutMessage returns an error that makes Run return code, for a command that has already printed its error.
func exitWithoutMessage(code int) error { return &exitError{code: code} }

func printWarning(cmd *cobra.Command, warning string) {
	cmd.PrintErrln("Warning:", terminal.EscapeControls(warning))
}

func newUsageError(cmd *cobra.Command, err error) error {
	err = explainOverflow(err)
	return exitWithError(exitUsage, fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath()))
}

// explainOverflow corrects pflag's error for an unsigned value that is too large, which calls the value negative or not an integer.
func explainOverflow(err error) error {
	invalid, found := errors.AsType[*pflag.InvalidValueError](err)
	if !found {
		return err
	}
	flag, value := invalid.GetFlag(), invalid.GetValue()
	if _, parseErr := strconv.ParseUint(value, 0, 64); parseErr != nil || !strings.HasPrefix(flag.Value.Type(), "uint") {
		return err
	}
	return fmt.Errorf("--%s=%s is out of range for a %s", flag.Name, value, flag.Value.Type())
}
