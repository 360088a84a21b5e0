package remediate

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestMergeStoredObjects(t *testing.T) {
	stored := storedObject{APIVersion: "v1", Kind: "ConfigMap", Namespace: "shop", Name: "a", CreatedUID: "1"}
	newListing := func(properties *v1.ObjectProperties) v1.ConfigurationPolicyStatus {
		object := v1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Metadata: v1.ObjectName{Namespace: "shop", Name: "a"}}
		return v1.ConfigurationPolicyStatus{RelatedObjects: []v1.RelatedObject{{Object: object, Properties: properties}}}
	}
	newDigest := func(createdUIDs map[ID]types.UID) v1.ConfigurationPolicyStatus {
		validity := v1.Validity{Reason: computeDigest(createdUIDs)}
		return v1.ConfigurationPolicyStatus{CompliancyDetails: []v1.TemplateStatus{{Validity: validity}}}
	}
	for name, test := range map[string]struct {
		status             v1.ConfigurationPolicyStatus
		expectedVerified   bool
		expectedCreatedUID types.UID
	}{
		"no evidence":               {},
		"listed without properties": {status: newListing(nil)},
		"listed as created":         {newListing(&v1.ObjectProperties{UID: "1", CreatedByPolicy: new(true)}), true, "1"},
		"listed as adopted":         {newListing(&v1.ObjectProperties{UID: "1", CreatedByPolicy: new(false)}), true, ""},
		"predecessor was adopted":   {newListing(&v1.ObjectProperties{UID: "0", CreatedByPolicy: new(false)}), true, "1"},
		"matching digest":           {newDigest(map[ID]types.UID{stored.id(): "1"}), true, "1"},
		"digest without createdUID": {status: newDigest(map[ID]types.UID{stored.id(): ""})},
		"digest of other entries":   {status: newDigest(nil)},
	} {
		t.Run(name, func(t *testing.T) {
			inv := newInventory(nil, &v1.ConfigurationPolicy{})
			inv.RestoreStatus(test.status)
			inv.mergeStoredObjects([]storedObject{stored})
			verified, createdUID := !inv.hasUnverifiedEntries(), inv.CreatedUID(stored.id())
			if verified != test.expectedVerified || createdUID != test.expectedCreatedUID {
				t.Errorf("verified %t and createdUID %q, expected %t and %q",
					verified, createdUID, test.expectedVerified, test.expectedCreatedUID)
			}
		})
	}
}

func TestPendingCreatesReserveSpaceForUIDs(t *testing.T) {
	newPendingInventory := func(objectCount int) *Inventory {
		inv := newInventory(nil, &v1.ConfigurationPolicy{})
		for i := range objectCount {
			key := objects.Key{Namespace: fmt.Sprintf("tenant-%d", i/5), Name: fmt.Sprintf("baseline-settings-%d", i%5)}
			inv.addPendingCreate(ID{Key: key}, "v1", testTime)
		}
		return inv
	}
	inv := newPendingInventory(25_000)
	pending, _ := encodeInventory(inv.entries)
	reservedSize := len(pending) + inv.countReservedBytes()
	for _, entry := range inv.entries {
		*entry = inventoryEntry{apiVersion: "v1", createdUID: uuid.NewUUID()}
	}
	if created, _ := encodeInventory(inv.entries); len(created) > reservedSize || reservedSize > maxCompressedBytes {
		t.Errorf("reserved %d bytes, expected between %d and %d", reservedSize, len(created), maxCompressedBytes)
	}

	inv = newPendingInventory(40_000)
	if err := inv.writeSecret(t.Context()); !errors.Is(err, errInventoryFull) {
		t.Errorf("writeSecret returned %v, expected errInventoryFull", err)
	}
	if inv.revertPendingCreates(); len(inv.entries) != 0 {
		t.Errorf("%d entries remain after revertPendingCreates, expected 0", len(inv.entries))
	}
}
