package remediate

import (
	"testing"
	"time"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
)

func TestRestoredDeletionsCount(t *testing.T) {
	start := time.Unix(1000, 0)
	first, second := gate.Object{Kind: "Namespace", Name: "a"}, gate.Object{Kind: "Namespace", Name: "b"}
	for name, test := range map[string]struct {
		planned  gate.Object
		elapsed  time.Duration
		expected bool
	}{
		"another object":                {second, 59 * time.Second, true},
		"another object after a minute": {second, time.Minute, false},
		"the same object":               {first, 0, false},
	} {
		var previous, restarted deletionLimiter
		restarted.startTime = start
		restarted.restoreRecent(newRecentDeletionsRecord(previous.buildRecentRecord([]gate.Object{first}, false, start)))
		actual := restarted.requiresApproval([]plannedDeletion{{object: test.planned}}, false, 0, start.Add(test.elapsed))
		if actual != test.expected {
			t.Errorf("%s: requiresApproval = %t, expected %t", name, actual, test.expected)
		}
		if _, exists := restarted.buildRecentRecord([]gate.Object{second}, false, start)[first]; !exists {
			t.Errorf("%s: the next record omits the restored deletion", name)
		}
	}
}

func TestRepeatedDeletionIsSavedOncePerMargin(t *testing.T) {
	var l deletionLimiter
	saveCount := 0
	for second := range int64(90) {
		if entries := l.buildRecentRecord([]gate.Object{{Kind: "ConfigMap", Name: "a"}}, false, time.Unix(second, 0)); entries != nil {
			l.stored = entries
			saveCount++
		}
	}
	if saveCount != 3 {
		t.Errorf("saveCount = %d for one deletion per second during 90 seconds, expected 3", saveCount)
	}
}
