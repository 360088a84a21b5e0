package prevent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/backoff"
)

// The labels and annotations of installed objects.
const (
	managedByLabel       = "app.kubernetes.io/managed-by"
	installationLabel    = "policy.open-cluster-management.io/agent-installation"
	policyUIDLabel       = "policy.open-cluster-management.io/policy-uid"
	policyAnnotation     = "policy.open-cluster-management.io/configuration-policy"
	generationAnnotation = "policy.open-cluster-management.io/policy-generation"
	translatorAnnotation = "policy.open-cluster-management.io/translator-version"
)

// BuildName returns the name of the admission policy, and of the binding, for the object template at index template.
func BuildName(policy objects.Key, template int) string {
	return "policy-agent-" + computeDigest(fmt.Sprintf("%s/%d", policy, template))
}

func computeDigest(text string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(text))) }

var retryBackoff = backoff.Exponential{Initial: 500 * time.Millisecond, Max: 15 * time.Second}

// Installer owns the admission policies of one installation of the agent. It must not be copied.
type Installer struct {
	// Store is the cluster that holds the objects.
	Store *objects.Store
	// Installation distinguishes this agent from others on the cluster. It is stable across restarts.
	Installation string
	// Namespaces holds the agent's namespace, if it has one.
	Namespaces []string
	// Hosted means that the policies, and their CRD, are on another cluster.
	Hosted bool
	// IsRequired reports whether a ConfigurationPolicy exists and requests prevention.
	IsRequired func(ctx context.Context, policy objects.Key, uid types.UID) (bool, error)
	Log        logr.Logger
	// Clock defaults to the real clock.
	Clock clock.Clock

	userName   atomic.Pointer[string]
	gcRequests chan struct{}
	// isInUse is true once a policy has requested prevention.
	isInUse atomic.Bool
	once    sync.Once
}

func (i *Installer) getClock() clock.Clock { return cmp.Or[clock.Clock](i.Clock, clock.RealClock{}) }

func (i *Installer) computeID() string { return computeDigest(i.Installation) }

func (i *Installer) buildSelector() labels.Selector {
	return labels.Set{installationLabel: i.computeID()}.AsSelector()
}

// getUserName returns the agent's user name, from a SelfSubjectReview that is cached once it succeeds.
func (i *Installer) getUserName(ctx context.Context) (string, error) {
	if name := i.userName.Load(); name != nil {
		return *name, nil
	}
	response, err := i.Store.REST().Post().AbsPath("/apis/authentication.k8s.io/v1/selfsubjectreviews").
		SetHeader("Content-Type", "application/json").
		Body([]byte(`{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}`)).DoRaw(objects.WithoutLogging(ctx))
	if err != nil {
		return "", err
	}
	name := gjson.GetBytes(response, "status.userInfo.username").Str
	if name == "" {
		return "", errors.New("the SelfSubjectReview names no user")
	}
	i.userName.Store(&name)
	return name, nil
}

func (i *Installer) getGCRequests() chan struct{} {
	i.once.Do(func() { i.gcRequests = make(chan struct{}, 1) })
	return i.gcRequests
}

// RequestGarbageCollection makes Start check IsRequired again. It does not block, and does nothing on a nil Installer.
func (i *Installer) RequestGarbageCollection() {
	if i == nil {
		return
	}
	select {
	case i.getGCRequests() <- struct{}{}:
	default:
	}
}

// Start deletes the objects for which IsRequired is false, immediately and after each change, until ctx is canceled.
func (i *Installer) Start(ctx context.Context) error {
	view := i.Store.View(func(objects.Change) { i.RequestGarbageCollection() })
	defer view.Close()
	for ctx.Err() == nil {
		i.retryUntilSuccess(ctx, func() error {
			return i.deleteUnrequired(ctx, view)
		})
		select {
		case <-i.getGCRequests():
		case <-ctx.Done():
		}
	}
	return nil
}

// StartOnDemand is Start for a cluster on which no policy may ever request prevention. Until one does, it lists once and starts no watch.
func (i *Installer) StartOnDemand(ctx context.Context) error {
	i.retryUntilSuccess(ctx, func() error { return i.deleteUnrequired(ctx, uncachedLister{store: i.Store, ignoreForbidden: true}) })
	for !i.isInUse.Load() {
		select {
		case <-i.getGCRequests():
		case <-ctx.Done():
			return nil
		}
	}
	return i.Start(ctx)
}

// deleteUnrequired deletes the installed objects for which IsRequired is false.
func (i *Installer) deleteUnrequired(ctx context.Context, source lister) error {
	return i.deleteObjects(ctx, source, i.buildSelector(), func(o *objects.Object) (bool, error) {
		namespace, name, _ := strings.Cut(o.Annotation(policyAnnotation), "/")
		isRequired, err := i.IsRequired(ctx, objects.Key{Namespace: namespace, Name: name}, types.UID(o.Labels()[policyUIDLabel]))
		if isRequired {
			i.isInUse.Store(true)
		}
		return isRequired, err
	})
}

// RemoveAll deletes every installed object, for an agent with prevention disabled. It lists once and starts no watch.
func (i *Installer) RemoveAll(ctx context.Context) error {
	i.retryUntilSuccess(ctx, func() error {
		return i.deleteObjects(ctx, uncachedLister{store: i.Store, ignoreForbidden: true}, i.buildSelector(), keepNone)
	})
	return nil
}

// Remove deletes the objects installed for one policy. It bypasses the cache, so none remains if it returns nil.
func (i *Installer) Remove(ctx context.Context, policy types.UID) error {
	selector := labels.Set{installationLabel: i.computeID(), policyUIDLabel: string(policy)}.AsSelector()
	return i.deleteObjects(ctx, uncachedLister{store: i.Store}, selector, keepNone)
}

func keepNone(*objects.Object) (bool, error) { return false, nil }

func (i *Installer) retryUntilSuccess(ctx context.Context, operation func() error) {
	for failureCount := 1; ; failureCount++ {
		err := operation()
		if err == nil || ctx.Err() != nil {
			return
		}
		i.Log.Error(err, "Could not remove obsolete admission policies; retrying")
		select {
		case <-i.getClock().After(retryBackoff.Delay(failureCount)):
		case <-ctx.Done():
		}
	}
}

type lister interface {
	List(ctx context.Context, resource objects.Resource, namespace string, selector labels.Selector) ([]*objects.Object, error)
}

// deleteObjects deletes the objects that match selector and for which keep returns false, bindings first.
func (i *Installer) deleteObjects(ctx context.Context, source lister, selector labels.Selector,
	keep func(*objects.Object) (bool, error),
) error {
	var errs []error
	for _, resource := range []objects.Resource{admission.Bindings, admission.Policies} {
		installed, err := source.List(ctx, resource, "", selector)
		errs = append(errs, err)
		for _, o := range installed {
			kept, err := keep(o)
			if !kept && err == nil && !o.Deleting {
				// The resourceVersion precondition prevents deleting an object that was just updated for another policy.
				preconditions := metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion}
				_, err = i.Store.Delete(ctx, resource, o.Key, preconditions, objects.WriteOptions{})
			}
			if !apierrors.IsNotFound(err) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

// uncachedLister lists from the API server. It returns no objects if the server is too old to serve the resource.
type uncachedLister struct {
	store *objects.Store
	// ignoreForbidden also returns no objects if the agent may not list the resource.
	ignoreForbidden bool
}

func (l uncachedLister) List(ctx context.Context, resource objects.Resource, _ string,
	selector labels.Selector,
) ([]*objects.Object, error) {
	response, err := l.store.REST().Get().AbsPath("/apis", resource.Group, resource.Version, resource.Plural).
		Param("labelSelector", selector.String()).DoRaw(objects.WithoutLogging(ctx))
	if l.ignoreForbidden && apierrors.IsForbidden(err) || apierror.IsNotServed(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var list struct{ Items []json.RawMessage }
	if err := json.Unmarshal(response, &list); err != nil {
		return nil, err
	}
	installed := make([]*objects.Object, len(list.Items))
	for n, item := range list.Items {
		installed[n], err = objects.Parse(resource.GroupVersionKind, item)
		if err != nil {
			return nil, err
		}
	}
	return installed, nil
}
