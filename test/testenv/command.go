package testenv

import (
	"os"
	"os/exec"
	"strings"
)

// RunCommand runs policy-agent with args as the administrator of c, with input on its standard input. It returns the combined output.
func (c *Cluster) RunCommand(input string, args ...string) (string, error) {
	command := exec.Command(GetAgentBinaryPath(c.t), append(args, "--kubeconfig", c.Kubeconfig)...)
	command.Env = append(os.Environ(), BuildCoverageEnv()...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	return string(output), err
}
