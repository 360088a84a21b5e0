package admission

import (
	"cmp"
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/tools/cache"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// decodeCache avoids decoding the same namespace or param for each evaluated object.
type decodeCache[T any] struct{ entries sync.Map }

func (d *decodeCache[T]) getOrDecode(object *objects.Object, decode func() (T, error)) (T, error) {
	if value, params := d.entries.Load(object); params {
		return value.(T), nil
	}
	value, err := decode()
	if err == nil {
		d.entries.Store(object, value)
	}
	return value, err
}

// GetNamespace returns the named Namespace with its name label, or nil if it does not exist.
func (e *Evaluator) GetNamespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	object, err := e.Reader.Get(ctx, objects.Namespaces, objects.Key{Name: name})
	if object == nil {
		return nil, err
	}
	return e.namespaces.getOrDecode(object, func() (*corev1.Namespace, error) {
		namespace := new(corev1.Namespace)
		err := object.Decode(namespace)
		return setNamespaceName(namespace, name), err
	})
}

func setNamespaceName(namespace *corev1.Namespace, name string) *corev1.Namespace {
	namespace.Name = name
	namespace.Labels = objects.WithNamespaceNameLabel(namespace.Labels, name)
	return namespace
}

// inputReader serves the dispatcher's reads for one object. The dispatcher applies the failurePolicy to a read error,
// so the first error is also recorded in err.
type inputReader struct {
	*Evaluator
	ctx              context.Context
	needsNamespace   bool
	namespaceAssumed bool
	err              error
}

func (in *inputReader) recordError(err error) error {
	in.err = cmp.Or(in.err, err)
	return err
}

func (in *inputReader) Authorize(ctx context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	decision, reason, err := in.Authorizer.Authorize(ctx, attributes)
	return decision, reason, in.recordError(err)
}

type namespaceLister struct{ *inputReader }

func (l namespaceLister) Get(name string) (*corev1.Namespace, error) {
	if l.needsNamespace {
		if namespace, err := l.GetNamespace(l.ctx, name); namespace != nil || err != nil {
			return namespace, l.recordError(err)
		}
		l.namespaceAssumed = true
	}
	return setNamespaceName(new(corev1.Namespace), name), nil
}

func (namespaceLister) List(labels.Selector) ([]*corev1.Namespace, error) {
	return nil, errors.ErrUnsupported
}

// paramLister implements the informer interface through which the dispatcher reads params.
type paramLister struct {
	*inputReader
	resource  objects.Resource
	namespace string
}

type syncedInformer struct{ cache.SharedIndexInformer }

func (syncedInformer) HasSynced() bool { return true }

func (l paramLister) Informer() cache.SharedIndexInformer { return syncedInformer{} }
func (l paramLister) Lister() cache.GenericLister         { return l }

func (l paramLister) ByNamespace(namespace string) cache.GenericNamespaceLister {
	l.namespace = namespace
	return l
}

func (l paramLister) Get(name string) (runtime.Object, error) {
	object, err := l.Reader.Get(l.ctx, l.resource, objects.Key{Namespace: l.namespace, Name: name})
	if object == nil {
		_ = l.recordError(err)
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: l.resource.Group, Resource: l.resource.Plural}, name)
	}
	return l.decodeParam(object), nil
}

func (l paramLister) List(selector labels.Selector) (params []runtime.Object, _ error) {
	items, err := l.Reader.List(l.ctx, l.resource, l.namespace, selector)
	_ = l.recordError(err)
	for _, object := range items {
		params = append(params, l.decodeParam(object))
	}
	return params, nil
}

func (l paramLister) decodeParam(object *objects.Object) runtime.Object {
	param, _ := l.params.getOrDecode(object, func() (runtime.Object, error) {
		return &unstructured.Unstructured{Object: object.Content()}, nil
	})
	return param
}
