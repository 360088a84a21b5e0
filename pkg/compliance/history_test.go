package compliance

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

func TestListUnsentReturnsOldestFirstSinceTimestamp(t *testing.T) {
	newTimestamp := func(second int64) v1.Timestamp { return v1.NewTimestamp(time.Unix(second, 0)) }
	history := []v1.HistoryEntry{{LastTimestamp: newTimestamp(3)}, {LastTimestamp: newTimestamp(2)}, {LastTimestamp: newTimestamp(1)}}
	g := NewWithT(t)
	g.Expect(ListUnsent(history, nil)).To(BeEmpty())
	g.Expect(ListUnsent(history, new(newTimestamp(2)))).To(Equal([]Report{{HistoryEntry: history[1]}, {HistoryEntry: history[0]}}))
}
