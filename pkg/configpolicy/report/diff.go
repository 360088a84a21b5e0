package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
)

const (
	// maxDiffLines includes the three header lines.
	maxDiffLines   = 53
	maxDiffBytes   = 32 << 10
	maxDifferences = 10
	maxValueBytes  = 200
	absentValue    = "<absent>"
)

// diffDetails holds the diff and the differences of one related object, and their encoded size in bytes.
type diffDetails struct {
	diff        string
	differences []v1.Difference
	size        int
}

func isSensitiveKind(kind schema.GroupKind) bool {
	switch kind.String() {
	case "ConfigMap", "Secret", "Route.route.openshift.io",
		"OAuthAccessToken.oauth.openshift.io", "OAuthAuthorizeToken.oauth.openshift.io":
		return true
	}
	return false
}

// ShowsValues reports whether f's values may be published: recordDiff is InStatus, or it is unset and they are not sensitive.
func ShowsValues(t *evaluate.Template, f *evaluate.Finding) bool {
	return !Redacts(t.Spec.RecordDiff, t.Resource.GroupKind(), t.MayContainSecret(f))
}

// Redacts reports whether the values of a template's objects are redacted. secret is true if they may contain a secret.
func Redacts(recordDiff v1.RecordDiff, kind schema.GroupKind, secret bool) bool {
	if recordDiff != "" {
		return recordDiff != v1.RecordDiffInStatus
	}
	return secret || isSensitiveKind(kind)
}

func buildDiffDetails(t *evaluate.Template, result *evaluate.Result, options Options) (details diffDetails) {
	f := result.Finding
	showValues, diff := ShowsValues(t, f), options.FormatDiff
	if diff == nil {
		diff = FormatDiff
	}
	switch {
	case showValues && options.FullDiffs:
		details.diff = diff(f)
	case showValues:
		details.diff = compliance.Truncate(TruncateDiff(diff(f)), maxDiffBytes)
	case t.Spec.RecordDiff == "":
		details.diff = RedactedDiff
	}
	// A ValidationFailed object matches its definition, so its differences were already repaired.
	if state := result.State(); !state.IsCompliant() && state != evaluate.ValidationFailed {
		details.differences = FormatDifferences(f, showValues, maxDifferences)
	}
	details.size = measureJSON(details.diff) + measureJSON(details.differences)
	return details
}

// FormatDiff returns the complete, unredacted unified diff of a finding that has a Proposed object.
func FormatDiff(f *evaluate.Finding) string {
	return compare.Diff(f.Key.Namespace, f.Key.Name, f.Live.Content(), f.Proposed.Content())
}

// TruncateDiff keeps the first maxDiffLines lines of diff, and adds a header if it removes any.
func TruncateDiff(diff string) string {
	lineCount := strings.Count(diff, "\n") + 1
	if lineCount <= maxDiffLines {
		return diff
	}
	header := fmt.Sprintf("# Truncated: showing 50/%d diff lines:\n", lineCount)
	return header + strings.Join(strings.SplitN(diff, "\n", maxDiffLines+1)[:maxDiffLines], "\n")
}

// FormatDifferences converts up to limit differences of f to their status form. It includes values only if showValues is true.
func FormatDifferences(f *evaluate.Finding, showValues bool, limit int) []v1.Difference {
	var result []v1.Difference
	for _, d := range f.Differences[:min(limit, len(f.Differences))] {
		difference := v1.Difference{LastWriter: f.FindLastWriter(d), Path: f.FormatRedactedPath(d.Path)}
		if showValues {
			difference.Path = d.Path.String()
			difference.Desired = formatValue(d.Desired, d.Extra)
			difference.Actual = formatValue(d.Live, d.Absent)
		}
		difference.Path = compliance.Truncate(difference.Path, 2*maxValueBytes)
		result = append(result, difference)
	}
	return result
}

func formatValue(value any, missing bool) string {
	if missing {
		return absentValue
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was decoded from JSON.
	return compliance.Truncate(strings.TrimSpace(text.String()), maxValueBytes)
}

// LogDiffs writes the diffs that the latest Run found, for templates with recordDiff: Log.
func LogDiffs(log logr.Logger, e *evaluate.Evaluation) {
	for _, t := range e.Templates() {
		if t.Spec.RecordDiff != v1.RecordDiffLog {
			continue
		}
		for _, result := range t.LatestResults() {
			if result.Proposed != nil {
				key := t.RedactKey(result.Finding, result.Key)
				log.Info("Logging the diff:\n"+TruncateDiff(FormatDiff(result.Finding)),
					"name", e.Policy().Name, "objName", key.Name,
					"objNamespace", key.Namespace, "resource", t.Resource.Plural)
			}
		}
	}
}
