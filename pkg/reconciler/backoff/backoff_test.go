package backoff

import (
	"math"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestDelayDoublesUpToMaxWithJitter(t *testing.T) {
	backoff := Exponential{Initial: time.Second, Max: 5 * time.Second}
	for failureCount, expected := range map[int]time.Duration{
		0: time.Second, 1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second,
		4: 5 * time.Second, 64: 5 * time.Second, math.MaxInt: 5 * time.Second,
	} {
		g := NewWithT(t)
		delays := sets.New[time.Duration]()
		for range 100 {
			delays.Insert(backoff.Delay(failureCount))
		}
		inRange := And(BeNumerically("<=", expected), BeNumerically(">=", expected*9/10))
		g.Expect(delays.UnsortedList()).To(HaveEach(inRange), "failureCount %d", failureCount)
		g.Expect(delays.Len()).To(BeNumerically(">", 1), "failureCount %d has no jitter", failureCount)
	}
}

func TestRateLimiterCountsFailuresPerKey(t *testing.T) {
	g := NewWithT(t)
	limiter := Exponential{Initial: time.Second, Max: time.Minute}.NewRateLimiter[string]()

	limiter.When("a")
	g.Expect(limiter.When("a")).To(BeNumerically(">", time.Second))
	g.Expect(limiter.When("b")).To(BeNumerically("<=", time.Second))
	g.Expect(limiter.NumRequeues("a")).To(Equal(2))

	limiter.Forget("a")
	g.Expect(limiter.When("a")).To(BeNumerically("<=", time.Second))
}
