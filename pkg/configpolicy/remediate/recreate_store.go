package remediate

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	// digestBytes keeps the hexadecimal digest within the 63 characters of a finalizer's name.
	digestBytes = 31
	// maxPendingRecreates bounds the finalizers of a policy, and the objects that are missing while creates fail.
	maxPendingRecreates = 64
)

// PolicyResource is the API resource of ConfigurationPolicies.
var PolicyResource = objects.NewResource(v1.GroupVersion.String(), v1.ConfigurationPolicyKind.Kind, "configurationpolicies", true)

// pendingRecreate is the replacement of an object whose delete request may have been sent.
type pendingRecreate struct {
	APIVersion  string         `json:"apiVersion"`
	Kind        string         `json:"kind"`
	Namespace   string         `json:"namespace,omitempty"`
	Name        string         `json:"name"`
	OriginalUID types.UID      `json:"originalUID"`
	Replacement map[string]any `json:"replacement"`
	// FieldManager, if set, overrides the default field manager of the create.
	FieldManager string `json:"fieldManager,omitempty"`
	// Required means that a template named the object, as opposed to selecting it.
	Required bool `json:"required,omitempty"`
	// Adopted means that the policy did not create the original, and so does not own the replacement.
	Adopted bool `json:"adopted,omitempty"`
	// Description identifies the object in messages, and has no secret values.
	Description string `json:"description"`
	// Sensitive means that Replacement has secret values, which an error could quote.
	Sensitive bool `json:"sensitive,omitempty"`
	// Salt prevents guessing a secret value from the digest.
	Salt string `json:"salt"`

	encoded []byte
	digest  string
}

func (p *pendingRecreate) groupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(p.APIVersion, p.Kind)
}

func (p *pendingRecreate) id() ID {
	return ID{p.groupVersionKind().GroupKind(), objects.Key{Namespace: p.Namespace, Name: p.Name}}
}

// encode sets p.encoded and p.digest.
func (p *pendingRecreate) encode() error {
	p.Salt = rand.Text()
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	err := errors.Join(json.NewEncoder(writer).Encode(p), writer.Close())
	p.encoded = compressed.Bytes()
	p.digest = computeRecreateDigest(p.encoded)
	return err
}

func computeRecreateDigest(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:digestBytes])
}

// decodePendingRecreate decodes a value of the Secret's data, after verifying it against digest.
func decodePendingRecreate(base64Text, digest string) (*pendingRecreate, error) {
	encoded, err := base64.StdEncoding.DecodeString(base64Text)
	if err != nil || computeRecreateDigest(encoded) != digest {
		return nil, errors.New("it was deleted or modified")
	}
	reader, err := gzip.NewReader(bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxDecompressedBytes))
	if err != nil {
		return nil, err
	}
	p := &pendingRecreate{encoded: encoded, digest: digest}
	return p, utiljson.Unmarshal(text, p)
}

// HasRecreateFinalizer reports whether policy has an unfinished recreate.
func HasRecreateFinalizer(policy *objects.Object) bool { return len(listRecreateDigests(policy)) > 0 }

func listRecreateDigests(policy *objects.Object) []string {
	var digests []string
	for _, finalizer := range policy.Finalizers() {
		if digest, found := strings.CutPrefix(finalizer, v1.RecreateFinalizerPrefix); found {
			digests = append(digests, digest)
		}
	}
	return digests
}

// recreateStore persists a policy's pending recreates in a Secret, and the digest of each in a finalizer of the policy. The finalizer
// shows a new process that there is a Secret to read, and prevents a client that may only write Secrets from forging an object.
// Unlike an annotation or a status field, it is unaffected by a hub's sync and the CRD schema. docs/pruning.md describes the format.
type recreateStore struct {
	store  *objects.Store
	policy objects.Key
	uid    types.UID

	loaded  bool
	pending map[ID]*pendingRecreate
	// unreadable maps the digests that the Secret does not satisfy to the reason.
	unreadable map[string]error
	// released holds the digests whose finalizers must be removed.
	released sets.Set[string]
	// restored means that the latest recovery created an object, which the evaluation before it reported as missing.
	restored bool
}

func newRecreateStore(store *objects.Store, policy *v1.ConfigurationPolicy) *recreateStore {
	return &recreateStore{
		store: store, policy: objects.Key{Namespace: policy.Namespace, Name: policy.Name}, uid: policy.UID,
		pending: map[ID]*pendingRecreate{}, unreadable: map[string]error{}, released: sets.New[string](),
	}
}

func (s *recreateStore) newSecretKey() objects.Key {
	return objects.Key{Namespace: s.policy.Namespace, Name: string(s.uid) + "-recreating"}
}

// isAdopted reports whether id is being recreated, and the policy did not create the original.
func (s *recreateStore) isAdopted(id ID) bool { return s.pending[id] != nil && s.pending[id].Adopted }

// load reads the recreates that an earlier process left. It sends no request unless policy has a recreate finalizer.
func (s *recreateStore) load(ctx context.Context, policy *objects.Object) error {
	if policy.Deleting && len(s.pending)+len(s.unreadable)+len(s.released) == 0 {
		s.loaded = false // Another agent may have added a finalizer since the first load, as during a rolling update.
	}
	if s.loaded && len(s.unreadable) == 0 {
		return nil
	}
	digests := listRecreateDigests(policy)
	if s.loaded {
		digests = slices.DeleteFunc(digests, func(digest string) bool { return s.unreadable[digest] == nil })
	}
	var secret *objects.Object
	if len(digests) > 0 {
		var err error
		if secret, err = s.store.Fetch(ctx, objects.Secrets, s.newSecretKey()); err != nil {
			return fmt.Errorf("reading the pending recreates in Secret %s: %w", s.newSecretKey(), err)
		}
	}
	clear(s.unreadable)
	for _, digest := range digests {
		var value string
		if secret != nil {
			value = secret.Field("data").Map()[digest].Str
		}
		if p, err := decodePendingRecreate(value, digest); err != nil {
			s.unreadable[digest] = err
		} else {
			s.add(p)
		}
	}
	s.loaded = true
	return nil
}

// hasCapacityFor reports whether adding p keeps the store within its limits.
func (s *recreateStore) hasCapacityFor(p *pendingRecreate) bool {
	count, size := 1, len(p.encoded)
	for id, other := range s.pending {
		if id != p.id() {
			count++
			size += len(other.encoded)
		}
	}
	return count <= maxPendingRecreates && size <= maxCompressedBytes
}

func (s *recreateStore) add(p *pendingRecreate) {
	s.release(p.id())
	s.pending[p.id()] = p
}

func (s *recreateStore) release(id ID) {
	if p := s.pending[id]; p != nil {
		s.released.Insert(p.digest)
		delete(s.pending, id)
	}
}

// save makes the pending recreates durable. The order of its requests ensures that the Secret satisfies every finalizer.
func (s *recreateStore) save(ctx context.Context) error {
	if err := s.removeReleasedFinalizers(ctx); err != nil {
		return err
	}
	if err := s.writeSecret(ctx); err != nil {
		return fmt.Errorf("storing the replacement in Secret %s: %w", s.newSecretKey(), err)
	}
	required := sets.New[string]()
	for _, p := range s.pending {
		required.Insert(v1.RecreateFinalizerPrefix + p.digest)
	}
	found, err := s.updateFinalizers(ctx, func(finalizers []string) []string {
		return append(finalizers, sets.List(required.Difference(sets.New(finalizers...)))...)
	})
	if err == nil && !found {
		return fmt.Errorf("ConfigurationPolicy %s was deleted", s.policy)
	}
	return err
}

// discard removes every recreate finalizer, including those that were not loaded.
func (s *recreateStore) discard(ctx context.Context) error {
	_, err := s.updateFinalizers(ctx, func(finalizers []string) []string {
		return slices.DeleteFunc(finalizers, func(finalizer string) bool { return strings.HasPrefix(finalizer, v1.RecreateFinalizerPrefix) })
	})
	return err
}

// deleteReleased removes the finalizers and the data of the released recreates.
func (s *recreateStore) deleteReleased(ctx context.Context) error {
	if len(s.released) == 0 {
		return nil
	}
	if err := s.removeReleasedFinalizers(ctx); err != nil {
		return err
	}
	_ = s.writeSecret(ctx) // Data without a finalizer is ignored, and is garbage-collected with the policy.
	return nil
}

func (s *recreateStore) removeReleasedFinalizers(ctx context.Context) error {
	if len(s.released) == 0 {
		return nil
	}
	_, err := s.updateFinalizers(ctx, func(finalizers []string) []string {
		return slices.DeleteFunc(finalizers, func(finalizer string) bool {
			return s.released.Has(strings.TrimPrefix(finalizer, v1.RecreateFinalizerPrefix))
		})
	})
	if err == nil {
		clear(s.released)
	}
	return err
}

// updateFinalizers applies update to the policy's finalizers. found is false if the policy no longer exists.
func (s *recreateStore) updateFinalizers(ctx context.Context, update func([]string) []string) (found bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		policy, err := s.store.Fetch(ctx, PolicyResource, s.policy)
		if found = policy != nil && policy.UID == s.uid; !found {
			return err
		}
		finalizers := update(policy.Finalizers())
		if slices.Equal(finalizers, policy.Finalizers()) {
			return nil
		}
		changes := map[string]any{"metadata": map[string]any{"finalizers": finalizers}}
		_, err = s.store.PatchWithOptimisticLock(ctx, PolicyResource, policy, changes, objects.WriteOptions{IgnoreUnknownFields: true})
		return err
	})
	if err != nil {
		return found, fmt.Errorf("changing the finalizers of ConfigurationPolicy %s: %w", s.policy, err)
	}
	return found, nil
}

// writeSecret stores the pending recreates. If there are none it deletes the Secret, or empties it if that is forbidden.
func (s *recreateStore) writeSecret(ctx context.Context) error {
	secret, err := s.store.Fetch(ctx, objects.Secrets, s.newSecretKey())
	if err != nil || secret == nil && len(s.pending) == 0 {
		return err
	}
	if len(s.pending) == 0 {
		_, err := s.store.Delete(ctx, objects.Secrets, secret.Key, metav1.Preconditions{UID: &secret.UID}, objects.WriteOptions{})
		if !apierrors.IsForbidden(err) {
			return err
		}
	}
	data := make(map[string][]byte, len(s.pending))
	for _, p := range s.pending {
		data[p.digest] = p.encoded
	}
	var resourceVersion string
	if secret != nil {
		resourceVersion = secret.ResourceVersion
	}
	owner := metav1.OwnerReference{APIVersion: v1.GroupVersion.String(), Kind: PolicyResource.Kind, Name: s.policy.Name, UID: s.uid}
	_, err = s.store.PutSecret(ctx, s.newSecretKey(), resourceVersion, owner, data)
	return err
}
