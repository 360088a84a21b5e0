package remediate

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

var (
	// recreateBackoff waits briefly for finalizers. If they take longer, the delete event triggers an evaluation.
	recreateBackoff = wait.Backoff{Steps: 3, Duration: time.Second}

	errDeletionDelayed = errors.New(
		"a finalizer or grace period would delay its deletion, and a template with an objectSelector cannot create it later")
)

// executor converts planned writes to requests, for both the agent and the Planner. It is safe for concurrent use.
type executor struct {
	writer objects.Writer
	// disableRetries is for a writer whose responses do not change over time.
	disableRetries bool
}

// sendRequest is the only caller of writer: every create, patch, recreate, delete and prune passes through it.
func (e executor) sendRequest(ctx context.Context, request objects.WriteRequest) (*objects.Object, error) {
	return e.writer.Write(ctx, request)
}

// executeWrite sends the requests for op.write.
func (e executor) executeWrite(ctx context.Context, op *operation) evaluate.Outcome {
	switch op.write.Action {
	case evaluate.Create:
		return e.createObject(ctx, op)
	case evaluate.Patch:
		return e.patchObject(ctx, op)
	case evaluate.Recreate:
		if outcome := e.validateRecreate(ctx, op); outcome.State != evaluate.Unknown {
			return outcome
		}
		return e.replaceObject(ctx, op)
	case evaluate.Delete:
		return e.deleteObject(ctx, op)
	default:
		return evaluate.Outcome{}
	}
}

func (e executor) createObject(ctx context.Context, op *operation) evaluate.Outcome {
	var created *objects.Object
	err := op.inventoryErr
	if err == nil {
		created, err = e.sendRequest(ctx, op.newCreateRequest())
	}
	if err != nil {
		return evaluate.Outcome{State: evaluate.CreateFailed, Err: err, InitialState: evaluate.Missing, Stale: apierror.IsWriteConflict(err)}
	}
	return evaluate.Outcome{State: getStateAfterCreate(op.finding, evaluate.Created), InitialState: evaluate.Missing, Written: created}
}

// getStateAfterCreate returns successState, unless the definition has a status, which a create does not set.
func getStateAfterCreate(f *evaluate.Finding, successState evaluate.State) evaluate.State {
	if f.Definition.DeclaresStatus() {
		return evaluate.StatusUnchecked
	}
	return successState
}

func (e executor) patchObject(ctx context.Context, op *operation) evaluate.Outcome {
	f := op.finding
	patched, err := e.sendRequest(ctx, op.newPatchRequest())
	switch {
	case apierror.IsStaleWrite(err):
		return evaluate.Outcome{State: evaluate.UpdateFailed, Err: err, InitialState: evaluate.Differs, Stale: true}
	case err != nil:
		// A dry-run update classifies the failure. Unlike the error of a patch, its error does not quote the whole object.
		revised, action := op.target.DryRunUpdate(ctx, f, evaluate.Patch)
		if action == evaluate.NoAction {
			return evaluate.Outcome{RevisedFinding: revised}
		}
		return evaluate.Outcome{State: evaluate.UpdateFailed, Err: err, InitialState: evaluate.Differs, RevisedFinding: revised}
	case patched.ResourceVersion != "" && patched.ResourceVersion == f.Live.ResourceVersion:
		return evaluate.Outcome{RevisedFinding: f.WithNoOpUpdate()}
	}

	outcome := evaluate.Outcome{State: evaluate.Updated, Written: patched, RevisedFinding: f.WithProposed(patched)}
	if !f.OnlyAddsZeros() {
		outcome.InitialState = evaluate.Differs
	}
	if f.Definition.DeclaresStatus() {
		comparison, err := f.Definition.Compare(patched.Content(), f.Schema())
		if err != nil || comparison.StatusDiffers {
			outcome.State = evaluate.Differs
		}
	}
	return outcome
}

func newRecreateOutcome(state evaluate.State, err error) evaluate.Outcome {
	isStale := apierrors.IsConflict(err) || state == evaluate.RecreateDeleteFailed && apierror.IsStaleWrite(err)
	return evaluate.Outcome{State: state, Err: err, InitialState: evaluate.Differs, Stale: isStale}
}

// validateRecreate checks with dry runs that the object can be deleted and its replacement created. If so, it returns the zero Outcome.
func (e executor) validateRecreate(ctx context.Context, op *operation) evaluate.Outcome {
	if op.finding.Live.Deleting {
		return newRecreateOutcome(evaluate.RecreatePending, nil)
	}
	if op.inventoryErr != nil {
		return newRecreateOutcome(evaluate.RecreateFailed, op.inventoryErr)
	}
	createRequest := op.newCreateRequest()
	createRequest.Options = objects.WriteOptions{DryRun: true}
	// The server checks the name last, so AlreadyExists means that all other validation passed.
	if _, err := e.sendRequest(ctx, createRequest); err != nil && !apierrors.IsAlreadyExists(err) {
		return newRecreateOutcome(evaluate.RecreateFailed, err)
	}
	deleteRequest := op.newDeleteRequest()
	deleteRequest.Options.DryRun = true
	switch remaining, err := e.sendRequest(ctx, deleteRequest); {
	case err != nil:
		return newRecreateOutcome(evaluate.RecreateDeleteFailed, err)
	case remaining != nil && op.hasSelector:
		return newRecreateOutcome(evaluate.RecreateFailed, errDeletionDelayed)
	}
	return evaluate.Outcome{}
}

// replaceObject deletes the object and creates its replacement, after validateRecreate.
func (e executor) replaceObject(ctx context.Context, op *operation) evaluate.Outcome {
	if _, err := e.sendRequest(ctx, op.newDeleteRequest()); err != nil {
		return newRecreateOutcome(evaluate.RecreateDeleteFailed, err)
	}
	retryBackoff := recreateBackoff
	if e.disableRetries {
		retryBackoff.Steps = 1
	}
	var created *objects.Object
	err := retry.OnError(retryBackoff, apierrors.IsAlreadyExists, func() (err error) {
		// Ignore cancellation: after a shutdown the object would be missing until the next start.
		created, err = e.sendRequest(context.WithoutCancel(ctx), op.newCreateRequest())
		return err
	})
	outcome := evaluate.Outcome{InitialState: evaluate.Differs, DeleteAccepted: true}
	switch {
	case apierrors.IsAlreadyExists(err):
		outcome.State = evaluate.RecreatePending
	case err != nil:
		outcome.State, outcome.Err = evaluate.RecreateFailed, err
	default:
		outcome.State, outcome.Written = getStateAfterCreate(op.finding, evaluate.Updated), created
	}
	return outcome
}

func (e executor) deleteObject(ctx context.Context, op *operation) evaluate.Outcome {
	remaining, err := e.sendRequest(ctx, op.newDeleteRequest())
	switch {
	case err != nil:
		return evaluate.Outcome{State: evaluate.DeleteFailed, Err: err, Stale: apierror.IsStaleWrite(err)}
	case remaining != nil:
		// A finalizer or grace period keeps the object, so the finding's state still applies.
		return evaluate.Outcome{DeleteAccepted: true}
	}
	return evaluate.Outcome{State: evaluate.Deleted, DeleteAccepted: true}
}

func (op *operation) newRequest(verb objects.Verb) objects.WriteRequest {
	return objects.WriteRequest{Verb: verb, Resource: op.resource, Key: op.finding.Key, Live: op.finding.Live}
}

func (op *operation) newCreateRequest() objects.WriteRequest {
	request := op.newRequest(objects.VerbCreate)
	request.Content = op.finding.BuildManifest()
	request.Options.FieldManager = op.fieldManager
	return request
}

func (op *operation) newPatchRequest() objects.WriteRequest {
	request := op.newRequest(objects.VerbPatch)
	request.MergePatch = op.write.MergePatch
	request.Expected = op.finding.Proposed.Object()
	if op.write.Replacement != nil {
		request.Verb = objects.VerbUpdate
		request.Content = op.write.Replacement
	}
	return request
}

func (op *operation) newDeleteRequest() objects.WriteRequest {
	request, live := op.newRequest(objects.VerbDelete), op.finding.Live
	request.Preconditions = metav1.Preconditions{UID: &live.UID}
	if op.hasSelector || op.write.Action == evaluate.Recreate {
		// The decision depends on the object's labels or content, which may have changed.
		request.Preconditions.ResourceVersion = &live.ResourceVersion
	}
	return request
}
