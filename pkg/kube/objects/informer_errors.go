package objects

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
)

const (
	// initialErrorGracePeriod caps Timing.ErrorGracePeriod before the first sync, while reads are blocked.
	initialErrorGracePeriod = 3 * time.Second
	// serverStartupDuration is how long after an outage a rejected watch is treated as transient.
	serverStartupDuration = 8 * time.Second
)

// recordRejection reassigns the subscriptions of narrower scopes to other informers. It ignores a rejection
// just after an outage, because a starting API server forbids every request until it has loaded its RBAC roles.
func (inf *informer) recordRejection() (recorded bool) {
	if inf.synced && inf.store.clock.Since(inf.lastOutage) < serverStartupDuration {
		return false
	}
	if inf.watchRejected {
		return true
	}
	rc := inf.cache
	inf.watchRejected = true
	rc.rejectedUntil[inf.scope] = inf.store.clock.Now().Add(rejectionTTL)
	if !inf.servesOnlyOwnScope() {
		rc.assignInformers()
	}
	return true
}

// clearRejection records that the server accepted a watch. After a rejection, that means new permissions.
func (inf *informer) clearRejection() {
	if inf.watchRejected {
		inf.watchRejected = false
		for s := range iterateEnclosingScopes(inf.scope) {
			delete(inf.cache.rejectedUntil, s)
		}
		inf.cache.scheduleRebalance()
	}
}

var errResourceChanged = errors.New("the kind is now served under another name or scope")

// diagnoseNotFound refreshes discovery after a NotFound error, and returns a more specific error if the kind has changed.
func (inf *informer) diagnoseNotFound(err error) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	inf.store.discovery.invalidate(inf.resource.GroupVersion())
	resource, resolveErr := inf.store.Resolve(inf.ctx, inf.resource.GroupVersionKind)
	switch {
	case apierror.IsUnknownKind(resolveErr):
		return resolveErr
	case resolveErr == nil && resource != inf.resource:
		return fmt.Errorf("%s: %w", inf.resource.Kind, errResourceChanged)
	}
	return err
}

// recordError reports a permanent error immediately, and a transient one if it persists beyond the grace period.
func (inf *informer) recordError(err error) {
	previous := inf.err
	inf.err = err
	if apierror.IsPermanentReadFailure(err) || errors.Is(err, errResourceChanged) {
		if !inf.errorReported || previous.Error() != err.Error() {
			inf.reportError()
		}
		return
	}
	// Readers treat rejected credentials differently from an outage, so a change between the two is reported.
	if inf.errorReported && apierrors.IsUnauthorized(err) != apierrors.IsUnauthorized(previous) {
		inf.reportError()
	}
	inf.lastOutage = inf.store.clock.Now()
	if previous == nil {
		gracePeriod := inf.store.timing.ErrorGracePeriod
		if !inf.synced {
			gracePeriod = min(gracePeriod, initialErrorGracePeriod)
		}
		var timer clock.Timer
		timer = inf.store.clock.AfterFunc(gracePeriod, func() {
			inf.withLockIfOpen(func() {
				if inf.graceTimer == timer {
					inf.reportError()
				}
			})
		})
		inf.graceTimer = timer
		inf.cache.unblockReaders()
	}
}

func (inf *informer) reportError() {
	inf.stopGraceTimer()
	inf.errorReported = true
	sequence := inf.store.incrementSequence()
	for sub := range inf.iterateServedSubscriptions() {
		sub.notifyError(sequence)
	}
	inf.cache.unblockReaders()
}

func (inf *informer) stopGraceTimer() {
	if inf.graceTimer != nil {
		inf.graceTimer.Stop()
		inf.graceTimer = nil
	}
}

// clearError records that the table is up to date.
func (inf *informer) clearError() {
	inf.stopGraceTimer()
	inf.err, inf.errorReported = nil, false
	inf.notifyRecovery()
	inf.cache.migrateSubscriptions()
}

func (inf *informer) notifyRecovery() {
	inf.readRetryDue = false
	sequence := inf.store.incrementSequence()
	for sub := range inf.iterateServedSubscriptions() {
		sub.notifyRecovery(sequence)
	}
}
