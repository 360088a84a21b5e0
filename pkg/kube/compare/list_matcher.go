package compare

import "slices"

// matchCriterion is a condition under which a live item is assigned to a desired item.
type matchCriterion uint8

// Criteria in descending order of priority.
const (
	byKeyAndContent matchCriterion = iota
	byKeyAndSimilarity
	byKeyAndPreference // see listRules.isPreferred
	byKey
	byContent
	bySimilarity   // the live item matches the desired item, except for zero values
	byAlternateKey // listRules.alternateKey, or else the name
)

const unmatched = -1

// listMatcher assigns a live list item to each desired item by maximum bipartite matching.
// An item is reassigned when that frees its live item for a later desired item, so a
// complete matching is found if one exists.
type listMatcher struct {
	matchOptions
	desired, live []any
	schema        *Schema // of the list
	env           envRules

	liveIndex     []int            // for each desired item, the index of its live item, or unmatched
	desiredIndex  []int            // for each live item, the index of its desired item, or unmatched
	visitedRound  []int            // for each live item, the last round that tried to reassign it
	criteria      []matchCriterion // for each desired item, the criterion that its live item must satisfy
	round         int
	nextLiveIndex int // the index after the most recently assigned live item

	allLiveIndexes []int
	leaves         leafIndex
	keys           keyIndex
	alternateKeys  keyIndex
}

func newListMatcher(options matchOptions, desired, live []any, schema *Schema, env envRules) *listMatcher {
	desiredCount, liveCount := len(desired), len(live)
	buffer := make([]int, desiredCount+3*liveCount)
	lm := &listMatcher{
		matchOptions: options, desired: desired, live: live, schema: schema, env: env, round: 1,
		liveIndex:      buffer[:desiredCount],
		desiredIndex:   buffer[desiredCount : desiredCount+liveCount],
		visitedRound:   buffer[desiredCount+liveCount : desiredCount+2*liveCount],
		allLiveIndexes: buffer[desiredCount+2*liveCount:],
		criteria:       make([]matchCriterion, desiredCount),
	}
	for i := range buffer[:desiredCount+liveCount] {
		buffer[i] = unmatched
	}
	for i := range lm.allLiveIndexes {
		lm.allLiveIndexes[i] = i
	}

	return lm
}

// assignAll assigns as many items as possible, each by the highest-priority criterion that applies.
func (lm *listMatcher) assignAll() {
	criteria := []matchCriterion{byContent}
	if slices.ContainsFunc(lm.desired, isMap) {
		criteria = []matchCriterion{byKeyAndContent, byKeyAndSimilarity, byKeyAndPreference, byKey, byContent, bySimilarity, byAlternateKey}
		lm.keys = indexByKey(lm.desired, lm.live, lm.schema.getItemKey())
		if lm.schema.hasKey() {
			alternateKey := lm.schema.alternateKey
			if alternateKey == nil {
				alternateKey = newNameKey()
			}
			lm.alternateKeys = indexByKey(lm.desired, lm.live, alternateKey)
		}
	} else {
		lm.assignCommonRuns()
	}
	for _, criterion := range criteria {
		for desiredPosition := range lm.desired {
			if lm.liveIndex[desiredPosition] == unmatched {
				lm.assignItem(desiredPosition, criterion)
			}
		}
	}
}

func (lm *listMatcher) assignItem(desiredPosition int, criterion matchCriterion) bool {
	lm.criteria[desiredPosition] = criterion

	// Fast path: the lists usually have the same order, and then need no index.
	attemptedIndex := unmatched
	isCandidate := criterion == byContent || criterion == byKeyAndContent && lm.keys.hasSameIdentity(desiredPosition, lm.nextLiveIndex)
	if isCandidate && lm.nextLiveIndex < len(lm.live) && lm.desiredIndex[lm.nextLiveIndex] == unmatched {
		attemptedIndex = lm.nextLiveIndex
		if lm.canMatch(desiredPosition, attemptedIndex) {
			lm.setMatch(desiredPosition, attemptedIndex)

			return true
		}
	}

	// Items visited by a failed search stay marked, because they cannot be freed until the matching changes.
	if !lm.findAugmentingPath(desiredPosition, attemptedIndex) {
		return false
	}
	lm.round++

	return true
}

func (lm *listMatcher) findAugmentingPath(desiredPosition, skipIndex int) bool {
	candidates := lm.findCandidates(desiredPosition)
	for _, livePosition := range candidates {
		if livePosition != skipIndex && lm.desiredIndex[livePosition] == unmatched && lm.canMatch(desiredPosition, livePosition) {
			lm.setMatch(desiredPosition, livePosition)

			return true
		}
	}
	// Where matching is equality, the holder of a live item has no alternative that this item lacks.
	if lm.literal || isScalar(lm.desired[desiredPosition]) {
		return false
	}
	for _, livePosition := range candidates {
		isUnassigned := lm.desiredIndex[livePosition] == unmatched
		if isUnassigned || lm.visitedRound[livePosition] == lm.round || !lm.canMatch(desiredPosition, livePosition) {
			continue
		}
		lm.visitedRound[livePosition] = lm.round
		if lm.findAugmentingPath(lm.desiredIndex[livePosition], unmatched) {
			lm.setMatch(desiredPosition, livePosition)

			return true
		}
	}

	return false
}

func (lm *listMatcher) setMatch(desiredPosition, livePosition int) {
	lm.liveIndex[desiredPosition], lm.desiredIndex[livePosition], lm.nextLiveIndex = livePosition, desiredPosition, livePosition+1
}

// findCandidates returns the indexes of the live items that may match the item at desiredPosition.
func (lm *listMatcher) findCandidates(desiredPosition int) []int {
	switch lm.criteria[desiredPosition] {
	case byKeyAndContent, byKeyAndSimilarity:
		return lm.keys.findLiveIndexes(desiredPosition)
	case byKeyAndPreference:
		if lm.schema == nil || lm.schema.isPreferred == nil {
			return nil
		}

		return lm.keys.findLiveIndexes(desiredPosition)
	case byKey:
		// A duplicated name is not the list's key, and merging by it would overwrite an item.
		if lm.mode == MustHave && !lm.schema.hasKey() && !lm.env.applies && lm.keys.isDuplicate(desiredPosition) {
			return nil
		}

		return lm.keys.findLiveIndexes(desiredPosition)
	case byAlternateKey:
		return lm.alternateKeys.findLiveIndexes(desiredPosition)
	}

	if len(lm.desired) < minIndexedLength || len(lm.live) < minIndexedLength {
		return lm.allLiveIndexes
	}
	if lm.leaves == nil {
		lm.leaves = indexLeaves(lm.live, lm.schema.Item())
	}

	return lm.leaves.narrowCandidates(lm.allLiveIndexes, lm.desired[desiredPosition], lm.schema.Item())
}

func (lm *listMatcher) canMatch(desiredPosition, livePosition int) bool {
	desired, live, items := lm.desired[desiredPosition], lm.live[livePosition], lm.schema.Item()
	if !lm.env.allowsPair(desiredPosition, livePosition) {
		return false
	}

	switch lm.criteria[desiredPosition] {
	case byKeyAndContent, byContent:
		return lm.matchesItem(desired, live, items)
	case byKeyAndSimilarity, bySimilarity:
		relaxed := matchOptions{mode: MustHave, absence: absenceForItemMatching}
		// An item that contains only empty maps would otherwise match every live item.
		if isDeepZero(desired) && containsValue(desired, func(v any) bool { return isMap(v) && isZero(v) }) {
			relaxed.absence = absenceBySchema
		}

		return relaxed.matchesItem(desired, live, items)
	case byKeyAndPreference:
		return lm.schema.isPreferred(desired, live)
	case byAlternateKey:
		// The name substitutes for a key that the definition specifies incompletely.
		return lm.schema.alternateKey != nil || lm.keys.desired[desiredPosition] == "" && lm.schema.key.matchesSpecifiedFields(desired, live)
	default:
		return lm.schema.matchesQualifiers(desired, live)
	}
}
