package objects

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// listener records that one view has read one scope.
type listener struct {
	listenerKey
	// previous and next link the listeners of a subscription.
	previous, next *listener
	// filters are the selectors of a list. The listener of a single object has none.
	filters         []filter
	used            bool // since the last ReleaseUnused
	recoveryPending bool // a read failed, so notifyRecovery must notify the view
}

type listenerKey struct {
	view         *view
	subscription *subscription
}

type filter struct {
	selector labels.Selector
	text     string
	used     bool
}

// addListener returns the view's listener for s, creating it if necessary, and marks it as used.
func (v *view) addListener(resource Resource, s scope, selector labels.Selector) *listener {
	sub := v.store.ensureResourceCache(resource).ensureSubscription(s)
	l := v.store.listeners[listenerKey{v, sub}]
	if l == nil {
		l = &listener{listenerKey: listenerKey{v, sub}, next: sub.firstListener}
		if sub.firstListener != nil {
			sub.firstListener.previous = l
		}
		sub.firstListener = l
		v.store.listeners[l.listenerKey] = l
		v.listeners = append(v.listeners, l)
	}
	l.used = true
	if s.Name == "" {
		l.addFilter(selector)
	}
	return l
}

func (l *listener) addFilter(selector labels.Selector) {
	text := ""
	if selector != nil {
		text = selector.String()
	}
	if i := slices.IndexFunc(l.filters, func(f filter) bool { return f.text == text }); i >= 0 {
		l.filters[i].used = true
	} else {
		l.filters = append(l.filters, filter{selector, text, true})
	}
}

// releaseIfUnused removes the unused filters, or the whole listener if it is unused.
func (l *listener) releaseIfUnused() (released bool) {
	if !l.used {
		l.unregister()
		return true
	}
	l.used = false
	filterCount := len(l.filters)
	if l.filters = slices.DeleteFunc(l.filters, func(f filter) bool { return !f.used }); len(l.filters) < filterCount {
		l.subscription.cache.scheduleRebalance()
	}
	for i := range l.filters {
		l.filters[i].used = false
	}
	return false
}

func (l *listener) unregister() {
	sub := l.subscription
	if l.previous != nil {
		l.previous.next = l.next
	} else {
		sub.firstListener = l.next
	}
	if l.next != nil {
		l.next.previous = l.previous
	}
	delete(sub.cache.store.listeners, l.listenerKey)
	if sub.firstListener == nil {
		sub.cache.removeSubscription(sub)
	}
	if sub.firstListener == nil || len(l.filters) > 0 {
		sub.cache.scheduleRebalance()
	}
}

func (l *listener) matchesObject(o *Object) bool {
	return o != nil && (l.filters == nil || slices.ContainsFunc(l.filters, func(f filter) bool { return o.matchesSelector(f.selector) }))
}

// notifyListener sends at most one Change per view and sequence number, even if several listeners match.
func (l *listener) notifyListener(key Key, sequence sequenceNumber) {
	if l.view.lastNotified != sequence {
		l.view.lastNotified = sequence
		l.view.onChange(Change{Resource: l.subscription.cache.resource, Key: key})
	}
}

func (sub *subscription) iterateListeners() iter.Seq[*listener] {
	return func(yield func(*listener) bool) {
		for l := sub.firstListener; l != nil && yield(l); {
			l = l.next
		}
	}
}

// notifyChange notifies each listener that matches the old or current object.
func (sub *subscription) notifyChange(old, current *Object, sequence sequenceNumber) {
	for l := range sub.iterateListeners() {
		if l.matchesObject(current) {
			l.notifyListener(current.Key, sequence)
		} else if l.matchesObject(old) {
			l.notifyListener(old.Key, sequence)
		}
	}
}

// notifyError sends a Change with an empty Key to each listener, and sets recoveryPending.
func (sub *subscription) notifyError(sequence sequenceNumber) {
	for l := range sub.iterateListeners() {
		l.recoveryPending = true
		l.notifyListener(Key{}, sequence)
	}
}

// notifyRecovery sends a Change with an empty Key to each listener that has recoveryPending set.
func (sub *subscription) notifyRecovery(sequence sequenceNumber) {
	for l := range sub.iterateListeners() {
		if l.recoveryPending {
			l.recoveryPending = false
			l.notifyListener(Key{}, sequence)
		}
	}
}

// hasListenerFor reports whether any listener matches o.
func (rc *resourceCache) hasListenerFor(o *Object) bool {
	for s := range iterateEnclosingScopes(o.Key) {
		if sub := rc.subscriptions[s]; sub != nil {
			for l := range sub.iterateListeners() {
				if l.matchesObject(o) {
					return true
				}
			}
		}
	}
	return false
}
