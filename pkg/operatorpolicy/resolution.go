package operatorpolicy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	reasonUnsatisfiable = "ConstraintsNotSatisfiable"
	// OLM has interventionDelay to relink an orphaned CSV itself. The agent relinks it during the following interventionWindow.
	interventionDelay  = 30 * time.Second
	interventionWindow = 10 * time.Second
)

// isNamedInFailure reports whether a ConstraintsNotSatisfiable failure names s. OLM sets it on every Subscription in the namespace.
func (s *subscription) isNamedInFailure() bool {
	if s.failure == nil || s.failure.reason != reasonUnsatisfiable {
		return false
	}
	name := "(" + regexp.QuoteMeta(s.Namespace) + "/)?(" + regexp.QuoteMeta(s.Name) + "|" +
		regexp.QuoteMeta(cmp.Or(s.Field("spec.name").Str, s.Name)) + ")"
	return regexp.MustCompile(`(subscription|package) ` + name + `($|[\s,:])`).MatchString(s.failure.message)
}

// findUnreferencedCSVs returns the CSVs that block the resolution of s because no Subscription references them.
func (s *subscription) findUnreferencedCSVs() (names []string) {
	if !s.isNamedInFailure() {
		return nil
	}
	for _, clause := range strings.Split(s.failure.message, "clusterserviceversion ")[1:] {
		if name, rest, _ := strings.Cut(clause, " "); strings.HasPrefix(rest, "exists and is not referenced") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// scheduleIntervention sets the decision's intervention time, and reports whether the intervention is due now.
func (e *evaluator) scheduleIntervention(s *subscription) bool {
	dueAt, hasOrphanedCSV := e.observed.previous.SubscriptionInterventionTime, len(s.findUnreferencedCSVs()) > 0
	if dueAt == nil || e.now.After(dueAt.Add(interventionWindow)) {
		if !hasOrphanedCSV {
			return false
		}
		dueAt = new(metav1.NewTime(e.now.Add(interventionDelay).Truncate(time.Second)))
	}
	// OLM removes and restores the failure as it retries, so a scheduled time is kept even while the failure is absent.
	e.interventionTime = dueAt
	switch {
	case e.now.Before(dueAt.Time):
		e.RecheckAt = dueAt.Add(time.Second)
	case !hasOrphanedCSV:
		e.RecheckAt = dueAt.Add(interventionWindow + time.Second)
	default:
		return s.currentCSV == "" && s.installedCSV == "" && e.observed.orphanedCSV != nil
	}
	return false
}
