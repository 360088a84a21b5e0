package compare

import "slices"

// isOrdered reports whether the order of the list field name is part of the comparison.
// It uses the field name so that it also applies to pod templates in custom kinds.
func (o matchOptions) isOrdered(name string) bool {
	return o.mode == MustOnlyHave && (name == "args" || name == "command" || name == "initContainers" || name == "envFrom")
}

// orderItems builds the final list from merged, which is in the definition's order. Live items keep their relative order.
func (m *merger) orderItems(lm *listMatcher, merged []any) []any {
	liveIndexes := slices.DeleteFunc(slices.Clone(lm.liveIndex), func(livePosition int) bool { return livePosition == unmatched })
	if m.mode == MustOnlyHave && slices.IsSorted(liveIndexes) {
		// The two orders are consistent, so new items can keep their positions in the definition.
		return merged
	}

	list := make([]any, 0, len(lm.live)+len(merged)-len(liveIndexes))
	if m.desiredFirst && len(liveIndexes) < len(merged) {
		list = append(list, merged...)
		for livePosition, desiredPosition := range lm.desiredIndex {
			if desiredPosition == unmatched && m.mode == MustHave {
				list = append(list, lm.live[livePosition])
			}
		}

		return list
	}

	newItems := map[int][]any{}
	for desiredPosition, insertionIndex := range lm.findInsertionIndexes() {
		if lm.liveIndex[desiredPosition] == unmatched {
			newItems[insertionIndex] = append(newItems[insertionIndex], merged[desiredPosition])
		}
	}
	for livePosition, desiredPosition := range lm.desiredIndex {
		list = append(list, newItems[livePosition]...)
		if desiredPosition != unmatched {
			list = append(list, merged[desiredPosition])
		} else if m.mode == MustHave {
			list = append(list, lm.live[livePosition])
		}
	}

	return append(list, newItems[len(lm.live)]...)
}

// findInsertionIndexes returns, for each new desired item, the index of the first live
// item that follows it in the definition, or len(lm.live) if there is none.
func (lm *listMatcher) findInsertionIndexes() []int {
	indexes, firstSuccessor := make([]int, len(lm.desired)), len(lm.live)
	for desiredPosition, livePosition := range slices.Backward(lm.liveIndex) {
		if livePosition != unmatched {
			firstSuccessor = min(firstSuccessor, livePosition)
		}
		indexes[desiredPosition] = firstSuccessor
	}
	if lm.env.applies {
		lm.moveAfterReferences(indexes)
	}

	return indexes
}

// assignCommonRuns pairs the runs that two lists of strings share, so that a repeated value, such as
// the "1" in [--a, 1, --b, 1], is paired with the occurrence that has the same neighbors.
func (lm *listMatcher) assignCommonRuns() {
	desired, isDesiredText := toStrings(lm.desired)
	live, isLiveText := toStrings(lm.live)
	if !isDesiredText || !isLiveText {
		return
	}

	desiredPosition, livePosition := 0, 0
	for _, c := range append(computeChanges(desired, live), change{a1: len(desired)}) {
		for ; desiredPosition < c.a1; desiredPosition, livePosition = desiredPosition+1, livePosition+1 {
			lm.criteria[desiredPosition] = byContent
			lm.setMatch(desiredPosition, livePosition)
		}
		desiredPosition, livePosition = c.a2, c.b2
	}
}

// toStrings converts list if it has only strings.
func toStrings(list []any) ([]string, bool) {
	var texts []string
	for _, item := range list {
		text, ok := item.(string)
		if !ok {
			return nil, false
		}
		texts = append(texts, text)
	}

	return texts, true
}
