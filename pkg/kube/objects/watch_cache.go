package objects

// A server that cannot stream a watch's initial state decodes a list from etcd, which takes four times
// as long as serving it from its watch cache. But the watch cache may be stale by an unknown amount. So an
// informer lists from it only if all its views allow stale reads, and lists again when another view reads.

// maxCachedListBytes bounds the estimated size of a list from the watch cache, which is not paginated.
const maxCachedListBytes = 64 << 20

// EventuallyConsistent returns a Source whose first reads may be as stale as watch events can be.
// It is for views that only report and that handle every Change. No write may be based on its reads.
func (s *Store) EventuallyConsistent() Source { return eventuallyConsistentSource{s} }

type eventuallyConsistentSource struct{ *Store }

func (s eventuallyConsistentSource) View(onChange func(Change)) View {
	v := s.newView(onChange)
	v.allowsStaleReads = true
	return v
}

// canStartFromWatchCache reports whether this is the first list, the kind was never written or fetched,
// and every view allows stale reads.
func (inf *informer) canStartFromWatchCache() bool {
	if inf.synced || inf.store.directlyAccessed.Has(inf.resource.GroupKind()) {
		return false
	}
	for _, sub := range inf.cache.subscriptions {
		for l := range sub.iterateListeners() {
			if !l.view.allowsStaleReads {
				return false
			}
		}
	}
	return true
}

// listFromWatchCache lists the whole scope from the server's watch cache. consistent is true if the response
// has the object count that firstPage, read from etcd, implies, and no object older than in firstObjects.
func (inf *informer) listFromWatchCache(firstObjects []*Object, firstPage listPage) (items []*Object, version string, consistent bool) {
	if firstPage.RemainingItemCount == nil {
		return nil, "", false
	}
	total := firstPage.itemCount + int(*firstPage.RemainingItemCount)
	if total > maxCachedListBytes/firstPage.averageItemSize() {
		return nil, "", false
	}
	unconfirmed := make(map[Key]string, len(firstObjects))
	for _, o := range firstObjects {
		unconfirmed[o.Key] = o.ResourceVersion
	}
	request := inf.store.client.newCollectionRequest(inf.resource, inf.scope).Param("resourceVersion", "0")
	response, err := readList(inf.ctx, inf.resource, request, func(o *Object) {
		if stored, found := unconfirmed[o.Key]; found && isVersionAtLeast(o.ResourceVersion, stored) {
			delete(unconfirmed, o.Key)
		}
		inf.withLockIfOpen(func() { items = append(items, inf.stubIfUnused(o)) })
	})
	return items, response.ResourceVersion, err == nil && response.Continue == "" && response.itemCount == total && len(unconfirmed) == 0
}

// prepareRead reports whether v may read the table. It triggers a relist if the table may be too stale for v.
func (inf *informer) prepareRead(v *view) bool {
	if !inf.isReady() || !inf.fromWatchCache || v.allowsStaleReads {
		return inf.isReady()
	}
	if inf.relist != nil {
		inf.relist()
		inf.relist, inf.waitStart = nil, inf.store.clock.Now()
	}
	return false
}
