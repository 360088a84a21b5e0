package compare

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The size of YAML grows with the square of the nesting depth, and its encoder allocates for every value.
// maxDiffCost bounds the estimated bytes for one side of a diff; it allows a ConfigMap of 1 MiB.
const (
	maxDiffCost  = 4 << 20
	maxDiffDepth = 64
	valueCost    = 128 // for each key and value
	lineCost     = 32
	foldColumn   = 80
	// maxContextCost is the cost up to which an abbreviated diff keeps an unchanged field as context.
	maxContextCost = 4 << 10

	omittedValue = "<omitted>"
)

// diffBudget is the remaining cost of one side of a diff.
type diffBudget int

// consume subtracts the cost of value, without that of its children, and reports whether it fits.
func (b *diffBudget) consume(value any, depth int) bool {
	text, _ := value.(string)
	indentation := 2 * depth
	foldCount := min(strings.Count(text, " "), len(text)/max(1, foldColumn-indentation))
	*b -= diffBudget(valueCost + len(text) + (1+strings.Count(text, "\n")+foldCount)*(lineCost+indentation))

	return *b >= 0
}

// consumeAll is consume for value and its children. It stops at the first that does not fit.
func (b *diffBudget) consumeAll(value any, depth int) bool {
	if !b.consume(value, depth) {
		return false
	}
	switch v := value.(type) {
	case map[string]any:
		for key, field := range v {
			if !b.consume(key, 0) || !b.consumeAll(field, depth+1) {
				return false
			}
		}
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !b.consumeAll(item, depth+1) })
	}

	return true
}

func isWithinCost(value any, maxCost diffBudget) bool { return maxCost.consumeAll(value, 0) }

// truncate returns a copy of value in which omittedValue replaces what exceeds the budget or maxDiffDepth.
func (b *diffBudget) truncate(value any, depth int) any {
	if depth > maxDiffDepth || !b.consume(value, depth) {
		return omittedValue
	}
	switch v := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if !b.consume(key, 0) {
				fields[omittedValue] = omittedValue

				break
			}
			fields[key] = b.truncate(v[key], depth+1)
		}

		return fields
	case []any:
		items := []any{}
		for _, item := range v {
			if items = append(items, b.truncate(item, depth+1)); *b < 0 {
				break
			}
		}

		return items
	}

	return value
}

// abbreviateValues reduces two objects to their differing parts, and those to maxDiffCost each.
func abbreviateValues(before, after any) (_, _ any) {
	before, after = omitUnchanged(before, after, 0)

	return new(diffBudget(maxDiffCost)).truncate(before, 0), new(diffBudget(maxDiffCost)).truncate(after, 0)
}

// omitUnchanged returns copies of before and after without the large fields and the list items that they share.
func omitUnchanged(before, after any, depth int) (_, _ any) {
	if depth > maxDiffDepth {
		return before, after
	}
	switch a := before.(type) {
	case map[string]any:
		if b, ok := after.(map[string]any); ok {
			return omitUnchangedFields(a, b, depth)
		}
	case []any:
		if b, ok := after.([]any); ok {
			return omitUnchangedItems(a, b, depth)
		}
	}

	return before, after
}

func omitUnchangedFields(before, after map[string]any, depth int) (_, _ map[string]any) {
	const maxContextFields = 32
	keepsContext := len(before) <= maxContextFields
	a, b := selectDifferingFields(before, after), selectDifferingFields(after, before)
	for key, value := range before {
		other, isShared := after[key]
		switch _, differs := a[key]; {
		case differs && isShared:
			a[key], b[key] = omitUnchanged(value, other, depth+1)
		case differs || !keepsContext:
		case isWithinCost(value, maxContextCost):
			a[key], b[key] = value, value
		default:
			a[key], b[key] = omittedValue, omittedValue
		}
	}

	return a, b
}

func omitUnchangedItems(before, after []any, depth int) (a, b []any) {
	appendMarker := func(itemCount int) {
		if itemCount > 0 {
			marker := fmt.Sprintf("<%d unchanged items>", itemCount)
			a, b = append(a, marker), append(b, marker)
		}
	}

	suffixLength := 0
	for len(before) > 0 && len(after) > 0 && isIdentical(before[len(before)-1], after[len(after)-1]) {
		before, after = before[:len(before)-1], after[:len(after)-1]
		suffixLength++
	}
	// Items at the same index correspond if the lengths are equal. Otherwise only a common prefix does.
	index, runLength := 0, 0
	for ; index < min(len(before), len(after)) && len(a) < maxDiffCost/valueCost; index++ {
		if isIdentical(before[index], after[index]) {
			runLength++

			continue
		}
		if len(before) != len(after) {
			break
		}
		appendMarker(runLength)
		runLength = 0
		itemA, itemB := omitUnchanged(before[index], after[index], depth+1)
		a, b = append(a, itemA), append(b, itemB)
	}
	appendMarker(runLength)
	a, b = append(a, before[index:]...), append(b, after[index:]...)
	appendMarker(suffixLength)

	return a, b
}
