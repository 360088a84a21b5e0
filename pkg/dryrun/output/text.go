// Package output formats the report of a dry run as text, JSON, YAML or JUnit XML.
package output

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/policyagent/policy-agent/pkg/dryrun"
	"github.com/policyagent/policy-agent/pkg/process/terminal"
)

// Style selects the optional parts of the text output.
type Style struct{ Colors, Diffs, Messages bool }

const (
	bold   = "\x1b[1m"
	red    = "\x1b[31m"
	green  = "\x1b[32m"
	yellow = "\x1b[33m"
	reset  = "\x1b[0m"
)

type printer struct {
	bytes.Buffer
	Style
}

// FormatText returns the sections of each policy. With several policies, each has a heading, and a summary follows.
func FormatText(report *dryrun.Report, style Style) []byte {
	p := &printer{Style: style}
	if singleResult := report.GetSingleResult(); singleResult != nil {
		p.printSections(singleResult)
		return p.Bytes()
	}
	if len(report.Policies) == 0 {
		return nil
	}
	for _, result := range report.Policies {
		if result.State == dryrun.NotEvaluated && result.Plan == nil {
			continue
		}
		p.printLine(bold, fmt.Sprintf("=== %s (%s)", result.Title(), result.Position))
		if result.Error != nil {
			p.printLine(red, "Error: "+result.Error.Error())
		}
		p.printSections(result)
		p.printLine("", "")
	}
	p.printSummary(report)
	return p.Bytes()
}

func (p *printer) colorize(color, text string) string {
	if !p.Colors || color == "" {
		return text
	}
	return color + text + reset
}

func (p *printer) printLine(color, text string) {
	p.WriteString(p.colorize(color, terminal.EscapeControls(text)))
	p.WriteByte('\n')
}

// printBoldLine does not escape text, which must be a constant.
func (p *printer) printBoldLine(color, text string) {
	p.WriteString(p.colorize(color, p.colorize(bold, text)) + "\n")
}

func (p *printer) printSections(result *dryrun.Result) {
	if result.State != dryrun.Failed && result.State != dryrun.NotEvaluated {
		p.printCompliance(result)
	}
	if result.Plan != nil {
		p.printPlan(result.Plan)
	}
}

func (p *printer) printCompliance(result *dryrun.Result) {
	if result.Comparison != nil {
		p.printComparison(result.Comparison)
	}
	if p.Diffs {
		p.printLine("", "# Diffs:")
		for _, o := range result.Objects {
			p.printLine("", o.String()+":")
			p.printDiff(o.Diff)
		}
	}
	if p.Messages {
		p.printLine("", "# Compliance messages:")
		for _, message := range result.Messages {
			p.printLine("", message)
		}
	}
}

func (p *printer) printDiff(diff string) {
	for line := range strings.SplitSeq(diff, "\n") {
		color := ""
		switch {
		case strings.HasPrefix(line, "---"), strings.HasPrefix(line, "+++"):
		case strings.HasPrefix(line, "+"):
			color = green
		case strings.HasPrefix(line, "-"):
			color = red
		}
		p.printLine(color, line)
	}
}

func (p *printer) printComparison(c *dryrun.Comparison) {
	p.printLine("", "# Status compare:")
	for _, line := range c.Lines {
		switch {
		case line.Skipped:
			p.printLine(yellow, line.Text)
		case line.Matches:
			p.printLine(green, line.Text)
		default:
			p.printLine(red, line.Text)
		}
	}
	if c.Matches {
		p.printBoldLine(green, " Expected status matches the actual status")
	} else {
		p.printBoldLine(red, " Expected status does not match the actual status")
	}
	p.printLine("", "")
}

func (p *printer) printPlan(plan *dryrun.Plan) {
	p.printLine("", "# Plan:")
	colors := map[string]string{"create": green, "patch": yellow}
	for _, step := range plan.Steps {
		color, text := colors[step.Action], step.Action+" "+step.String()
		if color == "" {
			color = red
		}
		if step.Withheld != "" {
			color, text = yellow, string(step.Withheld)+": "+text+": "+step.Reason
		}
		if step.Note != "" {
			text += " (" + step.Note + ")"
		}
		p.printLine(color, text)
		if step.Diff != "" {
			p.printDiff(step.Diff)
			continue
		}
		for _, difference := range step.Differences {
			p.printLine("", "  "+difference.Path+" (value hidden)")
		}
	}
	for _, rejection := range plan.Rejected {
		p.printLine(red, "refused "+rejection.String()+": "+rejection.Reason)
	}
	if plan.Remaining != "" {
		p.printLine("", "Afterwards: "+plan.Remaining)
	}
	if plan.Note != "" {
		p.printLine("", plan.Note)
	}
	var totals dryrun.Totals
	totals.Add(plan)
	p.printLine("", "Plan: "+totals.String())
}

func (p *printer) printSummary(report *dryrun.Report) {
	p.printLine("", "# Summary:")
	colors := map[dryrun.ComplianceState]string{dryrun.Compliant: green, dryrun.NonCompliant: red, dryrun.Failed: red,
		dryrun.NotEvaluated: yellow}
	for _, result := range report.Policies {
		p.printLine(colors[result.State], fmt.Sprintf("%-12s  %s (%s)", result.State, result.Title(), result.Position))
	}
	for _, runErr := range report.Errors {
		if runErr.File != "" {
			p.printLine(red, fmt.Sprintf("%-12s  %s", dryrun.Failed, runErr.Position))
		}
	}
	s := report.Summary
	p.printLine("", fmt.Sprintf("Policies: %d compliant, %d noncompliant, %d not evaluated. Errors: %d.", s.Compliant, s.NonCompliant,
		s.NotEvaluated, s.Errors))
	if s.Plan != nil {
		p.printLine("", "Plan: "+s.Plan.String())
	}
}
