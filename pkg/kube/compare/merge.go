package compare

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

// maxMergeDepth limits the depth of a difference, because each level of the merge compares the levels below it again.
const maxMergeDepth = 100

// merger applies desired values to live values and records the differences.
type merger struct {
	matchOptions
	desiredFirst   bool // a list with added items starts with the desired items
	isStringMap    bool // the maps being merged are string data, to which the server adds no keys
	requiresDryRun bool // no difference is marked Definite

	path            fieldpath.Path
	differences     []Difference
	differenceCount int // includes the differences beyond MaxDifferences
	hasDefinite     bool
	exceedsDepth    bool // a difference is below maxMergeDepth, so the merged value is incomplete
}

func (m *merger) pushStep(step fieldpath.Step) { m.path = append(m.path, step) }
func (m *merger) popStep()                     { m.path = m.path[:len(m.path)-1] }

func (m *merger) addDifference(d Difference) {
	d.Definite = d.Definite && !m.requiresDryRun
	m.differenceCount++
	m.hasDefinite = m.hasDefinite || d.Definite
	if len(m.differences) < MaxDifferences {
		d.Path = slices.Clone(m.path)
		m.differences = append(m.differences, d)
	}
}

// mergeTopLevel is stricter than the merge of a nested field: a map never matches
// null, and an absent field matches neither null nor [].
func (m *merger) mergeTopLevel(name string, desired any, object *copyOnWriteMap, schema *Schema) (changed bool) {
	live, present := object.base[name]
	if present && m.matchesValue(name, desired, live, schema.Field(name)) {
		return false
	}
	m.mergeField(name, desired, object, schema)

	return true
}

// mergeField sets the field name of parent, which does not match desired.
func (m *merger) mergeField(name string, desired any, parent *copyOnWriteMap, parentSchema *Schema) {
	if desired == nil && parentSchema.isBuiltinMap() && !m.literal {
		m.removeField(name, parent, m.isStringMap)

		return
	}
	m.pushStep(fieldpath.Step{Field: name})
	defer m.popStep()

	if live := parent.base[name]; live != nil {
		parent.ensureCopy()[name] = m.mergeValue(name, desired, live, parentSchema.Field(name))

		return
	}
	// The server stores even an empty string in a string map.
	stored := m.isStringMap && len(m.path) > 1 && desired == ""
	m.addDifference(Difference{Desired: desired, Absent: true, Definite: stored || !isDeepZero(desired)})
	parent.ensureCopy()[name] = desired
}

func (m *merger) removeField(name string, parent *copyOnWriteMap, definite bool) {
	m.pushStep(fieldpath.Step{Field: name})
	m.addDifference(Difference{Live: parent.base[name], Extra: true, Definite: definite})
	m.popStep()
	delete(parent.ensureCopy(), name)
}

// mergeValue returns the replacement for a live value that does not match desired.
func (m *merger) mergeValue(name string, desired, live any, schema *Schema) any {
	if len(m.path) > maxMergeDepth {
		m.exceedsDepth = true
		m.addDifference(Difference{Desired: desired, Live: live})

		return desired
	}
	switch desired := desired.(type) {
	case map[string]any:
		if live, ok := live.(map[string]any); ok {
			return m.mergeMap(desired, live, schema)
		}
	case []any:
		if live, ok := live.([]any); ok {
			return m.mergeList(name, desired, live, schema)
		}
	}
	m.addDifference(Difference{Desired: desired, Live: live, Definite: isDefiniteDifference(desired, live, schema)})

	return desired
}

// isDefiniteDifference is false for a zero value that the server may default, a type
// that it may reject, and a quantity that it may normalize.
func isDefiniteDifference(desired, live any, schema *Schema) bool {
	if !schema.IsQuantity() && reflect.TypeOf(desired) != reflect.TypeOf(live) {
		return false
	}
	if isDeepZero(desired) && (schema == nil || schema.isZeroAbsent() || desired == nil) {
		return false
	}

	return schema != nil || !isEqualParsed(desired, live, parseQuantity, resource.Quantity.Equal)
}

func (m *merger) mergeMap(desired, live map[string]any, schema *Schema) map[string]any {
	var mismatchedKeys []string
	for key, value := range desired {
		if !m.matchesField(key, value, live, schema) {
			mismatchedKeys = append(mismatchedKeys, key)
		}
	}
	slices.Sort(mismatchedKeys)

	merged := copyOnWriteMap{base: live}
	for _, key := range mismatchedKeys {
		m.mergeField(key, desired[key], &merged, schema)
	}
	if m.mode == MustHave {
		m.switchUnions(desired, &merged, schema)
		if schema != nil && schema.isPodSpec {
			mergeServiceAccountAlias(desired, &merged)
		}
	} else {
		for _, key := range findExtraKeys(desired, live) {
			m.removeField(key, &merged, m.isStringMap)
		}
		// An empty list does not trigger a write, but is included when another field does.
		for key, value := range desired {
			if isList(value) && isZero(value) {
				merged.ensureCopy()[key] = value
			}
		}
	}

	return merged.ensureCopy()
}

func (m *merger) mergeList(name string, desired, live []any, schema *Schema) []any {
	if m.isOrdered(name) && !isSameSequence(desired, live) {
		m.addDifference(Difference{Desired: desired, Live: live, Definite: true})

		return desired
	}

	p := newListMatcher(m.matchOptions, desired, live, schema, m.newEnvRules(name, desired, live, schema))
	if m.isOrdered(name) {
		for i := range desired {
			p.setMatch(i, i)
		}
	} else {
		p.assignAll()
	}

	previousCount := m.differenceCount
	merged := m.mergeItems(p)
	ordered := m.orderItems(p, merged)
	if p.env.applies && m.mode == MustOnlyHave && !hasSameReferences(merged, ordered) {
		m.addDifference(Difference{Desired: desired, Live: live, Definite: true})

		return merged
	}
	if m.differenceCount == previousCount {
		// Only a literal comparison treats a different order as a difference.
		m.addDifference(Difference{Desired: desired, Live: live})
	}

	return ordered
}

// isSameSequence reports whether the lists have the same items at the same
// indexes. Items that are maps are compared by name only.
func isSameSequence(desired, live []any) bool {
	return slices.EqualFunc(desired, live, func(desiredItem, liveItem any) bool {
		if isMap(desiredItem) && isMap(liveItem) {
			return newNameKey().computeIdentity(desiredItem) == newNameKey().computeIdentity(liveItem)
		}

		return isIdentical(desiredItem, liveItem)
	})
}

// mergeItems returns each desired item merged with the live item assigned to it.
func (m *merger) mergeItems(lm *listMatcher) []any {
	merged, key, items := slices.Clone(lm.desired), lm.schema.getItemKey(), lm.schema.Item()

	appendIndex := len(lm.live)
	for desiredPosition, livePosition := range lm.liveIndex {
		switch {
		case livePosition == unmatched:
			m.pushStep(newItemStep(appendIndex, lm.desired[desiredPosition], key))
			m.addDifference(Difference{Desired: lm.desired[desiredPosition], Absent: true, Definite: true})
			m.popStep()
			appendIndex++
		case m.matchesItem(lm.desired[desiredPosition], lm.live[livePosition], items):
			merged[desiredPosition] = lm.live[livePosition]
		default:
			m.pushStep(newItemStep(livePosition, lm.live[livePosition], key))
			merged[desiredPosition] = m.mergeValue("", lm.desired[desiredPosition], lm.live[livePosition], items)
			m.popStep()
		}
	}

	if m.mode == MustOnlyHave {
		for livePosition, desiredPosition := range lm.desiredIndex {
			if desiredPosition == unmatched {
				m.pushStep(newItemStep(livePosition, lm.live[livePosition], key))
				// The server may default a list that becomes empty.
				definite := len(lm.desired) > 0 && !isScalar(lm.live[livePosition])
				m.addDifference(Difference{Live: lm.live[livePosition], Extra: true, Definite: definite})
				m.popStep()
			}
		}
	}

	return merged
}
