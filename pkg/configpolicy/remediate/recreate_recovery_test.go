package remediate

import (
	"encoding/base64"
	"reflect"
	"testing"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestDecideRecovery(t *testing.T) {
	selected := &pendingRecreate{OriginalUID: "original", Adopted: true}
	adopted := &pendingRecreate{OriginalUID: "original", Adopted: true, Required: true}
	owned := &pendingRecreate{OriginalUID: "original", Required: true}
	enforcing := recoveryContext{enforcing: true, complete: true}
	withPruning := func(behavior v1.PruneObjectBehavior, complete bool) recoveryContext {
		return recoveryContext{enforcing: true, complete: complete, pruning: behavior}
	}
	for name, test := range map[string]struct {
		pending  *pendingRecreate
		live     *objects.Object
		context  recoveryContext
		expected recoveryAction
	}{
		"missing object":               {selected, nil, enforcing, recoveryCreate},
		"delete was not executed":      {selected, &objects.Object{UID: "original"}, enforcing, recoveryRelease},
		"replacement exists":           {selected, &objects.Object{UID: "new"}, enforcing, recoveryRelease},
		"original is terminating":      {selected, &objects.Object{UID: "original", Deleting: true}, enforcing, recoveryWaitForDeletion},
		"named by musthave":            {adopted, nil, recoveryContext{enforcing: true, required: true}, recoveryDelegate},
		"named by mustnothave":         {adopted, nil, recoveryContext{enforcing: true, forbidden: true}, recoveryRelease},
		"inform policy":                {selected, nil, recoveryContext{complete: true}, recoveryWaitForEnforce},
		"deleted inform policy":        {selected, nil, recoveryContext{complete: true, deleted: true}, recoveryRelease},
		"selected, under DeleteAll":    {selected, nil, withPruning(v1.DeleteAll, true), recoveryCreate},
		"stale, under DeleteAll":       {adopted, nil, withPruning(v1.DeleteAll, true), recoveryRelease},
		"failed evaluation":            {adopted, nil, withPruning(v1.DeleteAll, false), recoveryCreate},
		"adopted, and DeleteIfCreated": {adopted, nil, withPruning(v1.DeleteIfCreated, true), recoveryCreate},
		"owned, and DeleteIfCreated":   {owned, nil, withPruning(v1.DeleteIfCreated, true), recoveryRelease},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := decideRecovery(test.pending, test.live, test.context); actual != test.expected {
				t.Errorf("decideRecovery() = %d, expected %d", actual, test.expected)
			}
		})
	}
}

func TestPendingRecreateEncoding(t *testing.T) {
	original := &pendingRecreate{Name: "a", Replacement: map[string]any{"id": int64(1<<53 + 1), "empty": nil}}
	forged := &pendingRecreate{Name: "b"}
	for _, p := range []*pendingRecreate{original, forged} {
		if err := p.encode(); err != nil {
			t.Fatal(err)
		}
	}
	decoded, err := decodePendingRecreate(base64.StdEncoding.EncodeToString(original.encoded), original.digest)
	if err != nil || !reflect.DeepEqual(decoded, original) {
		t.Errorf("decoded %+v with the error %v, expected %+v", decoded, err, original)
	}
	if _, err := decodePendingRecreate(base64.StdEncoding.EncodeToString(forged.encoded), original.digest); err == nil {
		t.Error("decodePendingRecreate accepted data with another digest")
	}
}
