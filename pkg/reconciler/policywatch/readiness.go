package policywatch

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	// standbyListInterval limits the requests that unauthenticated callers of the probe can cause.
	standbyListInterval = time.Second
	standbyListTimeout  = 4 * time.Second
)

var errNotListed = errors.New("the policies have not been listed yet")

// AddReadinessCheck makes mgr's /readyz fail while the policies cannot be listed. The leader reports the state of its
// watch, without a request. A standby replica has no watch, so it lists one policy in each namespace.
func (w *Watch) AddReadinessCheck(mgr manager.Manager) error {
	standbyLimiter := rate.Sometimes{Interval: standbyListInterval}
	return mgr.AddReadyzCheck(w.resource.Plural, func(*http.Request) error {
		select {
		case <-mgr.Elected():
			if w.listErr.Load() == nil {
				// A replica that was ready as a standby stays ready while its watch starts.
				return loadError(&w.standbyListErr)
			}
			return loadError(&w.listErr)
		default:
			standbyLimiter.Do(func() { w.standbyListErr.Store(new(w.checkList())) })
			return loadError(&w.standbyListErr)
		}
	})
}

func (w *Watch) checkList() error {
	ctx, cancel := context.WithTimeout(context.Background(), standbyListTimeout)
	defer cancel()
	for _, namespace := range w.namespaces {
		if err := w.store.CheckList(ctx, w.resource, namespace); err != nil {
			return err
		}
	}
	return nil
}

// loadError returns errNotListed until a result is stored.
func loadError(result *atomic.Pointer[error]) error {
	if err := result.Load(); err != nil {
		return *err
	}
	return errNotListed
}
