package process

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/go-logr/logr"

	"github.com/policyagent/policy-agent/pkg/process/version"
)

const (
	// drainTimeout is how long reconcilers may run after a stop, before the Lease is released.
	drainTimeout = 3 * time.Second
	// stopTimeout also covers releasing the Lease, which blocks while the API server is unresponsive.
	stopTimeout = 4 * time.Second
	// gcPercent is below Go's default of 100 because the heap is mostly long-lived and small clusters have little memory.
	gcPercent = 35
)

// Run runs serve until it fails, a SIGTERM or SIGINT arrives, or it calls stop. Only the first is an error.
// Run returns within five seconds of the other two, even if serve has not, so the process must then exit.
func Run(ctx context.Context, log logr.Logger, serve func(ctx context.Context, stop func()) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	log.Info("Starting", "version", version.Version)
	setMemoryLimit(log)

	// stop itself would also restore the signals' default action, which is to kill the process.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	done := make(chan error, 1)

	go func() { done <- serve(ctx, cancel) }()

	var err error

	select {
	case err = <-done:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
		select {
		case err = <-done:
		case <-time.After(stopTimeout):
			err = context.DeadlineExceeded
		}
	}

	if err != nil && !errors.Is(err, context.Canceled) {
		log.Info("Stopped with work unfinished", "reason", err.Error())
	}

	return nil
}

// setMemoryLimit sets GOGC and derives GOMEMLIMIT from the cgroup's limit, to collect more often instead of being OOM-killed.
func setMemoryLimit(log logr.Logger) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}

	limit, err := memlimit.Set()

	switch {
	case err == nil:
		log.V(1).Info("The Go memory limit is set", "bytes", limit)
	case errors.Is(err, memlimit.ErrNoCgroup), errors.Is(err, memlimit.ErrCgroupsNotSupported):
	default:
		log.Info("Running without a Go memory limit", "reason", err.Error())
	}
}
