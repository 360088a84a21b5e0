package remediate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	// pendingCreateTTL is how long after pendingSince an object without field managers is attributed to the pending create.
	pendingCreateTTL = 10 * time.Minute
	// clockSkew is the tolerance for the API server's clock offset and its truncation to seconds.
	clockSkew = 5 * time.Second
)

// inventoryEntry describes one object that a policy required to exist.
type inventoryEntry struct {
	apiVersion string
	// createdUID is the UID of the object that the policy created, if any.
	createdUID types.UID
	// pendingSince is when the policy decided to create the object. It is zero once the result is known.
	pendingSince time.Time
	// redacted means that the name was rendered from a secret.
	redacted bool
	// blockedInventorySize, unless it is 0, is the inventory size at which the object's prune was blocked while it was exempt.
	// The deletion record omits exempt objects, so after a restart the creates since then would otherwise raise the limit.
	blockedInventorySize int
	// withheldUID is the UID that the object had when a window or an exemption first withheld its prune.
	withheldUID types.UID

	// The remaining fields are not persisted. createNotSent means that the pending create is known not to have been executed.
	createNotSent bool
	// unverified means that only the Secret, which other clients may edit, records that the policy required the object.
	unverified bool
	// observedUID and deleting avoid a get request during pruning.
	observedUID types.UID
	deleting    bool
	// unprotectedVersion is a resourceVersion at which the observed object had no deletion protection, or "".
	unprotectedVersion string
}

// recordVersion sets unprotectedVersion from live, which may be nil.
func (entry *inventoryEntry) recordVersion(live *objects.Object) {
	switch {
	case live != nil && live.ResourceVersion == entry.unprotectedVersion:
	case live == nil || gate.IsDeletionProtected(live):
		entry.unprotectedVersion = ""
	default:
		entry.unprotectedVersion = strings.Clone(live.ResourceVersion) // It shares the memory of the whole object.
	}
}

// Inventory records which objects a policy required to exist, and which of them it created.
type Inventory struct {
	inventorySecret
	entries map[ID]*inventoryEntry
	// released holds removed IDs, so that merging a stale Secret or status does not add them again.
	released sets.Set[ID]
	unsaved  bool
	// unsavedPendingCreate means that the inventory must be saved before a create is sent.
	unsavedPendingCreate bool
	// unsavedCreates lists the entries that addPendingCreate has added since the last save.
	unsavedCreates []ID

	evidence statusEvidence
	// storedDigest is the digest in the restored status. cachedDigest is that of the verified entries, or "" if they changed.
	storedDigest, cachedDigest string
}

func newInventory(store *objects.Store, policy *v1.ConfigurationPolicy) *Inventory {
	return &Inventory{
		store: store, policy: objects.Key{Namespace: policy.Namespace, Name: policy.Name}, uid: policy.UID,
		entries: map[ID]*inventoryEntry{},
	}
}

// CreatedUID returns the UID of the object that the policy created with id, or "" if it created none.
func (inv *Inventory) CreatedUID(id ID) types.UID {
	if entry := inv.entries[id]; entry != nil && !entry.unverified {
		return entry.createdUID
	}
	return ""
}

// ImportRelatedObjects adds the entries of related that have createdByPolicy set, regardless of the agent that wrote them.
func (inv *Inventory) ImportRelatedObjects(related []v1.RelatedObject) {
	for _, entry := range related {
		p := entry.Properties
		if p != nil && p.CreatedByPolicy != nil && *p.CreatedByPolicy && p.UID != "" {
			inv.mergeEntry(GetRelatedObjectID(entry), inventoryEntry{apiVersion: entry.Object.APIVersion, createdUID: types.UID(p.UID)})
		}
	}
}

// GetRelatedObjectID returns the ID of the object that entry describes.
func GetRelatedObjectID(entry v1.RelatedObject) ID {
	object := entry.Object
	return ID{
		schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).GroupKind(),
		objects.Key{Namespace: object.Metadata.Namespace, Name: object.Metadata.Name},
	}
}

// mergeEntry merges an entry from the Secret or the status. Values that this process observed take precedence.
func (inv *Inventory) mergeEntry(id ID, other inventoryEntry) {
	if inv.released.Has(id) {
		return
	}
	isNew := inv.entries[id] == nil
	entry := inv.getOrCreateEntry(id, other.apiVersion)
	if !other.unverified {
		inv.markVerified(entry)
	} else if isNew {
		entry.unverified = true
	}
	before := *entry
	entry.redacted = entry.redacted || other.redacted
	entry.blockedInventorySize = cmp.Or(entry.blockedInventorySize, other.blockedInventorySize)
	if other.createdUID != "" && (entry.createdUID == "" || other.createdUID == entry.observedUID) {
		entry.createdUID = other.createdUID
		inv.cachedDigest = ""
	}
	if entry.withheldUID == "" && entry.observedUID == "" {
		entry.withheldUID = other.withheldUID
	}
	if entry.pendingSince.IsZero() && entry.observedUID == "" {
		entry.pendingSince = other.pendingSince
	}
	inv.unsaved = inv.unsaved || *entry != before
}

func (inv *Inventory) getOrCreateEntry(id ID, apiVersion string) *inventoryEntry {
	entry := inv.entries[id]
	if entry == nil {
		entry = &inventoryEntry{apiVersion: apiVersion}
		inv.entries[id], inv.unsaved = entry, true
		inv.released.Delete(id)
		inv.cachedDigest = ""
	}
	return entry
}

func (inv *Inventory) removeEntry(id ID) {
	delete(inv.entries, id)
	inv.cachedDigest = ""
	inv.unsaved = true
	// Bound the set. Only recent removals are needed, because the Secret and the status are eventually updated.
	if inv.released == nil || len(inv.released) > 2*len(inv.entries)+10_000 {
		inv.released = sets.New[ID]()
	}
	inv.released.Insert(id)
}

func (inv *Inventory) addPendingCreate(id ID, apiVersion string, now time.Time) {
	if inv.entries[id] == nil {
		inv.unsavedCreates = append(inv.unsavedCreates, id)
	}
	entry := inv.getOrCreateEntry(id, apiVersion)
	inv.markVerified(entry)
	entry.createNotSent = false
	// Reuse a recent timestamp, so that a create that fails repeatedly does not rewrite the Secret each time.
	if now.Sub(entry.pendingSince) > pendingCreateTTL/2 {
		entry.pendingSince = now.Truncate(time.Second)
		inv.unsaved = true
		inv.unsavedPendingCreate = true
	}
}

// revertPendingCreates removes the entries that made the inventory too large to save, so that the others can still be saved.
func (inv *Inventory) revertPendingCreates() {
	for _, id := range inv.unsavedCreates {
		if entry := inv.entries[id]; entry != nil && entry.createdUID == "" && entry.observedUID == "" {
			delete(inv.entries, id)
		}
	}
	inv.unsavedCreates = nil
	inv.cachedDigest = ""
}

func (inv *Inventory) setBlockedInventorySize(entry *inventoryEntry, size int) {
	inv.unsaved = inv.unsaved || entry.blockedInventorySize != size
	entry.blockedInventorySize = size
}

func (inv *Inventory) hasPendingCreate(id ID) bool {
	entry := inv.entries[id]
	return entry != nil && !entry.pendingSince.IsZero()
}

// formatFieldManager returns the field manager for creates that are in the inventory. After a crash it
// distinguishes this policy's object from one that another client created with the same name.
func (inv *Inventory) formatFieldManager() string {
	return objects.FieldManager + ":" + string(inv.uid)
}

// isPendingCreateResult reports whether live was created by the entry's pending create, which used fieldManager.
func (entry inventoryEntry) isPendingCreateResult(live *objects.Object, fieldManager string) bool {
	if entry.pendingSince.IsZero() {
		return false
	}
	if len(live.Managers()) > 0 {
		return hasManager(live, fieldManager)
	}
	// An object that has only a name has no managedFields, so compare its creation time.
	creationTime := live.Field("metadata.creationTimestamp").Time()
	earliest, latest := entry.pendingSince.Add(-clockSkew), entry.pendingSince.Add(pendingCreateTTL)
	return !entry.createNotSent && creationTime.After(earliest) && creationTime.Before(latest)
}

func hasManager(live *objects.Object, fieldManager string) bool {
	return slices.ContainsFunc(live.Managers(), func(m objects.Manager) bool { return m.Name == fieldManager })
}

// recordObservation updates the entry of result's object. It is called before and after each write.
func (inv *Inventory) recordObservation(t *evaluate.Template, result *evaluate.Result) {
	id, live, state := NewID(t, result.Key), result.Current(), result.State()
	if state == evaluate.ReadFailed || state == evaluate.Skipped || inv.entries[id] == nil && (live == nil || !result.Required) {
		return
	}
	entry := inv.getOrCreateEntry(id, t.APIVersion)
	if result.Required {
		inv.revokeUnverifiedCreate(entry, live)
		inv.markVerified(entry)
	}
	before := *entry
	written := result.Outcome().Written
	isNewlyCreated := written != nil && (result.Live == nil || written.UID != result.Live.UID)
	switch {
	case live == nil:
		entry.createdUID = ""
		entry.observedUID = ""
		// After a rejected create, only the field manager can attribute an object with this name to the policy.
		entry.createNotSent = entry.createNotSent || apierror.IsNotPersisted(result.Err())
	case entry.pendingSince.IsZero():
		entry.observedUID = live.UID
	case isNewlyCreated, live.UID != entry.createdUID && entry.isPendingCreateResult(live, inv.formatFieldManager()):
		entry.createdUID = live.UID
		entry.observedUID = live.UID
		entry.pendingSince = time.Time{}
	case live.UID != entry.createdUID:
		entry.observedUID = live.UID
		entry.pendingSince = time.Time{}
	}
	entry.apiVersion = t.APIVersion
	entry.deleting = false
	inv.setBlockedInventorySize(entry, 0)
	entry.recordVersion(live)
	entry.redacted = t.RedactKey(result.Finding, result.Key) != result.Key
	if entry.createdUID != before.createdUID || !entry.pendingSince.Equal(before.pendingSince) || entry.apiVersion != before.apiVersion {
		inv.unsaved = true
		inv.cachedDigest = ""
	}
}
