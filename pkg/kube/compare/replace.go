package compare

import "slices"

// replaceInValue returns live with the values that paths select made equal to those in desired, and records the differences.
// m.mode must be MustOnlyHave. A value that live lacks is left to the merge that follows, which also switches unions.
func (m *merger) replaceInValue(name string, desired, live any, paths pathSet, schema *Schema) any {
	desiredMap, _ := desired.(map[string]any)
	desiredList, isDesiredList := desired.([]any)
	switch value := live.(type) {
	case map[string]any:
		live = m.replaceInMap(desiredMap, value, paths, schema)
	case []any:
		value = m.replaceInItems(name, desiredList, value, paths, schema)
		if isDesiredList && paths.selectsRoot() {
			return m.replaceList(name, desiredList, value, schema)
		}
		live = value
	}
	if !paths.selectsRoot() || m.matchesValue(name, desired, live, schema) {
		return live
	}

	return m.mergeValue(name, desired, live, schema)
}

func (m *merger) replaceInMap(desired, live map[string]any, paths pathSet, schema *Schema) map[string]any {
	// The merge that follows compares no metadata except labels and annotations.
	isMetadata := len(m.path) == 1 && m.path[0].Field == metadataField
	result := copyOnWriteMap{base: live}
	for field, relative := range paths.groupByField() {
		switch {
		case live[field] == nil:
			if isMetadata && !isZero(desired[field]) {
				m.mergeField(field, desired[field], &result, schema)
			}
		case desired[field] == nil && relative.selectsRoot():
			m.removeField(field, &result, false)
		default:
			m.editField(field, &result, func() any {
				return m.replaceInValue(field, desired[field], live[field], relative, schema.Field(field))
			})
		}
	}

	return result.getCurrent()
}

// replaceInItems applies paths to the live items that the definition has. The others are unchanged.
func (m *merger) replaceInItems(name string, desired, live []any, paths pathSet, schema *Schema) []any {
	result := slices.Clone(live)
	for i, liveIndex := range assignItems(MustHave, name, desired, live, schema).liveIndex {
		if liveIndex == unmatched {
			continue
		}
		if relative := paths.filterByPair(desired[i], liveIndex, live[liveIndex], schema); len(relative) > 0 {
			m.pushStep(newItemStep(liveIndex, live[liveIndex], schema.getItemKey()))
			result[liveIndex] = m.replaceInValue("", desired[i], live[liveIndex], relative, schema.Item())
			m.popStep()
		}
	}

	return result
}

// replaceList returns the items of desired, in their order.
func (m *merger) replaceList(name string, desired, live []any, schema *Schema) []any {
	matchesItem := func(desiredItem, liveItem any) bool { return m.matchesItem(desiredItem, liveItem, schema.Item()) }
	if slices.EqualFunc(desired, live, matchesItem) {
		return live
	}
	if slices.ContainsFunc(desired, isMap) {
		matcher := assignItems(MustOnlyHave, name, desired, live, schema)
		if matcher.preservesOrder() {
			previousCount := m.differenceCount
			if merged := m.mergeItems(matcher); m.differenceCount > previousCount {
				return merged
			}
		}
	}
	m.addDifference(Difference{Desired: desired, Live: live})

	return desired
}

// preservesOrder reports whether the paired items have the same order in both lists.
func (lm *listMatcher) preservesOrder() bool {
	return slices.IsSorted(slices.DeleteFunc(slices.Clone(lm.liveIndex), func(liveIndex int) bool { return liveIndex == unmatched }))
}
