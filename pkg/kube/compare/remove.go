package compare

import "github.com/policyagent/policy-agent/pkg/kube/fieldpath"

// removeFromValue returns live without the nested values that paths select, and records a difference for each.
func (m *merger) removeFromValue(live any, paths pathSet, schema *Schema) any {
	switch live := live.(type) {
	case map[string]any:
		return m.removeFromMap(live, paths, schema)
	case []any:
		return m.removeFromList(live, paths, schema)
	}

	return live
}

func (m *merger) removeFromMap(live map[string]any, paths pathSet, schema *Schema) map[string]any {
	result := copyOnWriteMap{base: live}
	for field, relative := range paths.groupByField() {
		value, isPresent := live[field]
		switch {
		case !isPresent:
		case relative.selectsRoot():
			m.removeField(field, &result, false)
		default:
			m.editField(field, &result, func() any { return m.removeFromValue(value, relative, schema.Field(field)) })
		}
	}

	return result.getCurrent()
}

func (m *merger) removeFromList(live []any, paths pathSet, schema *Schema) []any {
	result := make([]any, 0, len(live))
	for i, item := range live {
		relative := paths.filterByItem(i, item, schema)
		if len(relative) == 0 {
			result = append(result, item)

			continue
		}
		m.pushStep(newItemStep(i, item, schema.getItemKey()))
		if relative.selectsRoot() {
			m.addDifference(Difference{Live: item, Extra: true})
		} else {
			result = append(result, m.removeFromValue(item, relative, schema.Item()))
		}
		m.popStep()
	}

	return result
}

// editField sets the field name of parent to the result of edit, if edit records a difference.
func (m *merger) editField(name string, parent *copyOnWriteMap, edit func() any) {
	previousCount := m.differenceCount
	m.pushStep(fieldpath.Step{Field: name})
	value := edit()
	m.popStep()
	if m.differenceCount > previousCount {
		parent.ensureCopy()[name] = value
	}
}
