// Command demo shows the agent enforcing the policies in examples/ on a temporary cluster,
// or a policy being rolled out over a temporary fleet.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/policyagent/policy-agent/test/testenv"
)

const namespace = "policies"

func main() {
	keep := flag.Bool("keep", false, "keep the cluster and the agent running until interrupted")
	fleet := flag.Bool("fleet", false, "show a hub and two managed clusters instead")
	flag.Parse()

	// The servers run in their own process groups, so only testenv's cleanup stops them after a signal.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := testenv.Run(func(t testenv.T) {
		if *fleet {
			runFleetDemo(ctx, t)
		} else {
			runClusterDemo(ctx, t, *keep)
		}
	})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
