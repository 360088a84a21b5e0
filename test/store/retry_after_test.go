package store_test

import (
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

func respondWithRetryAfter(code int) testenv.Fault {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		w.Header().Set("Retry-After", "1")
		testenv.RespondWithStatus(code)(w, r, server)
	}
}

var _ = DescribeTable("A watch sends no request before Retry-After has elapsed", func(fault testenv.Fault) {
	f := newFixture()
	f.applyConfigMap("a", "one")
	requestCount := 0
	f.proxy.InjectFault(func(testenv.Request) bool {
		requestCount++
		return requestCount == 1
	}, fault)
	Expect(f.newRecordingView().getValue("a")).To(Equal("one"))
	requests := f.proxy.ListRequests(testenv.MatchAny)
	Expect(requests[0].Verb).To(Equal("watch"))
	Expect(requests[1].ReceivedAt.Sub(requests[0].ReceivedAt)).To(BeNumerically(">=", time.Second))
},
	Entry("after a 429 response", respondWithRetryAfter(http.StatusTooManyRequests)),
	Entry("after a 503 response", respondWithRetryAfter(http.StatusServiceUnavailable)),
	Entry("after an error event", testenv.Fault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintln(w, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","metadata":{},"status":"Failure",`+
			`"reason":"TooManyRequests","code":429,"details":{"retryAfterSeconds":1}}}`)
	})),
)
