package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/policyagent/policy-agent/test/testenv"
)

// presenter prints the state of a demo's cluster. Its waits fail as soon as one of processes exits.
type presenter struct {
	ctx       context.Context
	t         testenv.T
	cluster   *testenv.Cluster
	processes []*testenv.Agent
}

func (p presenter) printKubectl(args ...string) {
	fmt.Printf("\n$ kubectl %s\n%s", strings.Join(args, " "), p.cluster.RunKubectl(args...))
}

func (p presenter) waitForField(ref testenv.Ref, path, expected string) {
	p.waitUntil(fmt.Sprintf("%s of %s to be %s", path, ref, expected), func() bool {
		return p.cluster.NewFieldGetter(ref, path)() == expected
	})
}

func (p presenter) waitUntil(description string, condition func() bool) {
	testenv.WaitUntil(p.t, description, func() bool {
		if p.ctx.Err() != nil {
			p.t.Fatalf("interrupted")
		}
		for _, process := range p.processes {
			if !process.IsRunning() {
				p.t.Fatalf("the agent exited:\n%s", process.LogTail(30))
			}
		}
		return condition()
	})
}

func printHeading(text string) { fmt.Printf("\n==> %s\n", text) }
