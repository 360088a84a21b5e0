package remediate

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// exchange is one expected request, as its verb, and the response to it.
type exchange struct {
	request string
	object  *objects.Object
	err     error
}

// scriptedWriter responds with exchanges in order, and records the requests.
type scriptedWriter struct {
	exchanges []exchange
	requests  []string
}

func (w *scriptedWriter) Write(_ context.Context, request objects.WriteRequest) (*objects.Object, error) {
	description, index := string(request.Verb), len(w.requests)
	if request.Options.DryRun {
		description = "dry-run " + description
	}
	w.requests = append(w.requests, description)
	if index >= len(w.exchanges) {
		return nil, errors.New("unexpected request")
	}
	return w.exchanges[index].object, w.exchanges[index].err
}

func TestExecuteWrite(t *testing.T) {
	resource := schema.GroupResource{Resource: "configmaps"}
	exists, conflict := apierrors.NewAlreadyExists(resource, "a"), apierrors.NewConflict(resource, "a", errors.New("modified"))
	serverErr, live := errors.New("server error"), newObject(t, newConfigMap(nil))
	validCreate, blockedCreate := exchange{"dry-run create", nil, exists}, exchange{"create", nil, exists}
	create, immediateDelete, delayedDelete := exchange{"create", live, nil}, exchange{"delete", nil, nil}, exchange{"delete", live, nil}

	validDelete := exchange{"dry-run delete", nil, nil}
	for name, test := range map[string]struct {
		action                   evaluate.Action
		hasSelector, terminating bool
		inventoryErr             error
		exchanges                []exchange
		expectedState            evaluate.State
		expectedStale            bool
	}{
		"create": {action: evaluate.Create, exchanges: []exchange{create}, expectedState: evaluate.Created},
		"create of an existing object": {
			action: evaluate.Create, exchanges: []exchange{blockedCreate}, expectedState: evaluate.CreateFailed, expectedStale: true,
		},
		"create with an unsaved inventory": {action: evaluate.Create, inventoryErr: serverErr, expectedState: evaluate.CreateFailed},

		"patch": {action: evaluate.Patch, exchanges: []exchange{{"patch", live, nil}}, expectedState: evaluate.Updated},
		"patch of a modified object": {
			action: evaluate.Patch, exchanges: []exchange{{"patch", nil, conflict}},
			expectedState: evaluate.UpdateFailed, expectedStale: true,
		},

		"delete":                        {action: evaluate.Delete, exchanges: []exchange{immediateDelete}, expectedState: evaluate.Deleted},
		"delete blocked by a finalizer": {action: evaluate.Delete, exchanges: []exchange{delayedDelete}, expectedState: evaluate.Unknown},

		"recreate": {
			action: evaluate.Recreate, exchanges: []exchange{validCreate, validDelete, immediateDelete, create},
			expectedState: evaluate.Updated,
		},
		"recreate with an unsaved inventory": {action: evaluate.Recreate, inventoryErr: serverErr, expectedState: evaluate.RecreateFailed},
		"recreate of a terminating object":   {action: evaluate.Recreate, terminating: true, expectedState: evaluate.RecreatePending},
		"recreate with an invalid replacement": {
			action: evaluate.Recreate, exchanges: []exchange{{"dry-run create", nil, serverErr}}, expectedState: evaluate.RecreateFailed,
		},
		"recreate of a modified object": {
			action: evaluate.Recreate, exchanges: []exchange{validCreate, validDelete, {"delete", nil, conflict}},
			expectedState: evaluate.RecreateDeleteFailed, expectedStale: true,
		},
		"recreate blocked by a finalizer": {
			action: evaluate.Recreate, expectedState: evaluate.RecreatePending,
			exchanges: []exchange{validCreate, {"dry-run delete", live, nil}, delayedDelete, blockedCreate, blockedCreate, blockedCreate},
		},
		"recreate of a selected object with a finalizer": {
			action: evaluate.Recreate, hasSelector: true, exchanges: []exchange{validCreate, {"dry-run delete", live, nil}},
			expectedState: evaluate.RecreateFailed,
		},
		"recreate whose delete would fail": {
			action: evaluate.Recreate, exchanges: []exchange{validCreate, {"dry-run delete", nil, serverErr}},
			expectedState: evaluate.RecreateDeleteFailed,
		},
		"recreate leaves a failed create to FinishRecreates": {
			action: evaluate.Recreate, hasSelector: true, expectedState: evaluate.RecreateFailed,
			exchanges: []exchange{validCreate, validDelete, immediateDelete, {"create", nil, serverErr}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				object := *live
				object.Deleting = test.terminating
				writer := &scriptedWriter{exchanges: test.exchanges}
				outcome := executor{writer: writer}.executeWrite(t.Context(), &operation{
					hasSelector: test.hasSelector, inventoryErr: test.inventoryErr, write: evaluate.PlannedWrite{Action: test.action},
					finding: &evaluate.Finding{Key: live.Key, Live: &object, Definition: newDefinition(nil)},
				})

				if outcome.State != test.expectedState || outcome.Stale != test.expectedStale {
					t.Errorf("outcome %+v, expected State %d and Stale %t", outcome, test.expectedState, test.expectedStale)
				}
				if !slices.EqualFunc(writer.requests, test.exchanges, func(actual string, e exchange) bool { return actual == e.request }) {
					t.Errorf("requests %q, expected those of %v", writer.requests, test.exchanges)
				}
			})
		})
	}
}
