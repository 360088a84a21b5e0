package output

import (
	"bytes"
	"encoding/json"
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/policyagent/policy-agent/pkg/dryrun"
)

// FormatJSON returns the whole report as JSON.
func FormatJSON(report *dryrun.Report) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(report)
	return text.Bytes(), err
}

// FormatRenderedPolicies returns the policies, with their templates resolved, as YAML documents.
func FormatRenderedPolicies(report *dryrun.Report) ([]byte, error) {
	return formatDocuments(report, func(result *dryrun.Result) (any, bool) { return result.Rendered, result.Rendered != nil })
}

// FormatStatuses returns each policy's status as a YAML document.
func FormatStatuses(report *dryrun.Report) ([]byte, error) {
	return formatDocuments(report, func(result *dryrun.Result) (any, bool) { return result.Status, result.Status != nil })
}

func formatDocuments(report *dryrun.Report, selectValue func(*dryrun.Result) (any, bool)) (documents []byte, _ error) {
	hasMultipleResults := report.GetSingleResult() == nil
	for _, result := range report.Policies {
		value, found := selectValue(result)
		if !found {
			continue
		}
		document, err := yaml.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("printing %s: %w", result.Title(), err)
		}
		if hasMultipleResults {
			documents = fmt.Appendf(documents, "---\n# %q\n", result.Title()+" ("+result.String()+")")
		}
		documents = append(documents, document...)
	}
	return documents, nil
}

// FormatMessages returns the compliance messages, one per line.
func FormatMessages(report *dryrun.Report) (text []byte) {
	for _, result := range report.Policies {
		for _, message := range result.Messages {
			text = append(append(text, message...), '\n')
		}
	}
	return text
}
