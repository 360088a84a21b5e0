package process

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

// writeWindow is how long after the start of a successful renewal the leader may write. The rest of leaseDuration
// lets a request arrive before another replica can acquire the Lease.
const writeWindow = leaseDuration - retryPeriod

var errNotLeader = errors.New("the write was not sent, because this process does not hold the leader Lease")

// writeFence is a leader election lock that permits writes only while the Lease is known to be held. client-go's
// WriteGate is not sufficient: it closes when the election loop fails, which is up to 10 s after a paused process resumes.
//
// Expiry is permanent, because pending writes may be based on what another leader has changed since. Renewals then
// fail, so the process exits.
type writeFence struct {
	resourcelock.Interface
	clock clock.PassiveClock

	mu       sync.Mutex
	deadline time.Time // zero until the Lease is acquired
	expired  bool
}

// checkLease returns errNotLeader unless the Lease was acquired and has not expired.
func (f *writeFence) checkLease() error {
	if acquired, expired := f.getState(); !acquired || expired {
		return errNotLeader
	}

	return nil
}

func (f *writeFence) getState() (acquired, expired bool) {
	f.mu.Lock()
	defer f.mu.Unlock()

	if f.deadline.IsZero() {
		return false, false
	}

	// Round(0) selects the wall clock. The monotonic clock stops while the machine is suspended.
	now := f.clock.Now()
	f.expired = f.expired || !now.Before(f.deadline) || !now.Round(0).Before(f.deadline)

	return true, f.expired
}

// expireIfAcquired has no effect on a standby replica.
func (f *writeFence) expireIfAcquired() {
	f.mu.Lock()
	defer f.mu.Unlock()

	f.expired = !f.deadline.IsZero()
}

// Get implements resourcelock.Interface.
func (f *writeFence) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := f.Interface.Get(ctx)
	if err == nil && record.HolderIdentity != f.Identity() {
		f.expireIfAcquired()
	}

	return record, raw, err
}

// Create implements resourcelock.Interface.
func (f *writeFence) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.renewLease(func() error { return f.Interface.Create(ctx, record) })
}

// Update implements resourcelock.Interface. A record without this process's identity releases the Lease.
func (f *writeFence) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity != f.Identity() {
		f.expireIfAcquired()

		return f.Interface.Update(ctx, record)
	}

	return f.renewLease(func() error { return f.Interface.Update(ctx, record) })
}

func (f *writeFence) renewLease(sendRequest func() error) error {
	start := f.clock.Now()

	if _, expired := f.getState(); expired {
		return errors.New("the leader Lease was not renewed in time, or another replica has acquired it")
	}

	if err := sendRequest(); err != nil {
		return err
	}

	f.mu.Lock()
	defer f.mu.Unlock()

	f.deadline = start.Add(writeWindow)

	return nil
}

// fencedTransport is below client-go's rate limiter and retries, so it checks each attempt when it is sent.
type fencedTransport struct {
	fence *writeFence
	next  http.RoundTripper
}

func (t fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}

	if err := t.fence.checkLease(); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A RoundTripper must close the body.
		}

		return nil, err
	}

	if request.Body == nil || request.Body == http.NoBody {
		return t.next.RoundTrip(request)
	}

	fenced := *request
	fenced.Body = fencedBody{request.Body, t.fence}

	if request.GetBody != nil {
		fenced.GetBody = func() (io.ReadCloser, error) {
			body, err := request.GetBody()

			return fencedBody{body, t.fence}, err
		}
	}

	return t.next.RoundTrip(&fenced)
}

// WrappedRoundTripper returns the underlying transport, for client-go.
func (t fencedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// fencedBody repeats the check after the request has waited for a connection. A server ignores an incomplete request.
type fencedBody struct {
	io.ReadCloser
	fence *writeFence
}

func (b fencedBody) Read(buffer []byte) (int, error) {
	if err := b.fence.checkLease(); err != nil {
		return 0, err
	}

	return b.ReadCloser.Read(buffer)
}
