package compare

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// envRules holds the pairing constraints of a list of environment variables, in which the last
// entry with a name takes effect. The zero value applies to any other list and has no constraints.
type envRules struct {
	applies bool
	// The indexes of the entries that a later entry with the same name overrides.
	desiredShadowed, liveShadowed sets.Set[int]
}

// newEnvRules recognizes the list by its field name and shape, so that it also applies to pod templates in custom kinds.
func (o matchOptions) newEnvRules(name string, desired, live []any, schema *Schema) envRules {
	if o.literal || name != "env" && !schema.isLastItemEffective() || !isEnvList(desired) || o.mode == MustHave && !isEnvList(live) {
		return envRules{}
	}

	return envRules{applies: true, desiredShadowed: findShadowedEntries(desired), liveShadowed: findShadowedEntries(live)}
}

// allowsPair reports whether both entries take effect, or both are overridden.
func (r envRules) allowsPair(desiredPosition, livePosition int) bool {
	return r.desiredShadowed.Has(desiredPosition) == r.liveShadowed.Has(livePosition)
}

func isEnvList(list []any) bool {
	for _, item := range list {
		fields, ok := item.(map[string]any)
		if !ok {
			return false
		}
		for key := range fields {
			if key != "name" && key != "value" && key != "valueFrom" {
				return false
			}
		}
	}

	return true
}

// isEnvValueOverridden reports whether desired is an empty env value and live has valueFrom instead.
func isEnvValueOverridden(name string, desired any, live map[string]any) bool {
	return name == "value" && desired == "" && live["valueFrom"] != nil
}

func getStringField(item any, name string) string {
	fields, _ := item.(map[string]any)
	text, _ := fields[name].(string)

	return text
}

// findShadowedEntries returns the indexes of the entries whose name occurs again later, or nil.
func findShadowedEntries(list []any) sets.Set[int] {
	var shadowed sets.Set[int]
	seen := map[string]bool{}
	for i, item := range slices.Backward(list) {
		name := getStringField(item, "name")
		if name != "" && seen[name] {
			if shadowed == nil {
				shadowed = sets.New[int]()
			}
			shadowed.Insert(i)
		}
		seen[name] = true
	}

	return shadowed
}

// iterateReferences yields each NAME of a $(NAME) in the entry's value. As in the kubelet, $$ is an escaped $.
func iterateReferences(entry any) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := getStringField(entry, "value"); rest != ""; {
			_, rest, _ = strings.Cut(rest, "$")
			if !strings.HasPrefix(rest, "(") {
				rest = strings.TrimPrefix(rest, "$")

				continue
			}
			name, after, closed := strings.Cut(rest[1:], ")")
			if !closed || !yield(name) {
				return
			}
			rest = after
		}
	}
}

// envReference is a $(target) in the value of an entry. occurrence distinguishes entries with the same name.
type envReference struct {
	name, target string
	occurrence   int
}

// resolveReferences returns, for each reference that expands, the number of earlier entries named after its target.
func resolveReferences(list []any) map[envReference]int {
	resolved, counts := map[envReference]int{}, map[string]int{}
	for _, entry := range list {
		name := getStringField(entry, "name")
		for target := range iterateReferences(entry) {
			if counts[target] > 0 {
				resolved[envReference{name, target, counts[name]}] = counts[target]
			}
		}
		counts[name]++
	}

	return resolved
}

// hasSameReferences reports whether each $(NAME) expands to the same entry in two orderings of an env list.
func hasSameReferences(a, b []any) bool {
	return maps.Equal(resolveReferences(a), resolveReferences(b))
}

// moveAfterReferences raises the insertion index of each new entry that would precede an entry that it refers to.
func (lm *listMatcher) moveAfterReferences(insertionIndexes []int) {
	definedFrom := map[string]int{} // the lowest insertion index at which each name expands
	for livePosition, entry := range slices.Backward(lm.live) {
		definedFrom[getStringField(entry, "name")] = livePosition + 1
	}
	for desiredPosition, entry := range lm.desired {
		// A shadowed entry must stay before the entry that overrides it.
		if lm.liveIndex[desiredPosition] != unmatched || lm.env.desiredShadowed.Has(desiredPosition) {
			continue
		}
		for target := range iterateReferences(entry) {
			insertionIndexes[desiredPosition] = max(insertionIndexes[desiredPosition], definedFrom[target])
		}
		definedFrom[getStringField(entry, "name")] = insertionIndexes[desiredPosition]
	}
}
