package testenv

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Fault handles a request instead of the API server. It may forward the request to server.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// RespondWithStatus responds with a metav1.Status that has the HTTP status code. 410 has the reason Expired.
func RespondWithStatus(code int) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		status := apierrors.NewGenericServerResponse(code, r.Method, schema.GroupResource{}, "", "rejected by the proxy", 0, false).
			Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		if code == http.StatusGone {
			status.Reason = metav1.StatusReasonExpired
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(status) // The client may have disconnected.
	}
}

// DelayRequest forwards a request after delay.
func DelayRequest(delay time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		select {
		case <-time.After(delay):
			server.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// BlockRequest forwards a request after release is closed.
func BlockRequest(release <-chan struct{}) Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		select {
		case <-release:
			server.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// DropResponse forwards a request, calls beforeAbort, and aborts the stream without sending the response.
func DropResponse(beforeAbort func()) Fault {
	return func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), r)
		beforeAbort()
		panic(http.ErrAbortHandler)
	}
}
