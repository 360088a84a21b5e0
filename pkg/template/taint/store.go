package taint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	// SecretName is the name of the Secret that stores the taints, in each namespace of policies that write secret values.
	SecretName = "policy-agent-taints"
	// retryInterval is the minimum time between two attempts of Load.
	retryInterval = 5 * time.Second
)

type loadState struct {
	clock       clock.PassiveClock
	isLoaded    atomic.Bool
	lastFailure time.Time
	// isListForbidden means that only the records of policyNamespaces, which were passed to Load, can be found.
	isListForbidden  atomic.Bool
	policyNamespaces sets.Set[string]
	readNamespaces   sync.Map
}

func (s *loadState) isUnread(namespace string) bool {
	_, isRead := s.readNamespaces.Load(namespace)
	return !isRead
}

// NewPersistentRegistry returns the agent's registry, which is stored in namespaces. An empty name selects all namespaces.
// Every object is tainted until Load succeeds.
func NewPersistentRegistry(store *objects.Store, namespaces []string, clock clock.PassiveClock) *Registry {
	r := NewRegistry()
	r.store = store
	r.namespaces = namespaces
	r.loadState.clock = clock
	r.loadState.policyNamespaces = sets.New[string]()
	r.assumedFlags = allFlags
	return r
}

// IsLoaded reports whether Load has succeeded or is not required.
func (r *Registry) IsLoaded() bool { return r == nil || r.store == nil || r.loadState.isLoaded.Load() }

// LimitDelay returns the delay until a policy's next reconcile, shortened if Load must be retried. 0 means no deadline.
func (r *Registry) LimitDelay(delay time.Duration) time.Duration {
	if r.IsLoaded() || delay > 0 && delay < retryInterval {
		return delay
	}
	return retryInterval
}

// Load reads the records, unless it has succeeded before or has just failed. It logs a failure.
// If RBAC forbids listing the records of all namespaces, it reads those of policyNamespaces instead, each once.
func (r *Registry) Load(ctx context.Context, log logr.Logger, policyNamespaces ...string) {
	if r == nil || r.store == nil {
		return
	}
	state := &r.loadState
	if r.IsLoaded() && (!state.isListForbidden.Load() || !slices.ContainsFunc(policyNamespaces, state.isUnread)) {
		return
	}
	r.requestMu.Lock()
	defer r.requestMu.Unlock()
	state.policyNamespaces.Insert(policyNamespaces...)
	if r.IsLoaded() || state.lastFailure.IsZero() || state.clock.Since(state.lastFailure) >= retryInterval {
		if err := r.loadRecords(ctx); err != nil {
			state.lastFailure = state.clock.Now()
			log.Error(err, "Could not read which objects contain secret values; redacting all objects until a retry succeeds")
		}
	}
}

func (r *Registry) loadRecords(ctx context.Context) error {
	err := r.readUnreadNamespaces(ctx, r.namespaces)
	if err == nil && r.loadState.isListForbidden.Load() {
		err = r.readUnreadNamespaces(ctx, sets.List(r.loadState.policyNamespaces))
	}
	if err == nil {
		r.AssumeFlags(0)
	} else {
		r.AssumeFlags(allFlags)
	}
	r.loadState.isLoaded.Store(err == nil)
	return err
}

func (r *Registry) readUnreadNamespaces(ctx context.Context, namespaces []string) error {
	for _, namespace := range namespaces {
		if !r.loadState.isUnread(namespace) {
			continue
		}
		// An agent that may not read a record cannot save it, and so never writes a secret value that requires it.
		err := r.ReadRecords(ctx, r.store, namespace)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		if err != nil && namespace == "" {
			r.loadState.isListForbidden.Store(true)
		}
		r.loadState.readNamespaces.Store(namespace, true)
	}
	return nil
}

// ReadRecords adds the record in namespace with one request, or the records in all namespaces if it is empty.
func (r *Registry) ReadRecords(ctx context.Context, store *objects.Store, namespace string) error {
	secrets, err := store.FetchSecretsByName(ctx, objects.Key{Namespace: namespace, Name: SecretName})
	if err != nil {
		return fmt.Errorf("reading Secret %s: %w", objects.Key{Namespace: namespace, Name: SecretName}, err)
	}
	return r.ImportRecords(secrets)
}

// ImportRecords adds the records among secrets, and ignores other Secrets.
func (r *Registry) ImportRecords(secrets []*objects.Object) (err error) {
	for _, secret := range secrets {
		if secret.Name != SecretName {
			continue
		}
		stored, decodeErr := decodeSecret(secret)
		if decodeErr == nil {
			r.setRecord(stored, true)
		}
		err = errors.Join(err, decodeErr)
	}
	return err
}

// setRecord adds stored, merged with the previous version of its record. isForeign means that this process did not write it.
func (r *Registry) setRecord(stored *record, isForeign bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = slices.DeleteFunc(r.records, func(previous *record) bool {
		isSameRecord := previous.namespace == stored.namespace && bytes.Equal(previous.hashKey, stored.hashKey)
		if isSameRecord && isForeign {
			stored.mergeRecord(previous)
		}
		return isSameRecord
	})
	r.records = append(r.records, stored)
	if isForeign {
		for id, e := range r.entries {
			e.isPartial = e.isPartial || stored.getFlags(id) != 0
		}
	}
}

// findRecord returns the latest record of namespace, or nil.
func (r *Registry) findRecord(namespace string) *record {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, stored := range slices.Backward(r.records) {
		if stored.namespace == namespace {
			return stored
		}
	}
	return nil
}

// IsSaved reports whether an object's taint, if it has one, persists across a restart.
func (r *Registry) IsSaved(id ID) bool {
	if r == nil || r.store == nil {
		return true
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.unsaved[id]|r.unsaved[ID{Kind: id.Kind}] == 0
}

// Save stores all unsaved taints in the record of namespace, with one request unless another agent has changed that record.
func (r *Registry) Save(ctx context.Context, namespace string) error {
	if r == nil || r.store == nil {
		return nil
	}
	r.requestMu.Lock()
	defer r.requestMu.Unlock()
	r.mu.RLock()
	additions := maps.Clone(r.unsaved)
	r.mu.RUnlock()
	if len(additions) == 0 {
		return nil
	}
	err := r.loadRecords(ctx)
	if err == nil {
		isRetry := false
		err = retry.OnError(retry.DefaultRetry, isOutdatedRecord, func() error {
			defer func() { isRetry = true }()
			return r.writeRecord(ctx, namespace, additions, isRetry)
		})
	}
	if err != nil {
		// The cause is not wrapped, so that callers do not interpret it as a response about the managed object.
		return fmt.Errorf("recording in Secret %s/%s that the object contains a secret value: %s", namespace, SecretName, err.Error())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.unsaved, func(id ID, flags Flags) bool { return additions[id] == flags })
	return nil
}

func isOutdatedRecord(err error) bool {
	return apierror.IsStaleWrite(err) || apierrors.IsAlreadyExists(err) || apierror.GetMissingName(err) == SecretName
}

func (r *Registry) writeRecord(ctx context.Context, namespace string, additions map[ID]Flags, refetch bool) error {
	key := objects.Key{Namespace: namespace, Name: SecretName}
	current := r.findRecord(namespace)
	isMissing := current == nil
	// Create a record only after a read, because an agent that may not read it would lose it in a restart.
	if refetch || isMissing {
		secrets, err := r.store.FetchSecretsByName(ctx, key)
		if err == nil {
			err = r.ImportRecords(secrets)
		}
		if err != nil {
			return err
		}
		current, isMissing = r.findRecord(namespace), len(secrets) == 0
	}
	if current == nil {
		current = newRecord(namespace)
	}
	next := current.withObjects(additions, maxDigests)
	if isMissing {
		next.resourceVersion = ""
	}
	written, err := r.store.PutSecret(ctx, key, next.resourceVersion, metav1.OwnerReference{}, map[string][]byte{dataKey: next.encode()})
	if err != nil {
		return err
	}
	next.resourceVersion = written.ResourceVersion
	r.setRecord(next, false)
	return nil
}
