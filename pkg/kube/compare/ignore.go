package compare

import (
	"maps"
	"slices"

	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

// ignorer copies the live values of ignored fields into a desired value, so that no Mode finds a difference in them.
type ignorer struct{ mode Mode }

// copyIntoValue returns desired with the values that paths select in live. nil represents an absent field.
func (ig ignorer) copyIntoValue(name string, desired, live any, paths pathSet, schema *Schema) any {
	desiredMap, isDesiredMap := desired.(map[string]any)
	liveMap, isLiveMap := live.(map[string]any)
	desiredList, isDesiredList := desired.([]any)
	liveList, isLiveList := live.([]any)

	var result any
	switch {
	case len(paths) == 0:
		return desired
	case (isDesiredMap || desired == nil) && (isLiveMap || live == nil):
		result = ig.copyIntoMap(desiredMap, liveMap, paths, schema)
	case (isDesiredList || desired == nil) && (isLiveList || live == nil):
		result = ig.copyIntoList(name, desiredList, liveList, paths, schema)
	default:
		return desired
	}
	// A map or list that would only hold ignored values is not required to exist.
	if isZero(result) && (desired == nil || live == nil && !isZero(desired)) {
		return nil
	}

	return result
}

func (ig ignorer) copyIntoMap(desired, live map[string]any, paths pathSet, schema *Schema) map[string]any {
	result := make(map[string]any, len(desired))
	maps.Copy(result, desired)
	for field, relative := range paths.groupByField() {
		value, isPresent := live[field]
		if !relative.selectsRoot() {
			value = ig.copyIntoValue(field, desired[field], value, relative, schema.Field(field))
			if value == nil && desired[field] == nil {
				continue
			}
			isPresent = value != nil
		}
		if isPresent {
			result[field] = value
		} else {
			delete(result, field)
		}
	}

	return result
}

// copyIntoList keeps the definition's values in an item that live lacks, because adding that item creates it.
func (ig ignorer) copyIntoList(name string, desired, live []any, paths pathSet, schema *Schema) []any {
	liveIndexes := ig.matchItems(name, desired, live, paths, schema)
	isLiveIgnored := make([]bool, len(live))
	for i, item := range live {
		isLiveIgnored[i] = paths.filterByItem(i, item, schema).selectsRoot()
	}

	var compared []any
	appendIndex := len(live)
	for i, item := range desired {
		liveIndex := liveIndexes[i]
		if liveIndex == unmatched {
			// A violation identifies a missing item by the index that appending would assign to it.
			relative := paths.filterBySelector(func(selector *fieldpath.Item) bool {
				return selectsItem(selector, appendIndex, item, schema) || selector.Index == i && i < len(live)
			})
			appendIndex++
			if !relative.selectsRoot() {
				compared = append(compared, item)
			}

			continue
		}
		relative := paths.filterByPair(item, liveIndex, live[liveIndex], schema)
		isLiveIgnored[liveIndex] = relative.selectsRoot()
		if !isLiveIgnored[liveIndex] {
			compared = append(compared, ig.copyIntoValue("", item, live[liveIndex], relative, schema.Item()))
		}
	}

	// Each ignored item keeps its index, so that it causes no difference in an ordered list.
	result := make([]any, 0, len(compared)+len(live))
	for i, item := range live {
		if isLiveIgnored[i] {
			result = append(result, item)
		} else if len(compared) > 0 {
			result, compared = append(result, compared[0]), compared[1:]
		}
	}

	return append(result, compared...)
}

// matchItems returns the index of the live item for each desired item, or unmatched. It pairs them without their
// ignored fields first, and then with them, since one may be part of the list's key.
func (ig ignorer) matchItems(name string, desired, live []any, paths pathSet, schema *Schema) []int {
	removeIgnored := func(items []any) []any {
		items = slices.Clone(items)
		for i, item := range items {
			items[i] = removeIgnoredValues(item, paths.filterByDesiredItem(item, schema), schema.Item())
		}

		return items
	}
	matcher := assignItems(ig.mode, name, removeIgnored(desired), removeIgnored(live), schema)
	if slices.Contains(matcher.liveIndex, unmatched) {
		for i, liveIndex := range assignItems(ig.mode, name, desired, live, schema).liveIndex {
			if matcher.liveIndex[i] == unmatched && liveIndex != unmatched && matcher.desiredIndex[liveIndex] == unmatched {
				matcher.setMatch(i, liveIndex)
			}
		}
	}

	return matcher.liveIndex
}

// assignItems pairs the items of the list field name as a merge in mode does.
func assignItems(mode Mode, name string, desired, live []any, schema *Schema) *listMatcher {
	options := matchOptions{mode: mode}
	matcher := newListMatcher(options, desired, live, schema, options.newEnvRules(name, desired, live, schema))
	matcher.assignAll()

	return matcher
}

// RequiredContent returns Content without every value that may be ignored for some live object. It must not be modified.
func (d *Definition) RequiredContent(schema *Schema) map[string]any {
	if d.directiveSet == nil {
		return d.content
	}
	content, _ := removeIgnoredValues(d.content, d.directiveSet.ignored, schema).(map[string]any)

	return content
}

// removeIgnoredValues returns value without the nested values that paths may select, and without the fields that this leaves empty.
func removeIgnoredValues(value any, paths pathSet, schema *Schema) any {
	if len(paths) == 0 {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		result := maps.Clone(value)
		for field, relative := range paths.groupByField() {
			remaining := removeIgnoredValues(value[field], relative, schema.Field(field))
			if relative.selectsRoot() || isZero(remaining) && !isZero(value[field]) {
				delete(result, field)
			} else if remaining != nil {
				result[field] = remaining
			}
		}

		return result
	case []any:
		result := make([]any, 0, len(value))
		for _, item := range value {
			if relative := paths.filterByDesiredItem(item, schema); !relative.selectsRoot() {
				result = append(result, removeIgnoredValues(item, relative, schema.Item()))
			}
		}

		return result
	}

	return value
}
