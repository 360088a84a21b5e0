package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/policyagent/policy-agent/pkg/dryrun"
	"github.com/policyagent/policy-agent/pkg/dryrun/output"
	"github.com/policyagent/policy-agent/pkg/process/terminal"
)

const (
	exitNonCompliant = 2
	progressPeriod   = 500 * time.Millisecond
)

func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func (f *dryrunFlags) useColors(out io.Writer) bool {
	forced := os.Getenv("CLICOLOR_FORCE")
	return !f.noColors && os.Getenv("NO_COLOR") == "" && (forced != "" && forced != "0" || isTerminal(out))
}

func (f *dryrunFlags) openLog(cmd *cobra.Command) (closeLog func(), _ error) {
	out, closeLog := cmd.OutOrStdout(), func() {}
	switch {
	case f.logPath != "":
		file, err := os.OpenFile(f.logPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return nil, fmt.Errorf("unable to open the log: %w", err)
		}
		out, closeLog = file, func() { _ = file.Close() }
	case !f.log:
		return closeLog, nil
	case f.format != "text" || f.options.Render:
		out = cmd.ErrOrStderr() // stdout is reserved for machine-readable output.
	}
	f.options.Log = logr.FromSlogHandler(slog.NewTextHandler(out, nil))
	return closeLog, nil
}

// showProgress rewrites a progress line every progressPeriod if out is a terminal.
func showProgress(out io.Writer, p *dryrun.Progress) (stop func()) {
	if !isTerminal(out) {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	var displayGroup sync.WaitGroup
	done, ticks := make(chan struct{}), time.Tick(progressPeriod)
	displayGroup.Go(func() {
		for clearSequence := ""; ; clearSequence = clearLine {
			select {
			case <-done:
				_, _ = io.WriteString(out, clearSequence)
				return
			case <-ticks:
				if p.Policies.Load() == 0 {
					_, _ = io.WriteString(out, clearLine+"Reading the input")
					continue
				}
				_, _ = fmt.Fprintf(out, "%s%d of %d policies evaluated, %d objects compared, %d writes planned",
					clearLine, p.Evaluated.Load(), p.Policies.Load(), p.Compared.Load(), p.Planned.Load())
			}
		}
	})
	return func() {
		close(done)
		displayGroup.Wait()
	}
}

func (f *dryrunFlags) printReport(cmd *cobra.Command, report *dryrun.Report) (err error) {
	out := cmd.OutOrStdout()
	var text []byte
	switch {
	case f.format == "json":
		text, err = output.FormatJSON(report)
		text = []byte(terminal.EscapeControls(string(text)))
	case f.format == "junit":
		text, err = output.FormatJUnit(report, f.isPassing)
	case f.options.Render:
		text, err = output.FormatRenderedPolicies(report)
	default:
		text = output.FormatText(report, output.Style{Colors: f.useColors(out), Diffs: f.printDiffs, Messages: f.messagesPath == ""})
	}
	if err == nil {
		_, err = out.Write(text)
	}
	if err != nil || report.Summary.Compliant+report.Summary.NonCompliant == 0 {
		return err
	}
	if f.statusPath != "" {
		text, err = output.FormatStatuses(report)
		if err == nil {
			err = os.WriteFile(f.statusPath, text, 0o666)
		}
		if err != nil {
			return fmt.Errorf("unable to save the status: %w", err)
		}
	}
	if f.messagesPath != "" {
		if err := os.WriteFile(f.messagesPath, output.FormatMessages(report), 0o666); err != nil {
			return fmt.Errorf("unable to save the messages: %w", err)
		}
	}
	return nil
}

func (f *dryrunFlags) isPassing(result *dryrun.Result) bool {
	if f.desiredSetsExitCode && result.Comparison != nil {
		return result.Comparison.Matches
	}
	return result.State != dryrun.NonCompliant
}

// reportExitStatus prints warnings and returns an error whose exit code is that of the worst result.
func (f *dryrunFlags) reportExitStatus(cmd *cobra.Command, report *dryrun.Report) error {
	onlyResult, failureCount := report.GetSingleResult(), 0
	var assumedKinds, errs []string
	for _, warning := range report.Warnings {
		printWarning(cmd, warning)
	}
	for _, inputError := range report.Errors {
		errs = append(errs, inputError.Error())
	}
	for _, result := range report.Policies {
		switch {
		case result.State == dryrun.NotEvaluated:
			printWarning(cmd, fmt.Sprintf("%s: %s is not evaluated: the agent does not handle that kind", result.Position, result.Title()))
		case result.Error != nil && (onlyResult != nil || result.Error.File != ""):
			errs = append(errs, result.Error.Error())
		case result.Error != nil:
			errs = append(errs, fmt.Sprintf("%s: %s: %s: %s", result.Error.Stage, result.Position, result.Title(), result.Error.Message))
		default:
			assumedKinds = append(assumedKinds, result.AssumedKinds...)
			if !f.isPassing(result) {
				failureCount++
			}
		}
	}
	if slices.Sort(assumedKinds); len(assumedKinds) > 0 {
		printWarning(cmd, "the inputs have no CRD or object of these kinds, so they count as having no objects: "+
			strings.Join(slices.Compact(assumedKinds), ", "))
	}

	switch {
	case len(errs) > 0:
		return errors.New(strings.Join(errs, "\nError: "))
	case failureCount == 0 || f.options.Render && f.format == "text":
		return nil
	case f.desiredSetsExitCode:
		return exitWithError(exitNonCompliant, errors.New("the status does not match the desired status"))
	case onlyResult != nil:
		return exitWithError(exitNonCompliant, errors.New("policy is NonCompliant"))
	}
	evaluatedCount := len(report.Policies) - report.Summary.NotEvaluated
	return exitWithError(exitNonCompliant, fmt.Errorf("%d of %d policies are NonCompliant", failureCount, evaluatedCount))
}
