package remediate

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// unknownCreateTime is a pendingSince that matches no creation time, so that only the field manager can prove a create.
var unknownCreateTime = time.Unix(0, 0)

// statusEvidence is what the status that an earlier process stored proves about the inventory.
// A client that may write Secrets can edit the inventory's Secret, but not the policy's status.
type statusEvidence struct {
	// adoptedUIDs holds the existing objects that the status lists as not created by the policy.
	adoptedUIDs map[ID]types.UID
	// redactedUIDs holds the UIDs of the listed objects whose names are redacted.
	redactedUIDs sets.Set[types.UID]
}

// GetInventoryDigest returns the result of InventoryDigest that status holds, or "".
func GetInventoryDigest(status v1.ConfigurationPolicyStatus) string {
	if len(status.CompliancyDetails) == 0 {
		return ""
	}
	return status.CompliancyDetails[0].Validity.Reason
}

// RestoreStatus imports the objects that the stored status lists as created, and keeps the rest of it as evidence for Load.
func (inv *Inventory) RestoreStatus(stored v1.ConfigurationPolicyStatus) {
	inv.ImportRelatedObjects(stored.RelatedObjects)
	inv.storedDigest = GetInventoryDigest(stored)
	inv.evidence = statusEvidence{adoptedUIDs: map[ID]types.UID{}, redactedUIDs: sets.New[types.UID]()}
	for _, related := range stored.RelatedObjects {
		id, p := GetRelatedObjectID(related), related.Properties
		switch {
		case p == nil || p.UID == "":
		case strings.Contains(id.Key.String(), redact.Placeholder):
			inv.evidence.redactedUIDs.Insert(types.UID(p.UID))
		case p.CreatedByPolicy == nil || !*p.CreatedByPolicy:
			inv.evidence.adoptedUIDs[id] = types.UID(p.UID)
		}
	}
}

// mergeStoredObjects merges the entries of the Secret. An entry for which there is no evidence is unverified.
func (inv *Inventory) mergeStoredObjects(stored []storedObject) {
	matchesDigest := false
	if inv.storedDigest != "" {
		createdUIDs := make(map[ID]types.UID, len(stored))
		for _, object := range stored {
			createdUIDs[object.id()] = object.CreatedUID
		}
		matchesDigest = len(createdUIDs) == len(stored) && computeDigest(createdUIDs) == inv.storedDigest
	}
	for _, object := range stored {
		id := object.id()
		adoptedUID := inv.evidence.adoptedUIDs[id]
		other := inventoryEntry{
			apiVersion: object.APIVersion, createdUID: object.CreatedUID, pendingSince: object.Creating, redacted: object.Hidden,
			unverified: !matchesDigest && adoptedUID == "", blockedInventorySize: max(object.BlockedInventorySize, 0),
			withheldUID: object.WithheldUID,
		}
		// On a reload, an object that this process observed without a createdUID is known to be adopted too.
		if entry := inv.entries[id]; entry != nil && inv.secretUID != "" && entry.createdUID == "" && entry.observedUID != "" {
			adoptedUID = entry.observedUID
		}
		hasConflictingEntry := adoptedUID != "" && (other.createdUID == adoptedUID || !other.pendingSince.IsZero())
		if hasConflictingEntry {
			other.createdUID = ""
			other.pendingSince = unknownCreateTime
		}
		inv.mergeEntry(id, other)
		if entry := inv.entries[id]; hasConflictingEntry && entry != nil && entry.createdUID == "" && entry.pendingSince.IsZero() {
			entry.pendingSince = unknownCreateTime
		}
	}
}

func (inv *Inventory) hasUnverifiedEntries() bool {
	for _, entry := range inv.entries {
		if entry.unverified {
			return true
		}
	}
	return false
}

func (inv *Inventory) markVerified(entry *inventoryEntry) {
	if entry.unverified {
		entry.unverified = false
		inv.cachedDigest = ""
	}
}

// revokeUnverifiedCreate clears a createdUID that the stored digest does not confirm, if only other field managers wrote live.
func (inv *Inventory) revokeUnverifiedCreate(entry *inventoryEntry, live *objects.Object) {
	isUnproven := entry.unverified && inv.storedDigest != "" && live != nil && entry.createdUID == live.UID
	if isUnproven && len(live.Managers()) > 0 && !hasManager(live, inv.formatFieldManager()) {
		entry.createdUID = ""
		inv.unsaved = true
	}
}

// computeDigest returns a digest of the entries in createdUIDs, in which an adopted object has the value "".
func computeDigest(createdUIDs map[ID]types.UID) string {
	hash := sha256.New()
	for _, id := range slices.SortedFunc(maps.Keys(createdUIDs), CompareIDs) {
		_, _ = fmt.Fprintf(hash, "%q%q%q%q%q", id.Group, id.Kind, id.Namespace, id.Name, createdUIDs[id])
	}
	return fmt.Sprintf("inventory sha256:%x", hash.Sum(nil))
}

// ComputeInventoryDigest returns the digest of the verified entries, for the status. It returns "" if relatedObjects lists
// them all, which is the case unless that list isTruncated, the evaluation has errors or pruning is incomplete.
func (r *Remediator) ComputeInventoryDigest(isTruncated bool) string {
	inv := r.inventory
	switch {
	case !r.policy.Spec.PruneObjectBehavior.ShouldPrune():
		return ""
	case inv.secretUID == "":
		return inv.storedDigest // The Secret has not been read.
	case r.prunedRevision != 0 && !isTruncated:
		return ""
	case inv.cachedDigest == "":
		createdUIDs := make(map[ID]types.UID, len(inv.entries))
		for id, entry := range inv.entries {
			if !entry.unverified {
				createdUIDs[id] = entry.createdUID
			}
		}
		inv.cachedDigest = computeDigest(createdUIDs)
	}
	return inv.cachedDigest
}
