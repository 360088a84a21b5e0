package compare

import (
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
)

// keyField is one of the fields that identify a list item.
type keyField struct {
	name         string
	defaultValue any  // the value of an unset field; nil if the field is required
	isNested     bool // name is a path with dots
	isSet        bool // the value is a list of strings in any order
}

// listKey identifies the items of a list.
type listKey []keyField

func newNameKey() listKey { return listKey{{name: "name"}} }

// lookupValue returns the field's value in item, without the default.
func (f keyField) lookupValue(item any) any {
	fields, _ := item.(map[string]any)
	if !f.isNested {
		return fields[f.name]
	}
	for name := range strings.SplitSeq(f.name, ".") {
		fields, _ = item.(map[string]any)
		item = fields[name]
	}

	return item
}

func (f keyField) getValue(item any) any {
	if value := f.lookupValue(item); value != nil && value != "" {
		return value
	}

	return f.defaultValue
}

// computeIdentity encodes the key fields of item, or returns "" if one is missing or not a scalar.
func (k listKey) computeIdentity(item any) string {
	// Nested fields name the members of a union, so their defaults alone identify nothing.
	isSpecified := func(field keyField) bool { return field.lookupValue(item) != nil }
	if !isMap(item) || len(k) > 0 && k[0].isNested && !slices.ContainsFunc(k, isSpecified) {
		return ""
	}

	var identity []byte
	for _, field := range k {
		switch value := normalizeNumber(field.getValue(item)).(type) {
		case string:
			identity = strconv.AppendQuote(identity, value)
		case int64:
			identity = strconv.AppendInt(identity, value, 10)
		case float64:
			identity = strconv.AppendFloat(identity, value, 'g', -1, 64)
		case bool:
			identity = strconv.AppendBool(identity, value)
		case []any:
			members, ok := toStrings(value)
			if !ok || !field.isSet {
				return ""
			}
			slices.Sort(members)
			identity = strconv.AppendQuote(identity, strings.Join(members, ","))
		default:
			return ""
		}
		identity = append(identity, ',')
	}

	return string(identity)
}

// matchesSpecifiedFields reports whether live has the same value for each key field that desired sets.
func (k listKey) matchesSpecifiedFields(desired, live any) bool {
	for _, field := range k {
		if field.lookupValue(desired) != nil && !isIdentical(field.getValue(desired), field.getValue(live)) {
			return false
		}
	}

	return true
}

// normalizeNumber converts an integral float64 to int64 and returns other values unchanged.
func normalizeNumber(value any) any {
	if f, ok := value.(float64); ok {
		if integer, ok := toInteger(f); ok {
			return integer
		}
	}

	return value
}

// keyIndex finds the live items that share a desired item's identity.
type keyIndex struct {
	desired []string
	counts  map[string]int // number of desired items for each identity
	live    map[string][]int
}

func indexByKey(desired, live []any, key listKey) keyIndex {
	index := keyIndex{desired: make([]string, len(desired)), counts: map[string]int{}, live: map[string][]int{}}
	for desiredPosition, item := range desired {
		index.desired[desiredPosition] = key.computeIdentity(item)
		index.counts[index.desired[desiredPosition]]++
	}
	for livePosition, item := range live {
		if identity := key.computeIdentity(item); identity != "" && index.counts[identity] > 0 {
			index.live[identity] = append(index.live[identity], livePosition)
		}
	}

	return index
}

func (index keyIndex) findLiveIndexes(desiredPosition int) []int {
	if len(index.live) == 0 {
		return nil
	}

	return index.live[index.desired[desiredPosition]]
}

// hasSameIdentity reports whether findLiveIndexes(desiredPosition) contains livePosition.
func (index keyIndex) hasSameIdentity(desiredPosition, livePosition int) bool {
	_, found := slices.BinarySearch(index.findLiveIndexes(desiredPosition), livePosition)

	return found
}

func (index keyIndex) isDuplicate(desiredPosition int) bool {
	return len(index.findLiveIndexes(desiredPosition)) > 1 || index.counts[index.desired[desiredPosition]] > 1
}

// minIndexedLength is the length from which an index is cheaper than comparing every pair.
const minIndexedLength = 12

// leafIndex maps the hash of a scalar and its field path within an item to the indexes
// of the live items that have that scalar at that path.
type leafIndex map[uint64][]int

var leafSeed = maphash.MakeSeed()

func indexLeaves(live []any, schema *Schema) leafIndex {
	index := make(leafIndex, len(live))
	for livePosition, item := range live {
		forEachLeaf(item, schema, 0, func(leaf uint64) {
			if items := index[leaf]; len(items) == 0 || items[len(items)-1] != livePosition {
				index[leaf] = append(items, livePosition)
			}
		})
	}

	return index
}

// narrowCandidates returns the live items that have the least frequent scalar of desired. No
// other item can match desired.
func (index leafIndex) narrowCandidates(items []int, desired any, schema *Schema) []int {
	forEachLeaf(desired, schema, 0, func(leaf uint64) {
		if len(index[leaf]) < len(items) {
			items = index[leaf]
		}
	})

	return items
}

// forEachLeaf calls visit with the hash of each scalar in value that matches only an identical scalar.
func forEachLeaf(value any, schema *Schema, pathHash uint64, visit func(uint64)) {
	const fnvPrime = 1099511628211

	switch v := value.(type) {
	case map[string]any:
		for key, field := range v {
			forEachLeaf(field, schema.Field(key), pathHash*fnvPrime+maphash.String(leafSeed, key), visit)
		}
	case []any:
		for _, item := range v {
			forEachLeaf(item, schema.Item(), pathHash, visit)
		}
	default:
		if !isZero(v) && schema.notation() == exactNotation {
			visit(pathHash*fnvPrime + maphash.Comparable(leafSeed, normalizeNumber(v)))
		}
	}
}
