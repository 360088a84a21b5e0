package objects

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Event is an Event of either API group, with its TypeMeta set.
type Event interface {
	runtime.Object
	metav1.Object
}

// PostEvent creates an Event directly. client-go's recorders would merge, reword and drop them.
func (s *Store) PostEvent(ctx context.Context, event Event) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	resource := Resource{GroupVersionKind: event.GetObjectKind().GroupVersionKind(), Plural: "events"}
	request := s.client.rest.Post().SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	_, err = sendRequest(ctx, setRequestPath(request, resource, Key{Namespace: event.GetNamespace()}, ""), requestTimeout)
	return err
}
