package hub

import (
	"context"
	"crypto/aes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strconv"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

const keySize = 32

// keyManager creates and rotates each cluster's encryption key. Replicas watch the key through their own views.
type keyManager struct {
	store      *objects.Store
	lifetime   time.Duration
	clock      clock.PassiveClock
	controller controller.Controller
	locks      keymutex.KeyMutex
	views      sync.Map // cluster name -> objects.View
}

func newKeyManager(store *objects.Store, lifetime time.Duration, clk clock.PassiveClock) *keyManager {
	return &keyManager{
		store:      store,
		lifetime:   lifetime,
		clock:      clk,
		controller: controller.New("encryption-key", maxBackoff),
		locks:      keymutex.NewHashed(lockStripes),
	}
}

func newSecretKey(cluster string) objects.Key {
	return objects.Key{Namespace: cluster, Name: render.EncryptionKeySecret}
}

func generateRandomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // rand.Read never returns an error.
	return data
}

func (k *keyManager) lockCluster(cluster string) (unlock func()) {
	k.locks.LockKey(cluster)
	return func() { _ = k.locks.UnlockKey(cluster) } // UnlockKey never returns an error.
}

// setClusterExists starts or stops watching the key Secret of cluster, whether or not the Secret exists.
func (k *keyManager) setClusterExists(cluster string, exists bool) {
	defer k.lockCluster(cluster)()
	if exists {
		k.views.LoadOrStore(cluster, k.store.View(func(objects.Change) { k.controller.Add(newSecretKey(cluster)) }))
		k.controller.Add(newSecretKey(cluster))
	} else if view, watched := k.views.LoadAndDelete(cluster); watched {
		view.(objects.View).Close()
	}
}

func (k *keyManager) reconcile(ctx context.Context, key objects.Key) error {
	defer k.lockCluster(key.Namespace)()
	view, watched := k.views.Load(key.Namespace)
	if !watched {
		return nil
	}
	secret, err := view.(objects.View).Get(ctx, objects.Secrets, key)
	if secret != nil {
		secret, err = k.rotateIfNeeded(ctx, secret)
	}
	if secret != nil && isRotationEnabled(secret) {
		k.controller.AddAfter(key, k.getRemainingLifetime(secret))
	}
	return err
}

// getOrCreateKey returns the encryption key of cluster, and creates the Secret if it does not exist.
func (k *keyManager) getOrCreateKey(ctx context.Context, reader objects.Reader, cluster string) ([]byte, error) {
	defer k.lockCluster(cluster)()
	secret, err := reader.Get(ctx, objects.Secrets, newSecretKey(cluster))
	switch {
	case secret != nil:
		secret, err = k.rotateIfNeeded(ctx, secret)
	case err == nil:
		secret, err = k.store.Create(ctx, objects.Secrets, cluster, map[string]any{
			"apiVersion": "v1", "kind": objects.Secrets.Kind, "data": map[string][]byte{"key": generateRandomBytes(keySize)},
			"metadata": map[string]any{
				"name": render.EncryptionKeySecret, "annotations": newRotationAnnotations(k.clock.Now()),
				"labels": map[string]string{"cluster.open-cluster-management.io/backup": "policy"},
			},
		}, objects.WriteOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("reading the encryption key: %w", err)
	}
	key, _ := decodeKey(secret, "key") // If rotation is disabled, an invalid key is reported as a template error.
	return key, nil
}

func newRotationAnnotations(now time.Time) map[string]string {
	return map[string]string{fleetv1.LastRotatedAnnotation: now.UTC().Format(time.RFC3339)}
}

func decodeKey(secret *objects.Object, field string) (key []byte, valid bool) {
	key, err := base64.StdEncoding.DecodeString(secret.Field("data." + field).Str)
	if err == nil {
		_, err = aes.NewCipher(key)
	}
	return key, err == nil
}

func isRotationEnabled(secret *objects.Object) bool {
	disabled, _ := strconv.ParseBool(secret.Annotation(fleetv1.DisableRotationAnnotation))
	return !disabled
}

func (k *keyManager) getRemainingLifetime(secret *objects.Object) time.Duration {
	rotated, err := time.Parse(time.RFC3339, secret.Annotation(fleetv1.LastRotatedAnnotation))
	if err != nil {
		return 0
	}
	return rotated.Add(k.lifetime).Sub(k.clock.Now())
}

// rotateIfNeeded rotates an expired or invalid key, and clears an invalid previousKey.
func (k *keyManager) rotateIfNeeded(ctx context.Context, secret *objects.Object) (*objects.Object, error) {
	data, metadata := map[string][]byte{}, map[string]any{}
	if previous, valid := decodeKey(secret, "previousKey"); !valid && len(previous) > 0 {
		data["previousKey"] = []byte{}
	}
	if key, valid := decodeKey(secret, "key"); !valid || k.getRemainingLifetime(secret) <= 0 {
		if valid {
			data["previousKey"] = key
		}
		data["key"], metadata["annotations"] = generateRandomBytes(keySize), newRotationAnnotations(k.clock.Now())
	}
	if len(data) == 0 || !isRotationEnabled(secret) {
		return secret, nil
	}
	patch := map[string]any{"metadata": metadata, "data": data}
	return k.store.PatchWithOptimisticLock(ctx, objects.Secrets, secret, patch, objects.WriteOptions{})
}
