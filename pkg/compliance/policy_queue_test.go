package compliance

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

type (
	testStatus = v1.ConfigurationPolicyStatus
	testUpdate = Update[testStatus]
)

var errUnavailable = errors.New("unavailable")

// fakeClient stores one policy, and records each successful write.
type fakeClient struct {
	// spec sets the policy's size, and latency the duration of a status patch.
	spec    string
	latency time.Duration

	mu                 sync.Mutex
	status             objects.StatusFields
	version            int
	eventErr, patchErr error
	writes             []string
}

func (c *fakeClient) getPolicy(context.Context) (*objects.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	encoded, err := json.Marshal(map[string]any{
		"metadata": map[string]string{"name": "policy", "resourceVersion": strconv.Itoa(c.version + 1)},
		"spec":     c.spec, "status": c.status,
	})
	if err != nil {
		return nil, err
	}
	return objects.Parse(v1.ConfigurationPolicyKind, encoded)
}

func (c *fakeClient) Fetch(ctx context.Context, _ objects.Resource, _ objects.Key) (*objects.Object, error) {
	return c.getPolicy(ctx)
}

func (c *fakeClient) PostEvent(_ context.Context, event objects.Event) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.eventErr != nil {
		return c.eventErr
	}
	switch event := event.(type) {
	case *corev1.Event:
		c.writes = append(c.writes, "event "+event.Message)
	case *eventsv1.Event:
		c.writes = append(c.writes, event.Reason+" "+event.Note)
	}
	return nil
}

func (c *fakeClient) PatchStatus(
	ctx context.Context, _ objects.Resource, _ *objects.Object, changes objects.StatusFields, _ objects.StatusOptions,
) (*objects.Object, error) {
	time.Sleep(c.latency)
	if err := c.applyPatch(changes); err != nil {
		return nil, err
	}
	return c.getPolicy(ctx)
}

func (c *fakeClient) applyPatch(changes objects.StatusFields) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.patchErr != nil {
		return c.patchErr
	}
	patch, err := json.Marshal(changes)
	c.writes = append(c.writes, "patch "+string(patch))
	if c.status == nil {
		c.status = objects.StatusFields{}
	}
	maps.Copy(c.status, changes)
	c.version++
	return err
}

func (c *fakeClient) setErrors(eventErr, patchErr error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eventErr = eventErr
	c.patchErr = patchErr
}

// takeWrites waits until the publisher is idle, and returns the writes since the previous call.
func (c *fakeClient) takeWrites() []string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	writes := c.writes
	c.writes = nil
	return writes
}

func newTestQueue(client *fakeClient) *PolicyQueue[testStatus] {
	return NewPolicyQueue[testStatus](NewPublisher(client, nil, 2), QueueConfig{GetPolicy: client.getPolicy})
}

// isDrained reports whether queue has delivered its status and every Event.
func isDrained(queue *PolicyQueue[testStatus]) bool {
	queue.mu.Lock()
	defer queue.mu.Unlock()
	return !queue.isDelivering
}

// startPublisher runs publisher until the test ends or stop is called. stop waits for Start to return.
func startPublisher(t *testing.T, publisher *Publisher) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = publisher.Start(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// newUpdate returns an update with one report per message, for a policy that has a parent.
func newUpdate(state v1.ComplianceState, messages ...string) testUpdate {
	update := testUpdate{Subject: Subject{Parent: &corev1.ObjectReference{Name: "parent"}}, Status: &testStatus{Compliant: state}}
	for _, message := range messages {
		report := NewReport(message)
		report.Summary = message
		update.Reports = append(update.Reports, report)
	}
	return update
}

func newMessages(count int) []string {
	messages := make([]string, count)
	for i := range messages {
		messages[i] = strconv.Itoa(i)
	}
	return messages
}

func TestStatusPatchContainsOnlyChangedFields(t *testing.T) {
	const stored = `{"compliant":"Compliant","lastEvaluated":"old"}`
	for name, test := range map[string]struct {
		stored        string
		update        testUpdate
		unstoredField string
		expectedPatch string
	}{
		"no stored status": {
			stored: `{}`, update: testUpdate{Status: &testStatus{Compliant: v1.Compliant}},
			expectedPatch: `{"compliant":"Compliant"}`,
		},
		"equal status":       {stored: stored, update: testUpdate{Status: &testStatus{Compliant: v1.Compliant, LastEvaluated: "old"}}},
		"only the timestamp": {stored: stored, update: testUpdate{Status: &testStatus{Compliant: v1.Compliant, LastEvaluated: "new"}}},
		"only the timestamp, with WriteTimestamp": {
			stored: stored, update: testUpdate{Status: &testStatus{Compliant: v1.Compliant, LastEvaluated: "new"}, WriteTimestamp: true},
			expectedPatch: `{"lastEvaluated":"new"}`,
		},
		"changed field": {
			stored: stored, update: testUpdate{Status: &testStatus{Compliant: v1.NonCompliant, LastEvaluated: "new"}},
			expectedPatch: `{"compliant":"NonCompliant","lastEvaluated":"new"}`,
		},
		"removed field": {
			stored:        `{"compliant":"Compliant","relatedObjectsOmitted":3}`,
			update:        testUpdate{Status: &testStatus{Compliant: v1.Compliant}},
			expectedPatch: `{"relatedObjectsOmitted":null}`,
		},
		"stored field of the wrong type": {
			stored: `{"compliant":7}`, update: testUpdate{Status: &testStatus{Compliant: v1.Compliant}},
			expectedPatch: `{"compliant":"Compliant"}`,
		},
		"field that the CRD lacks": {
			stored: stored, update: testUpdate{Status: &testStatus{Compliant: v1.Compliant, LastEvaluated: "old", Violations: new(0)}},
			unstoredField: "violations",
		},
		"nil status": {stored: stored},
		"nil status after the Events were delivered": {
			stored:        `{"compliant":"Compliant","eventsPendingSince":"2027-01-01T00:00:00.000000Z"}`,
			expectedPatch: `{"eventsPendingSince":null}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := NewWithT(t)
				client := &fakeClient{}
				g.Expect(json.Unmarshal([]byte(test.stored), &client.status)).To(Succeed())
				queue := newTestQueue(client)
				queue.config.StoresField = func(field string) bool { return field != test.unstoredField }
				startPublisher(t, queue.publisher)

				queue.Submit(test.update)

				var expected []string
				if test.expectedPatch != "" {
					expected = []string{"patch " + test.expectedPatch}
				}
				g.Expect(client.takeWrites()).To(Equal(expected))
				g.Expect(isDrained(queue)).To(BeTrue())
			})
		})
	}
}

func TestDeliveryAfterErrors(t *testing.T) {
	const statusPatch = `patch {"compliant":"Compliant"}`
	for name, test := range map[string]struct {
		eventErr, patchErr error
		// Each list has the prefixes of the writes: while the errors last, and after they have ended.
		expectedDuring, expectedAfter []string
	}{
		"no error": {expectedDuring: []string{"event first", "event second", statusPatch, "PolicyUpdate second"}},
		"Event already exists": {
			eventErr:       apierrors.NewAlreadyExists(schema.GroupResource{}, "event"),
			expectedDuring: []string{statusPatch},
		},
		"Event fails": {
			eventErr:       errUnavailable,
			expectedDuring: []string{`patch {"compliant":"Compliant","eventsPendingSince":"`},
			expectedAfter:  []string{"event first", "event second", `patch {"eventsPendingSince":null}`},
		},
		"status patch fails": {
			patchErr:       errUnavailable,
			expectedDuring: []string{"event first", "event second"},
			expectedAfter:  []string{statusPatch, "PolicyUpdate second"},
		},
		"policy not found": {
			patchErr:       apierrors.NewNotFound(schema.GroupResource{}, "policy"),
			expectedDuring: []string{"event first", "event second"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := NewWithT(t)
				client := &fakeClient{eventErr: test.eventErr, patchErr: test.patchErr}
				expectWrites := func(prefixes []string) {
					writes := client.takeWrites()
					g.Expect(writes).To(HaveLen(len(prefixes)))
					for i, prefix := range prefixes {
						g.Expect(writes[i]).To(HavePrefix(prefix))
					}
				}
				queue := newTestQueue(client)
				callbackCount := 0
				queue.config.OnStatusDelivered = func() { callbackCount++ }
				queue.Submit(newUpdate(v1.NonCompliant, "first"))
				queue.Submit(newUpdate(v1.Compliant, "second"))

				startPublisher(t, queue.publisher)
				time.Sleep(time.Minute)
				expectWrites(test.expectedDuring)
				g.Expect(isDrained(queue)).To(Equal(test.expectedAfter == nil))

				client.setErrors(nil, nil)
				time.Sleep(retryBackoff.Max)
				expectWrites(test.expectedAfter)
				g.Expect(isDrained(queue)).To(BeTrue())
				g.Expect(callbackCount).To(Equal(1))
			})
		})
	}
}

func TestEventBacklogIsBoundedAndDoesNotDelayStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		client := &fakeClient{}
		queue := newTestQueue(client)
		queue.Submit(newUpdate(v1.Compliant, newMessages(maxQueuedEvents+5)...))
		g.Expect(queue.publisher.queuedEvents.Load()).To(BeEquivalentTo(maxQueuedEvents))

		startPublisher(t, queue.publisher)

		writes := client.takeWrites()
		g.Expect(writes[0]).To(Equal("event 5"))
		g.Expect(writes[eventBatchSize]).To(HavePrefix(`patch {"compliant":"Compliant","eventsPendingSince":"`))
		g.Expect(writes[len(writes)-2:]).To(HaveExactElements("event 1004", `patch {"eventsPendingSince":null}`))
		g.Expect(queue.publisher.queuedEvents.Load()).To(BeZero())
	})
}

func TestEventsOfDeletedPolicyAreRetriedUntilTimeout(t *testing.T) {
	for name, test := range map[string]struct {
		outage   time.Duration
		expected []string
	}{
		"outage ends before the timeout": {deletedPolicyRetryTimeout - time.Minute, []string{"event last"}},
		"outage ends after the timeout":  {deletedPolicyRetryTimeout + time.Minute, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := &fakeClient{eventErr: errUnavailable}
				queue := newTestQueue(client)
				queue.config.GetPolicy = func(context.Context) (*objects.Object, error) { return nil, nil }
				queue.config.OnStatusDelivered = func() { t.Error("OnStatusDelivered was called after Close") }
				queue.Submit(newUpdate(v1.Compliant, "last"))
				queue.Close()

				startPublisher(t, queue.publisher)
				time.Sleep(test.outage)
				client.setErrors(nil, nil)
				time.Sleep(retryBackoff.Max)

				NewWithT(t).Expect(client.takeWrites()).To(Equal(test.expected))
				NewWithT(t).Expect(isDrained(queue)).To(BeTrue())
			})
		})
	}
}

func TestOnlyLargeStatusWritesAreSerialized(t *testing.T) {
	for name, test := range map[string]struct{ specBytes, expectedWriteCount int }{
		"small policy": {1, 2},
		"large policy": {largePolicyBytes, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := &fakeClient{spec: strings.Repeat("x", test.specBytes), latency: time.Second}
				first := newTestQueue(client)
				second := NewPolicyQueue[testStatus](first.publisher, first.config)
				first.Submit(newUpdate(v1.Compliant))
				second.Submit(newUpdate(v1.NonCompliant))

				startPublisher(t, first.publisher)
				time.Sleep(client.latency * 3 / 2)
				NewWithT(t).Expect(client.takeWrites()).To(HaveLen(test.expectedWriteCount))

				time.Sleep(client.latency)
				NewWithT(t).Expect(client.takeWrites()).To(HaveLen(2 - test.expectedWriteCount))
			})
		})
	}
}

func TestShutdownDeliversForUpToFlushTimeout(t *testing.T) {
	for name, test := range map[string]struct {
		outage        time.Duration
		expectDrained bool
	}{
		"outage ends before flushTimeout": {flushTimeout / 4, true},
		"outage ends after flushTimeout":  {2 * flushTimeout, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := &fakeClient{patchErr: errUnavailable}
				queue := newTestQueue(client)
				queue.Submit(newUpdate(v1.Compliant))
				defer time.AfterFunc(test.outage, func() { client.setErrors(nil, nil) }).Stop()

				start := time.Now()
				stop := startPublisher(t, queue.publisher)
				stop()

				NewWithT(t).Expect(time.Since(start)).To(BeNumerically("<=", flushTimeout))
				NewWithT(t).Expect(isDrained(queue)).To(Equal(test.expectDrained))
			})
		})
	}
}
