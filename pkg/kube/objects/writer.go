package objects

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Writer executes the writes of policy enforcement. Store sends them to the API server, and dryrun records them in an overlay.
type Writer interface {
	// Write returns the stored object. After VerbDelete that is nil, unless a finalizer or grace period keeps the object.
	Write(ctx context.Context, request WriteRequest) (*Object, error)
}

// Verb is the API verb of a WriteRequest.
type Verb string

// The verbs.
const (
	VerbCreate Verb = "create"
	VerbUpdate Verb = "update"
	VerbPatch  Verb = "patch"
	VerbDelete Verb = "delete"
)

// WriteRequest describes one write to one object.
type WriteRequest struct {
	Verb     Verb
	Resource Resource
	Key      Key
	// Content is the body of VerbCreate and VerbUpdate.
	Content map[string]any
	// MergePatch is the body of VerbPatch.
	MergePatch []byte
	// Preconditions apply to VerbDelete, and must include the UID.
	Preconditions metav1.Preconditions
	Options       WriteOptions

	// The remaining fields are not sent to the server.

	// Live is the object that the write was planned for. It is nil if the object does not exist or was not read.
	Live *Object
	// Expected is the object that VerbUpdate or VerbPatch is expected to store.
	Expected *Object
}

// Write implements Writer.
func (s *Store) Write(ctx context.Context, request WriteRequest) (*Object, error) {
	switch request.Verb {
	case VerbCreate:
		return s.Create(ctx, request.Resource, request.Key.Namespace, request.Content, request.Options)
	case VerbUpdate:
		return s.Update(ctx, request.Resource, request.Key, request.Content, request.Options)
	case VerbPatch:
		return s.Patch(ctx, request.Resource, request.Key, request.MergePatch, request.Options)
	case VerbDelete:
		return s.Delete(ctx, request.Resource, request.Key, request.Preconditions, request.Options)
	}
	return nil, fmt.Errorf("unsupported verb %q for %s %s", request.Verb, request.Resource.Kind, request.Key)
}
