// Package suite runs a Ginkgo suite with testenv's timeout and poll interval.
package suite

import (
	"os"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"github.com/onsi/gomega/format"

	"github.com/policyagent/policy-agent/test/testenv"
)

// Run runs the package's specs. GOMEGA_DEFAULT_EVENTUALLY_TIMEOUT overrides the timeout, for debugging.
func Run(t *testing.T, name string) {
	gomega.RegisterFailHandler(ginkgo.Fail)
	if os.Getenv("GOMEGA_DEFAULT_EVENTUALLY_TIMEOUT") == "" {
		gomega.SetDefaultEventuallyTimeout(testenv.Timeout)
	}
	gomega.SetDefaultEventuallyPollingInterval(testenv.PollInterval)
	gomega.SetDefaultConsistentlyDuration(700 * time.Millisecond)
	gomega.SetDefaultConsistentlyPollingInterval(2 * testenv.PollInterval)
	format.TruncatedDiff = false
	ginkgo.RunSpecs(t, name)
}
