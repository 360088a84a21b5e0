package objects

import (
	"context"
	"errors"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

var (
	errNoInitialState = errors.New("the server does not stream a watch's initial state")
	errNoReplay       = errors.New("the server cannot start a watch at a resourceVersion")
)

// watch runs a reflector until it would have to list again. Each call creates a new
// reflector, which has no resourceVersion and therefore starts from the server's current state.
func (inf *informer) watch() error {
	if inf.lacksReplay.Load() {
		return inf.watchWithoutReplay()
	}
	ctx, cancel := context.WithCancel(inf.ctx)
	defer cancel()
	source := &listWatch{informer: inf, stop: cancel}
	reflector := cache.NewReflectorWithOptions(
		&cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}, &reflectorItem{}, reflectorStore{source},
		cache.ReflectorOptions{Name: inf.resource.Plural, Backoff: newReflectorBackoff()})
	err := reflector.ListAndWatchWithContext(ctx)
	if ctx.Err() != nil {
		return nil
	}
	if statusErr, found := errors.AsType[*apierrors.StatusError](err); found {
		return statusErr // without the reflector's error prefix
	}
	return err
}

// newReflectorBackoff converts retryBackoff to the type that a reflector requires.
func newReflectorBackoff() *wait.Backoff {
	return &wait.Backoff{Duration: retryBackoff.Initial, Cap: retryBackoff.Max, Factor: 2, Jitter: 0.25, Steps: math.MaxInt}
}

// listWatch sends a reflector's requests.
type listWatch struct {
	*informer
	// permanentErr is a watch error after which the reflector's fallback list must not be sent.
	permanentErr error
	// listedWatchCache is true if the list came from the server's watch cache, and may be stale.
	listedWatchCache bool
	stop             context.CancelFunc
}

// list ignores the reflector's options, which would allow a stale list for every view.
func (l *listWatch) list(context.Context, metav1.ListOptions) (runtime.Object, error) {
	if l.permanentErr != nil {
		return nil, l.permanentErr
	}
	if l.lacksReplay.Load() {
		l.stop()
		return nil, errNoReplay
	}
	allObjects, version, cached, err := l.informer.list(true)
	if err != nil {
		return nil, err
	}
	if version == "" {
		l.lacksReplay.Store(true)
		l.stop()
		return nil, errNoReplay
	}
	l.listedWatchCache = cached
	list := &internalversion.List{ResourceVersion: version}
	for _, o := range allObjects {
		list.Items = append(list.Items, &reflectorItem{Object: o})
	}
	return list, nil
}

func (l *listWatch) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	sendsInitialState, isListOnly := options.SendInitialEvents != nil, false
	if sendsInitialState {
		l.withLockIfOpen(func() {
			isListOnly = l.store.listOnlyGroups.Has(l.resource.Group)
			l.markListStart()
		})
	}
	if isListOnly {
		return nil, errNoInitialState
	}
	stream, err := l.openWatch(ctx, options)
	if err != nil {
		l.handleWatchError(err, sendsInitialState)
		return nil, err
	}
	l.withLockIfOpen(func() {
		l.clearRejection()
		if !sendsInitialState && l.err != nil {
			l.clearError()
		}
	})
	return stream, nil
}

// openWatch sends one watch request. options.TimeoutSeconds is required.
func (inf *informer) openWatch(ctx context.Context, options metav1.ListOptions) (*watchStream, error) {
	inf.waitForRetryAfter(ctx)
	// Retries inside client-go would hide a failure from the informer.
	request := inf.store.client.newCollectionRequest(inf.resource, inf.scope).MaxRetries(0).Param("watch", "true").
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(*options.TimeoutSeconds)*time.Second+requestTimeout)
	s := &watchStream{
		informer: inf, inInitialState: options.SendInitialEvents != nil, events: make(chan watch.Event), stopped: make(chan struct{}),
		cancel: cancel,
	}
	s.stallTimer = inf.store.clock.AfterFunc(requestTimeout, func() {
		s.stalled.Store(true)
		cancel()
	})
	body, err := request.Stream(ctx)
	s.stallTimer.Stop()
	if err != nil {
		cancel()
		return nil, err
	}
	go s.run(body)
	return s, nil
}

func (l *listWatch) handleWatchError(err error, sendsInitialState bool) {
	switch {
	case apierrors.IsTooManyRequests(err) || utilnet.IsConnectionRefused(err) || l.getRetryDelay() > 0:
		l.withLockIfOpen(func() { l.recordError(err) }) // The reflector may retry these and never return them.
	case apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsNotFound(err):
		l.permanentErr = err
	case sendsInitialState && apierrors.IsInvalid(err):
		l.disableWatchList()
	}
}

// disableWatchList makes later informers of the API group skip the streaming request, which would fail.
func (inf *informer) disableWatchList() {
	inf.withLockIfOpen(func() { inf.store.listOnlyGroups.Insert(inf.resource.Group) })
}

// reflectorItem adapts an Object to runtime.Object.
type reflectorItem struct {
	*Object
	endsInitialState bool
}

func (*reflectorItem) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (i *reflectorItem) DeepCopyObject() runtime.Object { return new(*i) }

func (i *reflectorItem) GetObjectMeta() metav1.Object {
	meta := &metav1.ObjectMeta{Namespace: i.Namespace, Name: i.Name, ResourceVersion: i.ResourceVersion}
	if i.endsInitialState {
		meta.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	}
	return meta
}

// reflectorStore applies the reflector's updates to the informer.
type reflectorStore struct{ source *listWatch }

func (s reflectorStore) Add(item any) error    { return s.applyEvent(item, false) }
func (s reflectorStore) Update(item any) error { return s.applyEvent(item, false) }
func (s reflectorStore) Delete(item any) error { return s.applyEvent(item, true) }
func (s reflectorStore) Resync() error         { return nil }

func (s reflectorStore) applyEvent(item any, deleted bool) error {
	s.source.withLockIfOpen(func() { s.source.applyEvent(item.(*reflectorItem).Object, deleted) })
	return nil
}

func (s reflectorStore) Replace(items []any, version string) error {
	allObjects := make([]*Object, len(items))
	for i, item := range items {
		allObjects[i] = item.(*reflectorItem).Object
	}
	s.source.withLockIfOpen(func() {
		s.source.replaceTable(allObjects, version)
		if s.source.listedWatchCache {
			s.source.fromWatchCache, s.source.relist = true, s.source.stop
		}
	})
	return nil
}
