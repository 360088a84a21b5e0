// Package backoff computes the delays between retries. It imports no other package of this module, so every layer can use it.
package backoff

import (
	"math/rand/v2"
	"time"
)

// jitterDivisor limits jitter to a tenth of a delay.
const jitterDivisor = 10

// Exponential is a retry delay that starts at Initial and doubles up to Max.
// It has no state: the caller counts consecutive failures.
type Exponential struct {
	Initial, Max time.Duration
}

// Delay returns the delay after failureCount consecutive failures, where the first failure is 1.
// Jitter shortens it by up to a tenth, so that retries spread out and Max remains an upper bound.
func (e Exponential) Delay(failureCount int) time.Duration {
	delay := e.Max
	if shift := max(failureCount-1, 0); e.Initial <= e.Max>>shift {
		delay = e.Initial << shift
	}
	return delay - rand.N(delay/jitterDivisor+1)
}
