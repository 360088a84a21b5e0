package compliance

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"hash/maphash"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	// A change to lastEvaluatedField alone causes no write, unless Update.WriteTimestamp is set.
	lastEvaluatedField = "lastEvaluated"
	eventsPendingField = "eventsPendingSince"
)

var digestSeed = maphash.MakeSeed()

// fieldDigests maps each top-level status field to a hash of its JSON.
type fieldDigests map[string]uint64

func (d fieldDigests) addFields(fields objects.StatusFields) {
	for name, value := range fields {
		d[name] = maphash.Bytes(digestSeed, value)
	}
}

// storedStatus describes the status of one version of the policy, so that a patch contains only changed fields.
type storedStatus struct {
	resourceVersion string
	digests         fieldDigests
}

// loadStoredStatus computes the digests of a status that another writer may have stored. Decoding into S and encoding
// again makes them comparable with the digests of a computed status.
func (q *PolicyQueue[S]) loadStoredStatus(policy *objects.Object) {
	var status S
	// A field that fails to decode gets a different digest, and is overwritten.
	_ = json.Unmarshal([]byte(policy.Field("status").Raw), &status)
	fields, _ := objects.SplitStatus(&status)
	q.stored = storedStatus{resourceVersion: policy.ResourceVersion, digests: make(fieldDigests, len(fields))}
	q.stored.digests.addFields(fields)
}

// writeStatus calls patchStatus, and repeats it for the current version of the policy after a conflict.
// pendingSince is the value of status.eventsPendingSince.
func (q *PolicyQueue[S]) writeStatus(ctx context.Context, update Update[S], pendingSince *v1.Timestamp) (written bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		written, err = q.patchStatus(ctx, update, pendingSince)
		if apierrors.IsConflict(err) {
			// Fetch updates the cache that GetPolicy reads. If it fails, the watch does.
			_, _ = q.publisher.client.Fetch(ctx, q.config.Resource, q.config.Key)
		}
		return err
	})
	return written, err
}

// patchStatus sends one merge patch with the top-level fields that differ from the stored status, if there are any.
func (q *PolicyQueue[S]) patchStatus(ctx context.Context, update Update[S], pendingSince *v1.Timestamp) (written bool, err error) {
	policy, err := q.config.GetPolicy(ctx)
	if policy == nil || err != nil {
		return false, err
	}
	if policy.Size() > largePolicyBytes {
		if !q.publisher.largeWrite.TryLock() {
			return false, errLargeWriteInProgress
		}
		defer q.publisher.largeWrite.Unlock()
	}
	if policy.ResourceVersion != q.stored.resourceVersion {
		q.loadStoredStatus(policy)
	}

	fields, digests, err := q.encodeStatus(update.Status, pendingSince)
	if err != nil {
		return false, err
	}
	changes := diffFields(q.stored.digests, digests, fields)
	onlyTimestamp := len(changes) == 1 && changes[lastEvaluatedField] != nil
	if len(changes) == 0 || (onlyTimestamp && !update.WriteTimestamp) {
		return false, nil
	}

	patched, err := q.publisher.client.PatchStatus(ctx, q.config.Resource, policy, changes, objects.StatusOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("writing the status: %w", err)
	}
	q.stored = storedStatus{resourceVersion: patched.ResourceVersion, digests: digests}
	// A patch of eventsPendingField alone keeps the fields of another writer, which the reconciler must still see.
	if update.Status != nil || q.IsLastWrite(policy) {
		q.lastWrittenVersion.Store(patched.ResourceVersion)
	}
	return true, nil
}

// encodeStatus returns the fields to write, and the digests of the whole status once they are written.
// A nil status keeps every stored field except eventsPendingField.
func (q *PolicyQueue[S]) encodeStatus(status *S, pendingSince *v1.Timestamp) (objects.StatusFields, fieldDigests, error) {
	fields, err := objects.SplitStatus(status)
	if err != nil {
		return nil, nil, err
	}
	if pendingSince != nil {
		fields[eventsPendingField], _ = json.Marshal(pendingSince) // A Timestamp always encodes.
	}
	if q.config.StoresField != nil {
		// The API server would prune these fields, so they would differ on every write.
		maps.DeleteFunc(fields, func(name string, _ jsontext.Value) bool { return !q.config.StoresField(name) })
	}

	digests := fieldDigests{}
	if status == nil {
		maps.Copy(digests, q.stored.digests)
		delete(digests, eventsPendingField)
	}
	digests.addFields(fields)
	return fields, digests, nil
}

// diffFields returns the fields whose desired digest differs from the stored one, and null for each stored field that
// desired lacks.
func diffFields(stored, desired fieldDigests, fields objects.StatusFields) objects.StatusFields {
	changes := objects.StatusFields{}
	for name, value := range fields {
		if desired[name] != stored[name] {
			changes[name] = value
		}
	}
	for name := range stored {
		if _, exists := desired[name]; !exists {
			changes[name] = jsontext.Value("null")
		}
	}
	return changes
}
