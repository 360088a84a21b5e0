package remediate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

var (
	errOriginalTerminating = errors.New("the original is still being deleted")
	errNotEnforcing        = errors.New("the original was deleted, and the policy no longer enforces")
)

// recoveryAction is the next step for a pendingRecreate.
type recoveryAction uint8

const (
	// recoveryRelease means that the replacement exists or is not needed.
	recoveryRelease recoveryAction = iota
	// recoveryDelegate means that a template creates the object from its current definition, and reports it until then.
	recoveryDelegate
	recoveryWaitForDeletion
	recoveryWaitForEnforce
	recoveryCreate
)

// recoveryContext describes the current policy's requirements for the object of a pendingRecreate.
type recoveryContext struct {
	// required and forbidden mean that a musthave or mustonlyhave template, or a mustnothave template, names the object.
	required, forbidden bool
	// complete means that the policy was deleted or evaluated without errors, so that no other template names the object.
	complete  bool
	deleted   bool
	enforcing bool
	pruning   v1.PruneObjectBehavior
}

// decideRecovery returns the next step for p, given the live object with its name, which is nil if there is none.
func decideRecovery(p *pendingRecreate, live *objects.Object, c recoveryContext) recoveryAction {
	wouldPrune := c.pruning == v1.DeleteAll || c.pruning == v1.DeleteIfCreated && !p.Adopted
	switch {
	case live != nil && (live.UID != p.OriginalUID || !live.Deleting):
		return recoveryRelease
	case c.required:
		return recoveryDelegate
	case c.forbidden, c.enforcing && c.complete && p.Required && wouldPrune:
		return recoveryRelease
	case c.deleted && !c.enforcing:
		return recoveryRelease
	case live != nil:
		return recoveryWaitForDeletion
	case !c.enforcing:
		return recoveryWaitForEnforce
	}
	return recoveryCreate
}

// LoadRecreates reads the recreates that an earlier process left unfinished. It must succeed before the policy is evaluated.
func (r *Remediator) LoadRecreates(ctx context.Context, policy *objects.Object) error {
	return r.recreates.load(ctx, policy)
}

// HasPendingRecreates reports whether FinishRecreates must be called again.
func (r *Remediator) HasPendingRecreates() bool {
	s := r.recreates
	return !s.loaded || s.restored || len(s.pending)+len(s.unreadable)+len(s.released) > 0
}

// FinishRecreates creates the stored replacements of missing objects, after e.Run. e is nil if the policy cannot be evaluated.
// The error is a compliance message without secret values, for the objects that are still missing and that e does not report.
func (r *Remediator) FinishRecreates(ctx context.Context, e *evaluate.Evaluation) error {
	return r.recoverAll(ctx, e, false)
}

// FinishRecreatesBeforeDeletion is FinishRecreates for a deleted policy, and for any policy during an uninstall.
func (r *Remediator) FinishRecreatesBeforeDeletion(ctx context.Context) error {
	s := r.recreates
	s.released.Insert(slices.Collect(maps.Keys(s.unreadable))...)
	clear(s.unreadable)
	return r.recoverAll(ctx, nil, true)
}

// DiscardRecreates removes the policy's recreate finalizers. The replacements stay in their Secret until the policy is deleted.
func (r *Remediator) DiscardRecreates(ctx context.Context) error { return r.recreates.discard(ctx) }

func (r *Remediator) recoverAll(ctx context.Context, e *evaluate.Evaluation, deleted bool) error {
	s := r.recreates
	s.restored = false
	var messages []string
	if len(s.pending) > 0 {
		contexts := r.buildRecoveryContexts(e, deleted)
		for _, id := range slices.SortedFunc(maps.Keys(s.pending), CompareIDs) {
			p := s.pending[id]
			if err := r.recoverObject(ctx, p, *contexts[id]); err != nil {
				messages = append(messages, p.Description+" failed to recreate with the error `"+err.Error()+"`")
			}
		}
	}
	for _, digest := range slices.Sorted(maps.Keys(s.unreadable)) {
		messages = append(messages, fmt.Sprintf(
			"a replacement stored in Secret %s cannot be used: %v; restore the object, then remove the policy's finalizer %s",
			s.newSecretKey(), s.unreadable[digest], v1.RecreateFinalizerPrefix+digest))
	}
	_ = s.deleteReleased(ctx) // No object is missing because of this error, and HasPendingRecreates causes a retry.
	if len(messages) == 0 {
		return nil
	}
	return errors.New(strings.Join(messages, "; "))
}

func (r *Remediator) buildRecoveryContexts(e *evaluate.Evaluation, deleted bool) map[ID]*recoveryContext {
	spec := &r.policy.Spec
	contexts := make(map[ID]*recoveryContext, len(r.recreates.pending))
	for id := range r.recreates.pending {
		contexts[id] = &recoveryContext{
			complete: deleted || e != nil && !e.HasErrors(), deleted: deleted,
			enforcing: spec.RemediationAction.IsEnforce(), pruning: spec.PruneObjectBehavior,
		}
	}
	if e == nil {
		return contexts
	}
	for _, t := range e.Templates() {
		if t.EvaluationError() != nil {
			continue // The template writes nothing.
		}
		for result := range t.Results() {
			if c := contexts[NewID(t, result.Key)]; c != nil && result.State() != evaluate.Skipped {
				c.required = c.required || result.Required
				c.forbidden = c.forbidden || t.IsMustNotHave() && !t.HasSelector()
			}
		}
	}
	return contexts
}

// recoverObject takes the next step for p. It returns an error without secret values if the object may still be missing.
func (r *Remediator) recoverObject(ctx context.Context, p *pendingRecreate, c recoveryContext) error {
	id := p.id()
	resource, err := r.cluster.Objects.ResolveAnyVersion(ctx, p.groupVersionKind())
	var live *objects.Object
	if err == nil {
		live, err = r.cluster.Objects.Fetch(ctx, resource, id.Key)
	}
	if err == nil {
		switch decideRecovery(p, live, c) {
		case recoveryDelegate:
			return nil
		case recoveryWaitForDeletion:
			return errOriginalTerminating
		case recoveryWaitForEnforce:
			return errNotEnforcing
		case recoveryCreate:
			_, err = r.executor.sendRequest(ctx, objects.WriteRequest{
				Verb: objects.VerbCreate, Resource: resource, Key: id.Key, Content: p.Replacement,
				Options: objects.WriteOptions{FieldManager: p.FieldManager},
			})
			r.cluster.Metrics.RecordRemediation(evaluate.Recreate.String(), err)
			r.recreates.restored = r.recreates.restored || err == nil && !c.deleted
		case recoveryRelease:
		}
	}
	switch {
	case err == nil || isContainerDeleted(err, id):
		r.recreates.release(id)
		return nil
	case p.Sensitive:
		return errors.New(string(cmp.Or(apierrors.ReasonForError(err), "the request failed")))
	}
	return err
}

// isContainerDeleted reports whether err shows that the namespace or the kind of id was deleted, which would have deleted the original too.
func isContainerDeleted(err error, id ID) bool {
	isNamespaceMissing := id.Namespace != "" && apierror.GetMissingName(err) == id.Namespace
	return isNamespaceMissing || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierror.IsUnknownKind(err)
}
