package managedsync

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestRetryDelayDoublesUpToOneMinute(t *testing.T) {
	g := NewWithT(t)
	now := time.Now()
	var retry retrySchedule
	for _, seconds := range []float64{0.5, 1, 2, 4, 8, 16, 32, 60, 60} {
		g.Expect(retry.isDue(now)).To(BeTrue())
		retry.recordAttempt(now)
		expected := time.Duration(seconds * float64(time.Second))
		// Jitter shortens a delay by up to a tenth.
		g.Expect(retry.isDue(now.Add(expected*9/10-1))).To(BeFalse(), "delay of %v", expected)
		now = now.Add(expected)
	}
}

func TestRequeueAtKeepsTheEarliestDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		offsets  []time.Duration
		expected time.Duration
	}{
		"earliest first":  {[]time.Duration{time.Second, time.Minute}, time.Second},
		"earliest last":   {[]time.Duration{time.Minute, time.Second}, time.Second},
		"already expired": {[]time.Duration{time.Minute, -time.Second}, minRequeueDelay},
	} {
		clk := clocktesting.NewFakeClock(time.Now())
		p := &reconciliation{templateSync: &templateSync{clock: clk}}
		for _, offset := range c.offsets {
			p.requeueAt(clk.Now().Add(offset))
		}
		NewWithT(t).Expect(p.requeueAfter).To(Equal(c.expected), name)
	}
}

// The reconciliation has no client, so the test panics if a request is sent during the backoff.
func TestReevaluationRequestWaitsForBackoff(t *testing.T) {
	g := NewWithT(t)
	clk := clocktesting.NewFakeClock(time.Now())
	p := &reconciliation{templateSync: &templateSync{clock: clk}}
	subject := &template{Kind: v1.ConfigurationPolicyKind, templateState: &templateState{}}
	latest := templatesync.NewEntry("event", clk.Now(), templatesync.FormatTemplateError("invalid"))
	requestWithStatus := func(status string) {
		object, err := objects.Parse(subject.Kind, []byte(`{"metadata": {"name": "a"}, "status": `+status+`}`))
		g.Expect(err).NotTo(HaveOccurred())
		subject.object = object
		g.Expect(p.requestReevaluation(t.Context(), subject, latest)).To(Succeed())
	}

	requestWithStatus(`{}`)
	g.Expect(p.requeueAfter).To(BeZero(), "the controller's first report triggers the next reconcile")

	clk.Step(200 * time.Millisecond)
	requestWithStatus(`{"compliant": "Compliant"}`)
	g.Expect(p.requeueAfter).To(BeNumerically("~", 275*time.Millisecond, 25*time.Millisecond))
}
