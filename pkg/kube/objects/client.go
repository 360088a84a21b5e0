package objects

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

// requestTimeout exceeds the 30 seconds that an admission webhook may take.
const requestTimeout = 40 * time.Second

// WithoutLogging returns a context that disables client-go's logging. At high verbosity
// client-go logs bodies and warning headers, and both can contain secrets.
func WithoutLogging(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }

// client sends and receives raw JSON: decoding into maps would dominate the Store's CPU time.
type client struct{ rest *rest.RESTClient }

func newClient(config *rest.Config) (client, error) {
	config = dynamic.ConfigFor(config)
	config.GroupVersion = nil
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.WarningHandler, config.WarningHandlerWithContext = nil, rest.NoWarnings{}
	config.Timeout = 0 // A client timeout would also end watches.
	if config.QPS == 0 {
		config.QPS = -1
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return retryAfterTransport{next} })
	restClient, err := rest.UnversionedRESTClientFor(config)
	return client{restClient}, err
}

// isAddressable reports whether all parts are valid URL path segments, as every object name is.
func isAddressable(parts ...string) bool {
	for _, part := range parts {
		if len(rest.IsValidPathSegmentName(part)) > 0 {
			return false
		}
	}
	return true
}

// validateKey returns a BadRequest error unless key identifies exactly one object.
func (r Resource) validateKey(key Key) error {
	if key.Name == "" {
		return apierrors.NewBadRequest(fmt.Sprintf("the %s has no name", r.Kind))
	}
	if !r.isSingleObject(key) {
		return apierrors.NewBadRequest(fmt.Sprintf("the %s %q has no namespace", r.Kind, key.Name))
	}
	return nil
}

func buildVersionPath(version schema.GroupVersion) []string {
	if version.Group == "" {
		return []string{"api", version.Version}
	}
	return []string{"apis", version.Group, version.Version}
}

// setRequestPath sets the path of request to an object, or to a collection if key has no name.
func setRequestPath(request *rest.Request, resource Resource, key Key, subresource string) *rest.Request {
	path := buildVersionPath(resource.GroupVersion())
	if key.Namespace != "" {
		path = append(path, "namespaces", key.Namespace)
	}
	return request.AbsPath(append(path, resource.Plural, key.Name, subresource)...)
}

// newCollectionRequest returns a list or watch request for scope s.
func (c client) newCollectionRequest(resource Resource, s scope) *rest.Request {
	request := setRequestPath(c.rest.Get(), resource, Key{Namespace: s.Namespace}, "")
	if s.Name != "" {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", s.Name).String())
	}
	return request
}

// sendRequest returns the response body. timeout excludes the time spent in the rate limiter.
func sendRequest(ctx context.Context, request *rest.Request, timeout time.Duration) ([]byte, error) {
	result := request.Timeout(timeout).Do(WithoutLogging(ctx))
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// get returns nil for an absent object. The NotFound error may name the object's parent, such as the ImageStream of an
// ImageStreamTag. One without a name refers to the resource path, and does not prove absence.
func (c client) get(ctx context.Context, resource Resource, key Key) (*Object, error) {
	body, err := sendRequest(ctx, setRequestPath(c.rest.Get(), resource, key, ""), requestTimeout)
	if apierror.GetMissingName(err) != "" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	o, err := Parse(resource.GroupVersionKind, body)
	if err != nil || o.Name == "" {
		return nil, fmt.Errorf("the server's response for %s %s is not an object", resource.Kind, key)
	}
	o.Key = key // Some aggregated APIs return an object with a different or empty namespace.
	return o, nil
}
