// Command policy-agent keeps a Kubernetes cluster configured as its policies specify.
package main

import (
	"os"

	"github.com/policyagent/policy-agent/pkg/cli"
)

func main() {
	os.Exit(cli.Run(os.Args[1:], os.Stdout, os.Stderr))
}
