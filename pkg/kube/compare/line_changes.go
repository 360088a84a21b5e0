package compare

import (
	"slices"
	"sort"

	"github.com/pmezard/go-difflib/difflib"
)

// difflib's time is at least quadratic in the line count. It receives complete objects of
// up to maxFullDiffLines lines, and of larger objects only segments of up to maxSegmentLines.
const (
	maxFullDiffLines = 1000
	maxSegmentLines  = 60
)

// computeChanges returns the changes that transform a into b, in order.
func computeChanges(a, b []string) []change {
	fullRange := change{0, len(a), 0, len(b)}
	if fullRange.length() <= maxFullDiffLines {
		return fullRange.splitWithDifflib(a, b)
	}
	fullRange = fullRange.trimCommonLines(a, b)

	var changes []change
	remaining := fullRange
	for _, anchor := range append(findAnchors(a, b, fullRange), linePair{fullRange.a2, fullRange.b2}) {
		segment := change{remaining.a1, anchor.a, remaining.b1, anchor.b}.trimCommonLines(a, b)
		switch {
		case segment.length() > maxSegmentLines:
			changes = append(changes, segment)
		case segment.length() > 0:
			changes = append(changes, segment.splitWithDifflib(a, b)...)
		}
		remaining.a1, remaining.b1 = anchor.a+1, anchor.b+1
	}

	return changes
}

func (c change) length() int { return max(c.a2-c.a1, c.b2-c.b1) }

// trimCommonLines removes the common prefix and suffix of the two line ranges.
func (c change) trimCommonLines(a, b []string) change {
	for c.a1 < c.a2 && c.b1 < c.b2 && a[c.a1] == b[c.b1] {
		c.a1++
		c.b1++
	}
	for c.a1 < c.a2 && c.b1 < c.b2 && a[c.a2-1] == b[c.b2-1] {
		c.a2--
		c.b2--
	}

	return c
}

// splitWithDifflib splits c into the smaller changes that difflib finds in it.
func (c change) splitWithDifflib(a, b []string) []change {
	var changes []change
	for _, op := range difflib.NewMatcher(a[c.a1:c.a2], b[c.b1:c.b2]).GetOpCodes() {
		if op.Tag != 'e' {
			changes = append(changes, change{c.a1 + op.I1, c.a1 + op.I2, c.b1 + op.J1, c.b1 + op.J2})
		}
	}

	return changes
}

type linePair struct{ a, b int }

// findAnchors returns the longest increasing subsequence of the lines within bounds
// that occur exactly once in a and exactly once in b.
func findAnchors(a, b []string, bounds change) []linePair {
	inA, inB := indexUniqueLines(a, bounds.a1, bounds.a2), indexUniqueLines(b, bounds.b1, bounds.b2)

	var (
		pairs    []linePair
		previous []int // for each pair, the index of its predecessor in the subsequence
		ends     []int // for each length, the index of the pair that ends the best subsequence of that length
	)
	for i := bounds.a1; i < bounds.a2; i++ {
		j, ok := inB[a[i]]
		if !ok || j < 0 || inA[a[i]] < 0 {
			continue
		}
		length := sort.Search(len(ends), func(n int) bool { return pairs[ends[n]].b > j })
		if length == len(ends) {
			ends = append(ends, 0)
		}
		ends[length] = len(pairs)
		pairs, previous = append(pairs, linePair{i, j}), append(previous, ends[max(length-1, 0)])
	}
	if len(ends) == 0 {
		return nil
	}

	sequence := make([]linePair, 0, len(ends)+1)
	for pairIndex := ends[len(ends)-1]; len(sequence) < len(ends); pairIndex = previous[pairIndex] {
		sequence = append(sequence, pairs[pairIndex])
	}
	slices.Reverse(sequence)

	return sequence
}

// indexUniqueLines maps each line in lines[from:to] to its index, or to -1 if it occurs more than once.
func indexUniqueLines(lines []string, from, to int) map[string]int {
	lineIndexes := make(map[string]int, to-from)
	for i := from; i < to; i++ {
		if _, seen := lineIndexes[lines[i]]; seen {
			lineIndexes[lines[i]] = -1
		} else {
			lineIndexes[lines[i]] = i
		}
	}

	return lineIndexes
}
