package objects

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
)

var (
	testTiming   = Timing{ErrorGracePeriod: 15 * time.Second, IdleTimeout: 2 * time.Second}
	testKey      = Key{"ns", "n"}
	errTransient = apierrors.NewServiceUnavailable("restarting")
)

// informerFixture is a synced informer of testKey that sends no requests, and one view of it.
type informerFixture struct {
	*informer
	view    View
	changes []Change
}

func newInformerFixture(t *testing.T, timeSource clock.WithDelayedExecution) *informerFixture {
	timing := testTiming
	timing.Clock = timeSource
	store, err := NewStoreWithTiming(t.Context(), &rest.Config{}, timing)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	rc := store.ensureResourceCache(configMaps)
	f := &informerFixture{informer: rc.newInformer(testKey)}
	rc.informers[testKey] = f.informer
	rc.selected = sets.New(testKey)
	f.view = store.View(func(change Change) { f.changes = append(f.changes, change) })
	f.view.RegisterKeys(configMaps, testKey)
	f.replaceTable(nil, "1")
	return f
}

// advanceTime advances the synctest clock, and waits for the timers that expire.
func advanceTime(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func TestErrorNotifications(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "n", errors.New("no role"))
	for _, c := range []struct {
		name     string
		err      error
		duration time.Duration
		// expectedChangeCount is 2 if the error and the recovery are reported.
		expectedChangeCount int
	}{
		{"a transient error within the grace period", errTransient, testTiming.ErrorGracePeriod - time.Millisecond, 0},
		{"a transient error for the whole grace period", errTransient, testTiming.ErrorGracePeriod, 2},
		{"a permanent error", forbidden, 0, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newInformerFixture(t, clock.RealClock{})
				f.withLockIfOpen(func() { f.recordError(c.err) })
				advanceTime(c.duration)
				f.withLockIfOpen(f.clearError)
				advanceTime(time.Hour)
				NewWithT(t).Expect(f.changes).To(HaveLen(c.expectedChangeCount))
			})
		})
	}
}

func TestUnusedInformerClosesAfterIdleTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, f := NewWithT(t), newInformerFixture(t, clock.RealClock{})
		f.view.Close()
		advanceTime(testTiming.IdleTimeout - time.Millisecond)
		g.Expect(f.store.Stats().Watches).To(Equal(1))
		advanceTime(time.Millisecond)
		g.Expect(f.store.Stats().Watches).To(BeZero())
	})
}

func TestTombstoneExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, f := NewWithT(t), newInformerFixture(t, clock.RealClock{})
		hasTombstone := func() (found bool) {
			f.store.withLock(func() { found = f.cache.hasTombstone(&Object{Key: testKey, UID: "u"}, 0) })
			return found
		}
		f.store.withLock(func() { f.cache.addTombstone(testKey, "u") })
		advanceTime(tombstoneTTL - time.Millisecond)
		g.Expect(hasTombstone()).To(BeTrue())
		advanceTime(2 * tombstoneTTL)
		g.Expect(hasTombstone()).To(BeFalse())
	})
}

func TestRejectionIsIgnoredDuringServerStartup(t *testing.T) {
	g, fakeClock := NewWithT(t), clocktesting.NewFakeClock(time.Unix(1e9, 0))
	f := newInformerFixture(t, fakeClock)
	f.recordError(errTransient)
	fakeClock.Step(serverStartupDuration - time.Millisecond)
	g.Expect(f.recordRejection()).To(BeFalse())
	fakeClock.Step(time.Millisecond)
	g.Expect(f.recordRejection()).To(BeTrue())
}
