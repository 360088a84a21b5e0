package objects

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// An informer's table has two inputs: its watch, and the responses to writes and
// fetches, which can be newer than the watch. This file merges them so that an
// entry is never replaced by an older version.

// tombstoneTTL is twice requestTimeout, so no in-flight response can add a deleted object to the cache again.
const tombstoneTTL = 2 * requestTimeout

// assumedVersion marks a table entry that is newer than the last watch event.
type assumedVersion struct {
	version  string
	sequence sequenceNumber
}

// objectIdentity distinguishes objects that have had the same key.
type objectIdentity struct {
	key Key
	uid types.UID
}

// tombstone marks an object as deleted. An assumedVersion cannot, because a delete response has no resourceVersion.
type tombstone struct {
	sequence sequenceNumber
	expiry   time.Time
}

// isVersionAtLeast reports whether resourceVersions a and b are comparable and a >= b.
func isVersionAtLeast(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order >= 0
}

// isVersionAfter reports whether resourceVersions a and b are comparable and a > b.
func isVersionAfter(a, b string) bool { return a != b && isVersionAtLeast(a, b) }

// hasTombstone reports whether o was deleted after requestSequence. The response to
// a later request removes the tombstone, because some aggregated APIs reuse UIDs.
func (rc *resourceCache) hasTombstone(o *Object, requestSequence sequenceNumber) bool {
	entry, found := rc.tombstones[objectIdentity{o.Key, o.UID}]
	if !found {
		return false
	}
	if requestSequence > entry.sequence {
		delete(rc.tombstones, objectIdentity{o.Key, o.UID})
		return false
	}
	return true
}

func (rc *resourceCache) addTombstone(key Key, uid types.UID) {
	sequence := rc.store.incrementSequence()
	rc.tombstones[objectIdentity{key, uid}] = tombstone{sequence, rc.store.clock.Now().Add(tombstoneTTL)}
	rc.scheduleGC(tombstoneTTL)
	for inf := range rc.findCoveringInformers(key) {
		if o := inf.table.get(key); o != nil && o.UID == uid {
			inf.setObject(key, nil, sequence)
		}
	}
}

func (rc *resourceCache) expireTombstones() {
	now := rc.store.clock.Now()
	maps.DeleteFunc(rc.tombstones, func(_ objectIdentity, entry tombstone) bool { return now.After(entry.expiry) })
	if len(rc.tombstones) > 0 {
		rc.scheduleGC(tombstoneTTL)
	}
}

// applyResponse stores o, the response to a request that started at requestSequence, unless the cache is newer.
func (rc *resourceCache) applyResponse(o *Object, requestSequence sequenceNumber) {
	if o.Name == "" || rc.hasTombstone(o, requestSequence) {
		return
	}
	sequence := rc.store.incrementSequence()
	for inf := range rc.findCoveringInformers(o.Key) {
		inf.applyResponse(o, requestSequence, sequence)
	}
}

func (inf *informer) applyResponse(o *Object, requestSequence, sequence sequenceNumber) {
	cached := inf.table.get(o.Key)
	if isSameState(cached, o) {
		if cached.isStub() {
			inf.table.put(inf.stubIfUnused(o))
		}
		return
	}
	isCacheNewer := cached != nil && isVersionAfter(cached.ResourceVersion, o.ResourceVersion)
	if isCacheNewer || isVersionAtLeast(inf.resourceVersion, o.ResourceVersion) {
		return
	}
	if assumed, found := inf.assumedVersions[o.Key]; found && !isVersionAfter(o.ResourceVersion, assumed.version) &&
		(isVersionAtLeast(assumed.version, o.ResourceVersion) || assumed.sequence > requestSequence) {
		return
	}
	inf.assumedVersions[o.Key] = assumedVersion{o.ResourceVersion, sequence}
	inf.setObject(o.Key, inf.stubIfUnused(o), sequence)
}

// applyEvent stores a watch event, unless an assumedVersion is newer.
func (inf *informer) applyEvent(o *Object, deleted bool) {
	inf.resourceVersion = o.ResourceVersion
	if assumed, found := inf.assumedVersions[o.Key]; found && isVersionAfter(assumed.version, o.ResourceVersion) ||
		!scopeContains(inf.scope, o.Key) {
		return
	}
	delete(inf.assumedVersions, o.Key)
	if deleted || o.UID != "" && inf.cache.hasTombstone(o, 0) {
		inf.setObject(o.Key, nil, inf.store.incrementSequence())
	} else {
		inf.setObject(o.Key, inf.stubIfUnused(o), inf.store.incrementSequence())
	}
}

// replaceTable stores the result of the list that started at inf.listSequence, and keeps newer entries.
func (inf *informer) replaceTable(items []*Object, version string) {
	newTable := objectTable{}
	for _, o := range items {
		if !scopeContains(inf.scope, o.Key) || inf.cache.hasTombstone(o, inf.listSequence) {
			continue
		}
		if cached := inf.table.get(o.Key); !cached.isStub() && isSameState(cached, o) {
			o = cached
		}
		newTable.put(o)
	}
	for key, assumed := range inf.assumedVersions {
		listedObject := newTable.get(key)
		isListedAtVersion := listedObject != nil && isVersionAtLeast(listedObject.ResourceVersion, assumed.version)
		if assumed.sequence < inf.listSequence || isVersionAtLeast(version, assumed.version) || isListedAtVersion {
			delete(inf.assumedVersions, key)
		} else if cached := inf.table.get(key); cached != nil {
			newTable.put(cached)
		} else {
			newTable.remove(key)
		}
	}
	before := inf.table
	inf.table, inf.resourceVersion = newTable, version
	if inf.synced {
		for old, current := range diffTables(before, newTable, scope{}) {
			inf.notifyChange(old, current, inf.store.incrementSequence())
		}
	}
	inf.synced, inf.fromWatchCache = true, false
	inf.clearError()
}

// mergeNewerState copies the entries in s that are newer in other.
func (inf *informer) mergeNewerState(other *informer, s scope) {
	for ownObject, otherObject := range diffTables(inf.table, other.table, s) {
		if otherObject != nil && isVersionAfter(otherObject.ResourceVersion, inf.resourceVersion) {
			inf.applyResponse(otherObject, 0, inf.store.incrementSequence())
		} else if otherObject == nil && isVersionAfter(other.resourceVersion, inf.resourceVersion) &&
			isVersionAtLeast(other.resourceVersion, ownObject.ResourceVersion) {
			inf.cache.addTombstone(ownObject.Key, ownObject.UID)
		}
	}
}

// setObject sets the table entry for key and notifies the listeners. current is nil for an absent object.
func (inf *informer) setObject(key Key, current *Object, sequence sequenceNumber) {
	old := inf.table.get(key)
	if isSameState(old, current) {
		return
	}
	if current == nil {
		inf.table.remove(key)
	} else {
		inf.table.put(current)
	}
	if inf.synced {
		inf.notifyChange(old, current, sequence)
	}
}

func (inf *informer) notifyChange(old, current *Object, sequence sequenceNumber) {
	subject := current
	if subject == nil {
		subject = old
	}
	for s := range iterateEnclosingScopes(subject.Key) {
		if sub := inf.cache.subscriptions[s]; sub != nil && sub.informer == inf {
			sub.notifyChange(old, current, sequence)
		}
	}
}
