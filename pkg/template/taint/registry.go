// Package taint records which objects may contain a secret value, so that no other policy, no later version of the
// same policy and no command discloses it. It stores no secret value. docs/secrets.md describes the stored format.
package taint

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

const (
	// maxEntries bounds Registry.entries. An object beyond it taints its whole kind.
	maxEntries = 100_000
	// maxEntriesWithSecrets bounds the memory of entry.secrets, which outlives the object. Later entries are partial instead.
	maxEntriesWithSecrets = 2_000
	// maxSetsPerEntry is the number of renderings whose secret values are kept in memory for one object.
	maxSetsPerEntry = 4
)

// Flags is the set of an object's parts that may contain a secret value. The zero value means that it is not tainted.
type Flags uint8

// The flags. Their values are stored.
const (
	InValues Flags = 1 << iota
	InKeys
	InName
	InNamespace

	allFlags = InValues | InKeys | InName | InNamespace
)

// Has reports whether f contains any of other.
func (f Flags) Has(other Flags) bool { return f&other != 0 }

// ID identifies an object. An empty Name selects all objects of the kind in Namespace.
type ID struct {
	Kind schema.GroupKind
	objects.Key
}

// entry is the taint state of one object in this process.
type entry struct {
	flags Flags
	// secrets are the values of the latest renderings, newest first. isPartial means that the object may contain others.
	secrets   []*redact.Set
	isPartial bool
}

// Registry is the set of tainted objects. It is safe for concurrent use. A nil *Registry is empty and ignores additions.
type Registry struct {
	// store is nil if the registry is never saved.
	store      *objects.Store
	namespaces []string
	// requestMu serializes Load and Save, and guards loadState.
	requestMu sync.Mutex
	loadState loadState

	mu         sync.RWMutex
	entries    map[ID]*entry
	entryKinds sets.Set[schema.GroupKind]
	// kindFlags holds the flags of the objects that did not fit in entries, and those of AssumeKindFlags.
	kindFlags map[schema.GroupKind]Flags
	// unsaved holds the flags that no record has yet. The zero Key represents kindFlags.
	unsaved map[ID]Flags
	records []*record
	// assumedFlags apply to every object while a record cannot be read.
	assumedFlags Flags

	// observed, if not nil, holds the flags that Flags first returned for each object.
	observed *sync.Map
}

// NewRegistry returns a registry that is never saved, for a command that only reads.
func NewRegistry() *Registry {
	return &Registry{
		entries: map[ID]*entry{}, entryKinds: sets.New[schema.GroupKind](), kindFlags: map[schema.GroupKind]Flags{}, unsaved: map[ID]Flags{},
	}
}

// Add records that the parts of an object in flags may contain the values in secrets.
func (r *Registry) Add(id ID, flags Flags, secrets ...*redact.Set) {
	if r == nil || flags == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[id]
	if e == nil && len(r.entries) >= maxEntries {
		if r.kindFlags[id.Kind]&flags != flags {
			r.kindFlags[id.Kind] |= flags
			r.unsaved[ID{Kind: id.Kind}] |= flags
		}
		return
	}
	if e == nil {
		e = &entry{isPartial: len(secrets) == 0 || r.getStoredFlags(id) != 0}
		r.entries[id] = e
		r.entryKinds.Insert(id.Kind)
	}
	if e.flags&flags != flags && r.getStoredFlags(id)&flags != flags {
		r.unsaved[id] |= flags
	}
	e.flags |= flags
	if len(e.secrets) == 0 && len(r.entries) > maxEntriesWithSecrets {
		e.isPartial = true
		return
	}
	for _, set := range secrets {
		if set.IsSensitive() && !slices.Contains(e.secrets, set) {
			e.isPartial = e.isPartial || len(e.secrets) == maxSetsPerEntry
			e.secrets = slices.Concat([]*redact.Set{set}, e.secrets[:min(len(e.secrets), maxSetsPerEntry-1)])
		}
	}
}

// AddUnknown taints an object whose secret values are unknown, unless a record has it. It reports whether it did.
func (r *Registry) AddUnknown(id ID) bool {
	r.mu.RLock()
	isStored := r.getStoredFlags(id) != 0
	r.mu.RUnlock()
	if !isStored {
		r.Add(id, InValues|InKeys)
	}
	return !isStored
}

// AssumeFlags taints every object with flags, for a caller that cannot read the records.
func (r *Registry) AssumeFlags(flags Flags) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.assumedFlags = flags
}

// AssumeKindFlags is AssumeFlags for the objects of one kind.
func (r *Registry) AssumeKindFlags(kind schema.GroupKind, flags Flags) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kindFlags[kind] |= flags
}

// RedactKey returns the key of an object, with a placeholder for each part that may contain a secret value.
func (r *Registry) RedactKey(id ID) objects.Key {
	flags := r.Flags(id)
	if flags.Has(InName) {
		id.Name = redact.Placeholder
	}
	if flags.Has(InNamespace) && id.Namespace != "" {
		id.Namespace = redact.Placeholder
	}
	return id.Key
}

// Flags returns the parts of an object that may contain a secret value. The data of a Secret is not tracked: it always does.
func (r *Registry) Flags(id ID) Flags {
	if r == nil {
		return 0
	}
	flags := r.computeFlags(id)
	if r.observed != nil {
		r.observed.LoadOrStore(id, flags)
	}
	return flags
}

func (r *Registry) computeFlags(id ID) Flags {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if len(r.entries)+len(r.records)+len(r.kindFlags) == 0 {
		return r.assumedFlags
	}
	flags := r.assumedFlags | r.getOwnFlags(id)
	if id.Namespace != "" {
		flags |= r.getOwnFlags(ID{id.Kind, objects.Key{Namespace: id.Namespace}})
		if r.getOwnFlags(ID{objects.Namespaces.GroupKind(), objects.Key{Name: id.Namespace}}).Has(InName) {
			flags |= InNamespace
		}
	}
	return flags
}

func (r *Registry) getOwnFlags(id ID) Flags {
	flags := r.kindFlags[id.Kind] | r.getStoredFlags(id)
	if e := r.entries[id]; e != nil {
		flags |= e.flags
	}
	return flags
}

func (r *Registry) getStoredFlags(id ID) (flags Flags) {
	for _, stored := range r.records {
		flags |= stored.getFlags(id)
	}
	return flags
}

// HasKind reports whether any object of kind has a taint of its own.
func (r *Registry) HasKind(kind schema.GroupKind) bool {
	if r == nil {
		return false
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.entryKinds.Has(kind) || r.kindFlags[kind]|r.assumedFlags != 0 ||
		slices.ContainsFunc(r.records, func(stored *record) bool { return stored.kinds[kind] != nil })
}

// KnownSecrets returns the secret values that this process has rendered for an object, and whether the object has no others.
func (r *Registry) KnownSecrets(id ID) (secrets *redact.Set, isComplete bool) {
	if r == nil {
		return nil, true
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	e := r.entries[id]
	if e == nil {
		return nil, false
	}
	return redact.Union(e.secrets...), !e.isPartial && r.assumedFlags == 0
}

// FindSecretsIn returns the strings of an object that may be secret values, or nil if it is not tainted.
// Text that appears in publicText is excluded.
func (r *Registry) FindSecretsIn(id ID, content map[string]any, publicText string) *redact.Set {
	flags := r.Flags(id)
	if flags == 0 {
		return nil
	}
	var names []string
	if flags.Has(InName) {
		names = append(names, id.Name)
	}
	if flags.Has(InNamespace) {
		names = append(names, id.Namespace)
	}
	return redact.Union(redact.FromValues(names...), redact.FromTaintedObject(content, flags.Has(InKeys), publicText))
}

// TrackReads enables HasStaleReads, and discards the reads that were tracked. It must not be called concurrently with Flags.
func (r *Registry) TrackReads() { r.observed = new(sync.Map) }

// HasStaleReads reports whether an object has gained a flag after Flags was called for it, since TrackReads.
func (r *Registry) HasStaleReads() bool {
	for id, flags := range r.observed.Range {
		if r.computeFlags(id.(ID)) != flags.(Flags) {
			return true
		}
	}
	return false
}

// HasSecretKey reports whether any map key in content contains one of secrets.
func HasSecretKey(content map[string]any, secrets *redact.Set) bool {
	for key := range CollectKeys(content) {
		if secrets.RedactName(key) != key {
			return true
		}
	}
	return false
}

// CollectKeys returns the map keys at every depth of content.
func CollectKeys(content map[string]any) sets.Set[string] {
	keys := sets.New[string]()
	var visit func(value any)
	visit = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, item := range value {
				keys.Insert(key)
				visit(item)
			}
		case []any:
			for _, item := range value {
				visit(item)
			}
		}
	}
	visit(content)
	return keys
}
