package remediate

import (
	"context"
	"fmt"
	"slices"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
)

// executeWrites sets the outcome of each of writes. It stores the replacement of a recreate before it deletes the original.
func (r *Remediator) executeWrites(ctx context.Context, t *evaluate.Template, writes []*operation) {
	workerpool.ForEach(ctx, writes, func(op *operation) {
		if op.write.Action == evaluate.Recreate {
			r.executeIfAllowed(ctx, op, r.executor.validateRecreate)
		} else {
			r.executeIfAllowed(ctx, op, r.executor.executeWrite)
		}
	})
	remaining := slices.DeleteFunc(slices.Clone(writes), func(op *operation) bool {
		return op.write.Action != evaluate.Recreate || op.outcome.State != evaluate.Unknown
	})
	for len(remaining) > 0 {
		var batch []*operation
		batch, remaining = r.storeReplacements(ctx, t, remaining)
		workerpool.ForEach(ctx, batch, func(op *operation) { r.executeIfAllowed(ctx, op, r.executor.replaceObject) })
		for _, op := range batch {
			if op.outcome.Written != nil {
				r.recreates.release(op.id)
			}
		}
	}
	for _, op := range writes {
		if op.hasWrite() {
			r.cluster.Metrics.RecordRemediation(op.write.Action.String(), op.buildResult().Err())
		}
	}
}

// storeReplacements stores as many replacements as fit. It returns their operations and
// those that must wait for the next batch, and sets the outcome of any other operation.
func (r *Remediator) storeReplacements(ctx context.Context, t *evaluate.Template, operations []*operation) (batch, remaining []*operation) {
	for i, op := range operations {
		p := r.newPendingRecreate(t, op)
		err := p.encode()
		if err == nil && r.recreates.hasCapacityFor(p) {
			r.recreates.add(p)
			batch = append(batch, op)
			continue
		}
		if len(batch) > 0 {
			remaining = operations[i:]
			break
		}
		if err == nil {
			err = fmt.Errorf("cannot store the replacement: unfinished recreates are limited to %d objects and %d compressed bytes",
				maxPendingRecreates, maxCompressedBytes)
		}
		op.outcome = newRecreateOutcome(evaluate.RecreateFailed, err)
	}
	if len(batch) == 0 {
		return nil, nil
	}
	err := r.recreates.save(ctx)
	if err == nil {
		return batch, remaining
	}
	// FinishRecreates releases the batch, because its originals still exist.
	for _, op := range slices.Concat(batch, remaining) {
		op.outcome = newRecreateOutcome(evaluate.RecreateFailed, err)
	}
	return nil, nil
}

func (r *Remediator) newPendingRecreate(t *evaluate.Template, op *operation) *pendingRecreate {
	f := op.finding
	shownKey := t.RedactKey(f, f.Key)
	description := t.Resource.Plural + " [" + shownKey.Name + "]"
	if shownKey.Namespace != "" {
		description += " in namespace " + shownKey.Namespace
	}
	return &pendingRecreate{
		APIVersion: t.APIVersion, Kind: t.Resource.Kind, Namespace: f.Key.Namespace, Name: f.Key.Name,
		OriginalUID: f.Live.UID, Replacement: f.BuildManifest(), FieldManager: op.fieldManager,
		Required: f.Required, Adopted: r.inventory.CreatedUID(op.id) != f.Live.UID,
		Description: description, Sensitive: t.CollectSecrets(f).IsSensitive(),
	}
}
