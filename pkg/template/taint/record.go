package taint

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	formatVersion = 1
	dataKey       = "taints.json"
	hashKeyBytes  = 32
	digestBytes   = 8
	// maxDigests keeps a record at about half of a Secret's size limit.
	maxDigests = 50_000
)

// record is the content of one Secret. It is immutable once a Registry holds it.
type record struct {
	namespace string
	// resourceVersion is empty if the Secret does not exist.
	resourceVersion string
	// hashKey keys the digests, because an object's name can be a secret value.
	hashKey []byte
	kinds   map[schema.GroupKind]*kindRecord
}

type kindRecord struct {
	// flags apply to every object of the kind.
	flags   Flags
	digests map[uint64]Flags
}

type storedRecord struct {
	Version int           `json:"version"`
	HashKey []byte        `json:"hashKey"`
	Groups  []storedGroup `json:"groups"`
}

// storedGroup holds the objects of one kind that have the same flags.
type storedGroup struct {
	Kind       string `json:"kind"`
	Flags      Flags  `json:"flags"`
	AllObjects bool   `json:"allObjects,omitempty"`
	Digests    []byte `json:"digests,omitempty"`
}

func newRecord(namespace string) *record {
	hashKey := make([]byte, hashKeyBytes)
	_, _ = rand.Read(hashKey) // Read never returns an error.
	return &record{namespace: namespace, hashKey: hashKey, kinds: map[schema.GroupKind]*kindRecord{}}
}

func (r *record) computeDigest(key objects.Key) uint64 {
	mac := hmac.New(sha256.New, r.hashKey)
	mac.Write([]byte(key.Namespace + "/" + key.Name))
	return binary.BigEndian.Uint64(mac.Sum(nil))
}

func (r *record) getFlags(id ID) Flags {
	kind := r.kinds[id.Kind]
	if kind == nil {
		return 0
	}
	return kind.flags | kind.digests[r.computeDigest(id.Key)]
}

func (r *record) getOrCreateKind(kind schema.GroupKind) *kindRecord {
	if r.kinds[kind] == nil {
		r.kinds[kind] = &kindRecord{digests: map[uint64]Flags{}}
	}
	return r.kinds[kind]
}

// mergeRecord adds the objects of other, which must have the same hashKey.
func (r *record) mergeRecord(other *record) {
	for name, source := range other.kinds {
		kind := r.getOrCreateKind(name)
		kind.flags |= source.flags
		for digest, flags := range source.digests {
			kind.digests[digest] |= flags
		}
	}
}

// withObjects returns a copy of r with additions, and with at most limit digests.
func (r *record) withObjects(additions map[ID]Flags, limit int) *record {
	next := *r
	next.kinds = map[schema.GroupKind]*kindRecord{}
	next.mergeRecord(r)
	for id, flags := range additions {
		if kind := next.getOrCreateKind(id.Kind); id.Key == (objects.Key{}) {
			kind.flags |= flags
		} else {
			kind.digests[next.computeDigest(id.Key)] |= flags
		}
	}
	for next.widenLargestGroup(limit) {
		continue
	}
	return &next
}

// widenLargestGroup applies the most frequent flags of one kind to that whole kind, and returns true, if r has more than limit
// digests. Dropping digests instead would disclose their objects' values.
func (r *record) widenLargestGroup(limit int) bool {
	var largestKind *kindRecord
	var largestFlags Flags
	var largestCount, totalCount int
	for _, kind := range r.kinds {
		maps.DeleteFunc(kind.digests, func(_ uint64, flags Flags) bool { return kind.flags&flags == flags })
		totalCount += len(kind.digests)
		counts := map[Flags]int{}
		for _, flags := range kind.digests {
			counts[flags]++
			if counts[flags] > largestCount {
				largestKind, largestFlags, largestCount = kind, flags, counts[flags]
			}
		}
	}
	if totalCount <= limit {
		return false
	}
	largestKind.flags |= largestFlags
	return true
}

func (r *record) encode() []byte {
	stored := storedRecord{Version: formatVersion, HashKey: r.hashKey}
	for name, kind := range r.kinds {
		if kind.flags != 0 {
			stored.Groups = append(stored.Groups, storedGroup{Kind: name.String(), Flags: kind.flags, AllObjects: true})
		}
		digestsByFlags := map[Flags][]byte{}
		for _, digest := range sets.List(sets.KeySet(kind.digests)) {
			flags := kind.digests[digest]
			digestsByFlags[flags] = binary.BigEndian.AppendUint64(digestsByFlags[flags], digest)
		}
		for flags, digests := range digestsByFlags {
			stored.Groups = append(stored.Groups, storedGroup{Kind: name.String(), Flags: flags, Digests: digests})
		}
	}
	slices.SortFunc(stored.Groups, func(a, b storedGroup) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Flags, b.Flags)) })
	encoded, _ := json.Marshal(stored) // Every field can be encoded.
	return encoded
}

func decodeSecret(secret *objects.Object) (*record, error) {
	encoded, err := base64.StdEncoding.DecodeString(secret.Field("data").Map()[dataKey].Str)
	r := &record{namespace: secret.Namespace, resourceVersion: secret.ResourceVersion, kinds: map[schema.GroupKind]*kindRecord{}}
	if err == nil {
		err = r.decode(encoded)
	}
	if err != nil {
		return nil, fmt.Errorf("the key %s of Secret %s is invalid: %w", dataKey, secret.Key, err)
	}
	return r, nil
}

func (r *record) decode(encoded []byte) error {
	var stored storedRecord
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return err
	}
	if stored.Version != formatVersion {
		return fmt.Errorf("version is %d, expected %d", stored.Version, formatVersion)
	}
	if len(stored.HashKey) != hashKeyBytes {
		return fmt.Errorf("hashKey has %d bytes, expected %d", len(stored.HashKey), hashKeyBytes)
	}
	r.hashKey = stored.HashKey
	for _, group := range stored.Groups {
		if len(group.Digests)%digestBytes != 0 {
			return errors.New("digests is truncated")
		}
		kind := r.getOrCreateKind(schema.ParseGroupKind(group.Kind))
		if group.AllObjects {
			kind.flags |= group.Flags
		}
		for digest := range slices.Chunk(group.Digests, digestBytes) {
			kind.digests[binary.BigEndian.Uint64(digest)] |= group.Flags
		}
	}
	return nil
}
