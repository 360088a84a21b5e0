package objects

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"
)

// raceSimulation simulates one key's history with a lagging watch, delayed and
// reordered responses, and relists. A real server cannot produce these deterministically.
type raceSimulation struct {
	store    *Store
	informer *informer
	key      Key

	history          []*Object // by version, from 1; nil while absent
	streamedVersion  int       // the version of the last watch event
	pendingResponses []func()  // sent but not yet delivered
	pendingRelist    func()    // sent but not yet delivered
	lastWriteVersion int       // the version of the newest write that has returned
	changeCount      int
}

func newRaceSimulation(t *rapid.T) *raceSimulation {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	store, err := NewStore(ctx, &rest.Config{})
	if err != nil {
		t.Fatal(err)
	}
	r := &raceSimulation{store: store, key: Key{"ns", "n"}, history: []*Object{nil, nil}, streamedVersion: 1}
	rc := store.ensureResourceCache(configMaps)
	r.informer = rc.newInformer(r.key)
	rc.informers[r.key], rc.selected = r.informer, sets.New(r.key)
	store.View(func(Change) { r.changeCount++ }).RegisterKeys(configMaps, r.key)
	r.informer.replaceTable(nil, "1")
	return r
}

func (r *raceSimulation) version() int          { return len(r.history) - 1 }
func (r *raceSimulation) liveObject() *Object   { return r.history[r.version()] }
func (r *raceSimulation) cachedObject() *Object { return r.informer.table.get(r.key) }

func (r *raceSimulation) newObject(uid string, version int) *Object {
	const format = `{"metadata":{"namespace":"ns","name":"n","uid":%q,"resourceVersion":"%d"}}`
	o, err := Parse(configMaps.GroupVersionKind, fmt.Appendf(nil, format, uid, version))
	if err != nil {
		panic(err)
	}
	return o
}

// mutateObject creates, updates or deletes the object on the server.
func (r *raceSimulation) mutateObject(t *rapid.T) (old, current *Object) {
	old = r.liveObject()
	switch {
	case old == nil:
		current = r.newObject(fmt.Sprint("uid-", r.version()), r.version()+1)
	case rapid.Bool().Draw(t, "keep"):
		current = r.newObject(string(old.UID), r.version()+1)
	}
	r.history = append(r.history, current)
	return old, current
}

func (r *raceSimulation) startWrite(t *rapid.T) {
	call, known := r.store.beginRequest(configMaps, r.key), r.cachedObject()
	old, current := r.mutateObject(t)
	if current == nil && (known == nil || known.UID != old.UID) {
		return // The Store deletes only cached objects, so this simulates another client.
	}
	version := r.version()
	r.pendingResponses = append(r.pendingResponses, func() {
		r.lastWriteVersion = max(r.lastWriteVersion, version)
		if current != nil {
			call.recordObject(current)
		} else {
			call.recordDeletion(old.UID)
		}
	})
}

func (r *raceSimulation) startFetch(*rapid.T) {
	call, o := r.store.beginRequest(configMaps, r.key), r.liveObject()
	if o == nil {
		r.pendingResponses = append(r.pendingResponses, call.recordAbsence)
	} else {
		r.pendingResponses = append(r.pendingResponses, func() { call.recordObject(o) })
	}
}

func (r *raceSimulation) deliverResponse(t *rapid.T) {
	if len(r.pendingResponses) > 0 {
		i := rapid.IntRange(0, len(r.pendingResponses)-1).Draw(t, "response")
		r.pendingResponses[i]()
		r.pendingResponses = append(r.pendingResponses[:i], r.pendingResponses[i+1:]...)
	}
}

func (r *raceSimulation) advanceWatch(*rapid.T) {
	if r.pendingRelist != nil {
		r.pendingRelist()
		r.pendingRelist = nil
	} else if r.streamedVersion < r.version() {
		r.streamedVersion++
		if o := r.history[r.streamedVersion]; o != nil {
			r.informer.applyEvent(o, false)
		} else {
			r.informer.applyEvent(r.newObject(string(r.history[r.streamedVersion-1].UID), r.streamedVersion), true)
		}
	}
}

func (r *raceSimulation) expireWatch(*rapid.T) {
	r.informer.markListStart()
	var items []*Object
	if r.liveObject() != nil {
		items = append(items, r.liveObject())
	}
	version := r.version()
	r.streamedVersion, r.pendingRelist = version, func() { r.informer.replaceTable(items, strconv.Itoa(version)) }
}

// checkReadAfterWrite asserts that the table has a state that the server had at or after lastWriteVersion.
func (r *raceSimulation) checkReadAfterWrite(t *rapid.T) {
	for _, o := range r.history[r.lastWriteVersion:] {
		if isSameState(o, r.cachedObject()) {
			return
		}
	}
	t.Fatalf("the table has %#v after a write of version %d", r.cachedObject(), r.lastWriteVersion)
}

func TestTableIsNeverOlderThanLastWrite(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRaceSimulation(t)
		var before *Object
		t.Repeat(map[string]func(*rapid.T){
			"other": func(t *rapid.T) { r.mutateObject(t) },
			"write": r.startWrite, "fetch": r.startFetch, "response": r.deliverResponse, "stream": r.advanceWatch, "expire": r.expireWatch,
			"": func(t *rapid.T) {
				r.checkReadAfterWrite(t)
				if isChanged := !isSameState(before, r.cachedObject()); isChanged != (r.changeCount == 1) || r.changeCount > 1 {
					t.Fatalf("%d notifications for the change from %#v to %#v", r.changeCount, before, r.cachedObject())
				}
				before, r.changeCount = r.cachedObject(), 0
			},
		})
		for r.pendingRelist != nil || r.streamedVersion < r.version() {
			r.advanceWatch(t)
		}
		for len(r.pendingResponses) > 0 {
			r.deliverResponse(t)
		}
		if !isSameState(r.cachedObject(), r.liveObject()) || len(r.informer.assumedVersions) > 0 {
			t.Fatalf("the table ends at %#v with assumed versions %v, but the server has %#v", r.cachedObject(),
				r.informer.assumedVersions, r.liveObject())
		}
	})
}
