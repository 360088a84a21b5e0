// Package testenv runs the agent against a temporary Kubernetes control plane on loopback.
//
// The suites, the demo and the benchmarks share it. It never reads the user's kubeconfig and never
// connects to another cluster. Helpers report failure through a T and stop their processes in its cleanup.
package testenv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"

	"strconv"
	"sync"
	"time"
)

const (
	// Timeout limits every wait. It is sized for a loaded machine under the race detector.
	Timeout = 90 * time.Second
	// PollInterval is the delay between two checks of a condition.
	PollInterval = 25 * time.Millisecond

	loopbackIP = "127.0.0.1"
)

// T is the subset of testing.TB that this package uses. GinkgoT() satisfies it, and Run provides one outside tests.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// WaitUntil polls until condition returns true. After Timeout it fails with "timed out waiting for <description>".
func WaitUntil(t T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !condition(); time.Sleep(PollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", description)
		}
	}
}

// ResolveProjectPath returns the absolute path of a file in the project, for example ResolveProjectPath("deploy", "crds").
func ResolveProjectPath(elements ...string) string {
	root := findModuleRoot()
	return filepath.Join(append([]string{root}, elements...)...)
}

// portReservations holds a UDP socket on each port that ReserveAddress returned. Suites run as concurrent
// processes, and the socket prevents a second one from choosing the port before the first binds it for TCP.
var portReservations sync.Map

// ReserveAddress returns an unused loopback host:port. Ports are below the ephemeral range,
// so that an outgoing connection cannot bind one before its server starts.
func ReserveAddress(t T) string {
	t.Helper()
	for range 1000 {
		address := net.JoinHostPort(loopbackIP, strconv.Itoa(10000+rand.IntN(22000)))
		if reservation, err := net.ListenPacket("udp", address); err == nil {
			portReservations.Store(address, reservation)
			if isAddressFree(address) {
				return address
			}
		}
	}
	t.Fatalf("found no free port on %s", loopbackIP)
	return ""
}

func isAddressFree(address string) bool {
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}

// TempDir returns a new directory that is removed in t's cleanup.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "policy-testenv-")
	requireNoError(t, err, "creating a temporary directory")
	t.Cleanup(func() { requireNoError(t, os.RemoveAll(dir), "removing "+dir) })
	return dir
}

func requireNoError(t T, err error, action string) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", action, err)
	}
}

// Run calls body with a T that works outside `go test`, runs its cleanups, and returns the joined failures.
// That T logs to stderr, and only body's own goroutine may use it.
func Run(body func(T)) error {
	r := &standaloneT{}
	r.runWithRecover(func() { body(r) })
	for n := len(r.cleanups); n > 0; n = len(r.cleanups) {
		cleanup := r.cleanups[n-1]
		r.cleanups = r.cleanups[:n-1]
		r.runWithRecover(cleanup)
	}
	return r.err
}

type standaloneT struct {
	cleanups []func()
	err      error
}

// runWithRecover converts Fatalf, and any other panic in step, to an error, so that the cleanups always stop the servers.
func (t *standaloneT) runWithRecover(step func()) {
	defer func() {
		if failure := recover(); failure != nil {
			t.err = errors.Join(t.err, fmt.Errorf("%v", failure))
		}
	}()
	step()
}

func (*standaloneT) Helper()                           {}
func (*standaloneT) Logf(format string, args ...any)   { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (*standaloneT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *standaloneT) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }
