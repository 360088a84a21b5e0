package compare

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

// pathSet holds paths relative to one value. An empty path selects that value itself.
type pathSet []fieldpath.Path

func (s pathSet) selectsRoot() bool {
	return slices.ContainsFunc(s, func(path fieldpath.Path) bool { return len(path) == 0 })
}

// groupByField yields each field name that starts a path, in sorted order, with the paths relative to that field.
func (s pathSet) groupByField() iter.Seq2[string, pathSet] {
	groups := map[string]pathSet{}
	for _, path := range s {
		if len(path) > 0 && path[0].Item == nil {
			groups[path[0].Field] = append(groups[path[0].Field], path[1:])
		}
	}

	return func(yield func(string, pathSet) bool) {
		for _, field := range slices.Sorted(maps.Keys(groups)) {
			if !yield(field, groups[field]) {
				return
			}
		}
	}
}

// filterBySelector returns the paths that start with an item selector for which applies is true, relative to the item.
func (s pathSet) filterBySelector(applies func(selector *fieldpath.Item) bool) (relative pathSet) {
	for _, path := range s {
		if len(path) > 0 && path[0].Item != nil && applies(path[0].Item) {
			relative = append(relative, path[1:])
		}
	}

	return relative
}

// filterByItem returns the paths that select item, which is at index in a list with the given schema.
func (s pathSet) filterByItem(index int, item any, list *Schema) pathSet {
	return s.filterBySelector(func(selector *fieldpath.Item) bool { return selectsItem(selector, index, item, list) })
}

// filterByDesiredItem returns the paths that may select desired or a live item that is paired with it.
func (s pathSet) filterByDesiredItem(desired any, list *Schema) pathSet {
	return s.filterBySelector(func(selector *fieldpath.Item) bool { return matchesKey(selector, desired, list, true) })
}

// filterByPair returns the paths that select desired, or that select its live item by an index or by fields that desired omits.
func (s pathSet) filterByPair(desired any, liveIndex int, live any, list *Schema) pathSet {
	return s.filterBySelector(func(selector *fieldpath.Item) bool {
		return selectsItem(selector, liveIndex, desired, list) ||
			selectsItem(selector, liveIndex, live, list) && matchesKey(selector, desired, list, true)
	})
}

func selectsItem(selector *fieldpath.Item, index int, item any, list *Schema) bool {
	return (selector.Index == fieldpath.AnyIndex || selector.Index == index) && matchesKey(selector, item, list, false)
}

// matchesKey reports whether item has the values of selector.Key. If unsetMatches is true, an unset field has every value.
func matchesKey(selector *fieldpath.Item, item any, list *Schema, unsetMatches bool) bool {
	for _, field := range selector.Key {
		value := item
		if field.Name != "" {
			value = list.findKeyField(field.Name).getValue(item)
		}
		if value == nil && !unsetMatches && field.Value != "" || value != nil && fmt.Sprint(value) != field.Value {
			return false
		}
	}

	return true
}

// findKeyField returns the field name of the list's items, which need not be part of the list's key.
func (s *Schema) findKeyField(name string) keyField {
	key := s.getItemKey()
	if index := slices.IndexFunc(key, func(field keyField) bool { return field.name == name }); index >= 0 {
		return key[index]
	}

	return keyField{name: name, isNested: strings.Contains(name, ".")}
}

// selectsValue reports whether a path selects a value other than null in value. An index selects any item.
func (s pathSet) selectsValue(value any, schema *Schema) bool {
	if value == nil || s.selectsRoot() {
		return value != nil
	}
	fields, _ := value.(map[string]any)
	for field, paths := range s.groupByField() {
		if paths.selectsValue(fields[field], schema.Field(field)) {
			return true
		}
	}
	items, _ := value.([]any)

	return len(s) > 0 && slices.ContainsFunc(items, func(item any) bool {
		paths := s.filterBySelector(func(selector *fieldpath.Item) bool { return matchesKey(selector, item, schema, false) })

		return paths.selectsValue(item, schema.Item())
	})
}
