package render

import "strings"

// redactManifests redacts the Secrets in YAML or JSON text. text contains templates and may be
// malformed, so it is processed by line and indentation, and ambiguous values are redacted.
func (s *sourceRedactor) redactManifests(text string) string {
	if !secretKind().MatchString(text) {
		return text
	}
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		location := dataKey().FindStringIndex(lines[i])
		if location == nil {
			continue
		}
		column := findKeyColumn(lines[i])
		if location[0] > column+1 {
			// Flow style, in which line breaks and indentation are not significant.
			rest := strings.Join(lines[i:], "\n")
			return strings.Join(append(lines[:i], s.redactFlowMaps(rest)), "\n")
		}
		if hasNonSecretKind(lines, i, column) {
			continue
		}
		rest := lines[i][location[1]:]
		if trimmed := strings.TrimSpace(rest); strings.HasPrefix(trimmed, "{") && !strings.HasPrefix(trimmed, "{{") {
			return strings.Join(append(lines[:i], s.redactFlowMaps(strings.Join(lines[i:], "\n"))), "\n")
		}
		lines[i] = lines[i][:location[1]] + s.redactScalar(rest)
		i = s.redactEntries(lines, i+1, column) - 1
	}
	return strings.Join(lines, "\n")
}

// findKeyColumn returns the column at which the content of line starts, after any list markers.
func findKeyColumn(line string) int { return len(line) - len(strings.TrimLeft(line, " \t-")) }

// isStructureNeutral reports whether line is blank, an action or a comment, whose indentation is not significant.
func isStructureNeutral(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || strings.HasPrefix(line, "{{") || strings.HasPrefix(line, "#")
}

// hasNonSecretKind reports whether the map that contains lines[lineIndex] has a kind field, and none that may be Secret.
func hasNonSecretKind(lines []string, lineIndex, column int) (other bool) {
	const maxSearchLines = 2000 // Keeps the search linear.
	for _, direction := range []int{-1, 1} {
		for i := lineIndex; i >= 0 && i < len(lines) && max(i-lineIndex, lineIndex-i) < maxSearchLines; i += direction {
			line := lines[i]
			if isStructureNeutral(line) {
				continue
			}
			startsMap := countLeadingSpaces(line) < column
			if findKeyColumn(line) == column && (!startsMap || direction < 0) && kindLine().MatchString(line[column:]) {
				if secretKind().MatchString(line) {
					return false
				}
				other = true
			}
			if startsMap && (direction < 0 || i != lineIndex) {
				break
			}
		}
	}
	return other
}

// redactEntries redacts the lines from index i that are nested under a data key at column, and returns the index of the next line.
func (s *sourceRedactor) redactEntries(lines []string, i, column int) int {
	entryColumn := -1
	for ; i < len(lines); i++ {
		line := lines[i]
		if !isStructureNeutral(line) && countLeadingSpaces(line) <= column && entryKey().MatchString(line[findKeyColumn(line):]) {
			break
		}
		key := entryKey().FindString(line)
		if key != "" && entryColumn < 0 {
			entryColumn = countLeadingSpaces(line)
		}
		if countLeadingSpaces(line) != entryColumn {
			key = "" // The line continues a value, even if it has the syntax of a key.
		}
		if key == "" || !blockHeader().MatchString(line[len(key):]) {
			lines[i] = key + s.redactScalar(line[len(key):])
		}
	}
	return i
}

var flowToken = compileLazily(`"(?:[^"\\]|\\.)*"|'[^']*'|[{}]`)

// redactFlowMaps redacts the flow map that follows each data key in text.
func (s *sourceRedactor) redactFlowMaps(text string) string {
	var out strings.Builder
	for {
		location := dataKey().FindStringIndex(text)
		if location == nil {
			return out.String() + text
		}
		out.WriteString(text[:location[1]])
		text = text[location[1]:]
		end := len(text)
		if strings.HasPrefix(strings.TrimSpace(text), "{") {
			end = findClosingBrace(text)
		}
		s.removedValues = append(s.removedValues, wordPattern().FindAllString(mapActions(text[:end],
			func(outside string) string { return outside + " " }, func(string) string { return "" }), -1)...)
		out.WriteString(s.redactScalar(text[:end]))
		text = text[end:]
	}
}

func findClosingBrace(text string) int {
	for depth, offset := 0, 0; ; {
		token := flowToken().FindStringIndex(text[offset:])
		if token == nil {
			return len(text)
		}
		offset += token[1]
		switch text[offset-1] {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return offset
			}
		}
	}
}
