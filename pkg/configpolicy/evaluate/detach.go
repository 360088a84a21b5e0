package evaluate

import (
	"reflect"
	"strings"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

// detachDifferences copies the values that differences took from a dry-run response, because each decoded string retains the
// response's whole text. It reuses an equal desired value from local, which all findings of the definition share.
func detachDifferences(differences, local []compare.Difference) []compare.Difference {
	localValues := make(map[string]any, len(local))
	for _, d := range local {
		localValues[d.Path.StringWithIndexes()] = d.Desired
	}
	items := map[*fieldpath.Item]*fieldpath.Item{}
	for i := range differences {
		d := &differences[i]
		if value := localValues[d.Path.StringWithIndexes()]; reflect.DeepEqual(value, d.Desired) {
			d.Desired = value
		} else {
			d.Desired = cloneValue(d.Desired)
		}
		path := make(fieldpath.Path, len(d.Path))
		for j, step := range d.Path {
			if step.Item != nil && items[step.Item] == nil {
				items[step.Item] = cloneItem(step.Item)
			}
			path[j] = fieldpath.Step{Field: strings.Clone(step.Field), Item: items[step.Item]}
		}
		d.Path = path
	}
	return differences
}

func cloneItem(item *fieldpath.Item) *fieldpath.Item {
	clone := &fieldpath.Item{Index: item.Index, Value: cloneValue(item.Value)}
	for _, field := range item.Key {
		clone.Key = append(clone.Key, fieldpath.KeyField{Name: field.Name, Value: cloneValue(field.Value)})
	}
	return clone
}

// cloneValue returns a deep copy of decoded JSON. Unlike runtime.DeepCopyJSONValue, it also copies strings.
func cloneValue(value any) any {
	switch value := value.(type) {
	case string:
		return strings.Clone(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = cloneValue(item)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, field := range value {
			fields[strings.Clone(name)] = cloneValue(field)
		}
		return fields
	}
	return value
}
