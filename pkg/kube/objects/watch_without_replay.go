package objects

import (
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// Some aggregated APIs compute their objects and keep no history. Their watches ignore sendInitialEvents and
// resourceVersion, and deliver only later changes. A reflector would miss each change between its list and its
// watch, and between two watches.

const (
	// openShiftProjectGroup is known to have such watches. Any other API is detected by its first responses.
	openShiftProjectGroup = "project.openshift.io"
	// extensionStallTimeout replaces stallTimeout for an API that may never end the initial state.
	extensionStallTimeout = 2 * time.Second
	minWatchDuration      = 5 * time.Minute
)

// isExtensionGroup reports whether group is not one of Kubernetes' own API groups.
func isExtensionGroup(group string) bool {
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// watchWithoutReplay opens a watch, then lists, and then applies events until the watch ends.
func (inf *informer) watchWithoutReplay() error {
	stream, err := inf.openWatch(inf.ctx, metav1.ListOptions{TimeoutSeconds: new(int64(wait.Jitter(minWatchDuration, 1).Seconds()))})
	if err != nil {
		return err
	}
	defer stream.Stop()
	allObjects, version, _, err := inf.list(false)
	if err != nil {
		return err
	}
	inf.withLockIfOpen(func() {
		inf.clearRejection()
		inf.replaceTable(allObjects, version)
	})
	for event := range stream.ResultChan() {
		switch event.Type {
		case watch.Error:
			return apierrors.FromObject(event.Object)
		case watch.Added, watch.Modified, watch.Deleted:
			inf.withLockIfOpen(func() { inf.applyEventUnlessStale(event.Object.(*reflectorItem).Object, event.Type == watch.Deleted) })
		case watch.Bookmark:
		}
	}
	return nil
}

// applyEventUnlessStale ignores an event that is older than the listed object. A deletion may have an old resourceVersion.
func (inf *informer) applyEventUnlessStale(o *Object, deleted bool) {
	cached := inf.table.get(o.Key)
	if cached == nil || !isVersionAfter(cached.ResourceVersion, o.ResourceVersion) || deleted && cached.UID == o.UID {
		inf.applyEvent(o, deleted)
	}
}
