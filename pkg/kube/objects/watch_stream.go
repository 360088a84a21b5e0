package objects

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
)

// stallTimeout is the maximum time between events while a watch streams its initial state.
const stallTimeout = 10 * time.Second

// watchStream decodes the lines of a watch response into events that carry an Object.
type watchStream struct {
	informer       *informer
	inInitialState bool // the bookmark that ends the initial state has not arrived
	events         chan watch.Event
	stopped        chan struct{}
	cancel         context.CancelFunc
	stallTimer     clock.Timer
	stalled        atomic.Bool // stallTimer has expired
	stopOnce       sync.Once
}

func (s *watchStream) ResultChan() <-chan watch.Event { return s.events }

func (s *watchStream) Stop() {
	s.stopOnce.Do(func() {
		s.cancel()
		close(s.stopped)
	})
}

func (s *watchStream) run(body io.ReadCloser) {
	defer close(s.events)
	defer func() { _ = body.Close() }()
	err := s.forwardEvents(bufio.NewReader(body))
	if s.inInitialState {
		if err != nil && apierrors.IsInternalError(err) {
			s.informer.disableWatchList() // The server returns this if its etcd is too old to stream.
		}
		if s.stalled.Load() && isExtensionGroup(s.informer.resource.Group) {
			s.informer.lacksReplay.Store(true)
		}
		// This error makes the reflector fall back to a list. After any other it would retry without a delay.
		err = apierrors.NewInternalError(errNoInitialState)
	}
	if err != nil {
		s.sendEvent(watch.Event{Type: watch.Error, Object: &err.ErrStatus})
	}
}

// forwardEvents returns nil when the connection closes, after which the watch can resume.
func (s *watchStream) forwardEvents(lines *bufio.Reader) *apierrors.StatusError {
	timeout := stallTimeout
	if isExtensionGroup(s.informer.resource.Group) {
		timeout = extensionStallTimeout
	}
	for {
		if s.inInitialState {
			s.stallTimer.Reset(timeout)
		}
		line, err := lines.ReadBytes('\n')
		s.stallTimer.Stop()
		if err != nil {
			return nil
		}
		event, statusErr := s.decodeEvent(line)
		if statusErr != nil || !s.sendEvent(event) {
			return statusErr
		}
	}
}

func (s *watchStream) decodeEvent(line []byte) (watch.Event, *apierrors.StatusError) {
	eventType, object := parseWatchEvent(s.informer.resource.GroupVersionKind, line)
	if object == nil {
		return watch.Event{}, apierrors.NewInternalError(errors.New("the watch response contains an invalid event"))
	}
	if eventType == watch.Error {
		statusErr := &apierrors.StatusError{}
		if err := object.Decode(&statusErr.ErrStatus); err != nil {
			statusErr = apierrors.NewInternalError(err)
		}
		retrySeconds, _ := apierrors.SuggestsClientDelay(statusErr)
		s.informer.setRetryAfter(time.Duration(retrySeconds) * time.Second)
		if apierrors.IsTooManyRequests(statusErr) || retrySeconds > 0 {
			s.informer.withLockIfOpen(func() { s.informer.recordError(statusErr) })
		}
		return watch.Event{}, statusErr
	}
	item := &reflectorItem{Object: object}
	if eventType == watch.Bookmark {
		item.endsInitialState = item.Annotation(metav1.InitialEventsAnnotationKey) == "true"
		s.inInitialState = s.inInitialState && !item.endsInitialState
	} else if s.inInitialState {
		// The reflector buffers the whole initial state, so drop unused content now.
		s.informer.withLockIfOpen(func() { item.Object = s.informer.stubIfUnused(item.Object) })
	}
	return watch.Event{Type: eventType, Object: item}, nil
}

func (s *watchStream) sendEvent(event watch.Event) bool {
	select {
	case s.events <- event:
		return true
	case <-s.stopped:
		return false
	}
}
