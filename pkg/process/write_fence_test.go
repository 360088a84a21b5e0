package process

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"
)

// stubLock calls onUpdate for each update, and always reads another replica as the holder.
type stubLock struct {
	resourcelock.Interface
	onUpdate func() error
}

func (*stubLock) Identity() string { return "self" }

func (l *stubLock) Update(context.Context, resourcelock.LeaderElectionRecord) error {
	return l.onUpdate()
}

func (*stubLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: "other"}, nil, nil
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestWriteFence(t *testing.T) {
	type step func(*writeFence, *clocktesting.FakeClock)

	updateLease := func(holder string, latency time.Duration, err error) step {
		return func(f *writeFence, clock *clocktesting.FakeClock) {
			f.Interface = &stubLock{onUpdate: func() error {
				clock.Step(latency)

				return err
			}}
			_ = f.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: holder})
		}
	}
	advanceClock := func(delay time.Duration) step {
		return func(_ *writeFence, clock *clocktesting.FakeClock) { clock.Step(delay) }
	}
	readOtherHolder := func(f *writeFence, _ *clocktesting.FakeClock) { _, _, _ = f.Get(t.Context()) }
	renew, advanceToBeforeExpiry := updateLease("self", 0, nil), advanceClock(writeWindow-time.Millisecond)

	for name, test := range map[string]struct {
		steps        []step
		connectDelay time.Duration
		expectWrite  bool
	}{
		"standby":                     {},
		"acquired from a replica":     {steps: []step{readOtherHolder, renew}, expectWrite: true},
		"renewed in time":             {steps: []step{renew, advanceToBeforeExpiry, renew, advanceToBeforeExpiry}, expectWrite: true},
		"paused":                      {steps: []step{renew, advanceClock(writeWindow)}},
		"renewed after the deadline":  {steps: []step{renew, advanceClock(writeWindow), renew}},
		"failed renewal":              {steps: []step{renew, advanceToBeforeExpiry, updateLease("self", time.Second, errors.New("conflict"))}},
		"late response to a renewal":  {steps: []step{updateLease("self", writeWindow, nil)}},
		"acquired by another replica": {steps: []step{renew, readOtherHolder, renew}},
		"released":                    {steps: []step{renew, updateLease("", 0, nil)}},
		"expired while connecting":    {steps: []step{renew}, connectDelay: writeWindow},
	} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakeClock(time.Now())
			fence := &writeFence{Interface: &stubLock{}, clock: clock}

			for _, runStep := range test.steps {
				runStep(fence, clock)
			}

			var sentMethods []string

			transport := fencedTransport{fence, roundTripFunc(func(request *http.Request) (*http.Response, error) {
				clock.Step(test.connectDelay)

				if _, err := io.ReadAll(request.Body); err != nil {
					return nil, err
				}

				sentMethods = append(sentMethods, request.Method)

				return &http.Response{Body: http.NoBody}, nil
			})}

			expected := []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodGet}
			for _, method := range expected {
				if response, err := transport.RoundTrip(httptest.NewRequest(method, "/", strings.NewReader("{}"))); err == nil {
					_ = response.Body.Close()
				}
			}

			if !test.expectWrite {
				expected = []string{http.MethodGet}
			}

			NewWithT(t).Expect(sentMethods).To(Equal(expected))
		})
	}
}
