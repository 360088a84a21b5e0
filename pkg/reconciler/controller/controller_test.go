package controller

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// fakeManager records the runnable that Register adds.
type fakeManager struct {
	manager.Manager
	runnable manager.Runnable
}

func (*fakeManager) GetLogger() logr.Logger { return logr.Discard() }

func (*fakeManager) GetControllerOptions() config.Controller {
	return config.Controller{SkipNameValidation: new(true)}
}

func (m *fakeManager) Add(runnable manager.Runnable) error {
	m.runnable = runnable
	return nil
}

// runController runs c with one worker for duration of fake time, and returns after it has stopped.
func runController(t *testing.T, c Controller, duration time.Duration, reconcileKey ReconcileFunc, sources ...Source) {
	t.Helper()
	mgr := &fakeManager{}
	NewWithT(t).Expect(c.Register(mgr, 1, reconcileKey, sources...)).To(Succeed())
	ctx, cancel := context.WithTimeout(t.Context(), duration)
	defer cancel()
	NewWithT(t).Expect(mgr.runnable.Start(ctx)).To(Succeed())
}

func TestChangesAreReconciledBeforeResyncsAndTimers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New("test", time.Second)
		resync := SourceFunc(func(_ context.Context, queue Queue) error {
			AddLowPriority(queue, objects.Key{Name: "slow"}, objects.Key{Name: "resynced"}, objects.Key{Name: "resynced-then-changed"})
			return nil
		})
		c.Add(objects.Key{Name: "polled"})

		var order []string
		runController(t, c, time.Minute, func(_ context.Context, key objects.Key) (time.Duration, error) {
			order = append(order, key.Name)
			if len(order) == 1 {
				return time.Second, nil
			}
			if key.Name == "slow" {
				time.Sleep(2 * time.Second)
				c.Add(objects.Key{Name: "changed"})
				c.Add(objects.Key{Name: "resynced-then-changed"})
			}
			return 0, nil
		}, resync)

		NewWithT(t).Expect(order).To(HaveExactElements("polled", "slow", "changed", "resynced-then-changed", "resynced", "polled"))
	})
}

func TestRequeueDelay(t *testing.T) {
	const maxBackoff = 50 * time.Millisecond
	conflict := apierrors.NewConflict(schema.GroupResource{}, "name", errors.New("modified"))
	for name, test := range map[string]struct {
		requeueAfter time.Duration
		err          error
		expected     []time.Duration
	}{
		"success":        {},
		"timer":          {requeueAfter: time.Second, expected: []time.Duration{time.Second, time.Second, time.Second}},
		"write conflict": {err: conflict, expected: []time.Duration{conflictRetryDelay, conflictRetryDelay, conflictRetryDelay}},
		"other error":    {err: errors.New("failed"), expected: []time.Duration{initialBackoff, 2 * initialBackoff, maxBackoff}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := New("test", maxBackoff)
				c.Add(objects.Key{Name: "key"})
				var startTimes []time.Time
				runController(t, c, time.Minute, func(context.Context, objects.Key) (time.Duration, error) {
					startTimes = append(startTimes, time.Now())
					if len(startTimes) > 3 {
						return 0, nil
					}
					return test.requeueAfter, test.err
				})

				g := NewWithT(t)
				g.Expect(startTimes).To(HaveLen(len(test.expected) + 1))
				for i, expected := range test.expected {
					g.Expect(startTimes[i+1].Sub(startTimes[i])).To(BeNumerically("~", expected, expected/10))
				}
			})
		})
	}
}

func TestDelayUntil(t *testing.T) {
	now := time.Unix(1000, 0)
	for name, test := range map[string]struct {
		deadlines []time.Time
		expected  time.Duration
	}{
		"only zero times":      {[]time.Time{{}, {}}, 0},
		"earliest deadline":    {[]time.Time{now.Add(time.Minute), {}, now.Add(time.Second)}, time.Second},
		"deadline in the past": {[]time.Time{now.Add(-time.Hour), now.Add(time.Second)}, time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(DelayUntil(testingclock.NewFakePassiveClock(now), test.deadlines...)).To(Equal(test.expected))
		})
	}
}
