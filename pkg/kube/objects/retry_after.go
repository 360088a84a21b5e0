package objects

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// maxRetryAfter keeps an invalid header from stopping a watch indefinitely. The API server requests at most 32 s.
const maxRetryAfter = 2 * time.Minute

// informerContextKey is the context key of the informer that sends a request.
type informerContextKey struct{}

// retryAfterTransport passes a response's Retry-After header to the informer that sent the request.
// client-go omits the header from its error if the response body is a Status.
type retryAfterTransport struct{ next http.RoundTripper }

func (t retryAfterTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil && response.StatusCode >= http.StatusTooManyRequests {
		if inf, found := request.Context().Value(informerContextKey{}).(*informer); found {
			inf.setRetryAfter(parseRetryAfter(response.Header.Get("Retry-After"), inf.store.clock.Now()))
		}
	}
	return response, err
}

// WrappedRoundTripper returns the underlying transport, for client-go.
func (t retryAfterTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// parseRetryAfter returns the delay in header, which holds seconds or an HTTP date. It is 0 for any other value.
func parseRetryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(date.Sub(now), 0)
	}
	return 0
}

// setRetryAfter postpones the informer's next request by delay.
func (inf *informer) setRetryAfter(delay time.Duration) {
	if delay > 0 {
		inf.retryAt.Store(new(inf.store.clock.Now().Add(min(delay, maxRetryAfter))))
	}
}

// getRetryDelay returns the remainder of the delay that the server last requested.
func (inf *informer) getRetryDelay() time.Duration {
	if retryAt := inf.retryAt.Load(); retryAt != nil {
		return max(retryAt.Sub(inf.store.clock.Now()), 0)
	}
	return 0
}

// waitForRetryAfter returns when the informer may send a request, or ctx is canceled.
func (inf *informer) waitForRetryAfter(ctx context.Context) {
	if delay := inf.getRetryDelay(); delay > 0 {
		select {
		case <-inf.store.clock.After(delay):
		case <-ctx.Done():
		}
	}
}
