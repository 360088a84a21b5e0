package remediate

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	inventoryFormatVersion = 1
	inventoryDataKey       = "ownership.json.gz"
	// maxCompressedBytes is the size limit of a Secret. maxDecompressedBytes is far above the size of any valid inventory.
	maxCompressedBytes   = 1 << 20
	maxDecompressedBytes = 64 << 20
	// createdUIDBytes is an upper bound for how much one createdUID adds to the compressed size.
	createdUIDBytes = 27
)

var errInventoryFull = errors.New("more than one policy can prune; split the policy")

// inventorySecret persists an Inventory in a Secret in the policy's namespace, because a hosted agent
// may write Secrets there and no CRD schema can prune them. docs/pruning.md describes the format.
type inventorySecret struct {
	store  *objects.Store
	policy objects.Key
	uid    types.UID

	loaded bool
	// resourceVersion is empty if the Secret does not exist.
	resourceVersion string
	secretUID       types.UID
}

type storedInventory struct {
	Version int            `json:"version"`
	Objects []storedObject `json:"objects"`
}

type storedObject struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	CreatedUID types.UID `json:"createdUID,omitempty"`
	Creating   time.Time `json:"creating,omitzero"`
	Hidden     bool      `json:"hidden,omitempty"`

	BlockedInventorySize int       `json:"blockedInventorySize,omitempty"`
	WithheldUID          types.UID `json:"withheldUID,omitempty"`
}

func (o storedObject) id() ID {
	return ID{schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind(), objects.Key{Namespace: o.Namespace, Name: o.Name}}
}

func (s *inventorySecret) key() objects.Key {
	return objects.Key{Namespace: s.policy.Namespace, Name: string(s.uid) + "-owned"}
}

// newOwnerReference returns the reference that makes the garbage collector delete a Secret with the policy.
func (s *inventorySecret) newOwnerReference() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: v1.GroupVersion.String(), Kind: v1.ConfigurationPolicyKind.Kind, Name: s.policy.Name, UID: s.uid,
	}
}

func (s *inventorySecret) exists() bool { return s.resourceVersion != "" }

// isUnused reports whether err shows that the agent has no access to Secrets, and no earlier request has shown that it had.
func (inv *Inventory) isUnused(err error) bool {
	return apierrors.IsForbidden(err) && inv.secretUID == "" && inv.storedDigest == ""
}

func (inv *Inventory) fetchSecret(ctx context.Context) (*objects.Object, error) {
	secret, err := inv.store.Fetch(ctx, objects.Secrets, inv.key())
	if err != nil {
		return nil, fmt.Errorf("reading the ownership record in Secret %s: %w", inv.key(), err)
	}
	return secret, nil
}

// IsLoaded reports whether Load has succeeded and is still valid.
func (inv *Inventory) IsLoaded() bool { return inv.loaded }

// Load reads the Secret and merges its entries, unless it is already loaded.
func (inv *Inventory) Load(ctx context.Context) error {
	if inv.loaded {
		return nil
	}
	secret, err := inv.fetchSecret(ctx)
	if err != nil {
		return err
	}
	inv.resourceVersion = ""
	if secret != nil {
		entries, err := decodeInventory(secret.Field("data").Map()[inventoryDataKey].Str)
		if err != nil {
			return fmt.Errorf("the ownership record in Secret %s cannot be used: %w", inv.key(), err)
		}
		inv.mergeStoredObjects(entries)
		inv.unsaved = len(entries) != len(inv.entries) || slices.ContainsFunc(entries, func(e storedObject) bool {
			entry := inv.entries[e.id()]
			return entry == nil || entry.createdUID != e.CreatedUID || !entry.pendingSince.Equal(e.Creating) ||
				entry.withheldUID != e.WithheldUID
		})
		inv.resourceVersion, inv.secretUID = secret.ResourceVersion, secret.UID
	}
	inv.loaded = true
	return nil
}

// save writes the Secret if the inventory has changed. It merges entries that another agent added.
func (inv *Inventory) save(ctx context.Context) error {
	return retry.OnError(retry.DefaultRetry, apierror.IsStaleWrite, func() error {
		if err := inv.Load(ctx); err != nil {
			return err
		}
		if inv.unsaved && (inv.exists() || len(inv.entries) > 0) {
			if err := inv.writeSecret(ctx); err != nil {
				inv.loaded = errors.Is(err, errInventoryFull)
				return fmt.Errorf("writing the ownership record in Secret %s: %w", inv.key(), err)
			}
		}
		inv.unsaved, inv.unsavedPendingCreate, inv.unsavedCreates = false, false, nil
		return nil
	})
}

func (inv *Inventory) writeSecret(ctx context.Context) error {
	compressed, err := encodeInventory(inv.entries)
	if err != nil {
		return err
	}
	// Reserve the space for the UIDs of new objects, so that no object is created whose UID could not be saved.
	if len(compressed)+inv.countReservedBytes() > maxCompressedBytes {
		return fmt.Errorf("%d objects are %w", len(inv.entries), errInventoryFull)
	}
	owner := inv.newOwnerReference()
	written, err := inv.store.PutSecret(ctx, inv.key(), inv.resourceVersion, owner, map[string][]byte{inventoryDataKey: compressed})
	if err == nil {
		inv.resourceVersion, inv.secretUID = written.ResourceVersion, written.UID
	}
	return err
}

func (inv *Inventory) countReservedBytes() (byteCount int) {
	if len(inv.unsavedCreates) == 0 {
		return 0
	}
	for _, entry := range inv.entries {
		if !entry.pendingSince.IsZero() && entry.createdUID == "" {
			byteCount += createdUIDBytes
		}
	}
	return byteCount
}

// DeleteSecret deletes the Secret of a policy that was deleted or no longer prunes.
// If the delete is forbidden, it stores an empty inventory instead.
func (inv *Inventory) DeleteSecret(ctx context.Context) error {
	if !inv.loaded {
		// The content is not decoded, so that a corrupt Secret is deleted too.
		secret, err := inv.fetchSecret(ctx)
		if inv.isUnused(err) {
			return nil
		}
		if err != nil {
			return err
		}
		inv.resourceVersion = ""
		if secret != nil {
			inv.resourceVersion, inv.secretUID = secret.ResourceVersion, secret.UID
		}
	}
	if !inv.exists() {
		return nil
	}
	_, err := inv.store.Delete(ctx, objects.Secrets, inv.key(), metav1.Preconditions{UID: &inv.secretUID}, objects.WriteOptions{})
	if apierrors.IsForbidden(err) {
		err = (&Inventory{inventorySecret: inv.inventorySecret}).writeSecret(ctx)
	}
	inv.loaded, inv.unsaved = false, true
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("deleting the ownership record in Secret %s: %w", inv.key(), err)
	}
	inv.resourceVersion, inv.secretUID, inv.storedDigest = "", "", ""
	return nil
}

func encodeInventory(entries map[ID]*inventoryEntry) ([]byte, error) {
	stored := storedInventory{Version: inventoryFormatVersion, Objects: make([]storedObject, 0, len(entries))}
	for _, id := range slices.SortedFunc(maps.Keys(entries), CompareIDs) {
		entry := entries[id]
		stored.Objects = append(stored.Objects, storedObject{
			APIVersion: entry.apiVersion, Kind: id.Kind, Namespace: id.Namespace, Name: id.Name,
			CreatedUID: entry.createdUID, Creating: entry.pendingSince.UTC(), Hidden: entry.redacted,
			BlockedInventorySize: entry.blockedInventorySize, WithheldUID: entry.withheldUID,
		})
	}
	return encodeCompressedJSON(stored)
}

func encodeCompressedJSON[T any](value T) ([]byte, error) {
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	err := errors.Join(json.NewEncoder(writer).Encode(value), writer.Close())
	return compressed.Bytes(), err
}

// decodeCompressedJSON decodes a Secret's value, which is the base64 encoding of a result of encodeCompressedJSON.
func decodeCompressedJSON[T any](encoded string, value *T) error {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewBufferString(encoded)))
	if err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(reader, maxDecompressedBytes)).Decode(value)
}

func decodeInventory(encoded string) ([]storedObject, error) {
	var stored storedInventory
	if err := decodeCompressedJSON(encoded, &stored); err != nil {
		return nil, err
	}
	if stored.Version != inventoryFormatVersion {
		return nil, fmt.Errorf("it has format version %d, and this agent supports only %d", stored.Version, inventoryFormatVersion)
	}
	return stored.Objects, nil
}
