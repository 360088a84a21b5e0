package metrics

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
)

func newRecorder() (*Recorder, *prometheus.Registry) {
	registry := prometheus.NewPedanticRegistry()

	return New(registry), registry
}

func scrapeRegistry(t testing.TB, registry *prometheus.Registry, out io.Writer) {
	t.Helper()

	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}

	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(out, family); err != nil {
			t.Fatal(err)
		}
	}
}

// findSeries returns the sample lines that start with prefix.
func findSeries(t *testing.T, registry *prometheus.Registry, prefix string) []string {
	t.Helper()

	var text strings.Builder

	scrapeRegistry(t, registry, &text)

	return regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(prefix)+`.*$`).FindAllString(text.String(), -1)
}

func recordAllMetrics(r *Recorder) *Policy {
	p := r.Policy(configurationPolicy, "ns", "p")
	p.SetState("NonCompliant", "low", 3)
	p.SetWriteConflicts(1)
	p.SetDeferredWrites(2)
	p.SetExemptViolations(8)
	p.SetBlockedDeletions(40)
	r.SetEnforcementControls("EnforcementWindow", 7, true)
	p.RecordEvaluation(time.Second)
	p.RecordComparison("app", "configmaps", "c", time.Second)
	p.RecordUserError("parent", "no-object-CRD")
	p.RecordSystemError("parent", "status-update-failed")
	r.RecordRemediation("patch", nil)
	r.RecordRemediation("prune", errors.New("forbidden"))
	r.RecordRepair(time.Second)
	r.RecordEvaluationError()
	r.RecordDroppedEvent()
	r.ObserveStore(func() (int, int) { return 4, 5 })
	r.ObserveEventQueue(func() int { return 6 })

	return p
}

func TestEachMethodUpdatesItsSeries(t *testing.T) {
	r, registry := newRecorder()
	recordAllMetrics(r)

	NewWithT(t).Expect(findSeries(t, registry, "")).To(ContainElements(
		`cluster_policy_governance_info{kind="ConfigurationPolicy",policy="p",policy_namespace="ns",severity="low"} 1`,
		`config_policy_violations{kind="ConfigurationPolicy",policy="p",policy_namespace="ns"} 3`,
		`config_policy_fights{kind="ConfigurationPolicy",policy="p",policy_namespace="ns"} 1`,
		`config_policy_evaluation_total{name="p"} 1`,
		`config_policy_evaluation_seconds_total{name="p"} 1`,
		`compare_objects_evaluation_total{config_policy_name="p",namespace="app",object="configmaps.c"} 1`,
		`compare_objects_seconds_total{config_policy_name="p",namespace="app",object="configmaps.c"} 1`,
		`policy_user_errors_total{policy="parent",template="p",type="no-object-CRD"} 1`,
		`policy_system_errors_total{policy="parent",template="p",type="status-update-failed"} 1`,
		`config_policy_remediations_total{action="patch",result="success"} 1`,
		`config_policy_remediations_total{action="prune",result="error"} 1`,
		`config_policy_remediations_total{action="create",result="error"} 0`,
		`config_policy_evaluation_duration_seconds_count 1`,
		`config_policy_repair_duration_seconds_count 1`,
		`config_policy_evaluation_errors_total 1`,
		`config_policy_events_dropped_total 1`,
		`config_policy_deferred_writes{kind="ConfigurationPolicy",policy="p",policy_namespace="ns"} 2`,
		`config_policy_enforcement_controls_invalid{kind="EnforcementWindow"} 7`,
		`config_policy_enforcement_controls_unreadable{kind="EnforcementWindow"} 1`,
		`config_policy_exempt_violations{kind="ConfigurationPolicy",policy="p",policy_namespace="ns"} 8`,
		`config_policy_blocked_deletions{kind="ConfigurationPolicy",policy="p",policy_namespace="ns"} 40`,
		`config_policy_watches 4`,
		`config_policy_stored_objects 5`,
		`config_policy_event_queue_depth 6`,
	))
}

func TestNilRecorderIsNoOp(t *testing.T) {
	NewWithT(t).Expect(func() { recordAllMetrics(nil).DeleteSeries() }).NotTo(Panic())
}

func TestSetStateKeepsOneComplianceSeries(t *testing.T) {
	r, registry := newRecorder()
	p := r.Policy("OperatorPolicy", "ns", "p")

	for _, step := range []struct{ compliant, severity, value string }{
		{"Compliant", "low", "0"}, {"NonCompliant", "high", "1"}, {"Terminating", "", "-1"}, {"", "Low", "-1"},
	} {
		p.SetState(step.compliant, step.severity, 0)
		NewWithT(t).Expect(findSeries(t, registry, "cluster_policy_governance_info")).
			To(ConsistOf(HaveSuffix(`severity=%q} %s`, step.severity, step.value)))
	}
}

func TestWriteConflictSeriesIsRemovedAtZero(t *testing.T) {
	r, registry := newRecorder()
	recordAllMetrics(r).SetWriteConflicts(0)
	NewWithT(t).Expect(findSeries(t, registry, "config_policy_fights")).To(BeEmpty())
}

func TestCountersAreDeletedWithLastPolicyOfSameName(t *testing.T) {
	g := NewWithT(t)
	r, registry := newRecorder()
	first, second := recordAllMetrics(r), r.Policy(configurationPolicy, "other", "p")
	operator := r.Policy("OperatorPolicy", "ns", "p")
	second.RecordEvaluation(time.Second)
	operator.RecordEvaluation(time.Second)

	g.Expect(r.Policy(configurationPolicy, "ns", "p")).To(BeIdenticalTo(first))

	first.DeleteSeries()
	first.DeleteSeries()
	g.Expect(findSeries(t, registry, "cluster_policy_governance_info")).To(BeEmpty())
	g.Expect(findSeries(t, registry, "config_policy_evaluation_total")).To(ConsistOf(HaveSuffix(" 2")))

	second.DeleteSeries()
	g.Expect(findSeries(t, registry, "config_policy_evaluation_total")).To(BeEmpty())

	operator.DeleteSeries()
	first.SetState("Compliant", "", 0)
	first.RecordEvaluation(time.Second)
	g.Expect(findSeries(t, registry, "")).NotTo(ContainElement(ContainSubstring(`"p"`)))
	g.Expect(r.policies.byName).To(BeEmpty())
	g.Expect(r.Policy(configurationPolicy, "ns", "p")).NotTo(BeIdenticalTo(first))
}

func recordComparisons(r *Recorder, policy string, objectCount int) {
	for i := range objectCount {
		r.Policy(configurationPolicy, "ns", policy).RecordComparison("app", "configmaps", fmt.Sprint(i), time.Millisecond)
	}
}

func TestObjectSeriesAreBounded(t *testing.T) {
	const name = "compare_objects_evaluation_total"

	g := NewWithT(t)
	r, registry := newRecorder()

	recordComparisons(r, "wide", maxObjectsPerPolicy+7)
	g.Expect(findSeries(t, registry, name)).To(And(
		HaveLen(maxObjectsPerPolicy+1), ContainElement(HaveSuffix(`object="_overflow"} 7`))))

	for i := 1; i < maxObjects/maxObjectsPerPolicy; i++ {
		recordComparisons(r, fmt.Sprint(i), maxObjectsPerPolicy)
	}

	recordComparisons(r, "late", 3)
	g.Expect(findSeries(t, registry, name)).To(HaveLen(maxObjects + 2))
	g.Expect(findSeries(t, registry, name+`{config_policy_name="late"`)).To(ConsistOf(HaveSuffix(`"_overflow"} 3`)))

	r.Policy(configurationPolicy, "ns", "wide").DeleteSeries()
	recordComparisons(r, "late", 3)
	g.Expect(findSeries(t, registry, name+`{config_policy_name="late"`)).To(HaveLen(4), "DeleteSeries frees capacity")
}

func TestMetricsFollowConventionsAndAreDocumented(t *testing.T) {
	g := NewWithT(t)
	r, registry := newRecorder()
	recordAllMetrics(r)

	g.Expect(testutil.GatherAndLint(registry)).To(BeEmpty())

	families, err := registry.Gather()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(families).To(HaveLen(len(newCollector(r).families)+7), "recordAllMetrics must use every family")

	var rows []string

	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, " `"+label.GetName()+"`")
		}

		rows = append(rows, fmt.Sprintf("| `%s` | %s |%s |",
			family.GetName(), strings.ToLower(family.GetType().String()), strings.Join(labels, ",")))
	}

	page, err := os.ReadFile("../../docs/metrics.md")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(regexp.MustCompile("(?m)^\\| `[^|]+\\|[^|]+\\|[^|]+\\|").FindAllString(string(page), -1)).To(ConsistOf(rows))
}

func BenchmarkScrape500Policies(b *testing.B) {
	registry := prometheus.NewRegistry()
	recorder := New(registry)

	for i := range 500 {
		p := recorder.Policy(configurationPolicy, "ns", fmt.Sprint(i))
		p.SetState("Compliant", "low", 0)
		p.RecordEvaluation(time.Millisecond)
		recordComparisons(recorder, fmt.Sprint(i), 4)
	}

	b.ReportAllocs()

	for b.Loop() {
		scrapeRegistry(b, registry, io.Discard)
	}
}
