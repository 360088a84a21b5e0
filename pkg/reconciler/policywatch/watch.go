// Package policywatch watches the policies of one kind in a list of namespaces, and the CRD that defines the kind.
package policywatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
)

// Watch is a controller's event source. It reads through the store instead of a typed cache, so that a status write
// causes no decoding, a malformed policy cannot break the watch, and the CRD can be created or deleted at any time.
type Watch struct {
	// Prepare, if set, is called with the initial list of policies before any of them is enqueued.
	Prepare func(ctx context.Context, policies []*objects.Object)

	store      *objects.Store
	resource   objects.Resource
	namespaces []string
	log        logr.Logger

	policyView, crdView objects.View
	crd                 atomic.Pointer[CRD]
	queue               atomic.Pointer[controller.Queue]
	resync              chan struct{}
	knownKeys           sync.Map
	// listErr and standbyListErr are the results of the latest lists. They are nil before the first.
	listErr, standbyListErr atomic.Pointer[error]
}

// New returns a watch that starts with its controller.
func New(store *objects.Store, resource objects.Resource, namespaces []string, log logr.Logger) *Watch {
	w := &Watch{store: store, resource: resource, namespaces: namespaces, log: log, resync: make(chan struct{}, 1)}
	w.crdView = store.View(func(objects.Change) { w.Resync() })
	w.policyView = store.View(func(change objects.Change) {
		if change.Key == (objects.Key{}) {
			w.Resync()
		} else {
			w.Enqueue(change.Key)
		}
	})
	w.crd.Store(&CRD{})
	return w
}

func (w *Watch) String() string { return w.resource.Plural }

// Start implements controller.Source.
func (w *Watch) Start(ctx context.Context, queue controller.Queue) error {
	go w.runResyncLoop(ctx, queue)
	return nil
}

// runResyncLoop calls Prepare, and then enqueues every policy at low priority: once initially, and again after each Resync.
func (w *Watch) runResyncLoop(ctx context.Context, queue controller.Queue) {
	policies := w.listPolicies(ctx)
	if w.Prepare != nil {
		w.Prepare(ctx, policies)
	}
	// Enqueue discards keys until here, so that no reconcile runs concurrently with Prepare. The list below recovers them.
	w.queue.Store(&queue)
	for {
		var keys []objects.Key
		for _, policy := range w.listPolicies(ctx) {
			keys = append(keys, policy.Key)
		}
		// knownKeys includes policies that were deleted while the watch was failing.
		for key := range w.knownKeys.Range {
			keys = append(keys, key.(objects.Key))
		}
		controller.AddLowPriority(queue, keys...)

		select {
		case <-w.resync:
		case <-ctx.Done():
			return
		}
	}
}

// listPolicies reads the CRD and lists each namespace concurrently. After a failed read, the store sends a change when reads recover.
func (w *Watch) listPolicies(ctx context.Context) []*objects.Object {
	lists := make([][]*objects.Object, len(w.namespaces))
	errs := make([]error, len(w.namespaces))
	var reads sync.WaitGroup
	reads.Go(func() { w.readCRD(ctx) })
	for i, namespace := range w.namespaces {
		reads.Go(func() {
			policies, err := w.policyView.List(ctx, w.resource, namespace, nil)
			if err != nil && ctx.Err() == nil {
				w.log.Info("Waiting until the policies can be listed", "namespace", namespace, "cause", err.Error())
			}
			lists[i], errs[i] = policies, err
		})
	}
	reads.Wait()
	w.listErr.Store(new(errors.Join(errs...)))
	return slices.Concat(lists...)
}

// Enqueue requests a reconcile of one policy. It does not block, and is safe for concurrent use.
func (w *Watch) Enqueue(key objects.Key) {
	if queue := w.queue.Load(); queue != nil {
		(*queue).Add(key)
	}
}

// Resync requests a reconcile of every policy, at low priority.
func (w *Watch) Resync() {
	select {
	case w.resync <- struct{}{}:
	default:
	}
}

// Get returns the policy named by key, or nil if the policy or its CRD does not exist.
func (w *Watch) Get(ctx context.Context, key objects.Key) (*objects.Object, error) {
	policy, err := w.policyView.Get(ctx, w.resource, key)
	switch {
	case policy != nil:
		if _, known := w.knownKeys.Load(key); !known {
			w.knownKeys.Store(key, nil)
		}
	case err == nil || apierror.IsNotServed(err):
		w.knownKeys.Delete(key)
		return nil, nil
	}
	return policy, err
}

// List returns the policies in namespace, which must be watched.
func (w *Watch) List(ctx context.Context, namespace string) ([]*objects.Object, error) {
	if !slices.Contains(w.namespaces, "") {
		return w.policyView.List(ctx, w.resource, namespace, nil)
	}
	policies, err := w.policyView.List(ctx, w.resource, "", nil)
	return slices.DeleteFunc(slices.Clone(policies), func(policy *objects.Object) bool { return policy.Namespace != namespace }), err
}

// NewGetter returns a function that reads the policy named by key. That function returns nil if the policy does not
// exist or its UID is not uid.
func (w *Watch) NewGetter(key objects.Key, uid types.UID) func(context.Context) (*objects.Object, error) {
	return func(ctx context.Context) (*objects.Object, error) {
		policy, err := w.policyView.Get(ctx, w.resource, key)
		if apierror.IsNotServed(err) || policy != nil && policy.UID != uid {
			return nil, nil
		}
		return policy, err
	}
}

// CRD describes the installed CustomResourceDefinition of the watched kind.
type CRD struct {
	// Object is nil if the CRD does not exist or reading it is forbidden.
	Object       *objects.Object
	statusFields map[string]gjson.Result
}

// CRD returns the installed definition. The pointer changes only when the definition does.
func (w *Watch) CRD() *CRD { return w.crd.Load() }

// CRDKey returns the key of the watched kind's CRD.
func (w *Watch) CRDKey() objects.Key {
	return objects.Key{Name: w.resource.Plural + "." + w.resource.Group}
}

func (w *Watch) readCRD(ctx context.Context) {
	object, err := w.crdView.Get(ctx, objects.CRDs, w.CRDKey())
	if err != nil || object == w.CRD().Object {
		return
	}
	crd := &CRD{Object: object}
	if object != nil {
		version := object.Field(`spec.versions.#(name=="` + w.resource.Version + `")`)
		crd.statusFields = version.Get("schema.openAPIV3Schema.properties.status.properties").Map()
	}
	w.crd.Store(crd)
}

// StoresStatus reports whether the CRD's schema has the top-level status field. A hub may install a CRD without this agent's fields.
func (c *CRD) StoresStatus(field string) bool {
	return len(c.statusFields) == 0 || c.statusFields[field].Exists()
}
