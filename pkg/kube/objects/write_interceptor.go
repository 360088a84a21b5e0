package objects

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// WriteInterceptor must call send exactly once. send returns when the write, or its dry run, has a response or has failed.
type WriteInterceptor func(ctx context.Context, kind schema.GroupKind, send func())

type writeInterceptorKey struct{}

// WithWriteInterceptor returns a context whose writes pass through interceptor.
func WithWriteInterceptor(ctx context.Context, interceptor WriteInterceptor) context.Context {
	return context.WithValue(ctx, writeInterceptorKey{}, interceptor)
}

func interceptWrite(ctx context.Context, kind schema.GroupKind, send func()) {
	if interceptor, found := ctx.Value(writeInterceptorKey{}).(WriteInterceptor); found {
		interceptor(ctx, kind, send)
		return
	}
	send()
}
