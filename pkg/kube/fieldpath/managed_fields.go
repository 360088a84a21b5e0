package fieldpath

import (
	"slices"
	"strings"

	smdpath "sigs.k8s.io/structured-merge-diff/v7/fieldpath"
	smdvalue "sigs.k8s.io/structured-merge-diff/v7/value"
)

// CountOwnedSteps returns len(p) if the fieldsV1 of a managedFields entry includes p or a field nested in p, the length of the path to an
// atomic list or map that contains p if it includes that, and otherwise 0. The owner of an atomic map looks like the creator
// of a map whose keys others have taken over, so of two field managers the one with the higher count owns p.
func (p Path) CountOwnedSteps(fieldsV1JSON string) int {
	owned := parseFieldSet(fieldsV1JSON)
	for i, step := range p {
		element, found := step.findElement(owned)
		if !found {
			return 0
		}
		children, hasChildren := owned.Children.Get(element)
		if !hasChildren {
			return i + 1
		}
		owned = children
	}
	return len(p)
}

// ListOwnedKeys returns the keys that the fieldsV1 of a managedFields entry includes in
// the map at mapPath, such as "metadata", "labels". It returns nil for invalid JSON.
func ListOwnedKeys(fieldsV1JSON string, mapPath ...string) []string {
	owned := parseFieldSet(fieldsV1JSON)
	for _, field := range mapPath {
		owned = owned.WithPrefix(smdpath.FieldNameElement(field))
	}
	var keys []string
	for _, element := range listElements(owned) {
		if element.FieldName != nil {
			keys = append(keys, *element.FieldName)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// parseFieldSet returns an empty set if fieldsV1JSON is invalid.
func parseFieldSet(fieldsV1JSON string) *smdpath.Set {
	set := smdpath.NewSet()
	if err := set.FromJSON(strings.NewReader(fieldsV1JSON)); err != nil {
		return smdpath.NewSet()
	}
	return set
}

// listElements returns the first element of each path in set. An element that is a member and has children occurs twice.
// It returns a slice because the library's iterators ignore an early return from a range loop, which causes a panic.
func listElements(set *smdpath.Set) []smdpath.PathElement {
	return slices.AppendSeq(slices.Collect(set.Members.All()), set.Children.All())
}

// findElement returns the top-level element of set that s selects.
func (s Step) findElement(set *smdpath.Set) (smdpath.PathElement, bool) {
	for _, element := range listElements(set) {
		if s.matchesElement(element) {
			return element, true
		}
	}
	return smdpath.PathElement{}, false
}

func (s Step) matchesElement(element smdpath.PathElement) bool {
	switch {
	case s.Item == nil:
		return element.FieldName != nil && *element.FieldName == s.Field
	case element.Key != nil:
		return s.Item.matchesServerKey(*element.Key)
	case element.Value != nil:
		return smdvalue.Equals(*element.Value, smdvalue.NewValueInterface(s.Item.Value))
	default:
		return element.Index != nil && *element.Index == s.Item.Index
	}
}

// matchesServerKey reports whether item.Value has every field of key. It ignores item.Key, because the server
// may key the list by other fields. An omitted field matches a zero value.
func (item *Item) matchesServerKey(key smdvalue.FieldList) bool {
	fields, isMap := item.Value.(map[string]any)
	if !isMap {
		return false
	}
	for _, keyField := range key {
		actual := fields[keyField.Name]
		if actual == nil && isZeroScalar(keyField.Value) {
			continue
		}
		if !smdvalue.Equals(keyField.Value, smdvalue.NewValueInterface(actual)) {
			return false
		}
	}
	return true
}

func isZeroScalar(value smdvalue.Value) bool {
	switch value.Unstructured() {
	case nil, false, "", int64(0), float64(0):
		return true
	default:
		return false
	}
}
