package render

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// regexpRate is the number of regexp instructions executed on one byte in one step.
const regexpRate = 4

// unicodeClassBytes is the memory of the ranges of a class such as \pL.
const unicodeClassBytes = 16 << 10

// checkRegexpCost charges for compiling and matching the expression, and limits the size of the result.
func checkRegexpCost(r *run, name string, a arguments) {
	expression, text := a.getString(0), a.getString(1)
	r.consumeSteps(multiplySaturating(len(expression), 4*callSteps))
	classCount := strings.Count(expression, `\p`) + strings.Count(expression, `\P`)
	r.reserveMemory(multiplySaturating(len(expression), parsedByteCost) + multiplySaturating(classCount, unicodeClassBytes))
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return // The template function returns this error itself.
	}
	instructionCount := countInstructions(parsed)
	r.checkValueSize(multiplySaturating(instructionCount, 8*slotBytes))
	r.reserveMemory(multiplySaturating(instructionCount, parsed.MaxCap()*2*slotBytes)) // Each thread of the matcher copies the captures.
	r.consumeSteps(multiplySaturating(instructionCount, callSteps) + multiplySaturating(instructionCount, len(text)/regexpRate+1))
	if name == "regexMatch" || name == "regexFind" {
		return
	}
	perMatch, expansions := slotBytes, 0
	if strings.HasPrefix(name, "regexReplace") {
		perMatch, expansions = len(a.getString(2)), strings.Count(a.getString(2), "$")
	}
	matches := len(text) + 1
	worstCaseCost := multiplySaturating(multiplySaturating(matches, matches), instructionCount)
	if worstCaseCost > 1<<22 || multiplySaturating(matches, perMatch) > maxValueBytes {
		matches = countMatches(r, parsed, instructionCount, text)
	}
	r.checkValueSize(multiplySaturating(matches, perMatch) + multiplySaturating(expansions, len(text)))
}

func countInstructions(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size = min(size+countInstructions(sub), maxSteps)
	}
	if re.Op == syntax.OpRepeat {
		return multiplySaturating(size, max(re.Min, re.Max, 1))
	}
	return size
}

// countMatches counts the matches in text through a reader that charges steps for each rune. Finding
// all matches can take quadratic time, and the template function's own search cannot be interrupted.
func countMatches(r *run, parsed *syntax.Regexp, instructionCount int, text string) (matches int) {
	// Each search starts one character early, so that anchors are evaluated against the preceding character.
	next, err := regexp.Compile(`(?s:.)(?:` + parsed.String() + `)`)
	if err != nil {
		r.abort(newValueDepthError())
	}
	text = "\n" + text
	for offset := 0; offset < len(text); matches++ {
		m := next.FindReaderIndex(&meteredReader{strings.NewReader(text[offset:]), r, instructionCount/regexpRate + 1})
		if m == nil {
			break
		}
		_, first := utf8.DecodeRuneInString(text[offset:])
		_, last := utf8.DecodeLastRuneInString(text[:offset+m[1]])
		offset += max(m[1]-last, first)
	}
	return matches + 1
}

type meteredReader struct {
	text  *strings.Reader
	run   *run
	steps int
}

func (m *meteredReader) ReadRune() (rune, int, error) {
	m.run.consumeSteps(m.steps)
	return m.text.ReadRune()
}
