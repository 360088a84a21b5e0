package compare

import "slices"

// absencePolicy determines when an absent field matches a desired zero value.
type absencePolicy uint8

const (
	// absenceNeverMatches reports a difference, which a server-side dry run then confirms or removes.
	absenceNeverMatches absencePolicy = iota
	// absenceBySchema matches where the schema makes zero and absent equivalent.
	absenceBySchema
	// absenceByOmitEmpty also matches false, 0 and "", which a controller commonly
	// omits from the status that it writes.
	absenceByOmitEmpty
	// absenceForItemMatching matches whenever the two may be the same list item. The merge
	// then adds the zero value, and a dry run shows whether the server stores it.
	absenceForItemMatching
)

// matchOptions determines whether a live value matches a desired value.
type matchOptions struct {
	mode    Mode
	absence absencePolicy
	literal bool // only identical values match
}

// matchesValue compares the values of a field or list item. name is the field name, or "" for a list item.
func (o matchOptions) matchesValue(name string, desired, live any, schema *Schema) bool {
	if o.literal {
		return isIdentical(desired, live)
	}

	switch desired := desired.(type) {
	case map[string]any:
		live, ok := live.(map[string]any)

		return ok && o.matchesMap(desired, live, schema)
	case []any:
		live, ok := live.([]any)

		return ok && o.matchesList(name, desired, live, schema)
	}

	return isEqualScalar(desired, live, schema)
}

func (o matchOptions) matchesMap(desired, live map[string]any, schema *Schema) bool {
	if o.mode == MustOnlyHave {
		for key, actual := range live {
			if _, ok := desired[key]; !ok && (actual != nil || o.absence == absenceNeverMatches) {
				return false
			}
		}
	}
	for key, value := range desired {
		if !o.matchesField(key, value, live, schema) {
			return false
		}
	}

	return true
}

// matchesField compares one field of parent, whose schema is parentSchema.
func (o matchOptions) matchesField(name string, desired any, parent map[string]any, parentSchema *Schema) bool {
	live, present := parent[name]
	schema := parentSchema.Field(name)

	switch {
	case o.literal:
		return present && isIdentical(desired, live)
	case desired == nil && parentSchema.isBuiltinMap():
		return !present
	case live == nil:
		return present && desired == nil || o.matchesAbsent(desired, schema) && !isEnvValueOverridden(name, desired, parent)
	case desired == nil && o.mode == MustHave && isMap(live):
		return true
	case o.absence == absenceForItemMatching && schema.defaultsTo(desired, live):
		return true
	}

	return o.matchesValue(name, desired, live, schema)
}

func (o matchOptions) matchesAbsent(desired any, schema *Schema) bool {
	if desired == nil || isList(desired) {
		return isZero(desired) && (o.absence != absenceNeverMatches || o.mode == MustOnlyHave)
	}
	if o.absence == absenceNeverMatches {
		return false
	}

	fields, isDesiredMap := desired.(map[string]any)
	if schema.isZeroAbsent() {
		return isZero(desired) || isDesiredMap && o.matchesMap(fields, nil, schema)
	}

	switch o.absence {
	case absenceByOmitEmpty:
		return isZero(desired) && !isDesiredMap
	case absenceForItemMatching:
		// In a built-in kind, a stored empty struct or string is significant, as in podSelector: {}.
		return isZero(desired) && (!schema.isBuiltin() || !isDesiredMap && desired != "")
	default:
		return false
	}
}

func (o matchOptions) matchesList(name string, desired, live []any, schema *Schema) bool {
	if len(desired) > len(live) || o.mode == MustOnlyHave && len(desired) != len(live) {
		return false
	}

	if len(desired) == 0 {
		return true
	}

	items, env := schema.Item(), o.newEnvRules(name, desired, live, schema)
	switch {
	case env.applies && o.mode == MustOnlyHave && !hasSameReferences(desired, live):
		return false
	case o.isOrdered(name):
		return slices.EqualFunc(desired, live, func(desiredItem, liveItem any) bool { return o.matchesItem(desiredItem, liveItem, items) })
	case len(desired) == 1 && env.liveShadowed == nil:
		return slices.ContainsFunc(live, func(liveItem any) bool { return o.matchesItem(desired[0], liveItem, items) })
	}

	p := newListMatcher(o, desired, live, schema, env)
	for desiredPosition := range desired {
		if !p.assignItem(desiredPosition, byContent) {
			return false
		}
	}

	return true
}

func (o matchOptions) matchesItem(desired, live any, schema *Schema) bool {
	// A list directly in a list is a tuple.
	if isList(desired) {
		return isIdentical(desired, live)
	}

	return o.matchesValue("", desired, live, schema)
}
