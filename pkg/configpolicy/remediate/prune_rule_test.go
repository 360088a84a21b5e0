package remediate

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const testFieldManager = "policy-agent:policy-uid"

var testTime = time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC)

func newObject(t *testing.T, content map[string]any) *objects.Object {
	t.Helper()
	object, err := objects.FromContent(content)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestDecidePrune(t *testing.T) {
	newLive := func(uid, field string, value any) *objects.Object {
		metadata := map[string]any{"name": "a", "uid": uid}
		if field != "" {
			metadata[field] = value
		}
		return newObject(t, map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
	}
	newManagedBy := func(manager string) *objects.Object {
		return newLive("1", "managedFields", []any{map[string]any{"manager": manager, "fieldsV1": map[string]any{}}})
	}
	newCreatedAt := func(offset time.Duration) *objects.Object {
		return newLive("1", "creationTimestamp", testTime.Add(offset).Format(time.RFC3339))
	}
	original, replacement := newLive("1", "", nil), newLive("2", "", nil)
	terminating := newLive("1", "deletionTimestamp", testTime.Format(time.RFC3339))
	created, adopted := inventoryEntry{createdUID: "1", observedUID: "1"}, inventoryEntry{observedUID: "1"}
	pending, notSent := inventoryEntry{pendingSince: testTime}, inventoryEntry{pendingSince: testTime, createNotSent: true}
	deleting := inventoryEntry{observedUID: "1", deleting: true}

	for name, test := range map[string]struct {
		behavior v1.PruneObjectBehavior
		entry    inventoryEntry
		live     *objects.Object
		expected pruneDecision
	}{
		"created by the policy":           {v1.DeleteIfCreated, created, original, pruneDelete},
		"already deleted":                 {v1.DeleteIfCreated, created, nil, pruneSkip},
		"replaced by another client":      {v1.DeleteIfCreated, created, replacement, pruneSkip},
		"terminating":                     {v1.DeleteIfCreated, created, terminating, pruneWait},
		"existed before the policy":       {v1.DeleteIfCreated, adopted, original, pruneSkip},
		"created, from a file":            {v1.DeleteIfCreated, created, newLive("", "", nil), pruneDelete},
		"not created, from a file":        {v1.DeleteIfCreated, adopted, newLive("", "", nil), pruneSkip},
		"pending, own field manager":      {v1.DeleteIfCreated, pending, newManagedBy(testFieldManager), pruneDelete},
		"pending, other field manager":    {v1.DeleteIfCreated, pending, newManagedBy("kubectl"), pruneSkip},
		"pending, created within the TTL": {v1.DeleteIfCreated, pending, newCreatedAt(time.Second), pruneDelete},
		"pending, created earlier":        {v1.DeleteIfCreated, pending, newCreatedAt(-time.Minute), pruneSkip},
		"pending, created after the TTL":  {v1.DeleteIfCreated, pending, newCreatedAt(pendingCreateTTL), pruneSkip},
		"pending, create not sent":        {v1.DeleteIfCreated, notSent, newCreatedAt(time.Second), pruneSkip},
		"unverified":                      {v1.DeleteAll, inventoryEntry{unverified: true}, newManagedBy("kubectl"), pruneUnverified},
		"unverified createdUID":           {v1.DeleteIfCreated, inventoryEntry{unverified: true, createdUID: "1"}, original, pruneUnverified},
		"unverified, own field manager":   {v1.DeleteAll, inventoryEntry{unverified: true}, newManagedBy(testFieldManager), pruneDelete},
		"unverified, redacted name":       {v1.DeleteAll, inventoryEntry{unverified: true}, newLive("redacted", "", nil), pruneDelete},
		"withheld":                        {v1.DeleteAll, inventoryEntry{withheldUID: "1"}, original, pruneDelete},
		"withheld, then replaced":         {v1.DeleteAll, inventoryEntry{withheldUID: "1"}, replacement, pruneSkip},
		"withheld, then created again":    {v1.DeleteAll, inventoryEntry{withheldUID: "1", createdUID: "2"}, replacement, pruneDelete},
		"DeleteAll, not created":          {v1.DeleteAll, adopted, original, pruneDelete},
		"DeleteAll, replaced":             {v1.DeleteAll, adopted, replacement, pruneDelete},
		"DeleteAll, reused after pruning": {v1.DeleteAll, deleting, replacement, pruneSkip},
		"DeleteAll, terminating":          {v1.DeleteAll, deleting, terminating, pruneWait},
	} {
		t.Run(name, func(t *testing.T) {
			rule := pruneRule{behavior: test.behavior, fieldManager: testFieldManager, redactedUIDs: sets.New[types.UID]("redacted")}
			if actual := rule.decidePrune(test.entry, test.live); actual != test.expected {
				t.Errorf("decidePrune() = %d, expected %d", actual, test.expected)
			}
		})
	}
}

func TestPruneRuleWithoutLiveObject(t *testing.T) {
	for name, test := range map[string]struct {
		behavior          v1.PruneObjectBehavior
		entry             inventoryEntry
		expectedCandidate bool
		expectedUID       types.UID
	}{
		"created":                   {v1.DeleteIfCreated, inventoryEntry{createdUID: "1", observedUID: "2"}, true, "1"},
		"not created":               {v1.DeleteIfCreated, inventoryEntry{observedUID: "2"}, false, ""},
		"pending create":            {v1.DeleteIfCreated, inventoryEntry{createdUID: "1", pendingSince: testTime}, true, ""},
		"delete already sent":       {v1.DeleteIfCreated, inventoryEntry{createdUID: "1", deleting: true}, true, ""},
		"unverified":                {v1.DeleteIfCreated, inventoryEntry{createdUID: "1", unverified: true}, true, ""},
		"DeleteAll, observed":       {v1.DeleteAll, inventoryEntry{createdUID: "1", observedUID: "2"}, true, "2"},
		"DeleteAll, never observed": {v1.DeleteAll, inventoryEntry{createdUID: "1"}, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			rule := pruneRule{behavior: test.behavior}
			isCandidate, uid := rule.isCandidate(test.entry), rule.getKnownUID(test.entry)
			if isCandidate != test.expectedCandidate || uid != test.expectedUID {
				t.Errorf("candidate %t and UID %q, expected %t and %q", isCandidate, uid, test.expectedCandidate, test.expectedUID)
			}
		})
	}
}

func TestDeletedPolicyKeepsAnObjectCreatedAfterItsDeletion(t *testing.T) {
	rule := pruneRule{behavior: v1.DeleteAll, policyDeletionTime: testTime}
	for offset, expected := range map[time.Duration]pruneDecision{-time.Hour: pruneDelete, clockSkew: pruneDelete, time.Minute: pruneSkip} {
		metadata := map[string]any{"name": "a", "uid": "1", "creationTimestamp": testTime.Add(offset).Format(time.RFC3339)}
		live := newObject(t, map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
		if actual := rule.decidePrune(inventoryEntry{}, live); actual != expected {
			t.Errorf("created at offset %s: got decision %d, expected %d", offset, actual, expected)
		}
	}
}
