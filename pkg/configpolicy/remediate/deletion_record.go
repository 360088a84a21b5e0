package remediate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	deletionRecordVersion = 1
	deletionRecordDataKey = "deletions.json.gz"
	pruneAction           = "prune"
)

// ErrNoDeletionRecord means that the Secret with the blocked set is missing, forbidden, corrupt or too large. It is not retryable.
var ErrNoDeletionRecord = errors.New("the list of blocked deletions is unavailable")

// BlockedDeletion is a deletion that requires approval. Its Namespace and Name have secret values redacted.
type BlockedDeletion struct {
	// Action is delete, recreate or prune.
	Action     string    `json:"action"`
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	// HasMetadata is gate.Deletion.HasMetadata, for an object of a critical kind.
	HasMetadata bool `json:"hasMetadata,omitempty"`
	// isExempt means that the object only counts toward the limit, until its exemption ends.
	isExempt bool
}

func (d BlockedDeletion) isPrune() bool { return d.Action == pruneAction }

func (d BlockedDeletion) String() string {
	return d.Kind + " " + objects.Key{Namespace: d.Namespace, Name: d.Name}.String()
}

// BlockedSet holds all of a policy's deletions that require approval. The zero value is the empty set.
type BlockedSet struct {
	// Deletions is sorted by kind, namespace and name.
	Deletions []BlockedDeletion
	// Digest is the value of v1.ApprovedDeletionsAnnotation that approves the set.
	Digest string
}

func newBlockedSet(deletions []BlockedDeletion) BlockedSet {
	slices.SortFunc(deletions, func(a, b BlockedDeletion) int {
		return cmp.Or(
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	set := BlockedSet{Deletions: deletions}
	set.Digest = gate.ComputeApprovalDigest(set.listUIDs())
	return set
}

func (s BlockedSet) listUIDs() []types.UID {
	uids := make([]types.UID, len(s.Deletions))
	for i, d := range s.Deletions {
		uids[i] = d.UID
	}
	return uids
}

// deletionRecord is the content of the Secret `<uid>-deletions`, which docs/deletion-limits.md describes.
// Other clients may edit it, so a list counts only if the policy's status or annotation has its digest.
type deletionRecord struct {
	Version       int               `json:"version"`
	MaxDeletions  string            `json:"maxDeletions,omitempty"`
	InventorySize int               `json:"inventorySize,omitempty"`
	Blocked       []BlockedDeletion `json:"blocked"`
	Approved      []types.UID       `json:"approved,omitempty"`
}

// deletionRecordState is a deletionLimiter's view of the stored status and the Secret.
type deletionRecordState struct {
	// storedDigest and storedGeneration are from the status that an earlier process stored.
	storedDigest     string
	storedGeneration int64
	isRecordLoaded   bool
	// savedKey identifies the content of the last write of the Secret.
	savedKey string
}

func newDeletionRecordKey(namespace string, policyUID types.UID) objects.Key {
	return objects.Key{Namespace: namespace, Name: string(policyUID) + "-deletions"}
}

func fetchDeletionRecord(ctx context.Context, store *objects.Store, key objects.Key) (deletionRecord, error) {
	var record deletionRecord
	secret, err := store.Fetch(ctx, objects.Secrets, key)
	switch {
	case err != nil && !apierrors.IsForbidden(err):
		return record, fmt.Errorf("reading the blocked deletions in Secret %s: %w", key, err)
	case err != nil:
	case secret == nil:
		err = errors.New("it does not exist")
	default:
		err = decodeCompressedJSON(secret.Field("data").Map()[deletionRecordDataKey].Str, &record)
		if err == nil && record.Version != deletionRecordVersion {
			err = fmt.Errorf("it has format version %d, and this program knows only %d", record.Version, deletionRecordVersion)
		}
	}
	if err != nil {
		return deletionRecord{}, fmt.Errorf("%w: Secret %s: %w", ErrNoDeletionRecord, key, err)
	}
	return record, nil
}

// FetchBlockedSet returns the set that the agent last stored for policy. The caller must compare its Digest with the status.
func FetchBlockedSet(ctx context.Context, store *objects.Store, policy *objects.Object) (BlockedSet, error) {
	record, err := fetchDeletionRecord(ctx, store, newDeletionRecordKey(policy.Namespace, policy.UID))
	return newBlockedSet(record.Blocked), err
}

// RestoreBlockedDigest takes the digest of the blocked set, or "", from the status that an earlier process stored for generation.
func (r *Remediator) RestoreBlockedDigest(digest string, generation int64) {
	r.limiter.storedDigest = digest
	r.limiter.storedGeneration = generation
}

func (l *deletionLimiter) needsRecord() bool {
	return !l.isRecordLoaded && (l.storedDigest != "" || gate.IsApprovalSet(l.approval) && l.approvedUIDs == nil)
}

// LoadDeletionRecord reads the sets that an earlier process stored, if there are any. It must succeed before the policy is evaluated.
func (r *Remediator) LoadDeletionRecord(ctx context.Context) error {
	if !r.limiter.needsRecord() {
		return nil
	}
	record, err := fetchDeletionRecord(ctx, r.cluster.Records, newDeletionRecordKey(r.policy.Namespace, r.policy.UID))
	if err != nil && !errors.Is(err, ErrNoDeletionRecord) {
		return err
	}
	r.limiter.restoreRecord(record)
	return nil
}

// restoreRecord restores the state of an earlier process. record is empty if it is unavailable.
func (l *deletionLimiter) restoreRecord(record deletionRecord) {
	l.isRecordLoaded = true
	set := newBlockedSet(record.Blocked)
	isCurrent := set.Digest == l.storedDigest
	if isCurrent {
		l.inventorySize = max(record.InventorySize, 0)
		l.published = append(l.published, set)
	}
	if l.storedDigest != "" && l.storedGeneration == l.generation {
		l.blockAll = !isCurrent
		if isCurrent && record.MaxDeletions == l.limitValue {
			for _, d := range set.Deletions {
				l.blockUnlessApproved(plannedDeletion{BlockedDeletion: d})
			}
			l.savedKey = l.formatSavedKey(set)
		}
	}
	l.applyApproval(record.Approved)
	l.applyApproval(set.listUIDs())
}

func (l *deletionLimiter) formatSavedKey(set BlockedSet) string {
	return set.Digest + " " + l.approval + " " + l.limitValue
}

// SaveDeletionRecord stores set, from GetDeletionStatus, unless it is empty or already stored.
func (r *Remediator) SaveDeletionRecord(ctx context.Context, set BlockedSet) error {
	l, key := &r.limiter, newDeletionRecordKey(r.policy.Namespace, r.policy.UID)
	if len(set.Deletions) == 0 || l.savedKey == l.formatSavedKey(set) {
		return nil
	}
	err := r.putRecord(ctx, key, deletionRecord{
		Version: deletionRecordVersion, MaxDeletions: l.limitValue, InventorySize: l.inventorySize,
		Blocked: set.Deletions, Approved: l.approvedUIDs,
	})
	switch {
	case isRecordRejected(err):
		err = fmt.Errorf("%w: writing Secret %s: %w", ErrNoDeletionRecord, key, err)
	case err != nil:
		return fmt.Errorf("writing the blocked deletions to Secret %s: %w", key, err)
	}
	l.savedKey = l.formatSavedKey(set)
	return err
}

// putRecord creates or replaces the Secret key, which the policy owns, with record.
func (r *Remediator) putRecord(ctx context.Context, key objects.Key, record any) error {
	compressed, err := encodeCompressedJSON(record)
	if err != nil {
		return err
	}
	secret, err := r.cluster.Records.Fetch(ctx, objects.Secrets, key)
	if err != nil {
		return err
	}
	resourceVersion := ""
	if secret != nil {
		resourceVersion = secret.ResourceVersion
	}
	data := map[string][]byte{deletionRecordDataKey: compressed}
	_, err = r.cluster.Records.PutSecret(ctx, key, resourceVersion, r.inventory.newOwnerReference(), data)
	return err
}

// isRecordRejected reports whether err, from putRecord, would recur on a retry.
func isRecordRejected(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err)
}
