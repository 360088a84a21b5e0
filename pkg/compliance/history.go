package compliance

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

// HistoryLength is the number of entries in a ConfigurationPolicy's status.history.
const HistoryLength = 10

// Report is one compliance change of a policy. It becomes a history entry and an Event on the policy's parent.
type Report struct {
	v1.HistoryEntry
	// Summary, if set, is the note of a PolicyUpdate Event.
	Summary string
	// Info, if set, is the note of a PolicyInfo Event, which is a warning unless InfoNormal.
	Info       string
	InfoNormal bool
}

// State returns the compliance state that prefixes the message.
func (r Report) State() v1.ComplianceState {
	state, _, _ := strings.Cut(r.Message, ";")
	return v1.ComplianceState(state)
}

var lastTimestampMicros atomic.Int64

// NewReport returns a report of message with the current time. Timestamps strictly increase within the process,
// because they determine the names and the order of Events.
func NewReport(message string) Report {
	for {
		last := lastTimestampMicros.Load()
		next := max(time.Now().UnixMicro(), last+1)
		if lastTimestampMicros.CompareAndSwap(last, next) {
			timestamp := v1.NewTimestamp(time.UnixMicro(next))
			return Report{LastTimestamp: timestamp, Message: Truncate(message, MaxMessageBytes)}
		}
	}
}

// PrependHistory returns a new history that begins with entry and has at most limit entries.
func PrependHistory(history []v1.HistoryEntry, entry v1.HistoryEntry, limit int) []v1.HistoryEntry {
	return slices.Concat([]v1.HistoryEntry{entry}, history[:min(len(history), limit-1)])
}

// ListUnsent returns, oldest first, the history entries at or after since, whose Events an earlier process did not deliver.
func ListUnsent(history []v1.HistoryEntry, since *v1.Timestamp) (reports []Report) {
	for _, entry := range slices.Backward(history) {
		if since != nil && !entry.LastTimestamp.Time.Before(since.Time) {
			reports = append(reports, Report{HistoryEntry: entry})
		}
	}
	return reports
}
