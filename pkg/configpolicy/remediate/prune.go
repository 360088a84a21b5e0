package remediate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/metrics"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

var errReplaced = errors.New("was replaced while it was being pruned")

// PruneResult is the result of pruning one inventory entry.
type PruneResult struct {
	ID
	APIVersion string
	// Resource is the resource of the delete request. It is set if DeleteSent is.
	Resource objects.Resource
	// Redacted means that the object's name was rendered from a secret.
	Redacted bool
	// DeleteSent means that Err, or its absence, is the response to a delete request for the existing object.
	DeleteSent bool
	// Pending means that the object still exists although there is no error, as when it has a finalizer.
	Pending bool
	// Decision is the response of the gate. Unless it allows the delete, Pending is set and the entry stays in the inventory.
	Decision gate.Decision
	Err      error
	// changesEntry means that the inventory must be saved although the entry remains.
	changesEntry bool
}

// redactName returns a copy of result without the object's name, if that was rendered from a secret.
func (result PruneResult) redactName() PruneResult {
	if !result.Redacted {
		return result
	}
	result.Key = objects.Key{Name: redact.Placeholder}
	if result.Err != nil {
		result.Err = fmt.Errorf("deleting a %s: %s", result.Kind, cmp.Or(apierrors.ReasonForError(result.Err), "the request failed"))
	}
	return result
}

func (r *Remediator) isPruningEnabled() bool {
	return r.policy.Spec.PruneObjectBehavior.ShouldPrune() && r.policy.Spec.RemediationAction.IsEnforce()
}

// FinishRun must be called after e.Run. It updates the claims, prunes the stale entries unless e has errors, and saves
// the inventory. The caller should retry if it returns an error, which contains no secrets.
func (r *Remediator) FinishRun(ctx context.Context, e *evaluate.Evaluation) error {
	if ctx.Err() != nil {
		return ctx.Err() // The Run was interrupted, so its targets may be incomplete.
	}
	r.SyncClaims(e)
	defer r.finishDeletions(e)
	// Add 1 because the revision of an evaluation without templates is 0.
	revision := e.TargetSetRevision() + 1
	if revision != r.prunedRevision || e.HasErrors() {
		r.prunedRevision = 0
	}
	if r.policy.Spec.PruneObjectBehavior.ShouldPrune() {
		if err := r.inventory.Load(ctx); err != nil {
			return err
		}
	}
	var pruneErr error
	if r.prunedRevision == 0 && !e.HasErrors() {
		if stale := r.inventory.collectStaleEntries(e); !r.mustDeferPrune(stale) {
			results := r.pruneWithinLimits(ctx, e, r.newPruner(), stale)
			isGated := r.recordDeferredPrunes(results)
			pruneErr = summarizePruneErrors(results)
			if pruneErr == nil && !isGated {
				r.prunedRevision = revision
				r.inventory.evidence = statusEvidence{} // Every remaining entry has been observed.
			}
		}
	}
	saveErr := r.saveInventory(ctx)
	if pruneErr != nil && saveErr != nil {
		return fmt.Errorf("%w; %w", pruneErr, saveErr)
	}
	return cmp.Or(pruneErr, saveErr)
}

// IsViolation reports whether err, from FinishRun, makes the policy NonCompliant. A race with another writer does not.
func (r *Remediator) IsViolation(err error) bool {
	return err != nil && r.isPruningEnabled() && !apierror.IsWriteConflict(err) && !errors.Is(err, errReplaced)
}

// summarizePruneErrors returns the first error of results, redacted and with the number of failures, or nil.
func summarizePruneErrors(results []*PruneResult) error {
	failed := slices.DeleteFunc(results, func(result *PruneResult) bool { return result.Err == nil })
	if len(failed) == 0 {
		return nil
	}
	first := failed[0].redactName()
	if len(failed) > 1 {
		return fmt.Errorf("deleting %d objects, starting with %s %s: %w", len(failed), first.Kind, first.Key, first.Err)
	}
	return fmt.Errorf("deleting %s %s: %w", first.Kind, first.Key, first.Err)
}

// mustDeferPrune reports whether pruning ids could delete an object, and must wait for other policies' claims.
func (r *Remediator) mustDeferPrune(ids []ID) bool {
	rule := pruneRule{behavior: r.policy.Spec.PruneObjectBehavior}
	index := slices.IndexFunc(ids, func(id ID) bool { return rule.isCandidate(*r.inventory.entries[id]) })
	return index >= 0 && r.isPruningEnabled() && (r.mustWaitForClaims(ids[index], true) || r.mustWaitForEdits())
}

// PruneAll prunes the whole inventory of a deleted policy. It returns the results, redacted, of the objects that still exist.
// If IsWaitingForClaims is true afterward, it has pruned nothing.
func (r *Remediator) PruneAll(ctx context.Context) ([]PruneResult, error) {
	if !r.isPruningEnabled() {
		return nil, nil
	}
	r.inventory.loaded = false // Another agent may have added entries.
	if err := r.inventory.Load(ctx); err != nil && !r.inventory.isUnused(err) {
		return nil, err
	}
	ids := slices.SortedFunc(maps.Keys(r.inventory.entries), CompareIDs)
	if r.mustDeferPrune(ids) {
		return nil, nil
	}
	var remaining []PruneResult
	p := r.newPruner()
	p.readsExempt = true
	for _, result := range r.pruneEntries(ctx, p, ids, true) {
		if result.Err != nil || result.Pending {
			remaining = append(remaining, result.redactName())
		}
	}
	return remaining, nil
}

// pruneEntries prunes ids if pruning is enabled, and removes them from the inventory.
// It keeps the entries that failed, those that the gate defers and, if waitForDeletion is set, those that are pending.
func (r *Remediator) pruneEntries(ctx context.Context, p pruner, ids []ID, waitForDeletion bool) []*PruneResult {
	results := make([]*PruneResult, len(ids))
	for i, id := range ids {
		results[i] = &PruneResult{ID: id}
	}
	if r.isPruningEnabled() {
		workerpool.ForEach(ctx, results, func(result *PruneResult) {
			*result = p.pruneObject(ctx, result.ID, r.inventory.entries[result.ID])
		})
	}
	for _, result := range results {
		r.inventory.unsaved = r.inventory.unsaved || result.changesEntry
		if result.Err == nil && result.Decision.Result == gate.Allowed && (!waitForDeletion || !result.Pending) {
			r.inventory.removeEntry(result.ID)
		}
	}
	return results
}

// pruner applies a pruneRule to single objects, for both the agent and the Planner.
type pruner struct {
	rule        pruneRule
	claims      *claimIndex
	executor    executor
	metrics     *metrics.Recorder
	taints      *taint.Registry
	resolveKind func(context.Context, schema.GroupVersionKind) (objects.Resource, error)
	getObject   func(context.Context, objects.Resource, objects.Key) (*objects.Object, error)
	// decideWrite, if set, returns the current decision of the gate.
	decideWrite func(gate.Request) gate.Decision
	// alwaysRead reads the object even if the entry has its UID, for a writer that does not check preconditions.
	alwaysRead bool
	// readsExempt reads the exempt objects, so that a deleted policy does not wait for one that no longer exists.
	readsExempt bool
	// blocked holds the entries whose pruning requires approval.
	blocked sets.Set[ID]
}

func (r *Remediator) newPruneRule() pruneRule {
	rule := pruneRule{
		behavior: r.policy.Spec.PruneObjectBehavior, fieldManager: r.inventory.formatFieldManager(),
		redactedUIDs: r.inventory.evidence.redactedUIDs,
	}
	if r.policy.DeletionTimestamp != nil {
		rule.policyDeletionTime = r.policy.DeletionTimestamp.Time
	}
	return rule
}

func (r *Remediator) newPruner() pruner {
	return pruner{
		rule: r.newPruneRule(), claims: &r.cluster.claims, executor: r.executor, metrics: r.cluster.Metrics, decideWrite: r.decideWrite,
		resolveKind: r.cluster.Objects.ResolveAnyVersion, getObject: r.cluster.Objects.Fetch, taints: r.cluster.Taints,
	}
}

// pruneObject deletes the object of entry if the rule requires it, and records the request in entry.
func (p pruner) pruneObject(ctx context.Context, id ID, entry *inventoryEntry) PruneResult {
	result := PruneResult{ID: id, APIVersion: entry.apiVersion, Redacted: entry.redacted || p.hasSecretName(id)}
	readsFirst := p.mustReadFirst(id, entry)
	if !p.rule.isCandidate(*entry) || p.claims.isRequired(id, "") || !readsFirst && !p.checkGate(&result) {
		return result
	}
	resource, isServed, err := p.resolveEntry(ctx, id, entry)
	if !isServed {
		result.Err = err
		return result
	}

	var live *objects.Object
	uid := p.rule.getKnownUID(*entry)
	preconditions := metav1.Preconditions{UID: &uid}
	if uid != "" && uid == entry.observedUID && entry.unprotectedVersion != "" && !readsFirst {
		// A later version may have deletion protection.
		preconditions.ResourceVersion = new(entry.unprotectedVersion)
	} else {
		live, result.Err = p.getObject(ctx, resource, id.Key)
		if result.Err != nil {
			return result
		}
		if decision := p.rule.decidePrune(*entry, live); decision != pruneDelete {
			result.Pending = decision == pruneWait
			if decision == pruneUnverified {
				logr.FromContextOrDiscard(ctx).Info("Not pruning an object that only the ownership record attributes to the policy",
					"kind", id.Kind, "object", result.redactName().Key.String())
			}
			return result
		}
		uid = live.UID
	}
	if p.claims.isRequired(id, uid) {
		return result
	}
	if !p.checkGate(&result) {
		if p.rule.isDeleteAll() && entry.withheldUID == "" && (readsFirst || result.Decision.Result != gate.Blocked) {
			entry.withheldUID = types.UID(strings.Clone(string(uid))) // The UID shares the memory of the whole object.
			result.changesEntry = true
		}
		return result
	}

	// The name may have been reused. The UID precondition prevents deleting the newer object.
	remaining, err := p.executor.sendRequest(ctx, objects.WriteRequest{
		Verb: objects.VerbDelete, Resource: resource, Key: id.Key, Preconditions: preconditions, Live: live,
	})
	switch {
	case apierrors.IsNotFound(err):
	case apierrors.IsConflict(err) && preconditions.ResourceVersion != nil:
		entry.unprotectedVersion = ""
		return p.pruneObject(ctx, id, entry)
	case apierrors.IsConflict(err):
		entry.observedUID = ""
		result.Pending, result.Err = p.checkDeleteConflict(ctx, resource, id, uid)
	default:
		p.metrics.RecordRemediation("prune", err)
		entry.observedUID = uid
		entry.deleting = err == nil
		result.Resource = resource
		result.DeleteSent = true
		result.Pending = remaining != nil
		result.Err = p.redactDeleteError(ctx, resource, id, err)
	}
	return result
}

// resolveEntry returns the resource of entry. isServed is false if its object cannot exist.
func (p pruner) resolveEntry(ctx context.Context, id ID, entry *inventoryEntry) (resource objects.Resource, isServed bool, err error) {
	resource, err = p.resolveKind(ctx, schema.FromAPIVersionAndKind(entry.apiVersion, id.Kind))
	if apierror.IsUnknownKind(err) {
		return resource, false, nil
	}
	// If the CRD was created again with another scope, an object with this name is a different one.
	return resource, err == nil && resource.Namespaced == (id.Namespace != ""), err
}

// checkDeleteConflict reads the object after deleting uid returned Conflict, which
// means either that the name was reused or that a namespace is already terminating.
func (p pruner) checkDeleteConflict(ctx context.Context, resource objects.Resource, id ID, uid types.UID) (pending bool, err error) {
	live, err := p.getObject(ctx, resource, id.Key)
	switch {
	case err != nil || live == nil:
		return false, err
	case live.UID != uid && p.rule.isDeleteAll():
		return false, fmt.Errorf("%s %s %w", id.Kind, id.Key, errReplaced)
	}
	return live.UID == uid, nil
}
