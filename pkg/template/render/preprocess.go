package render

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

var (
	managedDelimiters = sync.OnceValue(func() *delimiters { return newDelimiters("{{", "}}") })
	hubDelimiters     = sync.OnceValue(func() *delimiters { return newDelimiters("{{hub", "hub}}") })

	coercingCall = compileLazily(`\|\s*(?:toInt|toBool|toLiteral)|copyConfigMapData|copySecretData`)
	doubleQuotes = compileLazily(`^"(?:[^"\\]|\\.)*"`)
)

func compileLazily(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// unescapeActions rewrites the scalars that YAML can represent only in double
// quotes, so that the escapes apply to their text and not to their actions.
func (s *source) unescapeActions(d *delimiters, autoindent bool) {
	const space = " \t\r\n"
	var edits []edit
	for _, sc := range s.scalars {
		if sc.style != doubleQuoted || !strings.Contains(sc.value, d.left) {
			continue
		}
		value := source{text: sc.value}
		if autoindent {
			value.expandAutoindent(d)
		}
		var out strings.Builder
		escape := func(text string) {
			quoted := strconv.Quote(text)
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		consumed := 0
		for _, location := range d.action.FindAllStringIndex(value.text, -1) {
			before, action := value.text[min(consumed, location[0]):location[0]], value.text[location[0]:location[1]]
			body := action[len(d.left) : len(action)-len(d.right)]
			if len(body) > 1 && body[0] == '-' && strings.Contains(space, body[1:2]) {
				before = strings.TrimRight(before, space)
			}
			escape(before)
			out.WriteString(action)
			consumed = location[1]
			if n := len(body); n > 1 && body[n-1] == '-' && strings.Contains(space, body[n-2:n-1]) {
				consumed = len(value.text) - len(strings.TrimLeft(value.text[consumed:], space))
			}
		}
		escape(value.text[consumed:])
		if length := len(doubleQuotes().FindString(s.text[sc.start:])); length > 0 {
			edits = append(edits, edit{sc.start + 1, sc.start + length - 1, out.String()})
		}
	}
	s.applyEdits(edits)
}

// unquoteCoercedValues removes the quotes or block header from the map values whose type the YAML parser must infer.
func (s *source) unquoteCoercedValues(d *delimiters) {
	if !coercingCall().MatchString(s.text) {
		return
	}
	var edits []edit
	consumed, lineEnd, lastCall := 0, 0, -1
	for _, m := range d.value.FindAllStringSubmatchIndex(s.text, -1) {
		colon, opening, action := m[0], max(m[2], m[4]), m[1]-len(d.left)
		if action >= lineEnd {
			line, _, _ := strings.Cut(s.text[action:], "\n")
			lineEnd, lastCall = action+len(line), -1
			for _, call := range coercingCall().FindAllStringIndex(line[:max(0, strings.LastIndex(line, d.right))], -1) {
				lastCall = action + call[0]
			}
		}
		// The value of object-templates-raw stays a string, regardless of the functions that its first line calls.
		if opening < 0 || colon < consumed || lastCall < action || strings.HasSuffix(s.text[:colon], "object-templates-raw") {
			continue
		}
		sc := s.findScalar(opening)
		isGenerated := sc.start == opening
		if !isGenerated && sc.style == singleQuoted {
			continue
		}
		edits, consumed = append(edits, edit{colon + 1, action, " "}), action
		if m[4] >= 0 {
			edits, consumed = s.removeClosingQuote(edits, action, d, isGenerated)
		}
		if isGenerated {
			sc.style = coerced
		}
	}
	s.applyEdits(edits)
}

// removeClosingQuote appends edits that remove the quote ending the value at from and unescape the apostrophes before it.
func (s *source) removeClosingQuote(edits []edit, from int, d *delimiters, doubledInActions bool) ([]edit, int) {
	for {
		m := d.quoted.FindStringIndex(s.text[from:])
		if m == nil {
			return edits, len(s.text)
		}
		start, end := from+m[0], from+m[1]
		switch token := s.text[start:end]; {
		case token == "'":
			return append(edits, edit{start, end, ""}), end
		case token == "''" || doubledInActions:
			edits = append(edits, edit{start, end, strings.ReplaceAll(token, "''", "'")})
		}
		from = end
	}
}

// expandAutoindent replaces a final autoindent with indent N, where N is the number of spaces before the line's first action.
func (s *source) expandAutoindent(d *delimiters) {
	if !strings.Contains(s.text, "autoindent") {
		return
	}
	var edits []edit
	lineEnd, spaces := 0, 0
	for _, m := range d.action.FindAllStringIndex(s.text, -1) {
		call := d.autoindentCall.FindStringSubmatchIndex(s.text[m[0]:m[1]])
		if call == nil {
			continue
		}
		if m[0] >= lineEnd {
			lineStart := strings.LastIndexByte(s.text[:m[0]], '\n') + 1
			line, _, _ := strings.Cut(s.text[lineStart:], "\n")
			before, _, _ := strings.Cut(line, d.left)
			before = strings.TrimSuffix(strings.TrimSuffix(before, "'"), `"`)
			lineEnd, spaces = lineStart+len(line), len(before)-len(strings.TrimRight(before, " "))
		}
		width := spaces
		if style := s.findScalar(m[0]).style; style == singleQuoted || style == plain {
			width = 0 // The value bypasses the YAML parser, which would otherwise strip the indentation.
		}
		edits = append(edits, edit{m[0] + call[2], m[0] + call[3], "indent " + strconv.Itoa(width)})
	}
	s.applyEdits(edits)
}
