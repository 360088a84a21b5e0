package hubtemplates

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// InterceptReadErrors returns a reader that passes each non-nil error of reader to intercept, and returns
// the result in its place. Callers use it to distinguish a hub outage from an error in the template.
func InterceptReadErrors(reader objects.Reader, intercept func(error) error) objects.Reader {
	return interceptingReader{reader: reader, intercept: intercept}
}

type interceptingReader struct {
	reader    objects.Reader
	intercept func(error) error
}

func (r interceptingReader) interceptError[T any](result T, err error) (T, error) {
	if err != nil {
		return result, r.intercept(err)
	}
	return result, nil
}

func (r interceptingReader) Resolve(ctx context.Context, kind schema.GroupVersionKind) (objects.Resource, error) {
	return r.interceptError(r.reader.Resolve(ctx, kind))
}

func (r interceptingReader) Get(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	return r.interceptError(r.reader.Get(ctx, resource, key))
}

func (r interceptingReader) List(
	ctx context.Context, resource objects.Resource, namespace string, selector labels.Selector,
) ([]*objects.Object, error) {
	return r.interceptError(r.reader.List(ctx, resource, namespace, selector))
}
