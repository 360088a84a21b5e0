package testenv

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a run of the agent's binary.
type Process struct {
	t      T
	cmd    *exec.Cmd
	output lockedBuffer
	exited chan struct{}
}

// GetAgentBinaryPath returns $POLICY_AGENT_BIN, which make sets, or else the path of a binary built on first use.
func GetAgentBinaryPath(t T) string {
	t.Helper()
	path, err := findOrBuildAgent()
	requireNoError(t, err, "building the agent")
	return path
}

var findOrBuildAgent = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("POLICY_AGENT_BIN"); path != "" {
		return path, nil
	}
	path := ResolveProjectPath("bin", "testenv", "policy-agent")
	build := exec.Command("go", "build", "-o", path, ".")
	build.Dir = ResolveProjectPath()
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
})

// BuildCoverageEnv returns the environment variable that directs an instrumented agent's coverage counters
// to $POLICY_AGENT_COVER_DIR, which `make cover` sets, or else to $GOCOVERDIR. It returns nil if neither is set.
func BuildCoverageEnv() []string {
	if dir := cmp.Or(os.Getenv("POLICY_AGENT_COVER_DIR"), os.Getenv("GOCOVERDIR")); dir != "" {
		return []string{"GOCOVERDIR=" + dir}
	}
	return nil
}

// StartProcess starts the agent's binary with exactly args. Its environment is env (as "NAME=value") and an
// empty HOME, so it cannot inherit the credentials of another cluster.
// The cleanup stops it, and fails if the race detector reported a data race.
func StartProcess(t T, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(GetAgentBinaryPath(t), args...), exited: make(chan struct{})}
	p.cmd.Env = append([]string{"HOME=" + TempDir(t), "GORACE=atexit_sleep_ms=0"}, env...)
	p.cmd.Env = append(p.cmd.Env, BuildCoverageEnv()...)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	requireNoError(t, p.cmd.Start(), "starting the agent")
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Wait reports the exit code.
	}()
	t.Cleanup(func() {
		p.Stop()
		if _, report, hasDataRace := strings.Cut(p.Log(), "DATA RACE"); hasDataRace {
			t.Fatalf("the agent has a DATA RACE%.8000s", report)
		}
	})
	return p
}

// Pid returns the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Log returns the process's combined stdout and stderr.
func (p *Process) Log() string { return p.output.String() }

// LogTail returns the last lineCount lines of Log.
func (p *Process) LogTail(lineCount int) string { return getLastLines(p.Log(), lineCount) }

// IsRunning reports whether the process has not exited.
func (p *Process) IsRunning() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited. Any goroutine may call it.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait waits for the process to exit and returns its exit code, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.Signal(syscall.SIGKILL)
		p.t.Fatalf("the agent did not exit:\n%s", p.LogTail(30))
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL, which simulates a crash, and waits for the process to exit.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Agent is a running `policy-agent controller`.
type Agent struct {
	*Process
	// MetricsAddress and ProbeAddress are host:port on loopback.
	MetricsAddress, ProbeAddress string
}

// AgentOptions configure StartAgent and LaunchAgent.
type AgentOptions struct {
	// Kubeconfig is the path of the kubeconfig of the cluster that holds the policies.
	Kubeconfig string
	// Namespace is WATCH_NAMESPACE. Empty means all.
	Namespace string
	// Args and Env are appended to the defaults, and so override them. Leader election is off by default.
	Args, Env []string
}

// StartAgent starts the controller and waits until its readiness probe succeeds.
func StartAgent(t T, opts AgentOptions) *Agent {
	t.Helper()
	a := LaunchAgent(t, opts)
	WaitUntil(t, "the agent to be ready", func() bool {
		if !a.IsRunning() {
			t.Fatalf("the agent exited with code %d:\n%s", a.Wait(), a.LogTail(30))
		}
		return a.GetProbeStatus("/readyz") == http.StatusOK
	})
	return a
}

// LaunchAgent is StartAgent without the wait, for a process that may exit during startup.
func LaunchAgent(t T, opts AgentOptions) *Agent {
	t.Helper()
	a := &Agent{MetricsAddress: ReserveAddress(t), ProbeAddress: ReserveAddress(t)}
	env := []string{"WATCH_NAMESPACE=" + opts.Namespace, "OSDK_FORCE_RUN_MODE=local"}
	args := []string{
		"controller", "--kubeconfig=" + opts.Kubeconfig, "--leader-elect=false",
		"--metrics-bind-address=" + a.MetricsAddress, "--health-probe-bind-address=" + a.ProbeAddress,
	}
	a.Process = StartProcess(t, append(env, opts.Env...), append(args, opts.Args...)...)
	return a
}

// GetProbeStatus returns the HTTP status of path, "/readyz" or "/healthz", or 0 if the request fails.
func (a *Agent) GetProbeStatus(path string) int {
	status, _ := sendGetRequest(a.ProbeAddress, path)
	return status
}

func sendGetRequest(address, path string) (status int, body []byte) {
	response, err := (&http.Client{Timeout: Timeout}).Get("http://" + address + path)
	if err != nil {
		return 0, nil
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(response.Body)
	if err != nil {
		return 0, nil
	}
	return response.StatusCode, body
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
