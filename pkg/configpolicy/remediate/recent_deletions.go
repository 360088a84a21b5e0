package remediate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	recentDeletionsVersion = 1
	// deletionTimeMargin is added to a stored deletion time, so that one write also covers the object's deletions during that interval.
	deletionTimeMargin = 30 * time.Second
)

// recentDeletionsRecord is the content of the Secret `<uid>-recent-deletions`. Its entries can only block deletions, never allow them.
type recentDeletionsRecord struct {
	Version   int              `json:"version"`
	Deletions []storedDeletion `json:"deletions"`
}

type storedDeletion struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	IsPrune   bool   `json:"isPrune,omitempty"`
	// NotAfter is an upper bound of the deletion time.
	NotAfter time.Time `json:"notAfter"`
}

// recentDeletionsState is a deletionLimiter's view of the Secret.
type recentDeletionsState struct {
	// startTime is when this process took over the policy. The deletions of earlier processes precede it.
	startTime      time.Time
	isRecentLoaded bool
	stored         map[gate.Object]gate.RecentDeletion
}

// restoreRecent counts the deletions of an earlier process.
func (l *deletionLimiter) restoreRecent(record recentDeletionsRecord) {
	l.recent = maps.Collect(maps.All(l.recent))
	for _, d := range record.Deletions {
		object := gate.Object{Group: d.Group, Kind: d.Kind, Namespace: d.Namespace, Name: d.Name}
		if _, exists := l.recent[object]; !exists {
			deletionTime := slices.MinFunc([]time.Time{d.NotAfter, l.startTime}, time.Time.Compare)
			l.recent[object] = gate.RecentDeletion{Time: deletionTime, IsPrune: d.IsPrune}
		}
	}
}

// buildRecentRecord returns the entries to store for deleting batch at now, or nil if the stored entries cover batch.
func (l *deletionLimiter) buildRecentRecord(batch []gate.Object, isPrune bool, now time.Time) map[gate.Object]gate.RecentDeletion {
	isUnsaved := func(object gate.Object) bool {
		d, exists := l.stored[object]
		return !exists || d.IsPrune != isPrune || d.Time.Before(now)
	}
	if l.limit.IsUnlimited() || !slices.ContainsFunc(batch, isUnsaved) {
		return nil
	}
	entries := maps.Collect(maps.All(l.recent))
	maps.Copy(entries, l.stored)
	maps.DeleteFunc(entries, func(_ gate.Object, d gate.RecentDeletion) bool { return d.IsExpired(now) })
	for _, object := range batch {
		entries[object] = gate.RecentDeletion{Time: now.Add(deletionTimeMargin), IsPrune: isPrune}
	}
	return entries
}

func newRecentDeletionsRecord(entries map[gate.Object]gate.RecentDeletion) recentDeletionsRecord {
	record := recentDeletionsRecord{Version: recentDeletionsVersion}
	for o, d := range entries {
		record.Deletions = append(record.Deletions, storedDeletion{
			Group: o.Group, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, IsPrune: d.IsPrune, NotAfter: d.Time,
		})
	}
	return record
}

func (r *Remediator) newRecentDeletionsKey() objects.Key {
	return objects.Key{Namespace: r.policy.Namespace, Name: string(r.policy.UID) + "-recent-deletions"}
}

// loadRecentDeletions reads the deletions of an earlier process once, if they can still count. It must succeed before a deletion.
func (r *Remediator) loadRecentDeletions(ctx context.Context) error {
	l := &r.limiter
	if !r.cluster.PersistsDeletions || l.isRecentLoaded || l.limit.IsUnlimited() || r.clock.Since(l.startTime) >= gate.RecentDeletionPeriod {
		return nil
	}
	key := r.newRecentDeletionsKey()
	secret, err := r.cluster.Records.Fetch(ctx, objects.Secrets, key)
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("reading the recent deletions in Secret %s: %w", key, err)
	}
	l.isRecentLoaded = true
	if secret == nil {
		return nil
	}
	var record recentDeletionsRecord
	err = decodeCompressedJSON(secret.Field("data").Map()[deletionRecordDataKey].Str, &record)
	if err != nil || record.Version != recentDeletionsVersion {
		logr.FromContextOrDiscard(ctx).Info("Ignoring the unreadable record of recent deletions", "secret", key.String())
		return nil
	}
	l.restoreRecent(record)
	return nil
}

// saveRecentDeletions stores batch, unless the Secret covers it. A failure is only logged, so that it does not prevent the deletions.
func (r *Remediator) saveRecentDeletions(ctx context.Context, batch []gate.Object, isPrune bool) {
	if !r.cluster.PersistsDeletions {
		return
	}
	entries := r.limiter.buildRecentRecord(batch, isPrune, r.clock.Now())
	if entries == nil {
		return
	}
	err := r.putRecord(ctx, r.newRecentDeletionsKey(), newRecentDeletionsRecord(entries))
	if err == nil || isRecordRejected(err) {
		r.limiter.stored = entries
	}
	if err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Info("Cannot store the recent deletions, so they will not count after a restart", "error", err.Error())
	}
}

// saveDeletes stores the deletes and recreates among writes. It includes those of later templates, to write the Secret once per Run.
func (r *Remediator) saveDeletes(ctx context.Context, writes []*operation) {
	var batch []gate.Object
	for _, op := range writes {
		if isDeletion(op.write.Action, op.finding) {
			batch = append(batch, op.id.toGateObject())
		}
	}
	if len(batch) == 0 {
		return
	}
	for _, d := range r.limiter.planned {
		if !d.isExempt && (!r.limiter.deletesBlocked || r.limiter.approved.Has(d.UID)) {
			batch = append(batch, d.object)
		}
	}
	r.saveRecentDeletions(ctx, batch, false)
}

// failDeletions cancels deletions, and reports err for them. The gate cancels those of exempt objects.
func failDeletions(deletions []*operation, err error) {
	for _, op := range deletions {
		switch {
		case op.finding.Exemption != nil:
			continue
		case op.write.Action == evaluate.Recreate:
			op.outcome = newRecreateOutcome(evaluate.RecreateDeleteFailed, err)
		default:
			op.outcome = evaluate.Outcome{State: evaluate.DeleteFailed, Err: err}
		}
		op.write = evaluate.PlannedWrite{}
	}
}
